from datetime import date, datetime, timedelta

import pytest

from gbm_cds.config.loader import load_configuration
from gbm_cds.config.site import Site
from gbm_cds.demo import hl7_messages
from gbm_cds.domain.analysis import Analysis, Case
from gbm_cds.domain.images import MR_CLASSES, Instance, Study
from gbm_cds.domain.issued_report import IssuedReport
from gbm_cds.patients.hl7_mapping.envelope import read_envelope
from gbm_cds.patients.patient_records import load_chart
from gbm_cds.pipeline.assessment import assess_case, compute_shadow_findings
from gbm_cds.spreadsheets.facts import parse_facts
from gbm_cds.store.store import Store
from gbm_cds.training.datasets.site_table import build_site_table
from gbm_cds.training.evaluation.local_scores import compute_local_metrics
from tests.support.scans import create_patient
from tests.support.service import RULES

DIAGNOSED, NAME = date(2020, 1, 1), "long_survival_clinical"


def store_messages(store, *raws):
    for raw in raws:
        envelope = read_envelope(raw, RULES)
        store.messages.save_message(
            raw, envelope.patient_ids, usable=True, merges=envelope.merges, glioma=envelope.concerns_glioma
        )


def create_diagnosed_patient(store, text="Glioblastoma, IDH-wildtype, CNS WHO grade 4.", **details):
    store_messages(store, hl7_messages.build_pathology_message(patient := create_patient(**details), DIAGNOSED, text))
    return patient


def create_adt_message(event, *segments):
    return "\r".join([f"MSH|^~\\&|ADT|SIMULATED|||20200301||ADT^{event}|{event}|P|2.5.1", *segments]).encode()


def test_the_table_censors_at_the_last_contact_and_holds_each_glioma_patient_once(tmp_path):
    store = Store(tmp_path)
    dead, alive = create_diagnosed_patient(store), create_diagnosed_patient(store)
    create_diagnosed_patient(store, "Metastatic carcinoma.")
    store_messages(
        store,
        hl7_messages.build_death_message(dead, DIAGNOSED + timedelta(days=100)),
        create_adt_message("A04", f"PID|1||{alive.id}", "PV1|1|O" + "|" * 42 + "20200301"),
        create_adt_message("A40", f"PID|1||{alive.id}", "MRG|SIMOLD"),
    )
    table = build_site_table(NAME, store, load_configuration(Site()), tmp_path)
    rows = [row for _, row in table.rows]
    assert sorted((row["dead"], row["survival_days"]) for row in rows) == [("no", "60"), ("yes", "100")]
    assert dead.id not in repr(table)
    assert [type(facts["age"]) for facts in parse_facts(table)] == [int, int]


def test_predictions_in_service_and_in_shadow_are_scored_as_outcomes_arrive(tmp_path):
    configuration, store = load_configuration(Site.create(tmp_path)), Store(tmp_path)
    registry, now = configuration.site.models, datetime(2020, 1, 9)
    registry.install_model(registry.select_model(NAME).directory)
    patients = [create_diagnosed_patient(store, birth_date=date(2019 - age, 1, 1)) for age in (40, 80) * 10]
    for patient in patients:
        study = Study(uid=patient.id, patient=patient)
        store.images.save_instance(Instance(uid="1", sop_class=MR_CLASSES[0], study=study, series_uid="1"))
        case = Case(analysis=Analysis(study=study), chart=load_chart(patient, store, RULES))
        shadow = compute_shadow_findings(case, configuration.rules, now)
        issue = IssuedReport(
            report=assess_case(case, configuration.rules, now), summary="", chart=case.chart, shadow=shadow
        )
        store.reports.add_report(store.studies.get_study(study.uid), issue, "", {})
    assert [compute_local_metrics(model, store, configuration) for model in registry.list_versions(NAME)] == [[], []]

    # One young patient dies early and one old one late: 81 pairs are in order, 1 is not, and 18 are tied.
    for index, patient in enumerate(patients):
        store_messages(
            store,
            hl7_messages.build_death_message(
                patient, DIAGNOSED + timedelta(days=600 if (index % 2 == 0) != (index < 2) else 100)
            ),
        )
    for model in registry.list_versions(NAME):
        assert compute_local_metrics(model, store, configuration)[0].value == pytest.approx(0.9)
