"""Lay out the public MRI sets as the table that `gbm-cds train tumour_volume` takes.

Usage: python recipes/mri_cohort.py DATA/mri BRATS2023 OUT

BRATS2023 is the directory that the paths in DATA/mri/brats2023_validation.csv start from. The shipped brain network
draws the brain masks of the scans that have a skull.
"""

import csv
import json
import random
import sys
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from PIL import Image

from gbm_cds.models.registry import ModelRegistry
from gbm_cds.mri.preprocessing.brain_extraction import create_brain_mask, predict_brain_probability
from gbm_cds.mri.preprocessing.resampling import create_image_on_grid, create_isotropic_grid, get_voxel_volume_ml
from gbm_cds.mri.segmentation.quality import BRAIN_LIMITS_ML
from gbm_cds.mri.segmentation.segmenter import load_segmenter
from gbm_cds.pipeline.measurement import select_segmenter_model

SEED = 0
# Training starts from shipped weights, so these must stay the patients that those weights never saw.
TEST_COUNTS = {"BraTS": 12, "TCGA-LGG": 20}
FULL_RESOLUTION_PATIENT = "TCGA-06-2570"
TEST_CONTROLS = {
    "ms_patient03",
    "ms_patient04",
    "nichart_subj01",
    "nichart_subj02",
    "nichart_subj08",
    "nichart_subj09",
    "nichart_subj10",
    "nichart_subj15",
}
REDUCED_SPACING_MM = 1.5
# The TCGA-LGG copies carry no geometry. These sizes give a head of ordinary proportions.
LGG_SIDE_PX, LGG_PIXEL_MM, LGG_STACK_MM = 192, 1.25, 150.0
# Where they give an impossible brain, the pixel size is set to give this volume.
TYPICAL_BRAIN_ML = 1400
SEQUENCES = ("t1", "t1c", "t2", "flair")
CREDIT = [
    {
        "name": "BraTS 2018 to 2023 and the Medical Segmentation Decathlon: pre-operative gliomas without the skull",
        "credit": "Menze 2015; Bakas 2017 and 2018; Baid 2021; Antonelli 2022",
        "terms": "2018 and 2020, research with citation; 2021, CC BY 4.0; 2023, CC BY-NC; Decathlon, CC BY-SA",
    },
    {
        "name": "BraTS 2023 validation set: 180 pre-operative gliomas, for training only",
        "credit": "Baid 2021; model-labelled by an nnU-Net ensemble (GitHub ahwtsang/nnUNet_BraTS2023_demo, b234f34)",
        "terms": "images believed to be CC BY-NC; the masks' repository states no licence",
    },
    {
        "name": "TCGA-LGG: grade 2 and 3 gliomas with the skull, mostly in thick slices, without T2",
        "credit": "Outlines by Buda, Saha and Mazurowski 2019; brain masks model-labelled, first with deepbet (MIT)",
        "terms": "believed to be CC BY-NC-SA 4.0",
    },
    {
        "name": "Heads without glioma: multiple sclerosis, and adults over 70",
        "credit": "Lesjak 2016; the NiChart demonstration set (CBICA); brain masks model-labelled",
        "terms": "CC BY; NiChart's licence, for research",
    },
]

Row = dict[str, str]


def read_rows(path: Path) -> list[Row]:
    with path.open() as table:
        return list(csv.DictReader(table))


def write_brats_masks(case: str, seg: sitk.Image, flair: sitk.Image, labels: tuple[int, int], output: Path) -> Row:
    """Renumber `seg`, whose enhancing and oedema values are `labels`, and take the brain mask from `flair`."""
    renumbering = {**dict.fromkeys(range(1, 5), 1), labels[0]: 3, labels[1]: 2}
    row = {"seg": f"{case}_seg.nii.gz", "brain": f"{case}_brain.nii.gz", "registered": "yes"}
    sitk.WriteImage(sitk.ChangeLabel(sitk.Cast(seg, sitk.sitkUInt8), renumbering), output / row["seg"])
    sitk.WriteImage(sitk.BinaryFillhole(flair > 0), output / row["brain"])
    return row


def create_brats_rows(data: Path, output: Path) -> list[Row]:
    rows = []
    for case in read_rows(data / "brats" / "cases.csv"):
        name = case["case"]
        paths = {sequence: str(data / "brats" / name / f"{sequence}.nii.gz") for sequence in SEQUENCES}
        seg, flair = (sitk.ReadImage(data / "brats" / name / f"{stem}.nii.gz") for stem in ("seg", "flair"))
        masks = write_brats_masks(name, seg, flair, (int(case["enhancing_label"]), int(case["oedema_label"])), output)
        rows.append({"patient": case["tcga_id"] or name, "cohort": "BraTS", "site": case["site"], **paths, **masks})
    return rows


