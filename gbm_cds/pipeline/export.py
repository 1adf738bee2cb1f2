"""A site's studies as a table: identity, measurements, facts and findings, one study a row."""

import hmac
import secrets
from collections.abc import Iterator
from datetime import date
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from gbm_cds.config.loader import Configuration
from gbm_cds.domain.chart import Chart
from gbm_cds.domain.dates import get_date_range
from gbm_cds.domain.facts import FACT_DEFINITIONS
from gbm_cds.domain.findings import Report
from gbm_cds.domain.mri import MriMeasurement
from gbm_cds.filesystem.atomic import write_atomically
from gbm_cds.patients.patient_records import find_patient_studies, get_analyses, load_chart
from gbm_cds.store.store import Store
from gbm_cds.store.studies import StudyRow

type ExportRow = dict[str, Any]

PSEUDONYM_KEY_FILE = "pseudonym.key"
MAX_PSEUDONYMISED_AGE = 90  # HIPAA's Safe Harbor method groups all ages over 89
IDENTITY_COLUMNS = ("patient_id", "issuer", "study_uid", "accession", "study_date", "state")
PSEUDONYMISED_IDENTITY_COLUMNS = ("patient", "study", "study_day", "state")


def build_study_table(store: Store, configuration: Configuration, pseudonymise: bool) -> pd.DataFrame:
    key = _load_pseudonym_key(store.files.root / PSEUDONYM_KEY_FILE) if pseudonymise else b""
    load_cached_chart = cache(lambda patient: load_chart(patient, store, configuration.hl7))
    records = []
    for row in sorted(store.studies.list_studies(), key=lambda row: (row.study.day or date.min, row.uid)):
        # A held study names two patients, and a withdrawn one may be misfiled, so neither gets a chart or a result.
        chart = None if row.withdrawn or row.state == "held" else load_cached_chart(row.study.patient)
        record = _describe_results(row, chart, store) if chart else {}
        if pseudonymise:
            studies = find_patient_studies(row.study.patient, chart, store, configuration.hl7) if chart else []
            records.append(_pseudonymise_record(row, record, studies or [row], key))
        else:
            study = row.study
            identity = (study.patient.id, study.patient.issuer, study.uid, study.accession, study.day, row.state)
            records.append(dict(zip(IDENTITY_COLUMNS, identity, strict=True)) | record)
    leading_columns = PSEUDONYMISED_IDENTITY_COLUMNS if pseudonymise else IDENTITY_COLUMNS
    columns = dict.fromkeys([*leading_columns, *(name for record in records for name in record)])
    return pd.DataFrame(records, columns=sorted(columns, key=lambda name: name.startswith("radiomics_")))


def _describe_results(row: StudyRow, chart: Chart, store: Store) -> ExportRow:
    issued_report = store.reports.get_latest_report(row.uid)
    # A report that was made while the study was filed under another patient is not this patient's.
    is_current = issued_report and issued_report.report.patient_id == row.patient_id
    report = issued_report.report if issued_report and is_current and not issued_report.report.withdrawn else None
    demographics = {name: value for name, value in (report.facts if report else {}).items() if name in ("age", "sex")}
    record: ExportRow = demographics | chart.values
    for analysis in get_analyses([row]):
        record["kind"] = " ".join(sorted(analysis.kinds))
        record |= _iterate_measurements(analysis.mri.measurement) if analysis.mri else ()
    return record | dict(_iterate_findings(report) if report else ())


def _iterate_measurements(measurement: MriMeasurement) -> Iterator[tuple[str, Any]]:
    """The study's own scan, which a study without a report has too. Nothing outlined gives no volume, never 0."""
    if measurement.volume_ml:
        yield "measured_whole_ml", measurement.volume_ml
    if measurement.volume_ml or any(measurement.part_volumes_ml.values()):
        yield from ((f"measured_{region}_ml", volume) for region, volume in measurement.part_volumes_ml.items())
    yield from ((f"radiomics_{name}", value) for name, value in measurement.radiomics.items())


def _iterate_findings(report: Report) -> Iterator[tuple[str, Any]]:
    yield "report_number", report.number
    for finding in report.findings:
        name = f"shadow_{finding.name}" if finding.in_shadow else finding.name
        yield name, finding.value
        if finding.interval:
            yield from zip((f"{name}_low", f"{name}_high"), finding.interval, strict=True)
        if finding.abstained:
            yield f"{name}_note", finding.abstained


def _pseudonymise_record(row: StudyRow, record: ExportRow, patient_studies: list[StudyRow], key: bytes) -> ExportRow:
    """Replace IDs with keyed hashes, and dates with days from the patient's first study. Notes may quote dates."""
    first_study = min(patient_studies, key=lambda study_row: (study_row.study.day or date.max, study_row.uid))
    first_day = first_study.study.day

    def count_days(day: date | None) -> int | None:
        return (day - first_day).days if day and first_day else None

    identity = (_hash_text(f"patient {first_study.uid}", key), _hash_text(row.uid, key), count_days(row.study.day))
    result = dict(zip(PSEUDONYMISED_IDENTITY_COLUMNS, (*identity, row.state), strict=True))
    for name, value in record.items():
        if name in FACT_DEFINITIONS and FACT_DEFINITIONS[name].value_type == "date":
            earliest, latest = get_date_range(value)
            result[f"{name.removesuffix('_date')}_day"] = count_days(earliest if earliest == latest else None)
        elif not name.endswith("_note"):
            result[name] = min(value, MAX_PSEUDONYMISED_AGE) if name == "age" else value
    return result


def _hash_text(text: str, key: bytes) -> str:
    return hmac.digest(key, text.encode(), "sha256").hex()[:16]


def _load_pseudonym_key(path: Path) -> bytes:
    if not path.exists():
        with write_atomically(path) as staging_path:
            staging_path.touch(0o600)
            staging_path.write_bytes(secrets.token_bytes(32))
    return path.read_bytes()
