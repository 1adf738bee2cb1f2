import json
import subprocess
from base64 import b64decode
from datetime import timedelta

import hl7
import pytest
import requests
import SimpleITK as sitk
from PIL import Image
from pydicom import dcmread

from gbm_cds.demo import hl7_messages
from gbm_cds.dicom.stow import stow_files
from gbm_cds.domain.mri import compute_mean_diameter_mm
from gbm_cds.domain.sequences import SEQUENCES
from gbm_cds.network.tls import TlsSettings
from tests.support.command import run_cli
from tests.support.dicom_tools import find_validation_errors, get_sr_number, get_sr_text, read_with_dcmqi
from tests.support.requirements import require_program, require_shared_data
from tests.support.scans import (
    compute_dice,
    compute_true_volume_ml,
    create_patient,
    create_visit,
    simulate_volume,
    write_series,
)
from tests.support.service import get_finding

pytestmark = pytest.mark.slow
GLIOBLASTOMA = "Glioblastoma, IDH-wildtype, CNS WHO grade 4."


def send_through_orthanc(services, paths, study_uid):
    services.orthanc.upload_files(paths)
    services.orthanc.wait_for_forwarding()
    reports = services.wait_for_reports(study_uid)
    services.orthanc.wait_for_forwarding()
    return reports


def upload_without_forwarding(services, paths):
    """Upload `paths` to Orthanc with forwarding disabled, as before gbm-cds was installed."""
    url = f"{services.orthanc.url}/tools/execute-script"
    requests.post(url, "forward, OnStableSeries = OnStableSeries, nil", timeout=30).raise_for_status()
    services.orthanc.upload_files(paths)
    services.orthanc.wait_for_forwarding()
    requests.post(url, "OnStableSeries = forward", timeout=30).raise_for_status()


def assert_valid_objects(results, directory):
    for index, result in enumerate(results):
        result.save_as(directory / f"result-{index}.dcm")
        assert find_validation_errors(directory / f"result-{index}.dcm") == [], result.SeriesDescription


def test_a_real_glioma_is_segmented_with_a_prior_study_that_already_holds_our_results(services, tmp_path):
    case, patient = next(require_shared_data("mri/brats_full").iterdir()), create_patient()
    prior_visit, visit = create_visit(patient, 400), create_visit(patient)
    prior_paths = [path for name in SEQUENCES for path in write_series(prior_visit, tmp_path / "prior", name)]
    send_through_orthanc(services, prior_paths, prior_visit.study_uid)
    prior_results = services.orthanc.fetch_results(prior_visit.study_uid)
    assert {item.Modality for item in prior_results} >= {"SEG", "SR", "OT", "DOC"}
    services.store.studies.delete_study(prior_visit.study_uid)  # as on a new installation

    services.send_messages(
        hl7_messages.build_mri_order_message(patient, visit.day, visit.accession, "Known glioblastoma."),
        hl7_messages.build_mgmt_message(patient, visit.day, "Methylated"),
    )
    paths = [
        path
        for name in SEQUENCES
        for path in write_series(visit, tmp_path, name, sitk.ReadImage(case / f"{name}.nii.gz"))
    ]
    (report,) = send_through_orthanc(services, paths, visit.study_uid)
    assert [scan.day for scan in report.scans] == [prior_visit.day, visit.day]
    assert sum(bool(item.path) for item in services.store.images.list_instances(prior_visit.study_uid)) == len(
        prior_paths
    )
    assert len(services.orthanc.fetch_results(prior_visit.study_uid)) == len(prior_results)
    (pdf,) = (item for item in services.orthanc.fetch_results(visit.study_uid) if item.Modality == "DOC")
    assert pdf.EncapsulatedDocument.startswith(b"%PDF")
    assert set(get_finding(report, "tumour_volume").inputs) == set(SEQUENCES)
    results = services.orthanc.fetch_results(visit.study_uid)
    assert_valid_objects(results, tmp_path)
    assert sum("outline on FLAIR" in item.SeriesDescription for item in results) > 10

    (seg,) = (item for item in results if item.Modality == "SEG" and "T1c" not in item.SeriesDescription)
    seg.save_as(tmp_path / "seg.dcm")
    truth = sitk.ReadImage(case / "seg.nii.gz")
    predicted = sitk.Resample(
        read_with_dcmqi(tmp_path / "seg.dcm", tmp_path / "dcmqi"), truth, interpolator=sitk.sitkNearestNeighbor
    )
    mask = sitk.GetArrayFromImage(predicted)
    assert compute_dice(mask, sitk.GetArrayFromImage(truth)) > 0.8
    (document,) = (item for item in results if "measurements" in item.SeriesDescription)
    assert get_sr_number(document, "118565006") == pytest.approx((mask > 0).sum() / 1000, abs=0.01)
    assert get_sr_number(document, "mean_tumour_diameter") == pytest.approx((2 * (mask > 0).sum()) ** (1 / 3), abs=0.01)
    assert "MGMT promoter: methylated" in get_sr_text(document)

    assert services.wait_until_settled(visit.study_uid).image_revision == len(paths)


