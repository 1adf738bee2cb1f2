"""Read a NIfTI file into a SimpleITK image with patient (LPS) geometry."""

import zlib
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.mri.io.stacking import MAX_VOXELS

RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
# By the three spatial bits of xyzt_units. Files that state no unit are in millimetres.
MM_PER_UNIT = {1: 1000.0, 3: 0.001}
# SimpleITK needs orthogonal axes. Straightening this much shear changes a diameter by under 5%, and no volume.
MAX_SHEAR_DEGREES = 5
READ_ERRORS = (
    *(OSError, EOFError, ValueError, zlib.error),
    *(nibabel.filebasedimages.ImageFileError, nibabel.spatialimages.HeaderDataError),
)


def read_nifti(path: Path) -> sitk.Image:
    """Return the volume as float32. Non-finite voxels, which some tools write outside the brain, become 0."""
    try:
        source: Any = nibabel.load(path)
        shape = source.shape
        is_scalar_volume = len(shape) >= 3 and set(shape[3:]) <= {1} and source.get_data_dtype().kind in "iuf"
        if not is_scalar_volume or np.prod(shape, dtype=float) > MAX_VOXELS:
            raise InvalidInputError(
                f"{path} is not one 3D grey-scale volume of at most {MAX_VOXELS:,} voxels: its shape is {shape}."
            )
        voxels = np.asarray(source.dataobj).astype(np.float32).reshape(shape[:3]).T
    except READ_ERRORS as error:
        raise InvalidInputError(f"{path} is missing, cut short or not a NIfTI file.") from error
    if source.get_data_dtype().kind == "f":
        voxels[~np.isfinite(voxels)] = 0
    image = sitk.GetImageFromArray(voxels)
    _set_geometry(image, _get_lps_affine(source.header), path)
    return image


def _get_lps_affine(header: Any) -> NDArray[np.float64]:
    has_geometry = header["sform_code"] or header["qform_code"]
    affine = RAS_TO_LPS @ header.get_best_affine() if has_geometry else np.diag([*header.get_zooms()[:3], 1.0])
    return np.asarray(affine[:3] * MM_PER_UNIT.get(int(header["xyzt_units"]) % 8, 1.0), np.float64)


def _set_geometry(image: sitk.Image, affine: NDArray[np.float64], path: Path) -> None:
    """Give `image` the orthogonal grid that is nearest to `affine`, with the same centre and voxel volume."""
    matrix, spacing_mm = affine[:, :3], np.linalg.norm(affine[:, :3], axis=0)
    if not np.isfinite(affine).all() or not spacing_mm.all():
        raise InvalidInputError(f"{path} has an sform or qform with a zero or non-finite axis; convert it again.")
    axes = matrix / spacing_mm
    shear_degrees = np.degrees(np.arcsin(min(np.abs(axes.T @ axes - np.eye(3)).max(), 1)))
    if shear_degrees > MAX_SHEAR_DEGREES:
        raise InvalidInputError(
            f"{path} has an sform whose axes are {shear_degrees:.1f} degrees from orthogonal, and the limit is "
            f"{MAX_SHEAR_DEGREES}; resample it to an orthogonal grid."
        )
    left, _, right = np.linalg.svd(axes)
    direction = left @ right
    spacing_mm[2] *= abs(np.linalg.det(axes))
    centre = (np.array(image.GetSize()) - 1) / 2
    image.SetSpacing(spacing_mm.tolist())
    image.SetDirection(direction.ravel().tolist())
    image.SetOrigin((affine[:, 3] + (matrix - direction * spacing_mm) @ centre).tolist())
