"""A simulated cohort with a planted signal goes in over DICOM and HL7, and models come out. It proves no accuracy."""

import random
from datetime import timedelta

import numpy as np
import pytest
import SimpleITK as sitk
from pydicom.uid import generate_uid

from gbm_cds.config.site import Site
from gbm_cds.demo import hl7_messages
from gbm_cds.demo.slide_writer import SimulatedSlideMetadata, write_slide
from gbm_cds.domain.images import Study
from gbm_cds.slide.encoding.feature_bag import read_bag
from tests.slide.simulated_slides import draw_signal_tissue, install_ood_detector
from tests.support.command import run_cli, run_refused_command
from tests.support.scans import TODAY, create_patient, create_visit, simulate_volume, write_series
from tests.support.service import get_finding, start_test_services

pytestmark = pytest.mark.slow
GLIOBLASTOMA = "Glioblastoma, IDH-wildtype, CNS WHO grade 4."
# Two scans serve all patients. With noise, the correlation filter would keep some feature that only hints at the size,
# and which one would turn on the processor's rounding.
RADII_MM, MEAN_DAYS = (16, 26), (1400, 120)
SURVIVAL_QUANTILES = (
    0.6,
    0.1,
    0.9,
    0.4,
    0.75,
    0.25,
)  # each patient of a size dies at one of these quantiles of its survival


def create_slide_study(number, large_nuclei, day, directory):
    study = Study(uid=generate_uid(), patient=create_patient(), day=day)
    return study, write_slide(
        directory / str(number), SimulatedSlideMetadata(study), draw_signal_tissue([[large_nuclei]], number), 2.0
    )


def create_mri_study(number, radius_mm, day, directory):
    aged_50 = create_patient(birth_date=day - timedelta(days=18400))
    visit, image = create_visit(aged_50, (TODAY - day).days + 3), simulate_volume("flair", radius_mm, False)
    return visit, write_series(visit, directory / f"mri-{number}", image=sitk.BinShrink(image, [1, 1, 2]))


def create_astrocytoma_message(patient, day):
    return hl7_messages.build_pathology_message(patient, day, "Astrocytoma, IDH-mutant, CNS WHO grade 2.")


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cohort")
    with start_test_services(directory) as service:
        service.glioblastomas, ids = [], []
        for number in range(48):
            day, odd = TODAY - timedelta(days=4000 - 10 * number), number % 2
            study, slide = create_slide_study(number, odd, day, directory)
            service.glioblastomas.append(study)
            service.send_messages(
                hl7_messages.build_pathology_message(study.patient, day, GLIOBLASTOMA),
                hl7_messages.build_mgmt_message(study.patient, day, "Methylated" if odd else "Unmethylated"),
                hl7_messages.build_death_message(study.patient, day + timedelta(days=600 if odd else 150)),
            )
            visit, mri = create_mri_study(number, RADII_MM[odd], day, directory)
            days = -np.log(SURVIVAL_QUANTILES[number // 2 % 6]) * MEAN_DAYS[odd]
            service.send_messages(
                create_astrocytoma_message(visit.patient, day),
                hl7_messages.build_death_message(visit.patient, day + timedelta(days=round(days))),
            )
            service.pacs.archive += [slide, mri]
            ids += [study.patient.id, visit.patient.id]
        (directory / "ids.csv").write_text("\n".join(["patient_id", *ids]))
        pulled = run_cli("backfill", directory / "ids.csv", "--site", service.site, "--pause-seconds", 0, timeout=900)
        assert "96 studies" in pulled.stdout, pulled.stderr
        service.wait_until_settled(visit.study_uid, "measured")
        for row in service.store.studies.list_studies():
            service.store.images.delete_images(row)
        yield service


def train_from_store(service, name, *options):
    done = run_cli("train", name, "--from", "store", "--site", service.site, *options)
    assert done.returncode == 0, done.stderr
    return ("models", "promote", name, "--site", service.site)


def test_models_trained_from_the_store_are_promoted_and_speak_in_the_next_patients_report(service, tmp_path):
    assert (service.pacs.received, service.ehr.received) == ([], [])
    for name, *options in (
        ("predicted_mgmt_methylated",),
        ("long_survival_slide", "--steps", 24),
        ("survival_postoperative_radiomics",),
    ):
        promoted = run_cli(*train_from_store(service, name, *options))
        assert promoted.returncode == 0, promoted.stderr
    install_ood_detector(
        Site.open_existing(service.site),
        np.concatenate([read_bag(path).features for path in service.site.rglob("*.h5")]),
    )

    day = TODAY - timedelta(days=5)
    study, slide = create_slide_study(99, True, day, tmp_path)
    scans = [create_mri_study(98, RADII_MM[0], day, tmp_path), create_mri_study(99, RADII_MM[-1], day, tmp_path)]
    service.send_messages(hl7_messages.build_pathology_message(study.patient, day, GLIOBLASTOMA))
    service.send_images(slide)
    for visit, mri in scans:
        service.send_messages(create_astrocytoma_message(visit.patient, day))
        service.send_images(mri)
    for name in ("predicted_mgmt_methylated", "long_survival_slide"):
        result = get_finding(service.wait_for_reports(study.uid)[-1], name)
        assert (result.model.version, result.model.in_service, result.value > 0.7) == ("site-1", True, True)
    assert get_finding(service.wait_for_reports(study.uid)[-1], "long_survival_fused").model.in_service
    small, large = (get_finding(service.wait_for_reports(visit.study_uid)[-1], "survival_1_year") for visit, _ in scans)
    assert {small.model.name, large.model.name} == {"survival_postoperative_radiomics"}
    assert (small.value, large.value) == pytest.approx(np.exp(-365 / np.array(MEAN_DAYS)), abs=0.15)


def test_with_shuffled_labels_promotion_is_refused(service):
    labels = random.Random(0).sample(["Methylated", "Unmethylated"] * 24, 48)
    for study, label in zip(service.glioblastomas, labels, strict=True):
        service.send_messages(hl7_messages.build_mgmt_message(study.patient, study.day, label, "C"))
    assert "stays in shadow" in run_refused_command(*train_from_store(service, "predicted_mgmt_methylated"))
