"""One daemon, and a new simulated patient for each test."""

import json
import stat
from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import pytest
import requests
import SimpleITK as sitk
from pydicom import dcmread

from gbm_cds.config.site import Site
from gbm_cds.demo import hl7_messages
from gbm_cds.domain.corrections import StudyCorrections
from gbm_cds.store.store import Store
from gbm_cds.training.datasets.site_table import build_site_table
from tests.support.cases import CONFIGURATION
from tests.support.command import run_cli
from tests.support.dicom_tools import find_validation_errors, get_sr_number, get_sr_text
from tests.support.scans import PLANTED_ID, compute_true_volume_ml, create_patient, create_visit, write_series
from tests.support.segmentations import write_manual_seg
from tests.support.service import DaemonProcess, get_finding, read_results, start_test_services, wait_until

GLIOBLASTOMA = "Brain, left frontal, gross total resection: Glioblastoma, IDH-wildtype, CNS WHO grade 4."
VOLUME = "118565006"


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with start_test_services(tmp_path_factory.mktemp("hospital")) as service:
        yield service
        metrics = requests.get(f"http://127.0.0.1:{service.web_port}/metrics", timeout=30)
    assert metrics.ok
    for identifying_text in (PLANTED_ID, "Zebulon", "Glioblastoma"):
        assert identifying_text not in metrics.text + service.log.read_text()


def push_series(service, directory, visit=None, **changes):
    visit = visit or create_visit()
    paths = write_series(visit, directory, **changes)
    service.send_images(paths)
    return visit, paths


def get_oru_messages(service, patient):
    return [raw.decode() for raw in service.ehr.received if f"|{patient.id}".encode() in raw]


def create_diagnosis_message(visit):
    return hl7_messages.build_pathology_message(visit.patient, visit.day + timedelta(days=2), GLIOBLASTOMA)


def test_a_study_comes_back_measured_and_neither_it_nor_our_results_start_anything_again(service, tmp_path):
    visit, paths = push_series(service, tmp_path)
    (report,) = service.wait_for_reports(visit.study_uid)
    results = read_results(service.pacs, visit.study_uid)
    assert {item.Modality for item in results} == {"SEG", "SR", "OT", "DOC"}
    (document,) = (item for item in results if "measurements" in item.SeriesDescription)
    assert get_sr_number(document, VOLUME) == pytest.approx(compute_true_volume_ml(), rel=0.4)
    assert "AX FLAIR" in get_sr_text(document) and "tumour_volume" in get_sr_text(document)
    assert [lesion.side for lesion in report.lesions] == ["left"]
    assert (
        "tumour" not in get_finding(report, "tumour_volume").title and get_finding(report, "survival_5_years").abstained
    )

    revision = service.store.studies.get_study(visit.study_uid).revision
    service.send_images([*paths, *(item.filename for item in results)])
    service.send_messages(get_oru_messages(service, visit.patient)[0].encode())
    assert service.wait_until_settled(visit.study_uid).revision == revision
    for path in service.store.files.root.rglob("*"):
        assert not path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO) or "sqlite" in path.name, path


def test_later_images_give_a_new_report_that_references_its_predecessor(service, tmp_path):
    visit, _ = push_series(service, tmp_path)
    service.wait_until_settled(visit.study_uid)
    push_series(service, tmp_path, visit, sequence="t2")
    first, second = service.wait_for_reports(visit.study_uid)
    assert (set(first.findings[0].inputs), set(second.findings[0].inputs)) == ({"flair"}, {"flair", "t2"})
    old, new = (
        item for item in read_results(service.pacs, visit.study_uid) if "measurements" in item.SeriesDescription
    )
    cited = new.PredecessorDocumentsSequence[0].ReferencedSeriesSequence[0].ReferencedSOPSequence[0]
    assert cited.ReferencedSOPInstanceUID == old.SOPInstanceUID


