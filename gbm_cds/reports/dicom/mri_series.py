"""The series that an MRI study gets back."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import SimpleITK as sitk
from PIL import Image
from pydicom import Dataset

from gbm_cds.domain.analysis import MeasuredMri
from gbm_cds.domain.formatting import format_quantity
from gbm_cds.domain.mri import LABEL_FILES, RegionName
from gbm_cds.domain.sequences import SequenceName
from gbm_cds.domain.stack import Stack
from gbm_cds.filesystem.atomic import write_atomically
from gbm_cds.reports.dicom.mri_sr import SegmentReference, build_mri_sr
from gbm_cds.reports.dicom.radiomics_sr import build_radiomics_sr
from gbm_cds.reports.dicom.secondary_capture import build_secondary_captures
from gbm_cds.reports.dicom.segmentation import build_segmentation
from gbm_cds.reports.dicom.series import OutputSeries
from gbm_cds.reports.dicom.series_writer import ResultSeriesWriter
from gbm_cds.reports.document.overlay import SegmentationOverlay

KEY_SLICE_FILES: dict[SequenceName, str] = {"flair": "key-slice.png", "t1c": "t1c-key-slice.png"}
SEG_TITLES: dict[SequenceName, str] = {"flair": "segmentation", "t1c": "segmentation on T1c"}
OVERLAY_TITLES: dict[SequenceName, str] = {"flair": "outline on FLAIR", "t1c": "outline on T1c"}


def add_mri_series(results: ResultSeriesWriter, measured: MeasuredMri, summary: str) -> None:
    measurement, directory = measured.measurement, results.directory / measured.key
    stacks = [scan for scan in measured.task.scans.values() if isinstance(scan, Stack)]
    reference = _get_stack(measured, "flair" if "flair" in (measurement.used or measured.task.scans) else "t1c")
    segment_references = [_add_segmentation(results, measured, *shown) for shown in measurement.shown_regions.items()]
    # Viewers expect a structured report to refer to one SEG.
    segment_reference = next(iter(segment_references), None)

    def build_evidence() -> list[Dataset]:
        """The images that are marked, and one to stand for each series; the SEG lists all of its own."""
        marked = [(reference, reference.find_nearest_pixel(lesion.centre)[0]) for lesion in measurement.lesions]
        images = {
            source_slice.uid: (stack.series_uid, source_slice.sop_class)
            for stack, source_slice in (*marked, *((source_stack, source_stack.slices[0]) for source_stack in stacks))
        }
        sources = [results.create_reference(*kind, uid) for uid, kind in images.items()]
        return [*sources, *([segment_reference.segmentation] if segment_reference else [])]

    def build_overlays(sequence: SequenceName, series: OutputSeries) -> Iterator[Dataset]:
        overlay, caption = SegmentationOverlay.read_directory(directory, sequence), _format_caption(measured, sequence)
        images = (overlay.render_slice(index, caption) for index in overlay.select_slices())
        return build_secondary_captures(series, images, overlay.orientation)

    for sequence in measurement.shown_regions:
        build = partial(build_overlays, sequence)
        results.add_series("overlay", OVERLAY_TITLES[sequence], build, _get_basis(measured, sequence))
    if features := measurement.radiomics:
        basis = f"{measurement.fingerprint} {sum(features.values())}"
        results.add_series(
            "radiomics", "radiomics", lambda series: [build_radiomics_sr(series, features, build_evidence())], basis
        )
    previous = results.get_predecessors("report")
    results.add_series(
        "report",
        "measurements",
        lambda series: [
            build_mri_sr(series, results.report, summary, reference, segment_reference, build_evidence(), previous)
        ],
    )


def list_key_slice_images(measured: MeasuredMri, results_directory: Path) -> Iterator[Image.Image]:
    """Yield one image of each sequence with labels. Each is drawn once, so a report on a late fact reads no volume."""
    for sequence in measured.measurement.shown_regions:
        path = results_directory / measured.key / KEY_SLICE_FILES[sequence]
        if not path.exists():
            overlay = SegmentationOverlay.read_directory(path.parent, sequence)
            image = overlay.render_slice(overlay.key_slice, _format_caption(measured, sequence))
            with write_atomically(path) as staging_path:
                image.save(staging_path, compress_level=1)
        yield Image.open(path)


def _get_stack(measured: MeasuredMri, sequence: SequenceName) -> Stack:
    stack = measured.task.scans[sequence]
    assert isinstance(stack, Stack)
    return stack


def _get_basis(measured: MeasuredMri, sequence: SequenceName) -> str:
    """The FLAIR's series have the bare fingerprint, as those of older reports do."""
    return measured.measurement.fingerprint + ("" if sequence == "flair" else f" {sequence}")


def _format_caption(measured: MeasuredMri, sequence: SequenceName) -> str:
    measurement, region = measured.measurement, "whole" if sequence == "flair" else "enhancing"
    volume_ml = (measurement.volume_ml or None) if region == "whole" else measurement.part_volumes_ml.get(region)
    volume = "not measured" if volume_ml is None else format_quantity(volume_ml, "mL")
    source = "Corrected" if measurement.is_corrected(region) else "AI"
    return f"{source} outline, {'' if region == 'whole' else 'enhancing '}{volume}"


def _add_segmentation(
    results: ResultSeriesWriter, measured: MeasuredMri, sequence: SequenceName, regions: tuple[RegionName, ...]
) -> SegmentReference | None:
    """Write the SEG of `regions`, with any corrections. An older record refers to its correction instead."""
    if (correction := measured.task.correction) and not measured.measurement.model:
        correction_reference = results.create_reference(
            correction.instance.series_uid, correction.instance.sop_class, correction.instance.uid
        )
        return (
            SegmentReference(correction_reference, correction.segments[0], correction.source.series_uid)
            if len(correction.segments) == 1
            else None
        )
    model, stack = measured.measurement.model, _get_stack(measured, sequence)
    assert model

    def build_datasets(series: OutputSeries) -> list[Dataset]:
        labels = sitk.GetArrayFromImage(sitk.ReadImage(results.directory / measured.key / LABEL_FILES[sequence]))
        return [build_segmentation(series, stack, labels, regions, model, measured.measurement.corrected_regions)]

    series = results.add_series("segmentation", SEG_TITLES[sequence], build_datasets, _get_basis(measured, sequence))
    return SegmentReference(results.read_reference(series.files[0]), 1, stack.series_uid)