def test_images_then_diagnosis_then_mgmt_then_its_correction_then_that_undone_give_a_chain(services, tmp_path):
    visit = create_visit()
    patient, day = visit.patient, visit.day + timedelta(days=2)
    send_through_orthanc(services, write_series(visit, tmp_path), visit.study_uid)
    results_sent = (("Methylated", "F"), ("Unmethylated", "C"), ("Methylated", "C"))
    for message in (
        hl7_messages.build_pathology_message(patient, day, GLIOBLASTOMA),
        *(hl7_messages.build_mgmt_message(patient, day, *item) for item in results_sent),
    ):
        services.send_messages(message)
        services.wait_until_settled(visit.study_uid)
    sent = [hl7.parse(raw.decode()) for raw in services.ehr.received if patient.id.encode() in raw]
    values = [{str(obx[3][0][0]): obx[5] for obx in message.segments("OBX")} for message in sent]
    assert [str(item["report_number"]) for item in values] == list("12345")
    assert len({str(message.segment("OBR")[3]) for message in sent}) == 1
    assert str(values[0]["long_survival_clinical"]).startswith("Not given")
    unknown, methylated, unmethylated, again = (float(str(item["long_survival_clinical"])) for item in values[1:])
    assert unmethylated < unknown < methylated == again
    assert b64decode(str(values[-1]["page"][0][4])).startswith(b"%PDF")
    results = services.orthanc.fetch_results(visit.study_uid)
    documents = sorted(
        (item for item in results if "measurements" in item.SeriesDescription), key=lambda item: item.SeriesNumber
    )
    cited = [
        item.PredecessorDocumentsSequence[0].ReferencedSeriesSequence[0].SeriesInstanceUID for item in documents[1:]
    ]
    assert cited == [item.SeriesInstanceUID for item in documents[:4]]
    assert sum(item.Modality == "SEG" for item in results) == 1


def test_two_earlier_studies_are_fetched_and_the_planted_growth_is_reported(services, tmp_path):
    patient, radii = create_patient(), (17, 20, 23)
    visits = [create_visit(patient, days) for days in (740, 375, 10)]
    *earlier, latest = (
        [
            path
            for name in ("t2", "flair")
            for path in write_series(visit, tmp_path / visit.accession, name, simulate_volume(name, radius, False))
        ]
        for visit, radius in zip(visits, radii, strict=True)
    )
    upload_without_forwarding(services, [path for study in earlier for path in study])
    services.send_messages(
        hl7_messages.build_mri_order_message(
            patient, visits[-1].day, visits[-1].accession, "Untreated low-grade glioma."
        )
    )
    (report,) = send_through_orthanc(services, latest, visits[-1].study_uid)
    first, _, last = (compute_mean_diameter_mm(compute_true_volume_ml(radius, False)) for radius in radii)
    assert get_finding(report, "growth_velocity").value == pytest.approx((last - first) / 2, rel=0.1)
    assert [scan.day for scan in report.scans] == [visit.day for visit in visits]
    assert [services.orthanc.fetch_results(visit.study_uid) for visit in visits[:2]] == [[], []]
    assert_valid_objects(
        [item for item in services.orthanc.fetch_results(visits[-1].study_uid) if "charts" in item.SeriesDescription],
        tmp_path,
    )


