"""One connected component of a segmentation."""

from operator import not_
from typing import Literal, get_args

from pydantic import Field

from gbm_cds.domain.record import Record

Side = Literal["left", "right", "both sides", "midline"]
Lobe = Literal["frontal", "parietal", "occipital", "temporal", "insular", "deep", "cerebellar", "brainstem"]
LOBES: tuple[Lobe, ...] = get_args(Lobe)


class Lesion(Record):
    volume_ml: float
    centre: tuple[float, float, float]  # in the patient's coordinates, in millimetres
    side: Side
    long_diameter_mm: float
    perpendicular_diameter_mm: float
    lobes: tuple[Lobe, ...] = Field(default=(), exclude_if=not_)  # the one that holds most of the lesion first

    @property
    def location(self) -> str:
        """Such as "left frontal and insular", or "frontal, both sides"."""
        lobes = " and ".join(self.lobes)
        if not lobes:
            return self.side
        return f"{self.side} {lobes}" if self.side in ("left", "right") else f"{lobes}, {self.side}"
