"""False and true progression on pairs of scans made from real BraTS cases.

    python -m benchmarks.follow_up_pairs ../shared/data/mri/brats [--cases N] [--expert-outlines]

Each case is rescanned with another head position, slice thickness and noise: once as the baseline, once unchanged, and
once with either planted growth of 60% or a planted 10 mm lesion. The segmenter in service outlines each scan,
or the experts' outlines are rescanned with the images, which tests the comparison alone.
"""

import argparse
import tempfile
from datetime import date
from itertools import islice
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import SimpleITK as sitk
from scipy import ndimage

from gbm_cds.config.loader import load_configuration
from gbm_cds.config.site import Site
from gbm_cds.domain.analysis import Analysis, MeasuredMri
from gbm_cds.domain.images import Study
from gbm_cds.domain.mri import ABNORMAL, BACKDROP_FILES, ENHANCING, LABELS_FILE, MriMeasurement, MriTask
from gbm_cds.domain.patient import Patient
from gbm_cds.domain.sequences import SEQUENCES
from gbm_cds.domain.treatment_timeline import Surgery, TreatmentTimeline
from gbm_cds.findings.rano.course import PatientCourse, assess_course
from gbm_cds.mri.comparison.scan_comparison import compare_scans
from gbm_cds.mri.preprocessing.resampling import create_image_on_grid, get_voxel_volume_ml
from gbm_cds.pipeline.measurement import measure_task, select_segmenter_model

type Images = dict[str, sitk.Image]  # by sequence, and the masks "whole" and "enhancing" as fractions

RULES = load_configuration(Site()).rules
THICKNESSES_MM = (1.5, 3.0, 4.5, 6.0)
MAX_DEGREES, MAX_SHIFT_MM, NOISE_FRACTION = 10, 10, 0.03
GROWTH_FACTOR, NEW_DIAMETER_MM, MIN_ENHANCING_ML = 1.6, 10, 1
PADDING_VOXELS = 12


def rescan_images(images: Images, thickness_mm: float, random: np.random.Generator) -> Images:
    grid = images["flair"]
    centre = grid.TransformContinuousIndexToPhysicalPoint([side / 2 for side in grid.GetSize()])
    angles, shift = np.radians(random.uniform(-1, 1, 3) * MAX_DEGREES), random.uniform(-1, 1, 3) * MAX_SHIFT_MM
    motion = sitk.Euler3DTransform(centre, *angles, shift.tolist())
    rescanned = {}
    for name, image in images.items():
        slices = sitk.BinShrink(
            sitk.Resample(image, motion, outputPixelType=sitk.sitkFloat32),
            [1, 1, round(thickness_mm / grid.GetSpacing()[2])],
        )
        voxels = sitk.GetArrayFromImage(slices)
        if name in SEQUENCES:
            inside = voxels > 0
            voxels[inside] += random.normal(0, NOISE_FRACTION * np.median(voxels[inside]), inside.sum())
        rescanned[name] = create_image_on_grid(np.abs(voxels).astype(np.float32), slices)
    return rescanned


def plant_growth(images: Images, enhancing: np.ndarray) -> Images:
    """Enlarge a ball around the enhancing tumour, and compress the tissue around that ball."""
    centre = np.array(ndimage.center_of_mass(enhancing))[:, None, None, None]
    offsets = np.indices(enhancing.shape) - centre
    radii, scale = np.linalg.norm(offsets, axis=0), GROWTH_FACTOR ** (1 / 3)
    inner = np.quantile(radii[enhancing], 0.99)
    source_radii = np.interp(radii, [0, inner * scale, 2 * inner, 1000], [0, inner, 2 * inner, 1000])
    indices = centre + offsets * source_radii / np.maximum(radii, 1e-6)
    return {
        name: create_image_on_grid(ndimage.map_coordinates(sitk.GetArrayFromImage(image), indices, order=1), image)
        for name, image in images.items()
    }


def plant_lesion(images: Images, labels: np.ndarray, enhancing: np.ndarray, random: np.random.Generator) -> Images:
    """Put a sphere with the tumour's own enhancing signal into the brain, at least 20 mm from the tumour."""
    arrays = {name: sitk.GetArrayFromImage(image) for name, image in images.items()}
    spacing_mm = images["flair"].GetSpacing()[0]
    is_tissue = ndimage.minimum_filter(arrays["t1"], 5) > 0.7 * np.median(arrays["t1"][arrays["t1"] > 0])
    centre = random.choice(np.argwhere(is_tissue & (ndimage.distance_transform_edt(labels == 0) * spacing_mm > 20)))
    radii_mm = np.linalg.norm(np.indices(labels.shape) - centre[:, None, None, None], axis=0) * spacing_mm
    weight = np.clip((NEW_DIAMETER_MM / 2 - radii_mm) / spacing_mm + 0.5, 0, 1)
    return {
        name: create_image_on_grid(voxels * (1 - weight) + np.median(voxels[enhancing]) * weight, images[name])
        for name, voxels in arrays.items()
    }


