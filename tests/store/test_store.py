"""Each test runs on SQLite and on PostgreSQL."""

import time
from datetime import datetime

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

from gbm_cds.config.settings import Settings, StorageSettings
from gbm_cds.delivery.routes import get_routes
from gbm_cds.domain.chart import Chart
from gbm_cds.domain.dates import AssessmentTime
from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.domain.findings import Finding, ModelIdentity, Report
from gbm_cds.domain.images import MR_CLASSES, Instance, Study
from gbm_cds.domain.issued_report import IssuedReport, ResultSeries
from gbm_cds.domain.patient import Patient
from gbm_cds.scheduler.retention import apply_retention_policy
from gbm_cds.store.overview import build_overview
from gbm_cds.store.store import Store
from gbm_cds.store.tables import metadata

PATIENT = Patient(id="SIM1'; --", name="SIMULATED^Ünï\0")
SETTINGS = Settings(
    pacs="PACS@127.0.0.1:1",
    ehr="127.0.0.1:2",
    destination=[{"name": "slides", "url": "https://127.0.0.1", "studies": ["slide"], "results": ["pdf"]}],
)


def save_test_instance(store, content="a", patient=PATIENT):
    (path := store.files.incoming / "object").write_text(content)
    study = Study(uid="1.2", patient=patient, accession="A1")
    store.images.save_instance(
        Instance(uid="1.2.3", sop_class=MR_CLASSES[0], study=study, series_uid="1", path=str(path), digest=content)
    )
    return store.studies.get_study("1.2")


def issue_test_report(store, number, kinds=("mri",), **fields):
    model = ModelIdentity(name="m", version="site-1", checksum="c", in_service=True, performance="")
    findings = (Finding(name="f", title="F", unit="mL", value=number, model=model),)
    now = datetime.now()
    report = Report(
        patient_id="1",
        study_uid="1.2",
        number=number,
        issued_at=now,
        moment=AssessmentTime(today=now.date()),
        findings=findings,
        **fields,
    )
    series = [
        ResultSeries(kind=kind, basis="", uid="1", files=(file,))
        for kind, file in (("overlay", "shared"), ("pdf", f"{number}.dcm"))
    ]
    issued_report = IssuedReport(
        report=report, summary="", chart=Chart(patient=PATIENT), series=series, message_file=f"{number}.hl7"
    )
    assert store.reports.add_report(
        store.studies.get_study("1.2"), issued_report, "", get_routes(issued_report, SETTINGS, set(kinds))
    )


def list_due_files(store, destination):
    return [row.file for row in store.deliveries.list_due_deliveries(destination, 9, destination == "ehr")]


def test_the_migrations_give_the_schema_that_the_code_expects(store):
    with store.database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_the_same_object_changes_nothing_and_other_content_under_its_uid_replaces_it(store):
    assert (
        save_test_instance(store).revision
        == save_test_instance(store).revision
        < save_test_instance(store, "b", Patient(id="SIM2")).revision
    )
    assert [(instance.digest, instance.study.patient.id) for instance in store.images.list_instances("1.2")] == [
        ("b", "SIM2")
    ]
    assert [row.patient_id for row in store.studies.find_studies("A1")] == ["SIM2"]


def test_a_report_cancels_what_it_supersedes_but_keeps_what_it_shares(store):
    save_test_instance(store)
    issue_test_report(store, 1)
    issue_test_report(store, 2, ["slide"])
    assert [list_due_files(store, name) for name in ("pacs", "ehr", "slides")] == [
        ["shared", "2.dcm"],
        ["2.hl7"],
        ["2.dcm"],
    ]
    assert [(row.number, bool(row.current)) for row in store.predictions.list_predictions("m", "site-1")] == [
        (1, False),
        (2, True),
    ]
    assert sum(entry["files"] for entry in build_overview(store, 5)["outbox"]) == 4


def test_a_retraction_is_never_cancelled_or_overtaken(store):
    save_test_instance(store)
    issue_test_report(store, 1, withdrawn="Wrong patient.")
    issue_test_report(store, 2)
    (retraction,) = store.deliveries.list_due_deliveries("ehr", 9, is_ordered=True)
    store.deliveries.mark_failed([retraction], "down", time.time() + 60)
    assert (retraction.file, list_due_files(store, "ehr")) == ("1.hl7", [])
    store.deliveries.mark_delivered(retraction)
    assert list_due_files(store, "ehr") == ["2.hl7"]


def test_retention_removes_pixels_only_after_delivery_and_keeps_the_findings(store):
    row, no_retention = save_test_instance(store), StorageSettings(keep_images_days=0)
    issue_test_report(store, 1)
    store.studies.set_state(row, "reported", "", settled=True)
    apply_retention_policy(store, no_retention)
    assert store.images.list_instances("1.2")
    for delivery in store.deliveries.list_deliveries("1.2"):
        store.deliveries.mark_delivered(delivery)
    apply_retention_policy(store, no_retention)
    assert (store.images.list_instances("1.2"), [*store.files.root.rglob("*.dcm")]) == ([], [])
    assert store.reports.get_latest_report("1.2").report.findings


def test_old_messages_go_unless_their_patient_has_a_study_or_a_glioma(store):
    save_test_instance(store)
    for raw, ids, merges, glioma in (
        (b"imaged", [PATIENT.id], False, False),
        (b"glioma", ["G"], False, True),
        (b"merge", ["G", "OLD"], True, False),
        (b"before the merge", ["OLD"], False, False),
        (b"a stranger", ["S"], False, False),
    ):
        for _ in range(2):
            store.messages.save_message(raw, ids, usable=True, merges=merges, glioma=glioma)
    store.messages.delete_irrelevant_messages(time.time() + 1)
    assert store.messages.list_usable_messages([PATIENT.id, "G", "OLD", "S"]) == [
        b"imaged",
        b"glioma",
        b"merge",
        b"before the merge",
    ]


def test_a_database_of_a_later_release_is_refused(store):
    store.database.execute_statement(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(InvalidInputError, match="later release"):
        Store(store.files.root.parent, store.database.engine.url.render_as_string())


def test_the_store_goes_on_after_postgresql_restarts(postgres, tmp_path):
    store = Store(tmp_path, postgres.create_database())
    save_test_instance(store)
    postgres.run_pg_ctl("restart")
    assert save_test_instance(store, "b").revision == 2
    store.database.engine.dispose()
