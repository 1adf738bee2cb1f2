"""From a study's scans to aligned sequences and a brain mask on the tumour network's grid."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from gbm_cds.domain.errors import Abstention
from gbm_cds.domain.sequences import SEQUENCE_TITLES, SequenceName
from gbm_cds.mri.preprocessing.brain_extraction import create_brain_mask, predict_brain_probability
from gbm_cds.mri.preprocessing.channels import stack_channels
from gbm_cds.mri.preprocessing.registration import register_rigidly
from gbm_cds.mri.preprocessing.resampling import (
    Mask,
    Voxels,
    compute_bounding_box,
    compute_positions_mm,
    create_isotropic_grid,
    get_voxel_volume_ml,
    resample_to_array,
)
from gbm_cds.mri.segmentation import quality
from gbm_cds.mri.segmentation.segmenter import Segmenter

Scans = Mapping[SequenceName, sitk.Image]
REGISTRATION_SPACING_MM = 2.0
# A smaller displacement is within the registration's own error, and correcting it would only blur the scan.
MIN_DISPLACEMENT_MM = 0.5


@dataclass(frozen=True)
class PreprocessedStudy:
    reference: SequenceName  # the FLAIR or, failing that, the T1 with contrast
    scans: dict[SequenceName, sitk.Image]  # each on its own voxels, with its header in the reference's patient space
    transforms: dict[SequenceName, sitk.Transform]  # from a point of the reference to that point of the original scan
    excluded_sequences: dict[SequenceName, str]
    grid: sitk.Image
    brain: Mask
    aligned: dict[SequenceName, Voxels]  # on `grid`

    @property
    def bounding_box(self) -> tuple[slice, ...]:
        return compute_bounding_box(self.brain, 0)

    def build_network_input(self) -> Voxels:
        box = self.bounding_box
        return stack_channels({name: voxels[box] for name, voxels in self.aligned.items()}, self.brain[box])


def preprocess_study(scans: Scans, segmenter: Segmenter) -> PreprocessedStudy:
    """Raise `Abstention` if neither the FLAIR nor the T1 with contrast shows a whole brain."""
    references = [name for name in segmenter.settings.reference_sequences if name in scans]
    if not references:
        titles = " or a ".join(SEQUENCE_TITLES[name] for name in segmenter.settings.reference_sequences)
        raise Abstention(f"The model in service needs a {titles}.")
    faults: dict[SequenceName, str] = {}
    for reference in references:
        grid = create_isotropic_grid(scans[reference], REGISTRATION_SPACING_MM)
        probability = predict_brain_probability(segmenter, {reference: scans[reference]}, reference)
        brain = create_brain_mask(probability, grid)
        if fault := quality.find_brain_fault(brain, get_voxel_volume_ml(grid)):
            faults[reference] = fault
            continue
        usable = {name: scan for name, scan in scans.items() if name not in faults}
        transforms, exclusions = _register_sequences(usable, reference, grid, brain)
        moved = {name: move_to_reference(scans[name], transform) for name, transform in transforms.items()}
        if len(moved.keys() & segmenter.settings.brain_sequences) > 1:
            probability = predict_brain_probability(segmenter, moved, reference)
        grid = create_isotropic_grid(scans[reference], segmenter.settings.spacing_mm)
        if (brain := create_brain_mask(probability, grid)).any():
            aligned = {name: resample_to_array(scan, grid) for name, scan in moved.items()}
            return PreprocessedStudy(reference, moved, transforms, faults | exclusions, grid, brain, aligned)
        faults[reference] = "no brain was found on it"
    raise Abstention(" ".join(f"The {SEQUENCE_TITLES[name]} can't be used: {fault}." for name, fault in faults.items()))


def move_to_reference(image: sitk.Image, transform: sitk.Transform) -> sitk.Image:
    """Apply the inverse of the rigid `transform` to the header of `image`, with no resampling."""
    if transform.GetTransformEnum() == sitk.sitkIdentity:  # changing a shared image's header copies its voxels
        return image
    inverse, origin = transform.GetInverse(), image.GetOrigin()
    axes = [inverse.TransformVector(axis.tolist(), origin) for axis in np.reshape(image.GetDirection(), (3, 3)).T]
    moved = sitk.Image(image)
    moved.SetOrigin(inverse.TransformPoint(origin))
    moved.SetDirection(np.column_stack(axes).ravel().tolist())
    return moved


def _register_sequences(
    scans: Scans, reference: SequenceName, grid: sitk.Image, brain: Mask
) -> tuple[dict[SequenceName, sitk.Transform], dict[SequenceName, str]]:
    """Return the transform of each usable sequence, and the reason for excluding each of the others."""
    fixed, names = resample_to_array(scans[reference], grid), [name for name in scans if name != reference]
    with ThreadPoolExecutor(sitk.ProcessObject.GetGlobalDefaultNumberOfThreads()) as threads:
        results = list(threads.map(lambda name: register_rigidly(scans[name], fixed, grid, brain), names))
    transforms, exclusions = {reference: sitk.Transform()}, {}
    points = compute_positions_mm(grid, np.argwhere(brain)[::997]).tolist()
    for name, result in zip(names, results, strict=True):
        aligned = resample_to_array(scans[name], grid, result.transform)
        if reason := quality.find_exclusion_reason(result, aligned, brain, reference):
            exclusions[name] = reason
            continue
        displacements = np.subtract([result.transform.TransformPoint(point) for point in points], points)
        has_moved = np.linalg.norm(displacements, axis=1).max() >= MIN_DISPLACEMENT_MM
        transforms[name] = result.transform if has_moved else sitk.Transform()
    if names and len(exclusions) == len(names):
        reasons = "; ".join(f"{SEQUENCE_TITLES[name]}: {reason}" for name, reason in exclusions.items())
        raise Abstention(f"No other sequence matches the {SEQUENCE_TITLES[reference]} ({reasons}).")
    return transforms, exclusions
