"""Method C's image analysis of one study."""

import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from gbm_cds.domain.errors import Abstention
from gbm_cds.domain.formatting import format_quantity
from gbm_cds.domain.lesion import Lesion
from gbm_cds.domain.mri import (
    PART_REGIONS,
    REGION_LABELS,
    MriMeasurement,
    MriTask,
    RegionName,
    select_region_sequence,
)
from gbm_cds.domain.sequences import SEQUENCE_TITLES, SEQUENCES, SequenceName
from gbm_cds.domain.stack import Stack
from gbm_cds.models.registry import ModelVersion
from gbm_cds.mri.io.correction import read_correction
from gbm_cds.mri.io.volumes import read_scan
from gbm_cds.mri.measurement import lesions
from gbm_cds.mri.measurement.files import write_measurement_files
from gbm_cds.mri.measurement.lobes import fit_atlas
from gbm_cds.mri.measurement.midline import find_midline
from gbm_cds.mri.measurement.radiomics import extract_radiomic_features, select_largest_lesion
from gbm_cds.mri.preprocessing.registration import register_rigidly
from gbm_cds.mri.preprocessing.resampling import create_image_on_grid, get_voxel_volume_ml
from gbm_cds.mri.preprocessing.study import PreprocessedStudy, preprocess_study
from gbm_cds.mri.segmentation.correction import CorrectionMasks, correct_segmentation, get_region_mask
from gbm_cds.mri.segmentation.quality import MIN_MUTUAL_INFORMATION
from gbm_cds.mri.segmentation.segmenter import load_segmenter
from gbm_cds.mri.segmentation.tumour import segment_tumour

UNCERTAIN_TISSUE_NOTE = "Another {} may be abnormal, but was too doubtful to outline. Please review the images."
CAVITY_NOT_VALIDATED = "The network's cavities have not been validated on real scans, so none is outlined."


def measure_mri(task: MriTask, model: ModelVersion, output_directory: Path) -> MriMeasurement:
    """Measure the study of `task`, and write its files to `output_directory` unless no scan of it can be used."""
    segmenter = load_segmenter(model)
    settings = segmenter.settings
    try:
        study = preprocess_study({name: read_scan(scan) for name, scan in task.scans.items()}, segmenter)
        if study.reference == "t1c" and task.contrast_guessed:
            raise Abstention("There is no usable FLAIR, and no series that is known to be after contrast.")
        has_parts = "t1c" in study.aligned and not task.contrast_guessed
        grids = {name: study.scans[name] for name in (study.reference, "t1c") if name in study.aligned}
        result = correct_segmentation(
            segment_tumour(study, segmenter, with_cavity="cavity" in settings.part_performance),
            has_parts,
            _read_corrections(task, study, grids),
        )
    except Abstention as reason:
        return MriMeasurement(fingerprint="", model=model.identity, abstained=str(reason), notes=task.notes)
    write_measurement_files(output_directory, study, result.labels)

    volumes_ml = _measure_volumes_ml(result.labels)
    performance = {
        region: text
        for region, text in settings.part_performance.items()
        if result.has_network_parts or region == "cavity"
    }
    reported = [region for region in PART_REGIONS if region in performance or region in result.manual_regions]
    abstentions = {name: reason for name, reason in result.region_abstentions.items() if name in ("whole", *reported)}
    if "cavity" not in reported:
        abstentions["cavity"] = CAVITY_NOT_VALIDATED
    volume_ml = 0 if "whole" in abstentions else volumes_ml["whole"]
    labels = result.labels[study.reference]
    tumour = create_image_on_grid(get_region_mask(sitk.GetArrayViewFromImage(labels), "whole"), labels)
    return MriMeasurement(
        fingerprint=_compute_fingerprint(task, result.labels),
        model=model.identity,
        corrected_regions=result.manual_regions,
        used={name: _get_scan_title(task.scans[name]) for name in SEQUENCES if name in study.aligned},
        volume_ml=volume_ml,
        lesions=_measure_lesions(study, tumour) if volume_ml else (),
        part_volumes_ml={region: volumes_ml[region] for region in reported if region not in abstentions},
        part_performance=performance,
        region_abstentions=abstentions,
        labelled_regions=tuple(region for region in ("whole", *PART_REGIONS) if volumes_ml[region]),
        log_volume_error=settings.log_volume_error,
        uncertain_ml=result.uncertain_ml,
        volume_errors=settings.volume_errors,
        radiomics=_extract_radiomics(task, study, tumour) if volume_ml else {},
        notes=(
            *task.notes,
            *result.notes,
            *(
                f"The {SEQUENCE_TITLES[name]} was left out: {exclusion_reason}."
                for name, exclusion_reason in study.excluded_sequences.items()
            ),
            *(
                [UNCERTAIN_TISSUE_NOTE.format(format_quantity(result.uncertain_ml, "mL"))]
                if result.uncertain_ml
                else []
            ),
        ),
    )


