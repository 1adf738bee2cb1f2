"""CPU time of one patient's late MGMT result, alone and beside a long-term survivor; and of reading long notes."""

import tempfile
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path
from statistics import median

from benchmarks.table import BenchmarkRow, print_table
from benchmarks.timing import measure_cpu_seconds
from gbm_cds.domain.analysis import Analysis, Case
from gbm_cds.domain.patient import Patient
from gbm_cds.patients.chart_updates import apply_new_messages
from gbm_cds.patients.patient_records import find_related_studies, load_chart
from gbm_cds.pipeline.report_builder import ReportBuilder
from tests.support.cases import CONFIGURATION
from tests.support.hl7_feed import RULES, build_mgmt_result, build_pathology_report, build_pid, build_test_chart
from tests.support.patient_store import PatientStore
from tests.support.treatment_course import YEAR_OF_MESSAGES, build_blood_count, build_dated_note

MESSAGE_COUNT, STUDY_COUNT, ROUND_COUNT = 20_000, 60, 9
PARAGRAPH = "Completed radiotherapy on 2026-05-08. She remains on temozolomide. Her headaches have eased. KPS 80.\n"


def rows() -> Iterator[BenchmarkRow]:
    with tempfile.TemporaryDirectory() as first_directory, tempfile.TemporaryDirectory() as second_directory:
        quiet_store, busy_store = PatientStore(Path(first_directory)), PatientStore(Path(second_directory))
        index_seconds = _add_survivor(busy_store)
        timings = [
            [_measure_reissue_seconds(store, number, store is busy_store) for store in (busy_store, quiet_store)]
            for number in range(ROUND_COUNT + 1)
        ][1:]  # the first round loads fonts and models
    yield BenchmarkRow(
        f"Late MGMT, beside a patient with {MESSAGE_COUNT:,} messages and {STUDY_COUNT} studies",
        median(busy_seconds for busy_seconds, _ in timings),
        "the same, alone",
        median(quiet_seconds for _, quiet_seconds in timings),
        1 / 1.2,
        f"CPU time, from saving the message to the PDF and ORU; indexing the backlog once took {index_seconds:.0f} s",
    )
    short_seconds, long_seconds = (_measure_note_seconds(count) for count in (40, 400))
    yield BenchmarkRow(
        "Read a note of 1,600 sentences", long_seconds, "ten of 160", 10 * short_seconds, note="CPU time"
    )


def _add_survivor(store: PatientStore) -> float:
    """Return the CPU seconds that the first indexing of the patient's messages takes."""
    for number in range(STUDY_COUNT):
        store.add_study(f"2.25.{number}", day=date(2026, 3, 1) + timedelta(days=60 * number))
    store.add_messages(*YEAR_OF_MESSAGES, *map(build_blood_count, range(MESSAGE_COUNT - len(YEAR_OF_MESSAGES))))
    seconds, _ = measure_cpu_seconds(lambda: _apply_all_messages(store))
    store.settle_studies()
    return seconds


def _measure_reissue_seconds(store: PatientStore, number: int, has_survivor: bool) -> float:
    patient = Patient(id=f"LATE{number}")
    person = build_pid(f3=patient.id)
    store.add_study(f"2.25.1000{number}", patient)
    store.add_messages(build_pathology_report(person=person))
    _apply_all_messages(store)
    store.settle_studies()

    def reissue_reports() -> None:
        survivor_messages = [build_blood_count(MESSAGE_COUNT + number)] if has_survivor else []
        store.add_messages(*survivor_messages, build_mgmt_result("Methylated", person=person))
        _apply_all_messages(store)
        (uid,) = store.studies.get_pending_revisions()
        row, chart = store.studies.get_study(uid), load_chart(patient, store, RULES)
        assert row and not find_related_studies(row, chart, store, RULES)
        directory = store.files.get_result_directory(uid)
        case = Case(analysis=Analysis(study=row.study), chart=chart)
        issued_report = ReportBuilder(CONFIGURATION, directory).build_report(case, lambda _: directory)
        assert issued_report and issued_report.report.facts["mgmt"] == "methylated"

    return measure_cpu_seconds(reissue_reports)[0]


def _apply_all_messages(store: PatientStore) -> None:
    while apply_new_messages(store, RULES):
        pass


def _measure_note_seconds(paragraph_count: int) -> float:
    note = build_dated_note("20260720", "Glioblastoma.\n" + PARAGRAPH * paragraph_count)
    return measure_cpu_seconds(lambda: build_test_chart(note))[0]


if __name__ == "__main__":
    print_table(rows())
