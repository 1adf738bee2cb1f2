"""The lesions of one region, matched across a patient's scans."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray
from scipy import ndimage, spatial

from gbm_cds.domain.codes import derive_uid
from gbm_cds.domain.comparison import RegionExtent, ResponseRegion, TrackedLesion
from gbm_cds.mri.comparison.diameters import measure_diameters, orient_slices_first
from gbm_cds.mri.comparison.registration import Points, StudyRegistration, convert_to_indices
from gbm_cds.mri.comparison.scan_volumes import RegionVolume
from gbm_cds.mri.measurement.lesions import split_lesions
from gbm_cds.mri.preprocessing.resampling import compute_positions_mm, get_voxel_volume_ml

# Covers the registration's error and the shift of the brain between dates. Half of each slice spacing is added.
MATCH_DISTANCE_MM = 3
MAX_POINT_COUNT = 3000
SURROUND_MM = (3, 8)
# A lesion is absent from another scan if less than this fraction of its contrast to its surround is left there.
MAX_RESIDUAL_CONTRAST_FRACTION = 0.5
MIN_CONTRAST_CHANGE = 0.08
MIN_COVERED_FRACTION = 0.8


@dataclass(frozen=True)
class LesionShape:
    """One lesion, with samples of it in the current study's coordinates."""

    lesion: TrackedLesion
    mask: sitk.Image
    registration: StudyRegistration

    @cached_property
    def points(self) -> Points:
        return self._sample_points(self.mask, sitk.GetArrayViewFromImage(self.mask))

    @cached_property
    def tree(self) -> spatial.KDTree:
        return spatial.KDTree(self.points)

    @cached_property
    def surround_points(self) -> Points:
        margins = [int(np.ceil(SURROUND_MM[1] / spacing)) for spacing in self.mask.GetSpacing()]
        padded = sitk.ConstantPad(self.mask, margins, margins)
        distances_mm = ndimage.distance_transform_edt(
            sitk.GetArrayViewFromImage(padded) == 0, padded.GetSpacing()[::-1]
        )
        return self._sample_points(padded, (distances_mm > SURROUND_MM[0]) & (distances_mm <= SURROUND_MM[1]))

    def _sample_points(self, grid: sitk.Image, voxels: NDArray[np.generic]) -> Points:
        indices = np.argwhere(voxels).astype(float)
        if len(indices) > MAX_POINT_COUNT:
            indices = np.random.default_rng(0).choice(indices, MAX_POINT_COUNT, replace=False)
        return self.registration.map_to_current(compute_positions_mm(grid, indices))


@dataclass(frozen=True)
class RegionShapes:
    """One region of one scan."""

    study_uid: str
    volume: RegionVolume
    extent: RegionExtent
    shapes: Sequence[LesionShape]
    registration: StudyRegistration

    def measure_contrast(self, shape: LesionShape) -> float | None:
        """Return this image's signal in `shape` relative to its surround, less 1; None outside the field of view."""
        if not (image := self.volume.image):
            return None
        voxels = sitk.GetArrayViewFromImage(image)
        inside, surround = (
            convert_to_indices(image, self.registration.map_to_earlier(points))
            for points in (shape.points, shape.surround_points)
        )
        if ((inside >= -0.5) & (inside <= np.array(voxels.shape) - 0.5)).all(axis=1).mean() < MIN_COVERED_FRACTION:
            return None
        signal, background = (
            ndimage.map_coordinates(voxels, indices.T, np.float32, order=1, mode="nearest")
            for indices in (inside, surround)
        )
        return float(signal.mean() / max(np.median(background[background > 0]) if background.any() else 1, 1) - 1)


def extract_shapes(study_uid: str, volume: RegionVolume, registration: StudyRegistration) -> RegionShapes:
    """Measure the lesions of `volume` on its own grid, so that no size depends on `registration`."""
    mask = orient_slices_first(volume.mask)
    shapes = [LesionShape(_measure_lesion(component), component, registration) for component in split_lesions(mask)]
    extent = RegionExtent(
        volume_ml=np.count_nonzero(sitk.GetArrayViewFromImage(mask)) * get_voxel_volume_ml(mask),
        lesions=tuple(shape.lesion for shape in shapes),
        slice_spacing_mm=round(mask.GetSpacing()[2], 2),
        slice_normal=(registration.affine[:3, :3].T @ np.reshape(mask.GetDirection(), (3, 3))[:, 2]).round(4).tolist(),
        model_checksum=volume.model_checksum,
    )
    return RegionShapes(study_uid, volume, extent, shapes, registration)


