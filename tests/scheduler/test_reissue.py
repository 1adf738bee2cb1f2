"""Which changes to a patient's other studies reissue a report."""

from dataclasses import replace
from datetime import UTC, date, datetime

import pytest

from gbm_cds.domain.analysis import Analysis, Case, MeasuredMri, MeasuredSlides
from gbm_cds.domain.chart import Chart
from gbm_cds.domain.dates import AssessmentTime
from gbm_cds.domain.facts import Fact
from gbm_cds.domain.findings import Report
from gbm_cds.domain.images import Study
from gbm_cds.domain.issued_report import IssuedReport
from gbm_cds.domain.mri import MriMeasurement, MriTask
from gbm_cds.domain.patient import Patient
from gbm_cds.domain.slide import SlideMeasurement, SlideTask
from gbm_cds.patients.patient_records import get_analyses
from gbm_cds.scheduler.reissue import ReportInputs
from gbm_cds.store.store import Store
from gbm_cds.store.studies import build_basis_values

PATIENT = Patient(id="SIM1")
CHART = Chart(patient=PATIENT)
MGMT_CHART = Chart(patient=PATIENT, facts={"mgmt": Fact(name="mgmt", value="methylated")})
LATEST = IssuedReport(
    report=Report(patient_id="SIM1", issued_at=datetime.now(UTC), moment=AssessmentTime(today=date.today())),
    summary="",
    chart=CHART,
)


@pytest.fixture(scope="module")
def create_row(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("site"))

    def save_study(name):
        """`name` is the kind and the month, as in `mri3`. A final `*` marks a correction, and `f` a fetched study."""
        month = int(next(filter(str.isdigit, name)))
        study = Study(uid=name.rstrip("*f"), patient=PATIENT, day=date(2026, month, 1))
        if name.startswith("mri"):
            measured = MeasuredMri(key="key", task=MriTask(scans={}), measurement=MriMeasurement(fingerprint=name))
        else:
            measurement = SlideMeasurement(fingerprint=name)
            measured = MeasuredSlides(key="key", task=SlideTask(slides=()), measurement=measurement)
        store.studies.begin_fetch(study)
        wanted = not name.endswith("f")
        analysis = Analysis(study=study, **{"mri" if name.startswith("mri") else "slides": measured})
        store.studies.save_analysis(replace(store.studies.get_study(study.uid), wanted=wanted), analysis)
        return replace(store.studies.get_study(study.uid), wanted=wanted)

    return save_study


def collect_inputs(row, related_rows, chart=CHART):
    return ReportInputs(
        row, Case(analysis=row.parsed_analysis, chart=chart, others=get_analyses(related_rows)), related_rows
    )


def is_reissued(create_row, name, before, after, chart=CHART, chart_revision=1):
    reported = collect_inputs(create_row(name), [*map(create_row, before.split())])
    row = replace(reported.row, chart_revision=chart_revision, **build_basis_values(reported.basis, reported.sources))
    return collect_inputs(row, [*map(create_row, after.split())], chart).requires_reissue(LATEST)


@pytest.mark.parametrize(
    ("name", "before", "after", "expected"),
    [
        pytest.param("mri5", "mri1 slide2", "mri1 slide2", False, id="unchanged"),
        pytest.param("mri5", "mri1", "", True, id="prior withdrawn or misfiled"),
        pytest.param("mri5", "mri1f", "", True, id="fetched prior withdrawn"),
        pytest.param("mri5", "mri1", "mri1*", True, id="prior corrected"),
        pytest.param("mri5", "mri1", "mri7", True, id="prior withdrawn from a historical report"),
        pytest.param("mri5", "", "mri1", True, id="late prior"),
        pytest.param("mri5", "", "slide2", True, id="late slide"),
        pytest.param("mri5", "slide2", "", True, id="slide withdrawn"),
        pytest.param("slide2", "mri1", "", True, id="the slide's MRI withdrawn"),
        pytest.param("slide2", "mri5", "mri3 mri5", True, id="late prior of the slide's MRI"),
        pytest.param("slide2", "mri1", "mri1 mri5", False, id="follow-up with its own report"),
        pytest.param("mri5", "", "mri7 slide8", False, id="later studies"),
        pytest.param("mri5", "", "mri1 mri7", False, id="late prior of a historical report"),
        pytest.param("mri5", "mri6 mri7", "mri7", False, id="unused study withdrawn"),
        pytest.param("mri5", "", "mri1f slide2f mri7f", False, id="backfill"),
    ],
)
def test_a_report_follows_the_studies_that_it_draws_on(create_row, name, before, after, expected):
    assert is_reissued(create_row, name, before, after) == expected


@pytest.mark.parametrize(("after", "expected"), [("", True), ("mri7", False), ("mri7f", True)])
def test_a_new_fact_goes_to_the_latest_study_that_has_a_report(create_row, after, expected):
    assert is_reissued(create_row, "mri5", "", after, MGMT_CHART) == expected


def test_a_chart_that_only_new_rules_read_differently_reissues_nothing(create_row):
    assert not is_reissued(create_row, "mri5", "", "", MGMT_CHART, chart_revision=0)
