"""Handle a received object: it is acknowledged only after `save_instance` has made it durable."""

import logging
from pathlib import Path
from typing import Protocol

from pydicom import uid
from pydicom.pixels import get_decoder
from pynetdicom import evt
from pynetdicom.association import Association

from gbm_cds.dicom.headers import read_instance
from gbm_cds.dicom.incoming import IncomingObject
from gbm_cds.dicom.object_identity import read_identity
from gbm_cds.dicom.store_provider import StoreServiceProvider
from gbm_cds.domain.codes import derive_instance_uid
from gbm_cds.domain.errors import InvalidInputError, format_redacted_traceback
from gbm_cds.domain.images import INPUT_CLASSES, SLIDE_CLASS, Instance

log = logging.getLogger(__name__)

# PS3.4 B.2.3
SUCCESS, OUT_OF_RESOURCES, CANNOT_UNDERSTAND = 0x0000, 0xA700, 0xC000


def list_decodable_syntaxes(sop_class: str) -> list[uid.UID]:
    """In order of preference: a sender shouldn't lose detail from an MRI, nor unpack a slide, for our sake."""
    lossless = [uid.JPEGLosslessSV1, uid.JPEGLossless, uid.JPEGLSLossless, uid.JPEG2000Lossless, uid.RLELossless]
    lossless += [uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL]
    lossy = [uid.JPEGBaseline8Bit, uid.JPEG2000, uid.HTJ2K, uid.JPEGLSNearLossless, uid.JPEGExtended12Bit]
    uncompressed = [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian]
    uncompressed += [uid.DeflatedExplicitVRLittleEndian, uid.ExplicitVRBigEndian]
    ordered = lossy + lossless + uncompressed if sop_class == SLIDE_CLASS else uncompressed + lossless + lossy
    return [syntax for syntax in ordered if get_decoder(syntax).is_available]


class InstanceSink(Protocol):
    """Where received objects go. `is_requested` is True if we retrieved one, False if it was pushed, else None."""

    def save_instance(self, instance: Instance, min_free_gb: float, is_requested: bool | None) -> None: ...

    def record_refusal(self, instance: Instance) -> None: ...


class InstanceReceiver:
    """Stores objects, whether a peer pushes them or we retrieve them, over DIMSE or DICOMweb.

    With `uses_move`, any incoming object may be one that we requested, since not every PACS names the Move Originator.
    """

    def __init__(
        self, directory: Path, sink: InstanceSink, max_object_gb: float, min_free_gb: float = 0, uses_move: bool = False
    ) -> None:
        self.directory, self.max_object_bytes = directory, max_object_gb * 1e9
        self._sink, self._min_free_gb, self._uses_move = sink, min_free_gb, uses_move
        self._study_by_transfer: dict[object, str] = {}

    def attach_association(self, association: Association) -> None:
        """Install the C-STORE handler on `association`. Call it before the first message."""

        def store_object(incoming: IncomingObject, is_moved: bool) -> int:
            is_requested = True if association.is_requestor else None if is_moved or self._uses_move else False
            return self.store_object(incoming, association, is_requested)

        association.dimse = StoreServiceProvider(association, self.directory, self.max_object_bytes, store_object)
        for event_type in (evt.EVT_RELEASED, evt.EVT_ABORTED, evt.EVT_CONN_CLOSE):
            association.bind(event_type, lambda _: self.end_transfer(association))

    def end_transfer(self, transfer: object) -> None:
        self._study_by_transfer.pop(transfer, None)

    def is_receiving(self, study_uid: str) -> bool:
        """Return whether an association or request whose latest object belongs to `study_uid` is still open."""
        return study_uid in list(self._study_by_transfer.values())

    def store_object(self, incoming: IncomingObject, transfer: object, is_requested: bool | None) -> int:
        """Return the C-STORE status for a completely received object. `transfer` is its association or request."""
        try:
            instance = _read_object(incoming)
            if instance and not is_own_instance(instance):
                self._study_by_transfer[transfer] = instance.study.uid
                self._sink.save_instance(instance, self._min_free_gb, is_requested)
        except InvalidInputError:
            log.warning("Refused a corrupt or truncated object")
            return CANNOT_UNDERSTAND
        except OSError as error:
            log.error("Could not store an object: %s", error.strerror)
            if incoming.is_input and not is_requested:
                self._record_refusal(incoming)
            return OUT_OF_RESOURCES
        except Exception as error:  # a database error or a bug of ours: the sender must retain the object and retry
            log.error("Could not store an object: %s", format_redacted_traceback(error))
            return OUT_OF_RESOURCES
        return SUCCESS

    def _record_refusal(self, incoming: IncomingObject) -> None:
        try:
            if (instance := read_identity(incoming.first_block)) and not is_own_instance(instance):
                self._sink.record_refusal(instance)
        except Exception as error:  # the database may be on the same full disk; the sender still needs its status
            log.error("Could not record a refused object: %s", format_redacted_traceback(error))


def is_own_instance(instance: Instance) -> bool:
    return instance.uid == derive_instance_uid(instance.series_uid, instance.number)


def _read_object(incoming: IncomingObject) -> Instance | None:
    """Return None for an object of an unused class that belongs to no study, such as a hanging protocol."""
    digest = incoming.finish_file()
    if incoming.is_input:
        return read_instance(incoming.path, digest)
    instance = read_identity(incoming.first_block)
    if instance and instance.sop_class in INPUT_CLASSES:
        raise InvalidInputError(f"SOP Class UID is {instance.sop_class}, but it was sent as {incoming.sop_class}.")
    return instance and instance.model_copy(update={"digest": digest})
