"""A segmented study on the grid that all training volumes share, so that a batch is one tensor."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray
from scipy import ndimage

from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.domain.sequences import SEQUENCES, SequenceName
from gbm_cds.mri.io.volumes import read_nifti
from gbm_cds.mri.preprocessing.channels import OUTPUTS, T2, compute_median_and_spread
from gbm_cds.mri.preprocessing.registration import register_rigidly
from gbm_cds.mri.preprocessing.resampling import (
    Mask,
    Voxels,
    create_image_on_grid,
    create_isotropic_grid,
    resample_to_array,
)
from gbm_cds.mri.preprocessing.study import REGISTRATION_SPACING_MM
from gbm_cds.training.mri.dataset import SegmentedStudy

SPACING_MM = 1.5
SIZE = (128, 160, 144)  # x, y, z
# The brain's centroid, from the centre of the volume. It lies high, to leave room for the skull base and the neck.
BRAIN_CENTRE_MM = np.array([0.0, 0.0, 18.0])
# Channels: the sequences, each divided by its median in the brain; the depth; then the masks of `OUTPUTS`.
DEPTH_CHANNEL = len(SEQUENCES)
# Added to the depth below the brain's surface, so that zero padding lies far outside the brain.
DEPTH_OFFSET_MM = 40.0
ANCHOR_COUNT = 256


@dataclass(frozen=True)
class TrainingVolume:
    cohort: str
    voxels: NDArray[np.float16]
    present: NDArray[np.bool_]  # by sequence; a missing one holds a copy of another, to serve as a skull
    spreads: NDArray[np.float64]  # by sequence, relative to its median
    t2_fluid: float  # the T2 signal of cerebrospinal fluid, relative to the median
    has_parts: bool
    has_skull: bool
    brain_radii_mm: NDArray[np.float64]  # the standard deviation of the brain's voxels along x, y and z
    brain_anchors_mm: NDArray[np.float64]
    tumour_anchors_mm: NDArray[np.float64]


def build_training_volume(study: SegmentedStudy, brain_mask: sitk.Image | None = None) -> TrainingVolume:
    """Align and resample `study`. `brain_mask` stands in for a `brain` file that the study lacks."""
    scans, masks = study.read_scans(), study.read_region_masks()
    brain_mask = read_nifti(study.files["brain"]) > 0 if brain_mask is None else brain_mask
    if not sitk.GetArrayViewFromImage(brain_mask).any():
        raise InvalidInputError(f"No brain was found for {study.files['flair']}; correct or remove that study's row.")
    transforms = {} if study.registered else _register_to_flair(scans, brain_mask)
    grid = _create_centred_grid(scans["flair"], brain_mask)
    is_on_t1 = "t1" in scans and scans["t1"].IsSameImageGeometryAs(brain_mask, 1e-2, 1e-3)
    brain_transform = transforms.get("t1") if is_on_t1 else None
    targets = [
        resample_to_array(masks[name], grid) if name in masks else np.zeros(SIZE[::-1], np.float32) for name in OUTPUTS
    ]
    brain = (resample_to_array(brain_mask, grid, brain_transform) > 0.5) | (targets[0] + targets[-1] > 0.5)
    aligned = {name: resample_to_array(scan, grid, transforms.get(name)) for name, scan in scans.items()}
    statistics = {name: compute_median_and_spread(voxels, brain) for name, voxels in aligned.items()}
    sources: list[SequenceName] = [name if name in scans else "t1" if "t1" in scans else "flair" for name in SEQUENCES]
    images = [np.clip(aligned[name] / (abs(statistics[name][0]) or 1), 0, 20) for name in sources]
    depth_mm = _compute_depth_mm(brain, grid)
    brain_points_mm, rng = _list_points_mm(brain), np.random.default_rng(0)
    tumour_points_mm = [points for mask in targets[:2] if len(points := _list_points_mm(mask > 0.5))]
    return TrainingVolume(
        cohort=study.cohort,
        voxels=np.stack([*images, (depth_mm + DEPTH_OFFSET_MM).clip(0), *targets], dtype=np.float16),
        present=np.array([name in scans for name in SEQUENCES]),
        spreads=np.array([statistics[name][1] / (abs(statistics[name][0]) or 1) for name in sources]),
        t2_fluid=float(np.percentile(images[T2][brain], 99)) if "t2" in scans else 2.5,
        has_parts="core" in masks,
        has_skull=bool((aligned["flair"][(depth_mm < -6) & (depth_mm > -12)] != 0).mean() > 0.3),
        brain_radii_mm=brain_points_mm.std(axis=0),
        brain_anchors_mm=rng.choice(brain_points_mm, ANCHOR_COUNT),
        tumour_anchors_mm=np.concatenate(
            [rng.choice(points, ANCHOR_COUNT) for points in tumour_points_mm or [brain_points_mm]]
        ),
    )


def _register_to_flair(scans: dict[SequenceName, sitk.Image], brain_mask: sitk.Image) -> dict[str, sitk.Transform]:
    grid = create_isotropic_grid(scans["flair"], REGISTRATION_SPACING_MM)
    flair, brain = resample_to_array(scans["flair"], grid), resample_to_array(brain_mask, grid) > 0.5
    return {
        name: register_rigidly(scan, flair, grid, brain).transform for name, scan in scans.items() if name != "flair"
    }


def _create_centred_grid(flair: sitk.Image, brain_mask: sitk.Image) -> sitk.Image:
    """Shift the FLAIR's isotropic grid by whole voxels, so that a scan of that spacing is not interpolated."""
    upright = create_isotropic_grid(flair, SPACING_MM)
    centroid = np.array(ndimage.center_of_mass(resample_to_array(brain_mask, upright))[::-1])
    corner = np.round(centroid - BRAIN_CENTRE_MM / SPACING_MM - (np.array(SIZE) - 1) / 2)
    grid = sitk.Image(SIZE, sitk.sitkFloat32)
    grid.SetOrigin(upright.TransformContinuousIndexToPhysicalPoint(corner.tolist()))
    grid.SetSpacing(upright.GetSpacing())
    grid.SetDirection(upright.GetDirection())
    return grid


def _compute_depth_mm(brain: Mask, grid: sitk.Image) -> Voxels:
    distance = sitk.SignedMaurerDistanceMap(create_image_on_grid(brain, grid), True, False, True)
    depth_mm: Voxels = sitk.GetArrayFromImage(distance) + np.float32(SPACING_MM / 2)
    return depth_mm


def _list_points_mm(mask: Mask) -> NDArray[np.float64]:
    """Return the x, y and z of each voxel of `mask`, from the centre of the volume."""
    points_mm: NDArray[np.float64] = (np.argwhere(mask)[:, ::-1] - (np.array(SIZE) - 1) / 2) * SPACING_MM
    return points_mm