def _get_scan_title(scan: Stack | str) -> str:
    return scan.title if isinstance(scan, Stack) else Path(scan).name


def _measure_volumes_ml(labels: Mapping[SequenceName, sitk.Image]) -> dict[RegionName, float]:
    """Measure each region on the voxels of the sequence that shows it."""
    by_label_ml = {}
    for name, image in labels.items():
        voxels = sitk.GetArrayViewFromImage(image)
        by_label_ml[name] = np.bincount(voxels[voxels > 0], minlength=len(REGION_LABELS)) * get_voxel_volume_ml(image)
    return {
        region: float(by_label_ml[select_region_sequence(region, labels)][list(values)].sum())
        for region, values in REGION_LABELS.items()
    }


def _measure_lesions(study: PreprocessedStudy, tumour: sitk.Image) -> tuple[Lesion, ...]:
    midline = find_midline(study.aligned[study.reference], study.brain, study.grid)
    atlas = fit_atlas(study.brain, study.grid, midline)
    return tuple(lesions.measure_lesion(mask, midline, atlas) for mask in lesions.split_lesions(tumour))


def _read_corrections(
    task: MriTask, study: PreprocessedStudy, grids: Mapping[SequenceName, sitk.Image]
) -> Iterator[CorrectionMasks]:
    """Yield each correction, oldest first, with its masks on each of `grids`, that of its own series first."""
    sequences = {scan.series_uid: name for name, scan in task.scans.items() if isinstance(scan, Stack)}
    title = SEQUENCE_TITLES[study.reference]
    for correction in task.corrections:
        source = sequences.get(correction.source.series_uid)
        if source in study.transforms:
            transform = study.transforms[source]
        else:
            registration = register_rigidly(
                read_scan(correction.source), study.aligned[study.reference], study.grid, study.brain
            )
            if registration.mutual_information < MIN_MUTUAL_INFORMATION:
                raise Abstention(
                    f"The corrected outline is on {correction.source.title}, which can't be aligned with the {title}; "
                    f"draw it on the {title}."
                )
            transform = registration.transform
        names = sorted(grids, key=lambda name: (name != source, name != study.reference))
        yield correction, {name: read_correction(correction, grids[name], transform) for name in names}


def _extract_radiomics(task: MriTask, study: PreprocessedStudy, tumour: sitk.Image) -> dict[str, float]:
    scans = {name: scan for name, scan in study.scans.items() if name != "t1c" or not task.contrast_guessed}
    try:
        return extract_radiomic_features(scans, select_largest_lesion(tumour))
    except Abstention:
        return {}


def _compute_fingerprint(task: MriTask, labels: Mapping[SequenceName, sitk.Image]) -> str:
    digest = hashlib.sha256(task.correction.instance.uid.encode() if task.correction else b"")
    for name, image in labels.items():
        scan = task.scans[name]
        digest.update(sitk.GetArrayViewFromImage(image).tobytes())
        digest.update(" ".join(item.uid for item in scan.slices).encode() if isinstance(scan, Stack) else b"")
    return digest.hexdigest()[:32]