def measure_images(images: Images, directory: Path, year: int) -> Analysis:
    """Use the masks among `images` if there are any, and else the segmenter."""
    directory.mkdir()
    task = MriTask(scans={name: str(directory / f"{name}.nii") for name in SEQUENCES})
    if "whole" in images:
        labels = (images["whole"] >= 0.5) + (images["enhancing"] >= 0.5) * (ENHANCING - ABNORMAL)
        sitk.WriteImage(labels, directory / LABELS_FILE)
        for name in ("flair", "t1c"):
            sitk.WriteImage(images[name], directory / BACKDROP_FILES[name])
        model = select_segmenter_model(RULES.models).identity
        measurement = MriMeasurement(fingerprint="", model=model, volume_ml=1, part_volumes_ml={"enhancing": 1})
    else:
        for name, image in images.items():
            sitk.WriteImage(image, directory / f"{name}.nii")
        with mock.patch("gbm_cds.mri.measure._extract_radiomics", return_value={}):  # slow, and unused here
            measurement = measure_task(task, RULES.models, directory)
    study = Study(uid=directory.name, patient=Patient(id="SIMULATED"), day=date(year, 1, 1))
    return Analysis(study=study, mri=MeasuredMri(key=directory.name, task=task, measurement=measurement))


def assess_pair(analyses: list[Analysis], directory: Path) -> dict[str, object]:
    scans = compare_scans(analyses, lambda _: directory)
    timeline = TreatmentTimeline(surgeries=(Surgery(date="2019"),))
    response = assess_course(PatientCourse(scans, timeline, "enhancing"), RULES.response) if len(scans) > 1 else None
    if not (response and response.decisive):
        return {"abstained": True, "flagged": False}
    change = response.decisive.from_baseline
    return {
        "abstained": not response.category,
        "flagged": response.category == "progressive_disease" or bool(change.new_lesions),
        "new_lesion_count": len(change.new_lesions),
        "before_ml": round(change.before.volume_ml, 1),
        "percent": change.percent,
    }


def assess_case_pairs(
    directory: Path, enhancing_label: int, seed: int, has_expert_labels: bool
) -> list[dict[str, object]]:
    def read_image(name: str) -> sitk.Image:
        padding = [PADDING_VOXELS] * 3
        return sitk.ConstantPad(sitk.ReadImage(directory / f"{name}.nii.gz", sitk.sitkFloat32), padding, padding)

    random, images = np.random.default_rng(seed), {name: read_image(name) for name in SEQUENCES}
    labels = sitk.GetArrayFromImage(read_image("seg"))
    enhancing = labels == enhancing_label
    if has_expert_labels:
        masks = {"whole": labels > 0, "enhancing": enhancing}
        del images["t2"]
        images |= {name: create_image_on_grid(mask.astype(np.float32), images["flair"]) for name, mask in masks.items()}
    variants = {
        "unchanged": images,
        "growth" if seed % 2 else "new lesion": plant_growth(images, enhancing)
        if seed % 2
        else plant_lesion(images, labels, enhancing, random),
    }
    first_mm, second_mm = random.choice(THICKNESSES_MM, 2, replace=False)
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        baseline = measure_images(rescan_images(images, first_mm, random), root / "baseline", 2020)
        return [
            {"case": directory.name, "kind": kind, "first_mm": first_mm, "second_mm": second_mm}
            | assess_pair(
                [baseline, measure_images(rescan_images(variant, second_mm, random), root / kind, 2021)], root
            )
            for kind, variant in variants.items()
        ]


def has_enhancement(directory: Path, enhancing_label: float) -> bool:
    labels = sitk.ReadImage(directory / "seg.nii.gz")
    return (sitk.GetArrayViewFromImage(labels) == enhancing_label).sum() * get_voxel_volume_ml(
        labels
    ) >= MIN_ENHANCING_ML


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--cases", type=int)
    parser.add_argument("--expert-outlines", action="store_true")
    options = parser.parse_args()
    labels = pd.read_csv(options.directory / "cases.csv", index_col="case")["enhancing_label"]
    cases = ((options.directory / case, label) for case, label in labels.items())
    rows = []
    for seed, case in enumerate(islice((case for case in cases if has_enhancement(*case)), options.cases)):
        rows += assess_case_pairs(*case, seed, options.expert_outlines)
        print(*rows[-2:], sep="\n", flush=True)
    pairs = pd.DataFrame(rows)
    print(pairs.groupby("kind")[["flagged", "abstained"]].agg(["sum", "size"]))
    changes = pairs.loc[pairs["kind"] == "unchanged", "percent"].abs()
    print(f"Unchanged pairs: median change {changes.median():.0f}%, largest {changes.max():.0f}%")


if __name__ == "__main__":
    main()
