"""The DICOM listener in the test's own process, and small objects to send to it."""

from contextlib import contextmanager
from functools import partial

import numpy as np
import SimpleITK as sitk
from pydicom import Dataset, dcmread
from pydicom.dataset import FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, generate_uid

from gbm_cds.dicom.commitment import CommitmentService
from gbm_cds.dicom.listener import DicomListener
from gbm_cds.dicom.receiver import InstanceReceiver
from gbm_cds.network.peers import DicomPeer
from gbm_cds.scheduler.commitment import save_commitment_report
from gbm_cds.store.store import Store
from tests.support.scans import write_series

COPIED_KEYWORDS = (
    "PatientID",
    "PatientName",
    "PatientBirthDate",
    "StudyInstanceUID",
    "StudyDate",
    "SeriesInstanceUID",
    "Modality",
)


def create_test_receiver(store, max_object_gb=1, min_free_gb=0):
    return InstanceReceiver(store.files.incoming, store.images, max_object_gb, min_free_gb)


@contextmanager
def start_listener(directory, tls=None, max_object_gb=1, min_free_gb=0, port=0, requesters=()):
    store = Store(directory)
    receiver = create_test_receiver(store, max_object_gb, min_free_gb)
    commitment = CommitmentService(
        "GBM_CDS", requesters, store.images.find_stored_classes, partial(save_commitment_report, store)
    )
    listener = DicomListener("GBM_CDS", "127.0.0.1", port, receiver, frozenset(), tls, commitment)
    try:
        yield store, DicomPeer(ae_title="GBM_CDS", host="127.0.0.1", port=listener.port)
    finally:
        commitment.stop()
        listener.stop()


def write_small_series(visit, directory, sequence="flair", **changes):
    """Write three slices of 8 by 8 pixels."""
    image = sitk.GetImageFromArray(np.arange(192, dtype=np.uint16).reshape(3, 8, 8))
    return write_series(visit, directory, sequence, image, **changes)


def create_unused_object(image_path, sop_class, syntax=ExplicitVRLittleEndian, **changes):
    """Return an object of `sop_class` without pixels, in the series of the image at `image_path`."""
    image, dataset = dcmread(image_path), Dataset()
    for keyword in COPIED_KEYWORDS:
        dataset[keyword] = image[keyword]
    dataset.update({"SOPClassUID": sop_class, "SOPInstanceUID": generate_uid(), **changes})
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    return dataset
