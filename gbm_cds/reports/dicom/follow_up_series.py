"""The series that show a scan's lesions and its comparison with an earlier scan."""

import hashlib
from collections.abc import Callable
from pathlib import Path

from PIL import Image
from pydicom import Dataset

from gbm_cds.domain.analysis import Case, MeasuredMri
from gbm_cds.domain.comparison import REGION_SEQUENCES
from gbm_cds.domain.findings import Report
from gbm_cds.domain.stack import Stack
from gbm_cds.filesystem.atomic import write_atomically
from gbm_cds.mri.comparison.scan_volumes import has_image, read_image
from gbm_cds.reports.dicom.lesion_sr import MeasuredSeries, build_lesion_sr
from gbm_cds.reports.dicom.secondary_capture import build_secondary_captures
from gbm_cds.reports.dicom.series import OutputSeries
from gbm_cds.reports.dicom.series_writer import ResultSeriesWriter
from gbm_cds.reports.document.comparison_images import DisplayedScan, ScanPair

MAX_COMPARED_LESION_COUNT = 4


def find_scan_pair(case: Case, report: Report, get_result_directory: Callable[[str], Path]) -> ScanPair | None:
    """Return the reported scan with the earlier one that its comparison rests on, if it has lesions to show."""
    if not (report.follow_up and report.follow_up.reference_study_uid and report.follow_up.lesions):
        return None
    keys = {analysis.study.uid: analysis.mri.key for analysis in (case.analysis, *case.others) if analysis.mri}
    earlier, current = (
        DisplayedScan(scan, get_result_directory(scan.study_uid) / keys[scan.study_uid])
        for scan in report.scans
        if scan.study_uid == report.follow_up.reference_study_uid or scan is report.scans[-1]
    )
    return ScanPair(earlier, current)


def get_comparison_image(pair: ScanPair, report: Report) -> Image.Image:
    """Return the comparison at the most significant lesion. It is cached, so a reissue reads no volume."""
    assert report.follow_up
    path = pair.current.directory / f"comparison-{_compute_basis(pair, report)}.png"
    if not path.exists():
        with write_atomically(path) as staging_path:
            pair.render_comparison(report.follow_up.lesions[0]).save(staging_path, compress_level=1)
    return Image.open(path)


def add_follow_up_series(results: ResultSeriesWriter, measured: MeasuredMri, pair: ScanPair | None) -> None:
    if not (follow_up := results.report.follow_up):
        return
    _add_lesion_sr(results, measured)
    if not pair:
        return

    def render_comparisons() -> list[Image.Image]:
        further = [lesion for lesion in follow_up.lesions[1:] if lesion.region == follow_up.region]
        images = map(pair.render_comparison, further[: MAX_COMPARED_LESION_COUNT - 1])
        return [get_comparison_image(pair, results.report), *images]

    day = pair.earlier.scan.day
    results.add_series(
        "comparison",
        f"comparison with {day}",
        lambda series: build_secondary_captures(series, render_comparisons()),
        _compute_basis(pair, results.report),
    )
    if region := pair.shared_region:
        results.add_series(
            "subtraction",
            f"subtraction of {day}",
            lambda series: build_secondary_captures(series, pair.render_subtractions(region)),
            f"{pair.earlier.directory.name} {pair.current.directory.name}",
        )


def _add_lesion_sr(results: ResultSeriesWriter, measured: MeasuredMri) -> None:
    assert results.report.follow_up
    directory = results.directory / measured.key
    stacks = {
        region: stack
        for region, sequence in REGION_SEQUENCES.items()
        if isinstance(stack := measured.task.scans.get(sequence), Stack) and has_image(directory, sequence)
    }
    lesions = [lesion for lesion in results.report.follow_up.lesions if lesion.long_axis and lesion.region in stacks]

    def build_datasets(series: OutputSeries) -> list[Dataset]:
        sources = {
            region: MeasuredSeries(stack, image)
            for region, stack in stacks.items()
            if (image := read_image(directory, REGION_SEQUENCES[region]))
        }
        return [build_lesion_sr(series, lesions, sources)]

    if lesions:
        basis = " ".join([measured.key, *sorted(lesion.tracking_uid + lesion.label for lesion in lesions)])
        results.add_series("lesions", "lesion diameters", build_datasets, basis)


def _compute_basis(pair: ScanPair, report: Report) -> str:
    """Return a digest of all that the comparison images show."""
    shown = (pair.earlier.directory.name, pair.current.directory.name, pair.earlier.scan.roles, report.follow_up)
    return hashlib.sha256(repr(shown).encode()).hexdigest()[:20]