def test_backfill_moves_past_patients_in_and_sends_no_report(services, tmp_path):
    visit = create_visit(days_ago=900)
    upload_without_forwarding(services, write_series(visit, tmp_path))
    settings = services.site / "dicom_conf/settings.toml"
    settings.write_text(
        f'pacs = "{services.orthanc.peer}"\n{settings.read_text()}\n[earlier_studies]\nretrieve = "move"'
    )
    (tmp_path / "ids.csv").write_text(f"Patient ID\n{visit.patient.id}\n*\n")
    outputs = [
        run_cli("backfill", tmp_path / "ids.csv", "--site", services.site, "--pause-seconds", 0).stdout
        for _ in range(2)
    ]
    assert ["1 studies" in outputs[0], "0 studies" in outputs[1]] == [True, True]
    assert services.wait_until_settled(visit.study_uid, "measured").parsed_analysis.mri.measurement.volume_ml > 0
    assert services.orthanc.fetch_results(visit.study_uid) == []


def test_a_slide_from_orthancs_dicomizer_comes_back_with_valid_results(services, tmp_path):
    mosaic = Image.new("RGB", (1024, 1024), (243, 243, 243))
    region = dcmread(require_shared_data("slides/files/orthanc_glioma_jpeg/wsi-000002.dcm")).pixel_array[:256, :256]
    for corner in ((256, 256), (512, 256)):
        mosaic.paste(Image.fromarray(region), corner)
    mosaic.save(tmp_path / "slide.png")
    dicomizer, patient = require_program("OrthancWSIDicomizer", "orthanc-wsi"), create_patient()
    tags = json.loads(subprocess.run([dicomizer, "--sample-dataset"], capture_output=True).stdout)
    tags |= {"PatientID": patient.id, "PatientName": patient.name, "FrameOfReferenceUID": "2.25.1"}
    (tmp_path / "tags.json").write_text(json.dumps(tags))
    (tmp_path / "dicom").mkdir()
    size = ["--imaged-width=2.048", "--imaged-height=2.048", "--tile-width=256", "--tile-height=256", "--pyramid=1"]
    command = [dicomizer, tmp_path / "slide.png", *size]
    subprocess.run(
        [*command, f"--dataset={tmp_path}/tags.json", f"--folder={tmp_path}/dicom"], check=True, capture_output=True
    )
    paths = sorted((tmp_path / "dicom").iterdir())
    study_uid = dcmread(paths[0]).StudyInstanceUID
    (report,) = send_through_orthanc(services, paths, study_uid)
    assert (
        get_finding(report, "predicted_grade_4").value > 0.5
        and get_finding(report, "predicted_mgmt_methylated").abstained
    )
    results = services.orthanc.fetch_results(study_uid)
    assert_valid_objects(results, tmp_path)
    maps = [item for item in results if item.get("ContentLabel") == "HEATMAP"]
    assert len(maps) == 2 and {item.Modality for item in results} >= {"SEG", "SR", "DOC"}
    assert {item.FrameOfReferenceUID for item in maps} == {dcmread(paths[0]).FrameOfReferenceUID}


def test_stow_is_confirmed_by_a_dicomweb_server_and_by_nothing_else(services, tmp_path):
    visit = create_visit()
    paths = write_series(visit, tmp_path, Modality="OT", SeriesDescription="AI v1")[:2]
    assert list(stow_files(f"{services.orthanc.url}/dicom-web", "", TlsSettings(), paths)) == [None, None]
    assert len(services.orthanc.fetch_results(visit.study_uid)) == 2
    assert all(stow_files(f"{services.orthanc.url}/elsewhere", "", TlsSettings(), paths))
