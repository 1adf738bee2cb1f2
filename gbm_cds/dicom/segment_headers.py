"""Header fields of the objects that outline regions: SEG and RT Structure Set."""

from pydicom import Dataset

from gbm_cds.domain.images import SegmentHeader


def parse_segments(header: Dataset) -> tuple[SegmentHeader, ...]:
    """Return the segments without a label map's background, or the structures that have contours."""
    background = header.get("PixelPaddingValue", 0) if header.get("SegmentationType") == "LABELMAP" else None
    contoured = {
        item.get("ReferencedROINumber") for item in header.get("ROIContourSequence", ()) if item.get("ContourSequence")
    }
    segments = [
        (
            item.SegmentNumber,
            item.get("SegmentLabel"),
            item.get("SegmentAlgorithmType"),
            item.get("SegmentAlgorithmName"),
        )
        for item in header.get("SegmentSequence", ())
        if item.SegmentNumber != background
    ]
    structures = [
        (item.ROINumber, item.get("ROIName"), item.get("ROIGenerationAlgorithm"), item.get("ROIGenerationDescription"))
        for item in header.get("StructureSetROISequence", ())
        if item.ROINumber in contoured
    ]
    return tuple(
        SegmentHeader(
            number=number,
            label=str(label or "").replace("\0", "").strip(),
            automatic=algorithm_type == "AUTOMATIC",
            algorithm_name=str(algorithm_name or ""),
        )
        for number, label, algorithm_type, algorithm_name in (*segments, *structures)
    )


def parse_referenced_series(header: Dataset) -> tuple[str, ...]:
    structure_set_series = (
        series
        for frame in header.get("ReferencedFrameOfReferenceSequence", ())
        for study in frame.get("RTReferencedStudySequence", ())
        for series in study.get("RTReferencedSeriesSequence", ())
    )
    return tuple(
        str(series.get("SeriesInstanceUID") or "")
        for series in (*header.get("ReferencedSeriesSequence", ()), *structure_set_series)
    )


def parse_frame_of_reference(header: Dataset) -> str:
    """A structure set names its frame of reference for each structure."""
    structures = header.get("StructureSetROISequence") or [Dataset()]
    return str(structures[0].get("ReferencedFrameOfReferenceUID") or header.get("FrameOfReferenceUID") or "")