def create_model_labelled_row(case: Row, source: Path, output: Path) -> Row:
    """Crop one 1 mm case to its brain, and reduce it to 8 bits on the network's grid."""
    name = case["case"]
    scans = {sequence: sitk.ReadImage(source / case[sequence], sitk.sitkFloat32) for sequence in SEQUENCES}
    indices = np.nonzero(sitk.GetArrayViewFromImage(scans["flair"]))[::-1]
    box = scans["flair"][tuple(slice(int(axis.min()), int(axis.max()) + 1) for axis in indices)]
    size = [int(side / REDUCED_SPACING_MM) + 1 for side in box.GetSize()]
    grid = sitk.Image(size, sitk.sitkUInt8)
    grid.SetOrigin(box.GetOrigin())
    grid.SetDirection(box.GetDirection())
    grid.SetSpacing([REDUCED_SPACING_MM] * 3)
    brain = sitk.Resample(box, grid, interpolator=sitk.sitkNearestNeighbor)
    row = {"patient": name, "cohort": "BraTS 2023, model-labelled"}
    for sequence, scan in scans.items():
        reduced = sitk.Resample(scan, grid)
        max_value = float(np.percentile(sitk.GetArrayViewFromImage(reduced), 99.99))
        row[sequence] = f"{name}_{sequence}.nii"
        scaled = sitk.Clamp(reduced * (255 / max_value) + 0.5, sitk.sitkUInt8, 1, 255)
        sitk.WriteImage(scaled * (brain > 0), output / row[sequence])
    seg = sitk.Resample(sitk.ReadImage(source / case["seg"], sitk.sitkUInt8), grid, interpolator=sitk.sitkLabelLinear)
    return row | write_brats_masks(name, seg, brain, (3, 1), output)


def extract_brain(flair: sitk.Image) -> sitk.Image:
    segmenter, grid = (
        load_segmenter(select_segmenter_model(ModelRegistry())),
        create_isotropic_grid(flair, REDUCED_SPACING_MM),
    )
    return create_image_on_grid(
        create_brain_mask(predict_brain_probability(segmenter, {"flair": flair}, "flair"), grid), grid
    )


def read_lgg_volume(path: Path, pixel_mm: float) -> sitk.Image:
    voxels = np.asarray(Image.open(path).convert("L")).reshape(-1, LGG_SIDE_PX, LGG_SIDE_PX)
    volume = sitk.GetImageFromArray(voxels)
    volume.SetSpacing((pixel_mm, pixel_mm, LGG_STACK_MM / len(voxels)))
    return volume


def create_lgg_row(directory: Path, output: Path) -> Row:
    name, pixel_mm = directory.name, LGG_PIXEL_MM
    brain = extract_brain(read_lgg_volume(directory / "flair.jpg", pixel_mm))
    if (brain_ml := sitk.GetArrayViewFromImage(brain).sum() * get_voxel_volume_ml(brain)) > BRAIN_LIMITS_ML[1]:
        pixel_mm *= float(np.sqrt(TYPICAL_BRAIN_ML / brain_ml))
        brain = extract_brain(read_lgg_volume(directory / "flair.jpg", pixel_mm))
    row = {"patient": name, "cohort": "TCGA-LGG", "site": "TCGA", "registered": "yes", "brain": f"{name}_brain.nii.gz"}
    sitk.WriteImage(brain, output / row["brain"])
    for path in directory.iterdir():
        volume, row[path.stem] = read_lgg_volume(path, pixel_mm), f"{name}_{path.stem}.nii"
        sitk.WriteImage(volume > 0 if path.stem == "seg" else volume, output / row[path.stem])
    return row


def create_control_row(case: Row, data: Path, output: Path) -> Row:
    name = case["case"]
    row = {sequence: str(data / "other_heads" / name / f"{sequence}.nii.gz") for sequence in case["sequences"].split()}
    row |= {"patient": case["patient"], "cohort": "no glioma", "seg": f"{name}_seg.nii.gz"}
    flair = sitk.ReadImage(row["flair"], sitk.sitkUInt8)
    sitk.WriteImage(flair * 0, output / row["seg"])
    # On the multiple sclerosis scans, whose scalp is dark, the mask takes in skull, so it is no label.
    if case["condition"] != "multiple sclerosis":
        row["brain"] = f"{name}_brain.nii.gz"
        sitk.WriteImage(extract_brain(flair), output / row["brain"])
    return row


def select_test_patients(rows: list[Row]) -> set[str]:
    """Draw the test patients of both glioma sets at once, so that one in both stays on one side.

    Later BraTS releases renamed earlier patients, so a case of unknown origin is never a test case.
    """
    rng, selected = random.Random(SEED), {FULL_RESOLUTION_PATIENT}
    in_brats = {row["patient"] for row in rows if row["cohort"] == "BraTS"}
    for cohort, count in TEST_COUNTS.items():
        patients = {row["patient"] for row in rows if row["cohort"] == cohort and row["site"]}
        available = patients - selected - (set() if cohort == "BraTS" else in_brats)
        selected |= set(rng.sample(sorted(available), count - len(patients & selected)))
    return selected | TEST_CONTROLS


def write_table(rows: list[Row], output: Path) -> None:
    test_patients = select_test_patients(rows)
    (output / "credit.json").write_text(json.dumps(CREDIT))
    columns = ["patient", "cohort", "split", "registered", *SEQUENCES, "seg", "brain"]
    with (output / "cohort.csv").open("w", newline="") as table:
        writer = csv.DictWriter(table, columns, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(row | {"split": "test" if row["patient"] in test_patients else "train"} for row in rows)


def write_cohort(data: Path, brats2023: Path, output: Path) -> None:
    output.mkdir(parents=True, exist_ok=True)
    rows = create_brats_rows(data, output)
    rows += [create_lgg_row(path, output) for path in sorted((data / "lgg").iterdir()) if path.is_dir()]
    rows += [create_control_row(case, data, output) for case in read_rows(data / "other_heads" / "cases.csv")]
    rows += [
        create_model_labelled_row(case, brats2023, output) for case in read_rows(data / "brats2023_validation.csv")
    ]
    write_table(rows, output)


if __name__ == "__main__":
    write_cohort(*(Path(argument).resolve() for argument in sys.argv[1:4]))
