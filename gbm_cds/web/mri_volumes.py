"""A measured study's images and labels, in the reference series' patient space, as the viewer displays them."""

from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray
from PIL import Image

from gbm_cds.domain.sequences import SequenceName
from gbm_cds.domain.stack import Stack
from gbm_cds.mri.io.volumes import read_stack
from gbm_cds.web.mri_files import MriFiles

WINDOW_PERCENTILE, WINDOW_HEADROOM = 99.8, 1.1
PREVIEW_PX = 512


@dataclass(frozen=True)
class MriVolumes:
    files: MriFiles

    def read_image(self, sequence: SequenceName) -> sitk.Image:
        """Read the received pixels, or the measurement's 8-bit copy once retention has removed them."""
        copy_path = self.files.find_copy(sequence)
        if not self.files.has_original(sequence):
            assert copy_path
            return sitk.ReadImage(copy_path)
        image = read_stack(self.files.stacks[sequence])
        if copy_path:  # its header holds the registration to the reference series
            _copy_geometry(_read_header(copy_path), image)
        return image

    def read_grid(self, sequence: SequenceName) -> sitk.Image:
        """Return an empty image with the grid of `sequence`, its axes in RAS order."""
        copy_path = self.files.find_copy(sequence)
        source = _read_header(copy_path) if copy_path else self.read_image(sequence)
        grid: sitk.Image = sitk.DICOMOrient(_copy_geometry(source, sitk.Image(source.GetSize(), sitk.sitkUInt8)), "RAS")
        return grid

    def read_labels(self, sequence: SequenceName) -> sitk.Image:
        path = self.files.find_labels(sequence)
        assert path
        return sitk.ReadImage(path, sitk.sitkUInt8)


def align_centres(grid: sitk.Image, image: sitk.Image) -> sitk.Transform:
    """Return the translation from the centre of `grid` to the centre of `image`, for scans that are not registered."""
    mode = sitk.CenteredTransformInitializerFilter.GEOMETRY
    transform: sitk.Transform = sitk.CenteredTransformInitializer(grid, image, sitk.Euler3DTransform(), mode)
    return transform


def resample_to_grid(
    image: sitk.Image, grid: sitk.Image, transform: sitk.Transform | None = None, *, is_label: bool = False
) -> sitk.Image:
    """`transform` maps a point of `grid` to the same point of `image`."""
    interpolator = sitk.sitkNearestNeighbor if is_label else sitk.sitkLinear
    resampled: sitk.Image = sitk.Resample(image, grid, transform or sitk.Transform(), interpolator)
    return resampled


def encode_nifti(image: sitk.Image, *, is_label: bool = False) -> bytes:
    """Encode `image` in RAS order. Intensities are scaled to 15 bits, and carry the default window."""
    image = sitk.DICOMOrient(image, "RAS")
    voxels = sitk.GetArrayViewFromImage(image)
    affine = np.eye(4)
    affine[:3] = np.column_stack([np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing(), image.GetOrigin()])
    affine[:2] *= -1  # from LPS
    if not is_label:
        peak = max(float(np.abs(voxels).max()), 1e-6)
        # Integer pixels stay as they are, which also compresses better.
        voxels = np.rint(voxels * (1 if 100 < peak < 2**15 else (2**15 - 1) / peak)).astype(np.int16)
    nifti = nibabel.Nifti1Image(voxels.T, affine)
    nifti.header["cal_max"] = 0 if is_label else _compute_white_level(voxels[::2, ::2, ::2])
    return bytes(nifti.to_bytes())


def render_preview(stack: Stack, position: tuple[float, float, float] | None) -> bytes:
    """Render the slice of `stack` nearest to `position` as a JPEG, which reads one file only."""
    nearest = stack.find_nearest_pixel(position)[0] if position else stack.slices[len(stack.slices) // 2]
    # As radiologists view it: the patient's left, back or feet toward the right or bottom.
    view = ("PIL", "LIP", "LPS")[int(np.abs(stack.normal).argmax())]
    image = sitk.DICOMOrient(read_stack(stack.model_copy(update={"slices": (nearest,)})), view)
    pixels = sitk.GetArrayViewFromImage(image)[0]
    extent_mm = np.multiply(image.GetSize(), image.GetSpacing())[:2]
    width, height = np.maximum(np.rint(extent_mm * PREVIEW_PX / extent_mm.max()), 1).astype(int).tolist()
    grey = np.clip(pixels * (255 / _compute_white_level(pixels)), 0, 255).astype(np.uint8)
    output = BytesIO()
    Image.fromarray(grey).resize((width, height), Image.Resampling.BILINEAR).save(output, "JPEG", quality=90)
    return output.getvalue()


def _compute_white_level(voxels: NDArray[Any]) -> float:
    foreground = voxels[voxels > 0]
    return WINDOW_HEADROOM * float(np.percentile(foreground, WINDOW_PERCENTILE)) if foreground.size else 1


def _read_header(path: Path) -> sitk.ImageFileReader:
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    return reader


def _copy_geometry(header: sitk.ImageFileReader | sitk.Image, image: sitk.Image) -> sitk.Image:
    image.SetOrigin(header.GetOrigin())
    image.SetSpacing(header.GetSpacing())
    image.SetDirection(header.GetDirection())
    return image
