"""The series that a slide study gets back."""

from pathlib import Path

import numpy as np
from PIL import Image

from gbm_cds.domain.analysis import MeasuredSlides
from gbm_cds.domain.findings import Report
from gbm_cds.domain.images import SLIDE_CLASS
from gbm_cds.domain.slide import SlideMap, SlideResult
from gbm_cds.reports.dicom.secondary_capture import build_secondary_captures
from gbm_cds.reports.dicom.series_writer import ResultSeriesWriter
from gbm_cds.reports.dicom.slide_images import build_parametric_map, build_slide_segmentation
from gbm_cds.reports.dicom.slide_sr import ReportedMaps, build_slide_sr


def add_slide_series(results: ResultSeriesWriter, measured: MeasuredSlides, summary: str) -> None:
    measurement, directory = measured.measurement, results.directory / measured.key
    reported_maps = select_reported_maps(measured, results.report)

    def add_masks(result: SlideResult, *files: str) -> None:
        results.add_series(
            "slide_masks",
            f"tissue of {result.slide.name}",
            lambda series: [
                build_slide_segmentation(
                    series, result, *(np.asarray(Image.open(directory / file)) > 0 for file in files)
                )
            ],
            f"{measurement.fingerprint} {result.slide.series_uid}",
        )

    def add_map(result: SlideResult, slide_map: SlideMap) -> None:
        model = slide_map.prediction.model
        results.add_series(
            "slide_map",
            f"{'' if model.in_service else 'SHADOW '}map, {model.name.replace('_', ' ')}",
            lambda series: [
                build_parametric_map(series, result, slide_map, np.asarray(Image.open(directory / slide_map.values)))
            ],
            f"{measurement.fingerprint} {result.slide.series_uid} {model.checksum} {model.in_service}",
        )

    for result in measurement.slides:
        if result.tissue_mask and result.tumour_mask:
            add_masks(result, result.tissue_mask, result.tumour_mask)
    for result, slide_map in reported_maps:
        add_map(result, slide_map)
    if files := [file for _, slide_map in reported_maps for file in (slide_map.heatmap, slide_map.gallery)]:
        results.add_series(
            "slide_pictures",
            "slide heatmaps",
            lambda series: build_secondary_captures(series, (Image.open(directory / file) for file in files)),
            " ".join(series.basis for series in results.series if series.kind == "slide_map"),
        )
    slides = [result.slide for result in measurement.slides]
    sources = [
        results.create_reference(slide.series_uid, SLIDE_CLASS, uid) for slide in slides for uid in slide.instance_uids
    ]
    previous = results.get_predecessors("slide_report")
    results.add_series(
        "slide_report",
        "slide findings",
        lambda series: [
            build_slide_sr(series, results.report, summary, measurement.slides, reported_maps, sources, previous)
        ],
    )


def select_reported_maps(measured: MeasuredSlides, report: Report) -> ReportedMaps:
    """A map is shown only beside its own model's finding."""
    reported_models = {finding.model for finding in report.findings if finding.value is not None}
    maps = ((result, slide_map) for result in measured.measurement.slides for slide_map in result.maps)
    return [(result, slide_map) for result, slide_map in maps if slide_map.prediction.model in reported_models]


def get_key_heatmap(measured: MeasuredSlides, report: Report, results_directory: Path) -> list[Image.Image]:
    """Return the heatmap of the first model in service, on the slide with the most tumour."""
    ranked = sorted(
        select_reported_maps(measured, report),
        key=lambda entry: (not entry[1].prediction.model.in_service, -entry[0].tumour_mm2),
    )
    return [Image.open(results_directory / measured.key / slide_map.heatmap) for _, slide_map in ranked[:1]]
