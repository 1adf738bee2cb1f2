"""A simulated PACS and EHR, listening on loopback sockets."""

import threading
from collections.abc import Iterable, Iterator, Set
from pathlib import Path

from pydicom import Dataset, dcmread
from pydicom.uid import ExplicitVRLittleEndian
from pynetdicom import ALL_TRANSFER_SYNTAXES, AllStoragePresentationContexts, build_context, evt
from pynetdicom.events import Event

from gbm_cds.dicom.association import create_application_entity, set_tcp_nodelay
from gbm_cds.dicom.query import FIND, GET
from gbm_cds.hl7.listener import MllpListener
from gbm_cds.network.peers import DicomPeer, Peer
from gbm_cds.patients.hl7_mapping.rules import Hl7Rules

HOST = "127.0.0.1"
PENDING = 0xFF00
UID_KEYWORDS = {"STUDY": "StudyInstanceUID", "SERIES": "SeriesInstanceUID", "IMAGE": "SOPInstanceUID"}
VERIFICATION, PARAMETRIC_MAP = "1.2.840.10008.1.1", "1.2.840.10008.5.1.4.1.1.30"


class SimulatedPacs:
    """Saves received objects under `directory`, and serves the studies in `archive` by C-FIND and C-GET."""

    def __init__(
        self, directory: Path, port: int = 0, received: Iterable[Path] = (), refused: Set[str] = frozenset()
    ) -> None:
        self.directory, self.received = directory, list(received)
        self._lock = threading.Lock()
        self.archive: list[list[Path]] = []
        self._ae = create_application_entity("STAND_IN_PACS")
        for sop_class in (VERIFICATION, FIND, GET):
            self._ae.add_supported_context(sop_class)
        self._storage_classes = {
            PARAMETRIC_MAP,
            *(str(context.abstract_syntax) for context in AllStoragePresentationContexts),
        } - refused
        handlers: list[evt.EventHandlerType] = [
            (evt.EVT_REQUESTED, self._configure_association),
            (evt.EVT_C_STORE, self.handle_store),
            (evt.EVT_C_FIND, self._handle_find),
            (evt.EVT_C_GET, self._handle_get),
        ]
        server = self._ae.start_server((HOST, port), block=False, evt_handlers=handlers)
        assert server
        self.peer = DicomPeer(ae_title="STAND_IN_PACS", host=HOST, port=server.server_address[1])

    def stop(self) -> None:
        self._ae.shutdown()

    def handle_store(self, event: Event) -> int:
        dataset = event.dataset
        dataset.file_meta = event.file_meta
        self.directory.mkdir(parents=True, exist_ok=True)
        with self._lock:  # associations may be concurrent
            path = self.directory / f"{len(self.received) + 1:04}-{dataset.SOPClassUID.keyword}.dcm"
            dataset.save_as(path, enforce_file_format=True)
            self.received.append(path)
        return 0

    def _configure_association(self, event: Event) -> None:
        """Support only the storage classes that are proposed; pynetdicom copies each one for each association."""
        set_tcp_nodelay(event.assoc)
        contexts = [*event.assoc.acceptor.supported_contexts]
        proposed_classes = {str(context.abstract_syntax) for context in event.assoc.requestor.requested_contexts}
        for sop_class in proposed_classes & self._storage_classes:
            contexts.append(context := build_context(sop_class, [ExplicitVRLittleEndian, *ALL_TRANSFER_SYNTAXES]))
            context.scu_role = context.scp_role = True
        event.assoc.acceptor.supported_contexts = contexts

    def _handle_find(self, event: Event) -> Iterator[tuple[int, Dataset]]:
        query, matches = event.identifier, {}
        for path in self._list_matching_paths(query):
            header = dcmread(path, specific_tags=[element.tag for element in query])
            matches[header.get(UID_KEYWORDS[query.QueryRetrieveLevel])] = header
        for header in matches.values():
            yield PENDING, header

    def _handle_get(self, event: Event) -> Iterator[int | tuple[int, Dataset]]:
        paths = self._list_matching_paths(event.identifier)
        yield len(paths)
        for path in paths:
            yield PENDING, dcmread(path)

    def _list_matching_paths(self, query: Dataset) -> list[Path]:
        """Match on Patient ID and the UIDs. A study-level query reads only the first file of each study."""
        keys = {keyword: value for keyword in ("PatientID", *UID_KEYWORDS.values()) if (value := query.get(keyword))}

        def is_match(path: Path, keywords: Iterable[str]) -> bool:
            header = dcmread(path, stop_before_pixels=True)
            return all(header.get(keyword) == keys[keyword] for keyword in keywords if keyword in keys)

        studies = [paths for paths in self.archive if is_match(paths[0], ("PatientID", "StudyInstanceUID"))]
        if "StudyInstanceUID" not in keys:
            return [paths[0] for paths in studies]
        if not studies and query.QueryRetrieveLevel == "SERIES":
            studies = [self.received]
        return [path for paths in studies for path in paths if is_match(path, keys)]


class SimulatedEhr:
    def __init__(self, rules: Hl7Rules, port: int = 0, received: Iterable[bytes] = ()) -> None:
        self.received = list(received)
        self._listener = MllpListener(HOST, port, rules, lambda raw, _: self.received.append(raw))
        self._listener.start()
        self.peer = Peer(host=HOST, port=self._listener.port)

    def stop(self) -> None:
        self._listener.stop()
