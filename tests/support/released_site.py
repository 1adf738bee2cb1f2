"""A site that release 0.1.0 wrote. Never regenerate its archive.

It holds two simulated patients: a glioblastoma with an MRI, a slide and a late MGMT result, and a low-grade glioma
with two MRIs and a typed Karnofsky score. Retention has removed the images, and rendered pixels are zeroed for size.
"""

import tarfile

from tests.support.requirements import REPOSITORY

ACCESSIONS = ("OLD1-MR", "OLD1-SM", "OLD2-MR1", "OLD2-MR2")


def extract_released_site(directory):
    with tarfile.open(REPOSITORY / "tests/upgrade/site_0.1.0.tar.xz") as archive:
        archive.extractall(directory, filter="data")
    return directory
