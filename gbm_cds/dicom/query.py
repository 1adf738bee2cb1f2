"""Query and retrieve SCU: C-FIND, C-MOVE and C-GET."""

from collections.abc import Iterable
from dataclasses import dataclass

from pydicom import Dataset, uid
from pynetdicom import build_context, build_role
from pynetdicom.presentation import PresentationContext
from pynetdicom.status import code_to_category

from gbm_cds.dicom.association import open_association
from gbm_cds.dicom.datasets import create_dataset
from gbm_cds.dicom.receiver import InstanceReceiver, list_decodable_syntaxes
from gbm_cds.dicom.retrieval import QueryLevel, QueryRefusedError
from gbm_cds.domain.errors import DeliveryError
from gbm_cds.domain.images import INPUT_CLASSES, MR_CLASSES, SLIDE_CLASS
from gbm_cds.network.peers import DicomPeer

# The Study Root query and retrieve models (PS3.4 C.6.2.3).
FIND, MOVE, GET = (f"1.2.840.10008.5.1.4.1.2.2.{number}" for number in (1, 2, 3))
MAX_CONTEXT_COUNT = 128  # PS3.8 9.3.2.2
# Unused classes that commonly share a series, or its modality, with the images. Offering them spares the archive
# failed sub-operations.
COMPANION_CLASSES = (
    uid.SecondaryCaptureImageStorage,
    uid.MultiFrameTrueColorSecondaryCaptureImageStorage,
    uid.MRSpectroscopyStorage,
    uid.EnhancedMRColorImageStorage,
    uid.RawDataStorage,
    uid.ParametricMapStorage,
    uid.GrayscaleSoftcopyPresentationStateStorage,
    uid.EnhancedSRStorage,
    uid.ComprehensiveSRStorage,
    uid.Comprehensive3DSRStorage,
    uid.EncapsulatedPDFStorage,
    uid.KeyObjectSelectionDocumentStorage,
)


@dataclass(frozen=True)
class DimseArchiveClient:
    ae_title: str
    peer: DicomPeer
    receiver: InstanceReceiver
    use_move: bool = False

    def __str__(self) -> str:
        return str(self.peer)

    def find_matches(self, level: QueryLevel, **keys: str) -> list[Dataset]:
        with open_association(self.ae_title, self.peer, [build_context(FIND)]) as association:
            responses = list(association.send_c_find(_build_identifier(level, keys), FIND))
        status = responses[-1][0].get("Status")
        if status is None:
            raise DeliveryError(f"{self} did not complete a C-FIND; check that AE title {self.ae_title} may query")
        if code_to_category(status) not in ("Success", "Warning"):
            raise QueryRefusedError(f"{self} ended a {level.lower()}-level C-FIND with status {status:#06x}")
        return [match for _, match in responses[:-1] if match]

    def retrieve_objects(self, level: QueryLevel, **uids: str) -> str | None:
        identifier = _build_identifier(level, uids)
        if self.use_move:
            with open_association(self.ae_title, self.peer, [build_context(MOVE)]) as association:
                return self._describe_failure("C-MOVE", association.send_c_move(identifier, self.ae_title, MOVE))
        roles = [build_role(sop_class, scp_role=True) for sop_class in (*INPUT_CLASSES, *COMPANION_CLASSES)]
        with open_association(self.ae_title, self.peer, _build_get_contexts(), ext_neg=roles) as association:
            if not any(context.abstract_syntax == GET for context in association.accepted_contexts):
                raise DeliveryError(f'{self} does not offer C-GET; set retrieve = "move"')
            self.receiver.attach_association(association)
            return self._describe_failure("C-GET", association.send_c_get(identifier, GET))

    def _describe_failure(self, service: str, responses: Iterable[tuple[Dataset, Dataset | None]]) -> str | None:
        """Status B000 means failures or warnings (PS3.4 C.4.3.1.4), so it is a success only with no failure counted."""
        *_, (response, identifier) = responses
        status, failed_count = response.get("Status"), response.get("NumberOfFailedSuboperations")
        if status is None:
            return f"{self} did not complete a {service}"
        if failed_count:
            return f"{self} ended a {service} with status {status:#06x} and {failed_count} failed sub-operations"
        has_failed_list = identifier is not None and identifier.get("FailedSOPInstanceUIDList")
        has_only_warnings = code_to_category(status) == "Warning" and failed_count == 0 and not has_failed_list
        return None if status == 0 or has_only_warnings else f"{self} ended a {service} with status {status:#06x}"


def _build_get_contexts() -> list[PresentationContext]:
    """An accepted context has one transfer syntax, so each input class gets one context per syntax."""
    image_classes = (*MR_CLASSES, SLIDE_CLASS)
    contexts = [build_context(GET), *map(build_context, COMPANION_CLASSES)]
    contexts += [build_context(name, syntax) for name in image_classes for syntax in list_decodable_syntaxes(name)]
    annotation_classes = [name for name in INPUT_CLASSES if name not in image_classes]
    syntax_count = (MAX_CONTEXT_COUNT - len(contexts)) // len(annotation_classes)
    return contexts + [
        build_context(name, syntax)
        for name in annotation_classes
        for syntax in list_decodable_syntaxes(name)[:syntax_count]
    ]


def _build_identifier(level: QueryLevel, keys: dict[str, str]) -> Dataset:
    identifier = create_dataset(QueryRetrieveLevel=level, **keys)
    if not all(value.isascii() for value in keys.values()):
        identifier.SpecificCharacterSet = "ISO_IR 192"
    return identifier
