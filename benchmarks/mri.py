"""From an MRI's last image to its last result, and from a late fact to its report, through the daemon's sockets."""

import logging
import tempfile
import time
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
import torch
from radiomics.featureextractor import RadiomicsFeatureExtractor

from benchmarks.table import BenchmarkRow, print_table
from benchmarks.timing import measure_seconds
from gbm_cds.config.settings import WaitSettings
from gbm_cds.config.site import Site
from gbm_cds.demo import hl7_messages
from gbm_cds.demo.scanner import simulate_scan
from gbm_cds.domain.mri import LABELS_FILE
from gbm_cds.domain.sequences import SEQUENCES
from gbm_cds.mri.measurement.radiomics import PAPER_SETTINGS, select_largest_lesion
from gbm_cds.mri.preprocessing import channels
from gbm_cds.mri.preprocessing.brain_extraction import create_brain_mask, predict_brain_probability
from gbm_cds.mri.preprocessing.resampling import create_image_on_grid, create_isotropic_grid, resample_to_array
from gbm_cds.mri.segmentation.segmenter import load_segmenter
from gbm_cds.pipeline.measurement import select_segmenter_model
from gbm_cds.training.mri.monai_imports import sliding_window_inference
from tests.support.requirements import require_shared_data
from tests.support.scans import compute_dice, create_phantom, create_visit, write_series
from tests.support.service import start_test_services, wait_until


def register_with_defaults(moving: sitk.Image, fixed: sitk.Image) -> sitk.Image:
    """With the settings of SimpleITK's introductory notebook on registration."""
    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsMattesMutualInformation(50)
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentage(0.01, 1)
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsGradientDescent(1, 100, 1e-6, 10)
    method.SetOptimizerScalesFromPhysicalShift()
    method.SetShrinkFactorsPerLevel([4, 2, 1])
    method.SetSmoothingSigmasPerLevel([2, 1, 0])
    method.SetInitialTransform(sitk.CenteredTransformInitializer(fixed, moving, sitk.Euler3DTransform()))
    return sitk.Resample(moving, fixed, method.Execute(fixed, moving))


def run_plain_pipeline(directory: Path) -> sitk.Image:
    """It writes and sends nothing, which is in its favour."""
    networks = load_segmenter(select_segmenter_model(Site().models))
    read = {name: sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(directory / name)) for name in SEQUENCES}
    scans = {name: sitk.ReadImage(files, sitk.sitkFloat32) for name, files in read.items()}
    flair = scans["flair"]
    scans = {name: image if name == "flair" else register_with_defaults(image, flair) for name, image in scans.items()}
    grid = create_isotropic_grid(flair, networks.settings.spacing_mm)
    inputs = channels.stack_channels(
        {name: resample_to_array(image, grid) for name, image in scans.items()},
        create_brain_mask(predict_brain_probability(networks, scans, "flair"), grid),
    )[: networks.tumour.architecture.inputs]
    with torch.inference_mode():
        probability = sliding_window_inference(torch.from_numpy(inputs)[None], 64, 1, networks.tumour, 0.5).sigmoid()
    mask = select_largest_lesion(
        sitk.Resample(create_image_on_grid(probability[0, 0].numpy(), grid), flair) > networks.settings.threshold
    )
    extractor = RadiomicsFeatureExtractor(**PAPER_SETTINGS)
    for image in scans.values():
        extractor.execute(image, mask)
    return mask


def benchmark_study(
    service: Any, title: str, scans: dict[str, sitk.Image], truth: sitk.Image, directory: Path
) -> Iterator[BenchmarkRow]:
    visit, store, wait = create_visit(), service.store, WaitSettings()
    paths = [path for name, image in scans.items() for path in write_series(visit, directory / name, name, image)]

    def wait_for_delivery(number: int) -> float:
        """The time of the event that says so."""
        wait_until(
            lambda: (
                sum("delivered to pacs" in event.text for event in store.events.list_events(visit.study_uid)) == number
            )
        )
        return max(event.at for event in store.events.list_events(visit.study_uid))

    service.send_messages(
        hl7_messages.build_pathology_message(
            visit.patient, visit.day + timedelta(days=2), "Glioblastoma, IDH-wildtype, grade 4"
        )
    )
    service.send_images(paths)
    start = time.time()
    first = wait_for_delivery(1) - start
    event_times = {event.text: event.at for event in store.events.list_events(visit.study_uid)}
    measuring, writing = (
        event_times["Writing the report."] - event_times["Outlining the MRI."],
        event_times["Issued report 1."] - event_times["Writing the report."],
    )
    start = time.time()
    service.send_messages(hl7_messages.build_mgmt_message(visit.patient, visit.day + timedelta(days=2), "Methylated"))
    late = wait_for_delivery(2) - start

    masks = [sitk.ReadImage(next(store.files.get_result_directory(visit.study_uid).glob(f"*/{LABELS_FILE}")))]
    plain = wait.quiet_seconds + measure_seconds(lambda: masks.append(run_plain_pipeline(directory)))
    reference = sitk.GetArrayFromImage(sitk.Resample(truth, masks[0], interpolator=sitk.sitkNearestNeighbor))
    note = "Dice {:.3f} and {:.3f}".format(*(compute_dice(sitk.GetArrayFromImage(mask), reference) for mask in masks))
    yield BenchmarkRow(f"MRI, last image to last result, {title}", first, "the plain pipeline", plain, 3, note)
    yield BenchmarkRow(
        f"Late MGMT to reissue, {title}",
        late,
        "the first analysis",
        first,
        10,
        f"{wait.chart_quiet_seconds:g} s is a wait",
    )
    yield BenchmarkRow(f"Writing the results, {title}", writing, "their analysis", measuring, 4)


def rows() -> Iterator[BenchmarkRow]:
    logging.getLogger("radiomics").setLevel(logging.ERROR)
    case, noise = next(require_shared_data("mri/brats_full").iterdir()), np.random.default_rng(1)
    thick = {name: simulate_scan(create_phantom(), name, noise) for name in SEQUENCES}
    fine = {name: sitk.ReadImage(case / f"{name}.nii.gz") for name in SEQUENCES}
    with (
        tempfile.TemporaryDirectory() as name,
        start_test_services(directory := Path(name), settings="", expected=SEQUENCES) as service,
    ):
        wait_until(lambda: not any(worker.cpu_percent(0.5) for worker in service.workers))
        load_segmenter(select_segmenter_model(Site().models))
        yield from benchmark_study(
            service, "160 slices", thick, create_phantom().get_segmentation(), directory / "thick"
        )
        yield from benchmark_study(service, "620 slices", fine, sitk.ReadImage(case / "seg.nii.gz"), directory / "fine")


if __name__ == "__main__":
    print_table(rows())
