"""Find studies in an archive, and retrieve one series by series, verifying that every input object arrived."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Literal, Protocol

from pydicom import Dataset

from gbm_cds.dicom.headers import parse_study
from gbm_cds.domain.codes import derive_instance_uid
from gbm_cds.domain.errors import DeliveryError
from gbm_cds.domain.images import INPUT_CLASSES, Instance, Study

QueryLevel = Literal["STUDY", "SERIES", "IMAGE"]

STUDY_KEYS = (
    *("StudyInstanceUID", "StudyDate", "StudyDescription", "AccessionNumber", "NumberOfStudyRelatedInstances"),
    *("PatientID", "IssuerOfPatientID", "PatientBirthDate", "PatientSex"),
)
INPUT_MODALITIES = ("MR", "SM", "SEG", "ANN", "RTSTRUCT", "")
# Archives truncate their results without notice, commonly at 100 matches or more.
MIN_TRUNCATED_COUNT = 100


class QueryRefusedError(DeliveryError):
    """The archive is reachable, but does not support the query."""


class IncompleteRetrieveError(DeliveryError):
    """The archive is reachable, but some input objects of a study did not arrive."""


class ArchiveClient(Protocol):
    """Query and retrieve, by DIMSE or DICOMweb. Both methods raise DeliveryError if the archive is unreachable."""

    def find_matches(self, level: QueryLevel, **keys: str) -> list[Dataset]:
        """Return the matches for `keys`, which are DICOM keywords. An empty value only requests the attribute."""

    def retrieve_objects(self, level: QueryLevel, **uids: str) -> str | None:
        """Have the objects under `uids` stored here. Return None on success, or a description of the failure."""


@dataclass(frozen=True)
class StudyMatch:
    study: Study
    instance_count: int  # 0 if the archive does not report it


def find_patient_studies(client: ArchiveClient, patient_id: str, modality: str) -> list[Study]:
    """Return the studies of `patient_id`, oldest first. Archives match loosely, so each ID is checked again."""
    matches = _find_studies(client, PatientID=patient_id, ModalitiesInStudy=modality)
    return [match.study for match in matches if match.study.patient.id == patient_id]


def find_dated_studies(client: ArchiveClient, modality: str, first_day: date, last_day: date) -> list[StudyMatch]:
    """Return the studies in the date range, oldest first. A range whose result may be truncated is bisected."""
    matches = _find_studies(client, StudyDate=f"{first_day:%Y%m%d}-{last_day:%Y%m%d}", ModalitiesInStudy=modality)
    if len(matches) < MIN_TRUNCATED_COUNT or first_day == last_day:
        return [match for match in matches if match.study.day and first_day <= match.study.day <= last_day]
    middle_day = first_day + timedelta(days=(last_day - first_day).days // 2)
    return [
        *find_dated_studies(client, modality, first_day, middle_day),
        *find_dated_studies(client, modality, middle_day + timedelta(days=1), last_day),
    ]


def retrieve_study(client: ArchiveClient, study_uid: str, list_stored: Callable[[], Sequence[Instance]]) -> None:
    """Retrieve the input objects of `study_uid` that `list_stored` lacks. Raise if any stays missing."""
    series_keys = dict.fromkeys(("SeriesInstanceUID", "Modality", "NumberOfSeriesRelatedInstances"), "")
    try:
        matches = client.find_matches("SERIES", StudyInstanceUID=study_uid, **series_keys)
    except QueryRefusedError:
        matches = []
    if not matches or not all(match.get("SeriesInstanceUID") for match in matches):
        failures = [client.retrieve_objects("STUDY", StudyInstanceUID=study_uid)]
        failures.append(None if list_stored() else f"{client} sent no object of the study")
    else:
        failures = [
            _retrieve_series(client, study_uid, match, list_stored)
            for match in matches
            if (match.get("Modality") or "") in INPUT_MODALITIES
        ]
    if failure := next(filter(None, failures), None):
        raise IncompleteRetrieveError(failure)


def _retrieve_series(
    client: ArchiveClient, study_uid: str, series: Dataset, list_stored: Callable[[], Sequence[Instance]]
) -> str | None:
    series_uid = str(series.SeriesInstanceUID)
    uids = {"StudyInstanceUID": study_uid, "SeriesInstanceUID": series_uid}
    expected_count = _get_count(series, "NumberOfSeriesRelatedInstances")

    def list_stored_uids() -> set[str]:
        return {instance.uid for instance in list_stored() if instance.series_uid == series_uid}

    if 0 < expected_count <= len(list_stored_uids()):
        return None
    failure = client.retrieve_objects("SERIES", **uids)
    stored_uids = list_stored_uids()
    if not failure and len(stored_uids) >= max(expected_count, 1):
        return None
    # What is missing may be only our own results or unused classes, at which some archives end the whole retrieve.
    try:
        input_uids = _find_input_uids(client, uids)
    except QueryRefusedError:
        return failure
    if input_uids is None:
        return failure
    for uid in sorted(input_uids - stored_uids):
        if instance_failure := client.retrieve_objects("IMAGE", **uids, SOPInstanceUID=uid):
            return failure or instance_failure
    missing_count = len(input_uids - list_stored_uids())
    return f"{client} reported success, but {missing_count} objects did not arrive" if missing_count else None


def _find_input_uids(client: ArchiveClient, uids: dict[str, str]) -> set[str] | None:
    """Return the UIDs of the series' objects that an analysis may read, or None if the archive lists no object."""
    matches = client.find_matches("IMAGE", **uids, SOPInstanceUID="", SOPClassUID="", InstanceNumber="")
    if not matches or not all(match.get("SOPInstanceUID") for match in matches):
        return None
    return {
        str(match.SOPInstanceUID)
        for match in matches
        if (match.get("SOPClassUID") or INPUT_CLASSES[0]) in INPUT_CLASSES
        and match.SOPInstanceUID != derive_instance_uid(uids["SeriesInstanceUID"], _get_count(match, "InstanceNumber"))
    }


def _find_studies(client: ArchiveClient, **keys: str) -> list[StudyMatch]:
    matches = [
        StudyMatch(parse_study(match), _get_count(match, "NumberOfStudyRelatedInstances"))
        for match in client.find_matches("STUDY", **dict.fromkeys(STUDY_KEYS, "") | keys)
    ]
    return sorted((match for match in matches if match.study.uid), key=lambda match: match.study.day or date.min)


def _get_count(match: Dataset, keyword: str) -> int:
    value = match.get(keyword)
    return int(value) if isinstance(value, int) else 0
