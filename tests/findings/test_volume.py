from datetime import UTC, date, datetime

import pytest

from gbm_cds.domain.analysis import Analysis, Case, MeasuredMri
from gbm_cds.domain.chart import Chart
from gbm_cds.domain.facts import Fact
from gbm_cds.domain.findings import ModelIdentity
from gbm_cds.domain.images import Study
from gbm_cds.domain.mri import MriMeasurement, MriTask
from gbm_cds.domain.patient import Patient
from gbm_cds.pipeline.assessment import assess_case
from tests.support.cases import CONFIGURATION

PATIENT = Patient(id="SIMULATED")
MODEL = ModelIdentity(name="tumour_volume", version="1", checksum="c", in_service=True, performance="simulated")


def create_analysis(year, volume_ml, model=MODEL):
    measurement = MriMeasurement(fingerprint=str(year), model=model, volume_ml=volume_ml)
    mri = MeasuredMri(key=str(year), task=MriTask(scans={}), measurement=measurement)
    return Analysis(study=Study(uid=f"2.25.{year}", patient=PATIENT, day=date(year, 1, 1)), mri=mri)


def assess_volume(analysis, earlier=(), **facts):
    chart = Chart(patient=PATIENT, facts={name: Fact(name=name, value=value) for name, value in facts.items()})
    case = Case(analysis=analysis, chart=chart, others=earlier)
    report = assess_case(case, CONFIGURATION.rules, datetime(2026, 1, 1, tzinfo=UTC))
    return next(finding for finding in report.findings if finding.name == "tumour_volume")


@pytest.mark.parametrize(
    ("earlier", "facts"),
    [((create_analysis(2024, 26),), {}), ((), {"diagnosis": "glioblastoma"}), ((), {"surgery_date": "2024-03-01"})],
    ids=["an earlier scan", "a diagnosis", "a surgery"],
)
def test_an_empty_segmentation_is_an_abstention_for_a_patient_who_had_a_lesion(earlier, facts):
    assert "may have been missed" in assess_volume(create_analysis(2025, 0), earlier, **facts).abstained


def test_an_empty_segmentation_is_zero_with_no_known_lesion_or_from_a_person():
    assert assess_volume(create_analysis(2025, 0)).value == 0
    assert assess_volume(create_analysis(2025, 0, model=None), diagnosis="glioblastoma").value == 0
