"""Method C's 107 PyRadiomics features of each sequence, without the work that four plain calls repeat."""

import logging
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from radiomics import imageoperations
from radiomics.featureextractor import RadiomicsFeatureExtractor
from radiomics.glcm import RadiomicsGLCM

from gbm_cds.domain.errors import Abstention, InvalidInputError
from gbm_cds.domain.sequences import SEQUENCES, SequenceName
from gbm_cds.mri.io.nifti import read_nifti
from gbm_cds.mri.io.nifti_names import classify_nifti_files
from gbm_cds.mri.preprocessing.resampling import compute_bounding_box

PAPER_SETTINGS = {"resampledPixelSpacing": [1, 1, 1], "normalize": True, "binWidth": 0.05}
# A voxel at distance n has weight 0.268^n in a cubic B-spline, so cropping at this margin changes nothing above 1e-12.
SPLINE_MARGIN_VOXELS = 24
# The scan is resampled and summed this many voxels at a time, so that no second copy of it is held.
SLAB_VOXELS = 2**20
FEATURE_CLASSES = ("shape", "firstorder", "glcm", "gldm", "glrlm", "glszm", "ngtdm")

for logger_name in ("radiomics", __name__):  # a feature class logs under its own module's name
    logging.getLogger(logger_name).setLevel(logging.ERROR)


class SymmetricGlcm(RadiomicsGLCM):
    def getMCCFeatureValue(self) -> np.ndarray | int:
        """Return PyRadiomics' maximal correlation coefficient, from a symmetric matrix with the same spectrum."""
        matrices = np.moveaxis(self.P_glcm, 3, 1)
        if matrices.shape[-1] < 2:
            return 1
        marginals = matrices.sum(axis=-1, keepdims=True)
        scaled = matrices / np.sqrt(marginals * marginals.swapaxes(-1, -2) + self.coefficients["eps"])
        return np.asarray(np.sort(np.abs(np.linalg.eigvalsh(scaled)))[..., -2].mean(axis=1))


def select_largest_lesion(labels: sitk.Image) -> sitk.Image:
    """Return the mask of the largest 26-connected component of `labels`, which must not be empty."""
    box = compute_bounding_box(sitk.GetArrayViewFromImage(labels), 0)[::-1]
    mask = sitk.Image(labels.GetSize(), sitk.sitkUInt8)
    mask.CopyInformation(labels)
    mask[box] = sitk.RelabelComponent(sitk.ConnectedComponent(labels[box] != 0, True)) == 1
    return mask


def extract_radiomic_features(scans: Mapping[SequenceName, sitk.Image], mask: sitk.Image) -> dict[str, float]:
    """Return the features of `scans`, resampled to the grid of `mask`, named like `t1c_original_glcm_Contrast`."""
    box = compute_bounding_box(sitk.GetArrayViewFromImage(mask), SPLINE_MARGIN_VOXELS)[::-1]
    extractor = RadiomicsFeatureExtractor(**PAPER_SETTINGS)
    extractor.enableFeatureClassByName("glcm", False)
    settings = extractor.settings
    # The whole mask sets where resampled voxels lie. At the target spacing, nothing is resampled.
    reference = mask[box] if np.allclose(mask.GetSpacing(), settings["resampledPixelSpacing"]) else mask
    features: dict[str, float] = {}
    shape = None
    for name in (name for name in SEQUENCES if name in scans):
        try:
            pair = imageoperations.resampleImage(_normalise_region(scans[name], mask, box), reference, **settings)
            bounds, _ = imageoperations.checkMask(*pair, **settings)
        except ValueError as error:
            raise Abstention("The outline is too small for radiomics.") from error
        shape = shape or extractor.computeShape(*pair, bounds, **settings)
        cropped = imageoperations.cropToTumorMask(*pair, bounds)
        values = shape | extractor.computeFeatures(*cropped, "original", **settings)
        values |= {
            f"original_glcm_{key}": value for key, value in SymmetricGlcm(*cropped, **settings).execute().items()
        }
        ordered = sorted(values, key=lambda key: FEATURE_CLASSES.index(key.split("_")[1]))
        features |= {f"{name}_{key}": float(np.real(values[key])) for key in ordered}
    if not np.isfinite(list(features.values())).all():
        raise Abstention("The images are too uniform inside the outline for radiomics.")
    return features


def _normalise_region(scan: sitk.Image, grid: sitk.Image, box: tuple[slice, ...]) -> sitk.Image:
    """Return `box` of `scan` on `grid`, standardised by the mean and standard deviation over all of `grid`."""
    is_on_grid, (width, height, depth) = scan.IsSameImageGeometryAs(grid), grid.GetSize()
    total = total_squares = 0.0
    for start in range(0, depth, step := max(1, SLAB_VOXELS // (width * height))):
        if is_on_grid:
            values = sitk.GetArrayViewFromImage(scan)[start : start + step].astype(np.float64).ravel()
        else:
            slab = _resample_to_grid(scan, grid[:, :, start : start + step])
            values = sitk.GetArrayViewFromImage(slab).astype(np.float64).ravel()
        total, total_squares = total + values.sum(), total_squares + values @ values
    count = width * height * depth
    deviation = np.sqrt(max(total_squares - total**2 / count, 0) / (count - 1))
    if not deviation:
        raise Abstention("The images are too uniform for radiomics.")
    region = sitk.Cast(scan[box] if is_on_grid else _resample_to_grid(scan, grid[box]), sitk.sitkFloat64)
    normalised: sitk.Image = sitk.ShiftScale(region, -total / count, 1 / deviation)
    return normalised


def extract_directory_features(directory: Path) -> dict[str, float]:
    """Extract features from the NIfTI volumes in `directory`, which must already be registered to its segmentation."""
    files = classify_nifti_files(list(directory.glob("*")))
    if "seg" not in files or len(files) < 2:
        raise InvalidInputError(f"{directory} needs seg.nii.gz beside t1, t1c, t2 or flair.nii.gz.")
    if not sitk.GetArrayViewFromImage(labels := read_nifti(files["seg"])).any():
        raise InvalidInputError(f"{files['seg']} outlines nothing.")
    mask = select_largest_lesion(labels)
    try:
        return extract_radiomic_features({name: read_nifti(files[name]) for name in SEQUENCES if name in files}, mask)
    except Abstention as reason:
        raise InvalidInputError(f"{files['seg']}: {reason}") from reason


def _resample_to_grid(scan: sitk.Image, grid: sitk.Image) -> sitk.Image:
    resampled: sitk.Image = sitk.Resample(scan, grid, sitk.Transform(), sitk.sitkLinear, 0, sitk.sitkFloat32)
    return resampled
