"""Turn a reviewer's brush strokes, or the removal of a lesion, into the region masks of a correction."""

from collections.abc import Sequence
from pathlib import Path
from uuid import uuid4

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from gbm_cds.dicom.headers import read_instance
from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.domain.images import Instance
from gbm_cds.domain.mri import RegionName
from gbm_cds.domain.sequences import SequenceName
from gbm_cds.domain.stack import Stack
from gbm_cds.mri.measurement.lesions import split_lesions
from gbm_cds.mri.preprocessing.resampling import create_image_on_grid
from gbm_cds.mri.segmentation.correction import get_region_mask
from gbm_cds.reports.dicom.manual_segmentation import write_manual_segmentation
from gbm_cds.web.mri_files import MriFiles
from gbm_cds.web.mri_volumes import MriVolumes, resample_to_grid

type RegionMasks = dict[RegionName, NDArray[np.bool_]]


def apply_brush_runs(files: MriFiles, sequence: SequenceName, runs: Sequence[tuple[int, int, int]]) -> RegionMasks:
    """Return the regions that `runs` change. A run is a first index in RAS order, a length and a label."""
    labels = MriVolumes(files).read_labels(sequence)
    displayed = sitk.DICOMOrient(labels, "RAS")
    voxels = sitk.GetArrayFromImage(displayed)
    if any(start + length > voxels.size for start, length, _ in runs) or sum(run[1] for run in runs) > voxels.size:
        raise InvalidInputError(f"`runs` reaches beyond the {voxels.size} voxels of the sequence.")
    for start, length, label in runs:
        voxels.reshape(-1)[start : start + length] = label
    edited = sitk.GetArrayFromImage(resample_to_grid(create_image_on_grid(voxels, displayed), labels, is_label=True))
    original = sitk.GetArrayViewFromImage(labels)
    masks = {region: get_region_mask(edited, region) for region in files.list_editable_regions(sequence)}
    changed = {region: mask for region, mask in masks.items() if (mask != get_region_mask(original, region)).any()}
    if not changed:
        raise InvalidInputError("The outline is unchanged, so there is nothing to save.")
    return changed


def remove_lesion(files: MriFiles, lesion_index: int) -> RegionMasks:
    """Return the whole tumour, on the reference sequence, without the lesion at `lesion_index` of the measurement."""
    labels = MriVolumes(files).read_labels(files.reference_sequence)
    tumour = get_region_mask(sitk.GetArrayViewFromImage(labels), "whole")
    lesion = list(split_lesions(create_image_on_grid(tumour, labels)))[lesion_index]
    return {"whole": tumour & (sitk.GetArrayFromImage(resample_to_grid(lesion, labels, is_label=True)) == 0)}


def write_correction(stack: Stack, masks: RegionMasks, author: str, directory: Path) -> Instance:
    """Write `masks` as a SEG into `directory`, and return its header."""
    path = directory / f"correction-{uuid4().hex}.dcm"
    write_manual_segmentation(masks, stack, author, path)
    return read_instance(path)