def test_a_burst_of_late_facts_reissues_once_even_after_the_images_are_gone(service, tmp_path):
    visit, _ = push_series(service, tmp_path)
    service.store.images.delete_images(service.wait_until_settled(visit.study_uid))
    service.send_messages(
        create_diagnosis_message(visit),
        hl7_messages.build_mgmt_message(visit.patient, visit.day + timedelta(days=2), "Methylated"),
    )
    _, second = service.wait_for_reports(visit.study_uid)
    assert second.facts["mgmt"] == "methylated" and 0 < get_finding(second, "long_survival_clinical").value < 1
    assert len(read_results(service.pacs, visit.study_uid, "SEG")) == 1
    service.send_messages(create_diagnosis_message(visit))
    assert len(service.wait_for_reports(visit.study_uid)) == len(get_oru_messages(service, visit.patient)) == 2


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"BodyPartExamined": "KNEE", "StudyDescription": "MRI KNEE"}, "another part of the body"),
        ({"sequence": "t2"}, "No series was recognised as FLAIR"),
    ],
)
def test_a_study_that_gets_no_analysis_has_a_recorded_reason(service, tmp_path, changes, reason):
    visit, _ = push_series(service, tmp_path, **changes)
    service.wait_until_settled(visit.study_uid, "declined")
    status = json.loads(run_cli("status", service.site, visit.accession, "--json").stdout)
    assert reason in status["reason"] and not status["report"]
    assert any("Waiting up to" in event["text"] for event in status["timeline"]) == ("FLAIR" in reason)


def test_a_person_can_say_which_series_is_the_flair_and_that_none_is(service, tmp_path):
    visit, paths = push_series(service, tmp_path, SeriesDescription="Series X", RepetitionTime=None)
    service.wait_until_settled(visit.study_uid, "declined")
    corrected = StudyCorrections(sequences={dcmread(paths[0]).SeriesInstanceUID: "flair"})
    service.store.studies.save_corrections(visit.study_uid, corrected, "Corrected.", "a tester")
    assert "Series X" in service.wait_for_reports(visit.study_uid)[0].findings[0].inputs["flair"]

    rejected = StudyCorrections(sequences=dict.fromkeys(corrected.sequences, "other"))
    service.store.studies.save_corrections(visit.study_uid, rejected, "Corrected.", "a tester")
    service.wait_until_settled(visit.study_uid, "declined")
    assert "FLAIR" in service.store.reports.get_latest_report(visit.study_uid).report.withdrawn


def test_the_console_shows_the_study_and_a_fact_entered_there_reissues_its_report(service, tmp_path):
    visit, _ = push_series(service, tmp_path)
    service.wait_until_settled(visit.study_uid)
    console = f"http://127.0.0.1:{service.web_port}"
    assert "Volume of FLAIR abnormality" in requests.get(f"{console}/studies/{visit.study_uid}", timeout=30).text
    fact = {"patient_id": visit.patient.id, "name": "karnofsky", "value": "80"}
    requests.post(f"{console}/api/studies/{visit.study_uid}/facts", json=fact, timeout=30).raise_for_status()
    assert service.wait_for_reports(visit.study_uid)[-1].changes[0] == "Karnofsky score: 80"


def test_a_manual_segmentation_replaces_the_models(service, tmp_path):
    visit, paths = push_series(service, tmp_path)
    service.wait_until_settled(visit.study_uid)
    mask = np.zeros((40, 112, 96), bool)
    mask[22:27, 40:55, 20:30] = True
    service.send_images([write_manual_seg(paths, mask, tmp_path / "drawn.dcm")])
    _, second = service.wait_for_reports(visit.study_uid)
    volume = get_finding(second, "tumour_volume")
    assert (volume.value, volume.model, second.lesions[0].side) == (pytest.approx(750 * 0.016), None, "right")

    service.send_messages(create_diagnosis_message(visit))
    service.wait_until_settled(visit.study_uid)
    build_site_table("tumour_volume", service.store, CONFIGURATION, tmp_path)
    (label_file,) = tmp_path.glob("*-seg.nii")
    assert (sitk.GetArrayFromImage(sitk.ReadImage(label_file)) == mask).all()