def _measure_lesion(mask: sitk.Image) -> TrackedLesion:
    areas = np.count_nonzero(sitk.GetArrayViewFromImage(mask), axis=(1, 2))
    long_axis, short_axis = measure_diameters(mask)
    return TrackedLesion(
        volume_ml=areas.sum() * get_voxel_volume_ml(mask),
        long_axis=long_axis,
        short_axis=short_axis,
        slice_count=int(np.count_nonzero(areas)),
    )


def match_lesions(region: ResponseRegion, scans: Sequence[RegionShapes]) -> list[RegionExtent]:
    """Return the extent of each of `scans`, which are oldest first, with its lesions numbered and matched.

    A lesion's number and tracking UID depend on earlier scans only, so later reports repeat them.
    """
    matches = [
        [
            {earlier.study_uid: _find_overlaps(shape, scan, earlier) for earlier in scans[:index]}
            for shape in scan.shapes
        ]
        for index, scan in enumerate(scans)
    ]
    extents: list[RegionExtent] = []
    for index, scan in enumerate(scans):
        lesions: list[TrackedLesion] = []
        for lesion_index, shape in enumerate(scan.shapes):
            overlaps = matches[index][lesion_index]
            precursors = [
                extent.lesions[precursor_index]
                for extent, earlier in zip(reversed(extents), reversed(scans[:index]), strict=True)
                for precursor_index in overlaps[earlier.study_uid]
            ]
            # Of the parts of a lesion that has split, the largest comes first and inherits its identity.
            taken = {lesion.number for lesion in lesions}
            inherited = next((precursor for precursor in precursors if precursor.number not in taken), None)
            known = [lesion.number for extent in extents for lesion in extent.lesions]
            identity = {
                "number": inherited.number if inherited else max([0, *known, *taken]) + 1,
                "tracking_uid": inherited.tracking_uid
                if inherited
                else derive_uid(scan.study_uid, region, str(lesion_index)),
            }
            absent_from = [
                earlier.study_uid
                for earlier in scans[:index]
                if not overlaps[earlier.study_uid] and _is_absent(shape, scan, earlier)
            ]
            missed_in = [
                later.study_uid
                for later, later_matches in zip(scans[index + 1 :], matches[index + 1 :], strict=True)
                if not any(lesion_index in match[scan.study_uid] for match in later_matches)
                and not _is_absent(shape, scan, later)
            ]
            relations = {"matches": overlaps, "absent_from": tuple(absent_from), "missed_in": tuple(missed_in)}
            lesions.append(shape.lesion.model_copy(update=identity | relations))
        extents.append(scan.extent.model_copy(update={"lesions": tuple(lesions)}))
    return extents


def _find_overlaps(shape: LesionShape, scan: RegionShapes, earlier: RegionShapes) -> tuple[int, ...]:
    """Return the indices of the lesions of `earlier` that overlap `shape`; if none does, of those close to it."""
    slack_mm = max(scan.extent.slice_spacing_mm, earlier.extent.slice_spacing_mm) / 2
    distances_mm = np.array(
        [_measure_distance_mm(shape, candidate, MATCH_DISTANCE_MM + slack_mm) for candidate in earlier.shapes]
    )
    overlapping = distances_mm <= max(slack_mm, 1.5)
    return tuple(np.flatnonzero(overlapping if overlapping.any() else np.isfinite(distances_mm)).tolist())


def _measure_distance_mm(first: LesionShape, second: LesionShape, limit_mm: float) -> float:
    """Return the least distance between two lesions, or infinity beyond `limit_mm`."""
    small, large = sorted((first, second), key=lambda shape: len(shape.points))
    if (small.tree.mins - large.tree.maxes).max() > limit_mm or (large.tree.mins - small.tree.maxes).max() > limit_mm:
        return np.inf
    return float(
        large.tree.query(small.points[:: max(1, len(small.points) // 500)], distance_upper_bound=limit_mm)[0].min()
    )


def _is_absent(shape: LesionShape, own: RegionShapes, compared: RegionShapes) -> bool:
    """Whether `compared`, which does not segment `shape`, shows nothing there. The model may just have missed it."""
    if (residual := compared.measure_contrast(shape)) is None:
        return False
    if not compared.volume.model_checksum:
        return True
    contrast = own.measure_contrast(shape) or 0
    return contrast - residual >= max(MIN_CONTRAST_CHANGE, contrast * (1 - MAX_RESIDUAL_CONTRAST_FRACTION))
