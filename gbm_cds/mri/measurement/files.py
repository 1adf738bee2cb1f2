"""The labels, brain mask and 8-bit images that a measurement's directory holds."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from gbm_cds.domain.mri import BACKDROP_FILES, BRAIN_MASK_FILE, LABELS_FILE, T1C_LABELS_FILE
from gbm_cds.domain.sequences import SequenceName
from gbm_cds.mri.preprocessing.resampling import create_image_on_grid
from gbm_cds.mri.preprocessing.study import PreprocessedStudy

# White is 10% above this percentile of the brain. Enhancement is a small and very bright part of a T1 with contrast.
WHITE_PERCENTILES: dict[SequenceName, float] = {"t1": 99.95, "t1c": 99.95, "t2": 99.8, "flair": 99.8}


def write_measurement_files(
    directory: Path, study: PreprocessedStudy, labels: Mapping[SequenceName, sitk.Image]
) -> None:
    masks = {LABELS_FILE: labels[study.reference], BRAIN_MASK_FILE: create_image_on_grid(study.brain, study.grid)}
    masks |= {T1C_LABELS_FILE: labels["t1c"]} if "t1c" in labels else {}
    for file_name, mask in masks.items():
        sitk.WriteImage(mask, directory / file_name, useCompression=True, compressionLevel=1)
    for name, scan in study.scans.items():
        white = 1.1 * float(np.percentile(study.aligned[name][study.brain], WHITE_PERCENTILES[name]))
        voxels = np.empty(scan.GetSize()[::-1], np.uint8)
        for index, plane in enumerate(sitk.GetArrayViewFromImage(scan)):
            voxels[index] = np.clip(plane * (255 / (white or 1)), 0, 255)
        sitk.WriteImage(create_image_on_grid(voxels, scan), directory / BACKDROP_FILES[name])