def test_a_study_sent_again_under_another_patient_is_retracted_from_the_first(service, tmp_path):
    visit, paths = push_series(service, tmp_path)
    service.send_messages(create_diagnosis_message(visit))
    service.wait_until_settled(visit.study_uid)
    misfiled_uids = {item.SOPInstanceUID for item in read_results(service.pacs, visit.study_uid)}
    correct_patient = create_patient(birth_date=date(1980, 2, 2))
    for path in paths:
        image = dcmread(path)
        image.update(replace(visit, patient=correct_patient).build_header())
        image.save_as(path)
    service.send_images(paths)
    *_, retraction, current = service.wait_for_reports(visit.study_uid)
    assert retraction.withdrawn and (current.patient_id, "diagnosis" in current.facts) == (correct_patient.id, False)
    assert (
        "WITHDRAWN" in get_oru_messages(service, visit.patient)[-1]
        and len(get_oru_messages(service, correct_patient)) == 1
    )
    (note,) = read_results(service.pacs, visit.study_uid, "KO")
    assert (note.PatientID, note.ConceptNameCodeSequence[0].CodeValue) == (visit.patient.id, "113037")
    assert {
        item.ReferencedSOPSequence[0].ReferencedSOPInstanceUID for item in note.ContentSequence[1:]
    } >= misfiled_uids
    assert find_validation_errors(note.filename) == []


def test_images_of_two_patients_in_one_study_are_held_until_a_person_chooses(service, tmp_path):
    visit = create_visit()
    stray = write_series(replace(visit, patient=create_patient()), tmp_path, "t2")
    service.send_images([*write_series(visit, tmp_path), *stray])
    assert "disagree on the patient ID" in service.wait_until_settled(visit.study_uid, "held").detail
    service.send_messages(create_diagnosis_message(visit))
    service.store.studies.save_corrections(
        visit.study_uid, StudyCorrections(chosen_patient=visit.patient), "Chose.", "a tester"
    )
    (report,) = service.wait_for_reports(visit.study_uid)
    assert (report.patient_id, report.facts["idh"], [*get_finding(report, "tumour_volume").inputs]) == (
        visit.patient.id,
        "wildtype",
        ["flair"],
    )


def test_a_chart_with_another_birth_date_is_left_out_until_a_person_confirms_it(service, tmp_path):
    visit = create_visit()
    service.send_messages(
        create_diagnosis_message(
            replace(visit, patient=visit.patient.model_copy(update={"birth_date": date(1950, 5, 5)}))
        )
    )
    push_series(service, tmp_path, visit)
    (report,) = service.wait_for_reports(visit.study_uid)
    assert "diagnosis" not in report.facts and any("birth date or sex disagree" in note for note in report.notes)
    service.store.studies.save_corrections(
        visit.study_uid, StudyCorrections(confirmed_patient=visit.patient), "Confirmed.", "a tester"
    )
    assert service.wait_for_reports(visit.study_uid)[-1].facts["diagnosis"] == "glioblastoma"


def test_patients_of_two_issuers_stay_separate_and_are_erased_separately(service, tmp_path):
    north = create_visit(create_patient(issuer="NORTH", name="SIMULATED^Erasable"))
    south = create_visit(create_patient(id=north.patient.id, issuer="SOUTH"))
    service.send_messages(
        create_diagnosis_message(north), hl7_messages.build_mgmt_message(south.patient, south.day, "Methylated")
    )
    for visit in (north, south):
        push_series(service, tmp_path / visit.patient.issuer, visit)
    facts = [service.wait_for_reports(visit.study_uid)[-1].facts for visit in (north, south)]
    assert [("diagnosis" in item, "mgmt" in item) for item in facts] == [(True, False), (False, True)]

    assert "--issuer" in run_cli("erase", service.site, north.patient.id, "--yes").stderr
    assert run_cli("erase", service.site, north.patient.id, "--issuer", "north", "--yes").returncode == 0
    assert not [path for path in service.site.rglob("*") if path.is_file() and b"erasable" in path.read_bytes().lower()]
    assert (
        service.store.studies.get_study(south.study_uid)
        and len(service.store.messages.list_usable_messages([south.patient.id])) == 1
    )


