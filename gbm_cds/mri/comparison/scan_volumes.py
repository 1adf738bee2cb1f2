"""The images and masks of one measured scan, as its measurement directory holds them."""

from dataclasses import dataclass
from pathlib import Path

import SimpleITK as sitk

from gbm_cds.domain.comparison import REGION_SEQUENCES, ResponseRegion
from gbm_cds.domain.mri import (
    ABNORMAL,
    BACKDROP_FILES,
    BRAIN_MASK_FILE,
    ENHANCING,
    LABELS_FILE,
    T1C_LABELS_FILE,
    MriMeasurement,
)
from gbm_cds.domain.sequences import SequenceName
from gbm_cds.mri.preprocessing.resampling import compute_bounding_box


@dataclass(frozen=True)
class RegionVolume:
    mask: sitk.Image
    image: sitk.Image | None  # the sequence on which the region is read; an older measurement lacks the T1c
    model_checksum: str  # empty for a person's segmentation


def has_image(directory: Path, sequence: SequenceName) -> bool:
    return (directory / BACKDROP_FILES[sequence]).exists()


def read_image(directory: Path, sequence: SequenceName) -> sitk.Image | None:
    return sitk.ReadImage(directory / BACKDROP_FILES[sequence]) if has_image(directory, sequence) else None


def read_brain_mask(directory: Path) -> sitk.Image | None:
    path = directory / BRAIN_MASK_FILE
    return sitk.ReadImage(path) if path.exists() else None


def read_mask(directory: Path, region: ResponseRegion) -> sitk.Image:
    """Return the mask of `region`, cropped to the labels."""
    path = directory / T1C_LABELS_FILE
    labels = sitk.ReadImage(path if region == "enhancing" and path.exists() else directory / LABELS_FILE)
    if (voxels := sitk.GetArrayViewFromImage(labels)).any():
        labels = labels[compute_bounding_box(voxels, 1)[::-1]]
    mask: sitk.Image = sitk.BinaryThreshold(labels, ENHANCING if region == "enhancing" else ABNORMAL, ENHANCING)
    return mask


def read_regions(measurement: MriMeasurement, directory: Path) -> dict[ResponseRegion, RegionVolume]:
    """Return the regions that were measured. Where the model segmented nothing at all, it may have failed."""
    enhancing_ml = measurement.part_volumes_ml.get("enhancing")
    is_corrected = {"enhancing": measurement.is_corrected("enhancing"), "flair": measurement.is_corrected("whole")}
    has_result: dict[ResponseRegion, bool] = {
        "enhancing": enhancing_ml is not None
        and bool(enhancing_ml or measurement.volume_ml or is_corrected["enhancing"]),
        "flair": bool(measurement.volume_ml or is_corrected["flair"]),
    }
    checksum = measurement.model.checksum if measurement.model else ""
    return {
        region: RegionVolume(
            read_mask(directory, region),
            read_image(directory, REGION_SEQUENCES[region]),
            "" if is_corrected[region] else checksum,
        )
        for region in has_result
        if has_result[region] and (directory / LABELS_FILE).exists()
    }
