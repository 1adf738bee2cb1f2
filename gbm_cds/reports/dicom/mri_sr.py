"""The report as a TID 1500 structured report."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from highdicom import sr
from pydicom import Dataset
from pydicom.sr.codedict import codes

from gbm_cds.domain.codes import derive_uid
from gbm_cds.domain.findings import Report, ReportSection
from gbm_cds.domain.formatting import format_fact_value, get_fact_title
from gbm_cds.domain.mri import ABNORMALITY
from gbm_cds.domain.stack import Stack
from gbm_cds.reports.dicom.segmentation import get_tracking_uid
from gbm_cds.reports.dicom.series import OutputSeries
from gbm_cds.reports.dicom.sr_content import (
    append_items,
    build_finding_items,
    build_measurement_report,
    build_plain_group,
    create_measurement,
    create_private_code,
    create_text_item,
)


@dataclass(frozen=True)
class SegmentReference:
    """The segment that a study's volumes were measured on."""

    segmentation: Dataset
    segment: int
    source_series_uid: str

    def build_group(self, items: Sequence[Dataset], title: str = ABNORMALITY) -> Any:
        segment = sr.ReferencedSegment(
            self.segmentation.SOPClassUID,
            self.segmentation.SOPInstanceUID,
            self.segment,
            source_series=sr.SourceSeriesForSegmentation(self.source_series_uid),
        )
        group = sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
            sr.TrackingIdentifier(get_tracking_uid(self.segmentation.StudyInstanceUID), title),
            referenced_segment=segment,
            finding_type=codes.SCT.Lesion,
            finding_sites=[sr.FindingSite(codes.SCT.Brain)],
        )
        return append_items(group, items)


def build_mri_sr(
    series: OutputSeries,
    report: Report,
    summary: str,
    flair: Stack,
    segment_reference: SegmentReference | None,
    evidence: list[Dataset],
    previous: list[Dataset] | None,
) -> Dataset:
    sizes = [
        item for finding in report.findings if finding.section == "measurement" for item in build_finding_items(finding)
    ]
    first = (
        segment_reference.build_group(sizes)
        if segment_reference
        else build_plain_group(ABNORMALITY, report.study_uid, sizes)
    )
    groups = [
        first,
        *_build_lesion_groups(report, flair),
        *build_assessment_groups(report, summary, ("measurement",)),
    ]
    content = build_measurement_report(groups, codes.LN.MRIHeadReport)
    document = sr.ComprehensiveSR(
        evidence, content, is_complete=True, previous_versions=previous, **series.get_constructor_arguments()
    )
    return series.finalize_dataset(document)


def build_assessment_groups(report: Report, summary: str, excluded_sections: Sequence[ReportSection]) -> list[Any]:
    """The findings that belong to no region, the facts behind them, and the report in words."""
    parts: dict[str, Sequence[Dataset]] = {
        "Assessment": [
            item
            for finding in report.findings
            if finding.section not in excluded_sections
            for item in build_finding_items(finding)
        ],
        "Facts from the chart": [
            create_text_item(
                create_private_code(f"fact_{name}", f"{get_fact_title(name)}, from the chart"), format_fact_value(value)
            )
            for name, value in report.facts.items()
        ],
        "Summary": [create_text_item(codes.DCM.Summary, summary.replace("\n", "\r\n"))],
    }
    return [build_plain_group(title, report.study_uid, items) for title, items in parts.items() if items]


def _build_lesion_groups(report: Report, flair: Stack) -> Iterator[sr.PlanarROIMeasurementsAndQualitativeEvaluations]:
    """Each with its centre marked on the FLAIR."""
    for lesion_number, lesion in enumerate(report.lesions, 1):
        image, point = flair.find_nearest_pixel(lesion.centre)
        source = sr.SourceImageForRegion(image.sop_class, image.uid, [image.plane.frame] if image.plane.frame else None)
        group = sr.PlanarROIMeasurementsAndQualitativeEvaluations(
            sr.TrackingIdentifier(
                derive_uid(report.study_uid, f"lesion {lesion_number}"), f"AI lesion {lesion_number} ({lesion.side})"
            ),
            referenced_region=sr.ImageRegion("POINT", np.array([point]), source),
            geometric_purpose=codes.DCM.Center,
            finding_type=codes.SCT.Lesion,
        )
        sizes = (
            *create_measurement(create_private_code("lesion_volume", "Lesion size"), lesion.volume_ml, "mL"),
            *create_measurement(
                create_private_code("lesion_long_axis", "Longest axial diameter"), lesion.long_diameter_mm, "mm"
            ),
            *create_measurement(
                create_private_code("lesion_width", "Perpendicular diameter"), lesion.perpendicular_diameter_mm, "mm"
            ),
        )
        yield append_items(group, sizes)