def test_a_merge_combines_the_facts_and_files_the_report_under_the_surviving_id(service, tmp_path):
    visit, _ = push_series(service, tmp_path)
    survivor = create_patient()
    service.send_messages(create_diagnosis_message(replace(visit, patient=survivor)))
    assert "diagnosis" not in service.wait_for_reports(visit.study_uid)[-1].facts
    header = "MSH|^~\\&|ADT|SIMULATED|||20260101||ADT^A40|M1|P|2.5.1"
    service.send_messages(f"{header}\rPID|1||{survivor.id}\rMRG|{visit.patient.id}\r".encode())
    assert service.wait_for_reports(visit.study_uid)[-1].facts["diagnosis"] == "glioblastoma"
    assert len(get_oru_messages(service, survivor)) == 1


def test_a_pause_holds_results_and_a_report_superseded_meanwhile_is_never_sent(service, tmp_path):
    assert run_cli("delivery", "pause", service.site).returncode == 0
    visit, _ = push_series(service, tmp_path)
    wait_until(lambda: service.store.reports.get_latest_report(visit.study_uid))
    service.send_messages(create_diagnosis_message(visit))
    wait_until(lambda: service.store.reports.get_latest_report(visit.study_uid).report.number == 2)
    assert not read_results(service.pacs, visit.study_uid)
    assert run_cli("delivery", "resume", service.site).returncode == 0
    service.wait_until_settled(visit.study_uid)
    assert [len(read_results(service.pacs, visit.study_uid, kind)) for kind in ("SEG", "DOC")] == [1, 1]
    (message,) = get_oru_messages(service, visit.patient)
    assert run_cli("delivery", "resend", service.site, visit.accession).returncode == 0
    service.wait_until_settled(visit.study_uid)
    assert get_oru_messages(service, visit.patient) == [message, message]


def test_a_versions_reports_are_listed_and_recalled_and_a_rerun_reports_anew(service, tmp_path):
    visit = create_visit()
    service.send_messages(create_diagnosis_message(visit))
    push_series(service, tmp_path, visit)
    service.wait_until_settled(visit.study_uid)
    version = ("long_survival_clinical", "shipped-1", "--site", service.site)
    assert visit.accession in run_cli("models", "reports", *version).stdout
    assert run_cli("models", "recall", *version, "--reason", "A fault in the model.").returncode == 0
    service.wait_until_settled(visit.study_uid, "withdrawn")
    assert "A fault in the model." in get_oru_messages(service, visit.patient)[-1]
    assert run_cli("rerun", service.site, visit.accession).returncode == 0
    assert [bool(report.withdrawn) for report in service.wait_for_reports(visit.study_uid)] == [False, True, False]
    audit_texts = [
        event.text for event in service.store.events.list_events(visit.study_uid) if "command line" in event.actor
    ]
    assert audit_texts == ["Asked to withdraw the results: A fault in the model.", "Asked for a rerun."]


@pytest.mark.slow
def test_a_restored_backup_repeats_a_later_withdrawal_and_reuses_no_number_or_message_id(service, tmp_path):
    visit, _ = push_series(service, tmp_path)
    service.wait_until_settled(visit.study_uid)
    assert run_cli("backup", service.site, tmp_path / "copy").returncode == 0
    assert Store(tmp_path / "copy").reports.list_reports(visit.study_uid) == service.store.reports.list_reports(
        visit.study_uid
    )
    service.store.studies.request_withdrawal(visit.study_uid, "Motion.", "a tester")
    service.wait_until_settled(visit.study_uid, "withdrawn")
    with DaemonProcess(Site.open_existing(tmp_path / "copy")) as restored:
        restored.send_messages(create_diagnosis_message(visit))
        restored.wait_until_settled(visit.study_uid, "withdrawn")
        assert [item.report.number for item in restored.store.reports.list_reports(visit.study_uid)] == [1, 3]
    messages = get_oru_messages(service, visit.patient)
    assert ["WITHDRAWN" in message for message in messages] == [False, True, True]
    assert len({message.split("|")[9] for message in messages}) == 3


def test_check_passes_a_working_site_and_a_second_daemon_is_refused(service):
    checked = run_cli("check", service.site)
    assert checked.returncode == 0 and "ok     C-ECHO to pacs" in checked.stdout, checked.stdout
    second = run_cli("serve", service.site)
    assert (second.returncode, "already running" in second.stderr) == (2, True)
