"""The report on a study's slides as a TID 1500 structured report, with its top regions in slide coordinates."""

from collections.abc import Iterator, Sequence

import numpy as np
from highdicom import sr
from pydicom import Dataset
from pydicom.sr.codedict import codes

from gbm_cds.domain.codes import derive_uid
from gbm_cds.domain.findings import Report
from gbm_cds.domain.formatting import add_shadow_label
from gbm_cds.domain.slide import Slide, SlideMap, SlideResult
from gbm_cds.reports.dicom.mri_sr import build_assessment_groups
from gbm_cds.reports.dicom.series import OutputSeries
from gbm_cds.reports.dicom.slide_images import get_frame_of_reference, get_specimen_uid
from gbm_cds.reports.dicom.sr_content import (
    append_items,
    build_measurement_report,
    build_plain_group,
    create_measurement,
    create_private_code,
    create_text_item,
)

ReportedMaps = Sequence[tuple[SlideResult, SlideMap]]


def build_slide_sr(
    series: OutputSeries,
    report: Report,
    summary: str,
    results: Sequence[SlideResult],
    reported_maps: ReportedMaps,
    evidence: list[Dataset],
    previous: list[Dataset] | None,
) -> Dataset:
    groups = [
        *build_assessment_groups(report, summary, ()),
        *(
            build_plain_group(f"Slide {result.slide.name}", report.study_uid, _build_slide_items(result))
            for result in results
        ),
        *(group for result, slide_map in reported_maps for group in _build_region_groups(result.slide, slide_map)),
    ]
    slides = [result.slide for result in results]
    subject = _build_specimen_context(slides) if len(set(map(get_specimen_uid, slides))) == 1 else None
    content = build_measurement_report(
        groups, create_private_code("slide_analysis", "Analysis of whole-slide images"), subject
    )
    return series.finalize_dataset(
        sr.Comprehensive3DSR(
            evidence, content, is_complete=True, previous_versions=previous, **series.get_constructor_arguments()
        )
    )


def _build_specimen_context(slides: Sequence[Slide]) -> sr.SubjectContext:
    slide = slides[0]
    container = slide.name if len(slides) == 1 else None
    specimen = sr.SubjectContextSpecimen(get_specimen_uid(slide), slide.specimen or slide.name, container)
    return sr.SubjectContext(codes.DCM.Specimen, specimen)


def _build_slide_items(result: SlideResult) -> Iterator[Dataset]:
    yield create_text_item(codes.DCM.SpecimenIdentifier, result.slide.specimen or result.slide.name)
    if result.abstained:
        yield create_text_item(codes.DCM.Comment, f"Not used. {result.abstained}")
        return
    yield create_text_item(
        codes.DCM.Comment, f"{result.tumour_mm2:.1f} of {result.tissue_mm2:.1f} mm2 of tissue was analysed."
    )
    for reason, fraction in result.removed.items():
        yield from create_measurement(
            create_private_code(f"removed_{reason}", f"Patches left out: {reason.replace('_', ' ')}"),
            100 * fraction,
            "%",
        )


def _build_region_groups(
    slide: Slide, slide_map: SlideMap
) -> Iterator[sr.PlanarROIMeasurementsAndQualitativeEvaluations]:
    model = slide_map.prediction.model
    for rank, region in enumerate(slide_map.top_regions, 1):
        title = add_shadow_label(f"{model.name.replace('_', ' ')}, region {rank}", in_shadow=not model.in_service)
        corners = np.array([(*corner, 0) for corner in (*region.corners_mm, region.corners_mm[0])])
        group = sr.PlanarROIMeasurementsAndQualitativeEvaluations(
            sr.TrackingIdentifier(derive_uid(slide.series_uid, model.checksum, str(rank)), title),
            referenced_region=sr.ImageRegion3D("POLYGON", corners, get_frame_of_reference(slide)),
            finding_type=create_private_code(f"{model.name}_region", f"Top region for {model.name.replace('_', ' ')}"),
        )
        yield append_items(
            group,
            create_measurement(
                create_private_code(f"region_{slide_map.meaning}", slide_map.meaning.title()),
                region.value,
                "probability",
            ),
        )
