"""What is asked of the slide analysis, and what it answers.

Positions are (column, row) in the pixels of a slide's finest level, from its top left corner.

A measurement's directory holds PNG files, which `SlideResult` and `SlideMap` name. All but the galleries lie on
one grid for each slide: pixel (x, y) covers the finest level's square from (x, y) * `downsample`, a power
of two, and the size is the finest level's divided by `downsample`, rounded up.

    thumbnail       RGB; made from the pyramid, never from the label or overview image
    masks           8-bit grey: 255 inside, 0 outside
    values          8-bit grey: 0 where nothing was analysed, else 1 + 254 * value; see MAP_SLOPE
    heatmap         RGB: `values` in colour over the thumbnail, with a title and a scale beneath
    gallery         RGB: the top regions in order, each above its Grad-CAM

Shadow models' maps are there too. Show a map only beside a finding that has a value and the same model checksum.
"""

from operator import not_
from typing import Literal

from pydantic import Field

from gbm_cds.domain.findings import ModelIdentity
from gbm_cds.domain.record import Record

# value = stored * MAP_SLOPE + MAP_INTERCEPT, for stored values from 1 to 255.
MAP_SLOPE, MAP_INTERCEPT = 1 / 254, -1 / 254

Point = tuple[float, float]


class SlideLevel(Record):
    downsample: float
    paths: tuple[str, ...]  # several for a concatenation


class TumourAnnotation(Record):
    """A pathologist's annotation of the tumour."""

    format: Literal["annotation", "segmentation", "geojson"]
    path: str
    digest: str
    numbers: tuple[int, ...] = ()  # the annotation groups or segments that are tumour


class Slide(Record):
    format: Literal["dicom", "tiff", "picture"]
    name: str  # the container identifier, or the file's name
    specimen: str = ""
    specimen_uid: str = ""
    frame_of_reference: str = ""
    series_uid: str = ""
    instance_uids: tuple[str, ...] = ()  # of the finest level, in the order of its paths
    levels: tuple[SlideLevel, ...]  # finest first; a file with its own pyramid is listed once
    digests: tuple[str, ...]
    width: int
    height: int
    microns_per_pixel: float
    origin_mm: Point = (0, 0)
    orientation: tuple[float, ...] = ()  # Image Orientation (Slide)
    outline: TumourAnnotation | None = None

    @property
    def axes(self) -> tuple[float, ...]:
        return self.orientation or (1, 0, 0, 0, 1, 0)

    def convert_to_millimetres(self, column: float, row: float) -> Point:
        """In the slide coordinate system, whose origin attribute is the first pixel's centre (PS3.3 C.8.12.4.1.4)."""
        along_x, along_y, _, down_x, down_y, _ = self.axes
        along, down = ((pixels - 0.5) * self.microns_per_pixel / 1000 for pixels in (column, row))
        return self.origin_mm[0] + along * along_x + down * down_x, self.origin_mm[1] + along * along_y + down * down_y


class SlideTask(Record):
    kind: Literal["slide"] = "slide"
    slides: tuple[Slide, ...]
    notes: tuple[str, ...] = ()


class PatchRegion(Record):
    """One patch."""

    column: int
    row: int
    side: int
    corners_mm: tuple[Point, ...]  # four, in the slide coordinate system
    value: float  # as in its map


class SlidePrediction(Record):
    """One model's output, for one slide or for all of them."""

    finding: str
    model: ModelIdentity
    probability: float | None = None
    interval: tuple[float, float] | None = None  # 95%
    covers_laboratories: bool = Field(default=False, exclude_if=not_)  # whether `interval` includes their spread
    score: float | None = None  # the vote or the attention model's output, before calibration
    patches: int = 0
    abstained: str | None = None
    notes: tuple[str, ...] = ()


class SlideMap(Record):
    prediction: SlidePrediction  # from this slide alone
    # A patch's own probability, or its rank by attention among the slide's patches.
    meaning: Literal["probability", "attention"]
    top_regions: tuple[PatchRegion, ...]  # those that speak most for the side of 50% that the prediction is on
    values: str
    heatmap: str
    gallery: str


class SlideResult(Record):
    slide: Slide
    abstained: str | None = None
    downsample: int = 1
    thumbnail: str | None = None  # None if the slide couldn't be read
    tissue_mask: str | None = None
    tumour_mask: str | None = None  # None if it abstained
    tumour_from: Literal["outline", "filter", "cellular"] | None = None
    tissue_mm2: float = 0
    tumour_mm2: float = 0
    removed: dict[str, float] = {}  # by reason, the fraction of the tissue's patches that was left out
    maps: tuple[SlideMap, ...] = ()


class SlideMeasurement(Record):
    kind: Literal["slide"] = "slide"
    fingerprint: str  # equal for equal masks and in-service predictions on the same slides
    abstained: str | None = None  # only if every slide did
    slides: tuple[SlideResult, ...] = ()
    predictions: tuple[SlidePrediction, ...] = ()  # from the patches of all usable slides together
    notes: tuple[str, ...] = ()
