"""Install the viewers' JavaScript bundles from npm: `python -m gbm_cds.web.viewer_assets`.

The build hook runs this file before any dependency is installed, so it imports only the standard library.
"""

import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

WEB_DIRECTORY = Path(__file__).parent
VENDOR_DIRECTORY = WEB_DIRECTORY / "static" / "vendor"
INSTALL_COMMAND = "python -m gbm_cds.web.viewer_assets"
VERSIONS: dict[str, str] = json.loads((WEB_DIRECTORY / "package.json").read_bytes())["dependencies"]
# By package: the bundle, and the file that states its licence.
PACKAGE_FILES = {
    "@niivue/niivue": ("dist/niivue.umd.js", "package.json"),
    "openseadragon": ("build/openseadragon/openseadragon.min.js", "LICENSE.txt"),
}


def get_package_directory(package: str) -> Path:
    """Return the directory of `package`. Its name includes the version, so that browsers can cache it."""
    return VENDOR_DIRECTORY / f"{package.rpartition('/')[2]}-{VERSIONS[package]}"


def get_bundle_url(package: str) -> str | None:
    """Return the URL of the bundle of `package`, or None if it is not installed."""
    bundle = get_package_directory(package) / Path(PACKAGE_FILES[package][0]).name
    return f"/{bundle.relative_to(WEB_DIRECTORY).as_posix()}" if bundle.is_file() else None


def install_packages() -> None:
    """Download each missing package with `npm pack`, which runs none of its scripts, and delete other versions."""
    VENDOR_DIRECTORY.mkdir(exist_ok=True)
    for package, files in PACKAGE_FILES.items():
        if get_bundle_url(package):
            continue
        with tempfile.TemporaryDirectory(dir=VENDOR_DIRECTORY) as temporary:
            command = ["npm", "pack", "--loglevel=error", f"{package}@{VERSIONS[package]}"]
            subprocess.run(command, cwd=temporary, check=True, stdout=subprocess.DEVNULL)
            with tarfile.open(next(Path(temporary).glob("*.tgz"))) as archive:
                archive.extractall(temporary, [archive.getmember(f"package/{file}") for file in files], filter="data")
            get_package_directory(package).mkdir(exist_ok=True)
            for file in reversed(files):  # the bundle last, since its presence marks the package as installed
                Path(temporary, "package", file).replace(get_package_directory(package) / Path(file).name)
    for directory in set(VENDOR_DIRECTORY.iterdir()) - set(map(get_package_directory, PACKAGE_FILES)):
        shutil.rmtree(directory)


if __name__ == "__main__":
    try:
        install_packages()
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"The viewer libraries were not installed; this needs npm (Node.js 26) and its registry: {error}")
