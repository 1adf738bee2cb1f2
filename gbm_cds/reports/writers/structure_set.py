"""An MRI's regions as RT Structure Sets, for a radiotherapy planning system."""

from collections.abc import Sequence
from functools import partial

import SimpleITK as sitk
from pydicom import Dataset, dcmread

from gbm_cds.domain.analysis import MeasuredMri
from gbm_cds.domain.issued_report import ResultSeries
from gbm_cds.domain.media_types import DICOM_MEDIA_TYPE
from gbm_cds.domain.mri import LABEL_FILES
from gbm_cds.domain.sequences import SEQUENCE_TITLES, SequenceName
from gbm_cds.domain.stack import Stack
from gbm_cds.reports.dicom.series import OutputSeries
from gbm_cds.reports.dicom.structure_set import build_structure_set
from gbm_cds.reports.output_writer import OutputContext, OutputWriter


class StructureSetWriter(OutputWriter):
    """Writes one structure set beside each SEG, with the same regions on the same series."""

    kind = "structure_set"
    media_type = DICOM_MEDIA_TYPE
    is_default = False

    def write_artifacts(self, context: OutputContext) -> Sequence[str]:
        if context.results and context.case and (measured := context.case.analysis.mri):
            segmentations = [series for series in context.results.series if series.kind == "segmentation"]
            for sequence, segmentation in zip(measured.measurement.shown_regions, segmentations, strict=False):
                build = partial(_build_datasets, context, measured, sequence, segmentation)
                title = f"structures on {SEQUENCE_TITLES[sequence]}"
                context.results.add_series(self.kind, title, build, segmentation.basis)
        return ()


def _build_datasets(
    context: OutputContext,
    measured: MeasuredMri,
    sequence: SequenceName,
    segmentation: ResultSeries,
    series: OutputSeries,
) -> list[Dataset]:
    measurement, stack = measured.measurement, measured.task.scans[sequence]
    assert isinstance(stack, Stack)
    # From the SEG, since retention may have removed the source images.
    header = dcmread(context.directory / segmentation.files[0], specific_tags=["FrameOfReferenceUID"])
    labels = sitk.GetArrayFromImage(sitk.ReadImage(context.directory / measured.key / LABEL_FILES[sequence]))
    regions = measurement.shown_regions[sequence]
    return [build_structure_set(series, stack, header.FrameOfReferenceUID, labels, regions, measurement)]
