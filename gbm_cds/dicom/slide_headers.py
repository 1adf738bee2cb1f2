"""What planning needs from the header of a whole-slide image, or of an annotation on one."""

import math
from collections.abc import Iterator

from pydicom import Dataset

from gbm_cds.domain.images import SegmentHeader, SlideHeader

# Concept names of TID 8001 and 8003, each in its present and its retired coding.
STAIN_CONCEPTS = ("424361007", "G-C350")
PREPARATION_CONCEPTS = ("430864009", "F-6221B", "430863003", "F-6221A", "111703")


def parse_slide_header(header: Dataset) -> SlideHeader:
    specimens = header.get("SpecimenDescriptionSequence") or [Dataset()]
    shared = _get_first_item(header, "SharedFunctionalGroupsSequence")
    spacing = _get_first_item(shared, "PixelMeasuresSequence").get("PixelSpacing")
    origin = _get_first_item(header, "TotalPixelMatrixOriginSequence")
    width, height = header.TotalPixelMatrixColumns, header.TotalPixelMatrixRows
    planes = (header.get("TotalPixelMatrixFocalPlanes") or 1) * (header.get("NumberOfOpticalPaths") or 1)
    descriptions = [
        specimen.get(keyword)
        for specimen in specimens
        for keyword in ("SpecimenShortDescription", "SpecimenDetailedDescription")
    ]
    return SlideHeader(
        container=str(header.get("ContainerIdentifier") or ""),
        specimen=str(specimens[0].get("SpecimenIdentifier") or ""),
        specimen_uid=str(specimens[0].get("SpecimenUID") or ""),
        frame_of_reference=str(header.get("FrameOfReferenceUID") or ""),
        preparation=tuple(
            str(text)
            for text in (
                header.get("ContainerDescription"),
                *descriptions,
                *_iter_preparation_values(header, PREPARATION_CONCEPTS),
            )
            if text
        ),
        stains=tuple(_iter_preparation_values(header, STAIN_CONCEPTS)),
        acquired_at=str(header.get("AcquisitionDateTime") or ""),
        in_colour=header.SamplesPerPixel == 3 and header.BitsAllocated == 8,
        width=width,
        height=height,
        microns_per_pixel=(spacing[0] * 1000, spacing[1] * 1000) if spacing else None,
        origin_mm=(
            origin.get("XOffsetInSlideCoordinateSystem") or 0,
            origin.get("YOffsetInSlideCoordinateSystem") or 0,
        ),
        orientation=tuple(header.get("ImageOrientationSlide") or ()),
        tiling=str(header.get("DimensionOrganizationType") or ""),
        frames=int(header.get("NumberOfFrames") or 1),
        frames_when_full=math.ceil(width / header.Columns) * math.ceil(height / header.Rows) * planes,
        concatenation=str(header.get("ConcatenationUID") or ""),
        part=header.get("InConcatenationNumber") or 1,
        parts=header.get("InConcatenationTotalNumber"),
    )


def parse_annotation_groups(header: Dataset) -> tuple[SegmentHeader, ...]:
    return tuple(
        SegmentHeader(
            number=group.AnnotationGroupNumber,
            label=str(group.get("AnnotationGroupLabel") or ""),
            automatic=group.get("AnnotationGroupGenerationType") == "AUTOMATIC",
        )
        for group in header.get("AnnotationGroupSequence", ())
    )


def _iter_preparation_values(header: Dataset, concepts: tuple[str, ...]) -> Iterator[str]:
    for specimen in header.get("SpecimenDescriptionSequence", ()):
        for step in specimen.get("SpecimenPreparationSequence", ()):
            for item in step.get("SpecimenPreparationStepContentItemSequence", ()):
                value = item.get("TextValue") or _get_first_item(item, "ConceptCodeSequence").get("CodeMeaning")
                if value and _get_first_item(item, "ConceptNameCodeSequence").get("CodeValue") in concepts:
                    yield str(value)


def _get_first_item(header: Dataset, keyword: str) -> Dataset:
    items: list[Dataset] = header.get(keyword) or [Dataset()]
    return items[0]
