"""Decode NIfTI files and DICOM stacks into SimpleITK images with patient geometry."""

from itertools import groupby
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from gbm_cds.dicom.files import read_dicom_file
from gbm_cds.dicom.frames import get_frame_value
from gbm_cds.dicom.pixels import decode_frames
from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.domain.stack import Stack
from gbm_cds.mri.io.nifti import read_nifti
from gbm_cds.mri.preprocessing.resampling import Voxels

__all__ = ["apply_stack_geometry", "read_nifti", "read_scan", "read_stack"]

# Read failures are raised as exceptions, so ITK's warnings would duplicate them.
sitk.ProcessObject.SetGlobalWarningDisplay(False)


def read_scan(scan: Stack | str) -> sitk.Image:
    return read_nifti(Path(scan)) if isinstance(scan, str) else read_stack(scan)


def read_stack(stack: Stack) -> sitk.Image:
    """Return the rescaled signal, with padding at 0 and higher values brighter."""
    voxels = np.empty((len(stack.slices), stack.rows, stack.columns), np.float32)
    in_file_order = sorted(enumerate(stack.slices), key=lambda entry: (entry[1].path, entry[1].plane.frame))
    has_padding = is_monochrome1 = False
    for path, entries in groupby(in_file_order, key=lambda entry: entry[1].path):
        frames = {index: item.plane.frame for index, item in entries}
        dataset = read_dicom_file(Path(path))
        is_monochrome1 |= dataset.get("PhotometricInterpretation") == "MONOCHROME1"
        try:
            pixels = decode_frames(dataset, [(frame or 1) - 1 for frame in frames.values()])
            for (index, frame), stored in zip(frames.items(), pixels, strict=True):
                slope = get_frame_value(dataset, frame, "PixelValueTransformationSequence", "RescaleSlope") or 1
                intercept = get_frame_value(dataset, frame, "PixelValueTransformationSequence", "RescaleIntercept") or 0
                voxels[index] = stored * float(slope) + float(intercept)
                if isinstance(padding := dataset.get("PixelPaddingValue"), int) and padding:
                    voxels[index][stored == padding], has_padding = np.nan, True
        except InvalidInputError as error:
            raise InvalidInputError(
                f"The pixels of {stack.title} are damaged and can't be decoded; send it again."
            ) from error
    if is_monochrome1 and _has_bright_background(voxels):
        np.subtract(np.nanmax(voxels), voxels, out=voxels)
    if has_padding:
        np.nan_to_num(voxels, copy=False)
    return apply_stack_geometry(sitk.GetImageFromArray(voxels), stack)


def _has_bright_background(voxels: Voxels) -> bool:
    """Return whether the values are inverted. MONOCHROME1 only says how they are displayed."""
    corners = voxels[:, [0, 0, -1, -1], [0, -1, 0, -1]]
    mid_range = np.nanpercentile(voxels[:, ::4, ::4], [0.5, 99.5]).mean()
    return not np.median(corners) < mid_range  # padded corners are NaN, and leave the header's word standing


def apply_stack_geometry(image: sitk.Image, stack: Stack) -> sitk.Image:
    plane = stack.slices[0].plane
    image.SetOrigin(plane.position)
    image.SetSpacing(stack.spacing_mm)
    image.SetDirection(np.column_stack([plane.along_row, plane.along_column, stack.normal]).ravel().tolist())
    return image
