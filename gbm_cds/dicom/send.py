"""C-STORE and C-ECHO to a peer."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from pydicom.filereader import read_file_meta_info
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian
from pynetdicom import build_context
from pynetdicom.association import Association
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]
from pynetdicom.status import code_to_category

from gbm_cds.dicom.association import open_association
from gbm_cds.domain.errors import DeliveryError, DeliveryRefusedError
from gbm_cds.network.peers import DicomPeer


def send_echo(ae_title: str, peer: DicomPeer) -> None:
    with open_association(ae_title, peer, [build_context(Verification)]) as association:
        if association.send_c_echo().get("Status") != 0:
            raise DeliveryError(f"{peer} didn't confirm a C-ECHO")


def send_files(ae_title: str, peer: DicomPeer, paths: Sequence[Path]) -> Iterator[str | None]:
    """Yield, for each of `paths`, None once `peer` has stored it, or the reason for the failure.

    Raises `PeerUnreachableError` if `peer` doesn't answer or rejects the association.
    """
    errors = [*store_files(ae_title, peer, paths)]
    for error in errors + errors[-1:] * (len(paths) - len(errors)):
        yield str(error) if error else None


def store_files(ae_title: str, peer: DicomPeer, paths: Sequence[Path]) -> Iterator[DeliveryError | None]:
    """Yield the outcome of each C-STORE of `paths`, up to the first one that gets no response."""
    metas = [read_file_meta_info(path) for path in paths]
    contexts = {(meta.MediaStorageSOPClassUID, meta.TransferSyntaxUID) for meta in metas}
    # Every SCP takes Implicit VR (PS3.5 10.1), and pynetdicom converts to it when it must.
    contexts |= {
        (sop_class, ImplicitVRLittleEndian) for sop_class, syntax in contexts if syntax == ExplicitVRLittleEndian
    }
    class_names = [meta.MediaStorageSOPClassUID.name for meta in metas]
    try:
        with open_association(ae_title, peer, [build_context(*context) for context in sorted(contexts)]) as association:
            for path, class_name in zip(paths, class_names, strict=True):
                yield (error := _store_file(association, peer, path, class_name))
                if error and not isinstance(error, DeliveryRefusedError):
                    return
    except DeliveryRefusedError:  # every presentation context was rejected
        yield from (DeliveryRefusedError(f"{peer} doesn't accept {class_name}") for class_name in class_names)


def _store_file(association: Association, peer: DicomPeer, path: Path, sop_class_name: str) -> DeliveryError | None:
    try:
        status = association.send_c_store(path).get("Status")
    except ValueError:
        return DeliveryRefusedError(f"{peer} doesn't accept {sop_class_name}")
    except RuntimeError:  # the association has ended
        status = None
    if status is None:
        return DeliveryError(f"{peer} aborted the association or timed out on an object of {sop_class_name}")
    if code_to_category(status) in ("Success", "Warning"):
        return None
    return DeliveryRefusedError(f"{peer} refused {sop_class_name} with status {status:#06x}")
