"""Each lesion's diameters as a structured report of drawings, which viewers show on the source images."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from highdicom import sr
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from gbm_cds.domain.comparison import Caliper, LesionTrack, ResponseRegion
from gbm_cds.domain.stack import Stack
from gbm_cds.reports.dicom.series import OutputSeries, create_reference_dataset
from gbm_cds.reports.dicom.sr_content import (
    append_items,
    build_measurement_report,
    create_measurement,
    create_text_item,
)

FINDING_TYPES: dict[ResponseRegion, Code] = {"enhancing": codes.NCIt.EnhancingLesion, "flair": codes.SCT.Lesion}


@dataclass(frozen=True)
class MeasuredSeries:
    """A source series, and the grid on which its voxels were measured, which registration may have moved."""

    stack: Stack
    grid: sitk.Image

    def locate_caliper(self, caliper: Caliper) -> tuple[int, np.ndarray] | None:
        """Return the slice index, and the ends by column and row from the image's corner; None if they span slices."""
        ends = np.array(
            [self.grid.TransformPhysicalPointToContinuousIndex(end) for end in (caliper.start, caliper.end)]
        )
        return (round(ends[0, 2]), ends[:, :2] + 0.5) if np.ptp(ends[:, 2]) < 0.5 else None


def build_lesion_sr(
    series: OutputSeries, lesions: Sequence[LesionTrack], sources: Mapping[ResponseRegion, MeasuredSeries]
) -> Dataset:
    """`lesions` are those that the current scan shows. Their tracking UIDs are the same in every study."""
    study_uid, evidence, groups = series.header.StudyInstanceUID, {}, []
    for lesion in lesions:
        source = sources[lesion.region]
        measurements = [create_measurement(codes.SCT.Volume, lesion.sizes[-1].volume_ml, "mL")]
        for name, caliper in ((codes.SCT.LongAxis, lesion.long_axis), (codes.SCT.ShortAxis, lesion.short_axis)):
            assert caliper
            index, points = source.locate_caliper(caliper) or (0, None)
            image = source.stack.slices[index]
            evidence[image.uid] = create_reference_dataset(
                study_uid, source.stack.series_uid, image.sop_class, image.uid
            )
            frames = [image.plane.frame] if image.plane.frame else None
            reference = sr.SourceImageForRegion(image.sop_class, image.uid, frames)
            coordinates = None if points is None else [sr.CoordinatesForMeasurement("POLYLINE", points, reference)]
            measurements.append(create_measurement(name, caliper.length_mm, "mm", referenced_coordinates=coordinates))
        group = sr.MeasurementsAndQualitativeEvaluations(
            sr.TrackingIdentifier(lesion.tracking_uid, lesion.label),
            finding_type=FINDING_TYPES[lesion.region],
            measurements=measurements,
        )
        # OHIF labels a drawing with its comment.
        groups.append(append_items(group, [create_text_item(codes.DCM.Comment, f"AI lesion {lesion.label}")]))
    content = build_measurement_report(groups, codes.LN.MRIHeadReport, title=codes.DCM.ImagingMeasurementReport)
    document = sr.ComprehensiveSR(
        list(evidence.values()), content, is_complete=True, **series.get_constructor_arguments()
    )
    return series.finalize_dataset(document)
