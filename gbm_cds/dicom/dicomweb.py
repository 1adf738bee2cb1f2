"""Query and retrieve over DICOMweb: QIDO-RS (PS3.18 10.6) and WADO-RS (PS3.18 10.4)."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from urllib.parse import quote, urlsplit

import requests
from pydicom import Dataset
from pydicom.datadict import tag_for_keyword

from gbm_cds.dicom.association import CONNECT_TIMEOUT_SECONDS, RESPONSE_TIMEOUT_SECONDS
from gbm_cds.dicom.multipart import DICOM_MEDIA_TYPE, MultipartReceiver
from gbm_cds.dicom.receiver import InstanceReceiver
from gbm_cds.dicom.retrieval import QueryLevel, QueryRefusedError
from gbm_cds.domain.errors import DeliveryError, InvalidInputError
from gbm_cds.network.http import create_http_session
from gbm_cds.network.tls import TlsSettings

CHUNK_BYTES = 2**20
# The resource of each level, and the keyword of the UID that selects one of its members.
RESOURCES: dict[QueryLevel, tuple[str, str]] = {
    "STUDY": ("studies", "StudyInstanceUID"),
    "SERIES": ("series", "SeriesInstanceUID"),
    "IMAGE": ("instances", "SOPInstanceUID"),
}


@dataclass(frozen=True)
class DicomwebArchiveClient:
    url: str
    authorization: str
    tls: TlsSettings
    receiver: InstanceReceiver

    def __str__(self) -> str:
        return str(urlsplit(self.url).hostname)

    def find_matches(self, level: QueryLevel, **keys: str) -> list[Dataset]:
        path = _build_path(level, keys)
        filters = {keyword: value for keyword, value in keys.items() if value and not keyword.endswith("InstanceUID")}
        tags = {keyword: f"{tag_for_keyword(keyword):08X}" for keyword in keys}
        query = filters | {"includefield": ",".join(tags[keyword] for keyword in keys if not keys[keyword])}
        matches: dict[str, Dataset] = {}
        while True:
            with self._send_request(path, "application/dicom+json", query | {"offset": str(len(matches))}) as response:
                page = self._parse_matches(response, set(tags.values()))
            previous_count = len(matches)
            matches |= {str(match.get(RESOURCES[level][1])): match for match in page}
            # A server announces further results with warning 299 (PS3.18 8.3.4.4.1).
            if len(matches) == previous_count or not response.headers.get("Warning", "").startswith("299"):
                return list(matches.values())

    def retrieve_objects(self, level: QueryLevel, **uids: str) -> str | None:
        path = f"{_build_path(level, uids)}/{quote(uids[RESOURCES[level][1]], safe='')}"
        with self._send_request(path, f'multipart/related; type="{DICOM_MEDIA_TYPE}"; transfer-syntax=*') as response:
            if response.status_code not in (requests.codes.ok, requests.codes.partial_content):
                return f"{self} ended a WADO-RS request with HTTP status {response.status_code}"
            try:
                with closing(MultipartReceiver(self.receiver, response.headers.get("Content-Type", ""), True)) as body:
                    for chunk in response.iter_content(CHUNK_BYTES):
                        body.write_chunk(chunk)
                    body.require_complete_body()
            except InvalidInputError as error:
                return f"{self} sent an invalid WADO-RS response: {error}"
        if failed_count := sum(outcome.status != 0 for outcome in body.outcomes):
            return f"{failed_count} objects from {self} could not be stored"
        return None if response.status_code == requests.codes.ok else f"{self} sent only part of the requested objects"

    def _parse_matches(self, response: requests.Response, tags: set[str]) -> list[Dataset]:
        if response.status_code == requests.codes.no_content:
            return []
        if response.status_code != requests.codes.ok:
            error_type = QueryRefusedError if response.status_code in (400, 404, 501) else DeliveryError
            raise error_type(f"{self} ended a QIDO-RS request with HTTP status {response.status_code}")
        try:
            return [Dataset.from_json({tag: match[tag] for tag in tags & match.keys()}) for match in response.json()]
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            raise DeliveryError(f"{self} did not return DICOM JSON for a QIDO-RS request") from error

    @contextmanager
    def _send_request(self, path: str, accept: str, query: dict[str, str] | None = None) -> Iterator[requests.Response]:
        try:
            with (
                create_http_session(self.tls, self.authorization) as session,
                session.get(
                    self.url.rstrip("/").removesuffix("/studies") + path,
                    params=query,
                    headers={"Accept": accept},
                    timeout=(CONNECT_TIMEOUT_SECONDS, RESPONSE_TIMEOUT_SECONDS),
                    allow_redirects=False,
                    stream=True,
                ) as response,
            ):
                yield response
        except requests.RequestException as error:  # its text would quote the URL, which holds a patient ID
            raise DeliveryError(f"the request to {self} failed with {type(error).__name__}") from error


def _build_path(level: QueryLevel, keys: dict[str, str]) -> str:
    """Return the path of the collection at `level`, such as /studies/1.2/series."""
    path = ""
    for parent_level, (resource, keyword) in RESOURCES.items():
        path += f"/{resource}"
        if parent_level == level:
            break
        path += f"/{quote(keys[keyword], safe='')}"
    return path
