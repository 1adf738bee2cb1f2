"""The segmentation drawn on the FLAIR or on the T1 with contrast, in radiological orientation."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from gbm_cds.domain.mri import ABNORMALITY, BACKDROP_FILES, LABEL_FILES, REGION_LABELS, RegionName
from gbm_cds.domain.sequences import SequenceName

SIDE_PX = 512
EVENLY_SPACED_SLICE_COUNT = 24
# In drawing order. The colours are of the Okabe-Ito palette, which colour-blind readers can tell apart.
LEGEND: dict[RegionName, tuple[str, tuple[int, int, int]]] = {
    "cavity": ("cavity", (0, 158, 115)),
    "whole": (ABNORMALITY, (240, 228, 66)),
    "core": ("core", (86, 180, 233)),
    "enhancing": ("enhancing", (213, 94, 0)),
}
KEY_REGIONS: tuple[RegionName, ...] = ("whole", "enhancing", "core", "cavity")
# Toward an image's right, its bottom and the next slice, by the patient axis that the slices are stacked along.
VIEWS = ("PIL", "LIP", "LPS")
OPPOSITE = {"L": "R", "P": "A"}


@dataclass(frozen=True)
class SegmentationOverlay:
    backdrop: NDArray[np.uint8]
    labels: NDArray[np.uint8]
    regions: tuple[RegionName, ...]  # those that are drawn
    size_px: tuple[int, int]
    view: str

    @classmethod
    def read_directory(cls, directory: Path, sequence: SequenceName = "flair") -> SegmentationOverlay:
        backdrop, labels = (sitk.ReadImage(directory / files[sequence]) for files in (BACKDROP_FILES, LABEL_FILES))
        normal = np.reshape(backdrop.GetDirection(), (3, 3))[:, np.argmax(backdrop.GetSpacing())]
        thick = max(backdrop.GetSpacing()) > 1.5 * min(backdrop.GetSpacing())
        view = VIEWS[np.abs(normal).argmax() if thick else 2]
        backdrop, labels = sitk.DICOMOrient(backdrop, view), sitk.DICOMOrient(labels, view)
        extent_mm = np.multiply(backdrop.GetSize(), backdrop.GetSpacing())[:2]
        width, height = (int(side) for side in np.round(extent_mm * SIDE_PX / extent_mm.max()))
        voxels = sitk.GetArrayFromImage(labels)
        if sequence != "flair":
            voxels[voxels == REGION_LABELS["oedema"][0]] = 0
        present = set(np.unique(voxels[voxels > 0]).tolist())
        regions = tuple(
            region
            for region in LEGEND
            if not present.isdisjoint(REGION_LABELS[region]) and (region != "whole" or sequence == "flair")
        )
        return cls(sitk.GetArrayFromImage(backdrop), voxels, regions, (width, height), view)

    @property
    def orientation(self) -> tuple[str, str]:
        """As DICOM spells it."""
        return self.view[0], self.view[1].replace("I", "F")

    @property
    def key_slice(self) -> int:
        """The slice with the most of the region that this sequence is read for."""
        region = next((name for name in KEY_REGIONS if name in self.regions), KEY_REGIONS[-1])
        return int(np.isin(self.labels, REGION_LABELS[region]).sum(axis=(1, 2)).argmax())

    def select_slices(self) -> list[int]:
        """Return slice indices spaced evenly through the segmentation, and through each lesion's widest part."""
        chosen = {self.key_slice}
        if len(segmented := np.flatnonzero(self.labels.any(axis=(1, 2)))):
            chosen.update(segmented[np.linspace(0, len(segmented) - 1, EVENLY_SPACED_SLICE_COUNT).round().astype(int)])
            components, _ = ndimage.label(self.labels[segmented[0] : segmented[-1] + 1], np.ones((3, 3, 3)))
            for number, box in enumerate(ndimage.find_objects(components), 1):
                chosen.add(segmented[0] + box[0].start + (components[box] == number).sum(axis=(1, 2)).argmax())
        return sorted(map(int, chosen))

    def render_slice(self, index: int, caption: str) -> Image.Image:
        scan = np.array(
            Image.fromarray(self.backdrop[index]).resize(self.size_px, Image.Resampling.BICUBIC).convert("RGB")
        )
        labels = np.asarray(Image.fromarray(self.labels[index]).resize(self.size_px, Image.Resampling.NEAREST))
        for region in self.regions:
            if (inside := np.isin(labels, REGION_LABELS[region])).any():
                interior = ndimage.binary_erosion(inside, iterations=2 if region in ("whole", "cavity") else 1)
                scan[inside & ~interior] = LEGEND[region][1]
        image = Image.new("RGB", (SIDE_PX, SIDE_PX))
        image.paste(Image.fromarray(scan), ((SIDE_PX - self.size_px[0]) // 2, (SIDE_PX - self.size_px[1]) // 2))
        self._draw_annotations(ImageDraw.Draw(image), f"{caption}, slice {index + 1} of {len(self.labels)}")
        return image

    def _draw_annotations(self, draw: ImageDraw.ImageDraw, caption: str) -> None:
        font = ImageFont.load_default(14)
        draw.text((6, 4), caption, "white", font)
        draw.text((6, SIDE_PX - 4), "Unverified machine output. Research use only.", "white", font, "ld")
        draw.text((6, SIDE_PX // 2), OPPOSITE[self.view[0]], "white", font, "lm")
        draw.text((SIDE_PX - 6, SIDE_PX // 2), self.view[0], "white", font, "rm")
        for line_number, region in enumerate(self.regions, 1):
            name, colour = LEGEND[region]
            draw.text((SIDE_PX - 6, 4 + 17 * line_number), name, colour, font, "ra")
