"""The other studies that a report draws on."""

from datetime import date

from pydantic import TypeAdapter

from gbm_cds.domain.analysis import Analysis, Case
from gbm_cds.domain.record import Record


class SourceStudy(Record):
    """Another study of the patient, as it was when a report used it. A correction changes `day` or `fingerprints`."""

    uid: str
    day: date | None
    fingerprints: tuple[str, ...]  # of its MRI measurement, then its slide measurement


type SourceStudies = tuple[SourceStudy, ...]
SOURCES_ADAPTER = TypeAdapter(tuple[SourceStudy, ...])


def describe_source(analysis: Analysis) -> SourceStudy:
    fingerprints = tuple(measured.measurement.fingerprint for measured in (analysis.mri, analysis.slides) if measured)
    return SourceStudy(uid=analysis.study.uid, day=analysis.study.day, fingerprints=fingerprints)


def list_sources(case: Case) -> SourceStudies:
    """Return the studies in `case.others` that an assessment can read, oldest first.

    They are the slide study, every MRI up to the day of the assessed one, and the latest MRI, which dates the last
    time that the patient was seen alive.
    """
    mri_studies = sorted((item for item in (case.analysis, *case.others) if item.mri), key=lambda item: item.sort_key)
    last_day = case.mri_study.sort_key[0] if case.mri_study else date.min
    used = [*(item for item in mri_studies if item.sort_key[0] <= last_day), *mri_studies[-1:], case.slide_study]
    used_uids = {item.study.uid for item in used if item}
    return tuple(
        describe_source(item)
        for item in sorted(case.others, key=lambda item: item.sort_key)
        if item.study.uid in used_uids
    )
