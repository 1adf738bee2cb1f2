"""Comparison of a patient's measured scans: files in, records out, cached by the measurements' keys."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from pydantic import TypeAdapter

from gbm_cds.domain.analysis import Analysis, compute_comparison_key
from gbm_cds.domain.comparison import REGION_SEQUENCES, ComparedScan, RegionExtent, ResponseRegion
from gbm_cds.filesystem.atomic import write_atomically
from gbm_cds.mri.comparison.matching import RegionShapes, extract_shapes, match_lesions
from gbm_cds.mri.comparison.registration import RegistrationTarget, StudyRegistration
from gbm_cds.mri.comparison.scan_volumes import RegionVolume, read_brain_mask, read_regions

_COMPARED_SCANS = TypeAdapter(tuple[ComparedScan, ...])


@dataclass(frozen=True)
class _RegisteredScan:
    registration: StudyRegistration | None
    regions: dict[ResponseRegion, RegionShapes]


def compare_scans(analyses: Sequence[Analysis], get_directory: Callable[[str], Path]) -> tuple[ComparedScan, ...]:
    """Register `analyses`, which are MRI studies oldest first, to the last of them, and match their lesions.

    `get_directory` returns the results directory of a study UID.
    """
    if not (analyses and analyses[-1].mri) or analyses[-1].mri.measurement.abstained:
        return ()
    directories = [get_directory(analysis.study.uid) / analysis.mri.key for analysis in analyses if analysis.mri]
    cache_path = directories[-1] / f"{compute_comparison_key(analyses)}.json"
    if cache_path.exists():
        return _COMPARED_SCANS.validate_json(cache_path.read_bytes())
    scans = _compute_comparison(analyses, directories)
    with write_atomically(cache_path) as staging_path:
        staging_path.write_bytes(_COMPARED_SCANS.dump_json(scans))
    return scans


def _compute_comparison(analyses: Sequence[Analysis], directories: Sequence[Path]) -> tuple[ComparedScan, ...]:
    def read_scan(index: int) -> dict[ResponseRegion, RegionVolume]:
        mri = analyses[index].mri
        assert mri
        return read_regions(mri.measurement, directories[index])

    current = read_scan(-1)
    brain_mask = read_brain_mask(directories[-1])
    targets = {
        region: RegistrationTarget.from_image(volume.image, brain_mask)
        for region in REGION_SEQUENCES
        if len(analyses) > 1 and (volume := current.get(region)) and volume.image
    }

    def register_scan(index: int) -> _RegisteredScan:
        is_current = index == len(analyses) - 1
        volumes = current if is_current else read_scan(index)
        is_previous = index == len(analyses) - 2
        registration = StudyRegistration() if is_current else _register_volumes(volumes, targets, is_previous)
        study_uid, applied = analyses[index].study.uid, registration or StudyRegistration()
        shapes = {region: extract_shapes(study_uid, volume, applied) for region, volume in volumes.items()}
        return _RegisteredScan(registration, shapes)

    with ThreadPoolExecutor(sitk.ProcessObject.GetGlobalDefaultNumberOfThreads()) as executor:
        registered = list(executor.map(register_scan, range(len(analyses))))
    extents: list[dict[ResponseRegion, RegionExtent]] = [
        {region: shapes.extent for region, shapes in scan.regions.items()} for scan in registered
    ]
    for region in REGION_SEQUENCES:
        indices = [index for index, scan in enumerate(registered) if scan.registration and region in scan.regions]
        matched = match_lesions(region, [registered[index].regions[region] for index in indices])
        for index, extent in zip(indices, matched, strict=True):
            extents[index][region] = extent
    return tuple(
        ComparedScan(
            study_uid=analysis.study.uid,
            day=analysis.sort_key[0],
            regions=regions,
            sequences=tuple(analysis.mri.measurement.used) if analysis.mri else (),
            transform=np.round(scan.registration.affine, 5).tolist() if scan.registration else None,
        )
        for analysis, scan, regions in zip(analyses, registered, extents, strict=True)
    )


def _register_volumes(
    volumes: dict[ResponseRegion, RegionVolume], targets: dict[ResponseRegion, RegistrationTarget], is_previous: bool
) -> StudyRegistration | None:
    """Use a sequence that both studies have, or failing that, any two.

    Brain shift is corrected for the previous scan only: its lesions pass on their identity, and it doubles the cost.
    """
    pairs = [
        (region == target_region, volume.image, target)
        for target_region, target in targets.items()
        for region, volume in volumes.items()
        if volume.image
    ]
    for is_same_sequence, image, target in sorted(pairs, key=lambda pair: not pair[0])[:2]:
        if registration := target.register_image(image, is_deformable=is_same_sequence and is_previous):
            return registration
    return None
