"""The current scan beside an earlier one, resampled onto the same plane, and their subtraction."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from gbm_cds.domain.codes import DISCLAIMER
from gbm_cds.domain.comparison import REGION_SEQUENCES, Caliper, LesionTrack, Point, ResponseRegion
from gbm_cds.domain.growth import ChartedScan
from gbm_cds.mri.comparison.diameters import get_slice_axis
from gbm_cds.mri.comparison.registration import convert_to_transform
from gbm_cds.mri.comparison.scan_volumes import read_image, read_mask

PANEL_PX = 384
FIELD_MM = 200
TEXT_PX = 17
HEADER_PX = 2 * TEXT_PX + 8
SUBTRACTION_STEP_MM = 5
SEQUENCE_LABELS: dict[ResponseRegion, str] = {"enhancing": "T1 with contrast", "flair": "FLAIR"}
# Of the Okabe-Ito palette, which colour-blind readers can tell apart.
CONTOUR_COLOURS: dict[ResponseRegion, tuple[int, int, int]] = {"enhancing": (213, 94, 0), "flair": (240, 228, 66)}
CALIPER_COLOUR = (86, 180, 233)
# Toward an image's right, its bottom and the next slice, by the patient axis that the slices are stacked along.
VIEWS = ("PIL", "LIP", "LPS")
OPPOSITE_SIDES = {"L": "R", "P": "A"}


@dataclass(frozen=True)
class DisplayedScan:
    """One scan's files, read as they are needed."""

    scan: ChartedScan
    directory: Path

    @cached_property
    def images(self) -> dict[ResponseRegion, sitk.Image]:
        return {
            region: image
            for region in SEQUENCE_LABELS
            if (image := read_image(self.directory, REGION_SEQUENCES[region]))
        }

    @cached_property
    def masks(self) -> dict[ResponseRegion, sitk.Image]:
        volumes_ml = {"enhancing": self.scan.enhancing_ml, "flair": self.scan.volume_ml}
        return {region: read_mask(self.directory, region) for region in self.images if volumes_ml[region]}

    @cached_property
    def tissue_levels(self) -> dict[ResponseRegion, float]:
        """The median of each image's foreground, by which two dates are brought to one brightness."""
        samples = {region: sitk.GetArrayViewFromImage(image)[:, ::3, ::3] for region, image in self.images.items()}
        return {region: max(1, float(np.median(voxels[voxels >= voxels.mean()]))) for region, voxels in samples.items()}

    def resample_plane(self, image: sitk.Image, plane: sitk.Image) -> NDArray[np.float32]:
        """NaN outside `image`."""
        assert self.scan.transform
        transform = convert_to_transform(self.scan.transform)
        resampled = sitk.Resample(image, plane, transform, sitk.sitkLinear, np.nan, sitk.sitkFloat32)
        section: NDArray[np.float32] = sitk.GetArrayFromImage(resampled)[0]
        return section


@dataclass(frozen=True)
class ScanPair:
    earlier: DisplayedScan
    current: DisplayedScan

    @property
    def shared_region(self) -> ResponseRegion | None:
        """The region whose sequence both scans have, enhancing first."""
        return next((region for region in self.current.images if region in self.earlier.images), None)

    def render_comparison(self, lesion: LesionTrack) -> Image.Image:
        """Return each sequence at both dates, on the current slice on which `lesion` is measured."""
        regions = [region for region in self.current.images if region in self.earlier.images] or [lesion.region]
        plane_image = self.current.images.get(lesion.region) or next(iter(self.current.images.values()))
        plane, view = _create_plane(plane_image, lesion.position)
        figure = Image.new("RGB", (2 * len(regions) * PANEL_PX, HEADER_PX + PANEL_PX + TEXT_PX + 6))
        panels = ((region, displayed) for region in regions for displayed in (self.earlier, self.current))
        for index, (region, displayed) in enumerate(panels):
            figure.paste(self._render_panel(displayed, region, plane, view, lesion), (index * PANEL_PX, HEADER_PX))
            role = "now" if displayed is self.current else ", ".join(displayed.scan.roles) or "earlier"
            _draw_text(figure, (index * PANEL_PX + 6, 4), f"{displayed.scan.day} ({role})\n{SEQUENCE_LABELS[region]}")
        _draw_text(figure, (6, figure.height - 4), DISCLAIMER, "ld", "grey")
        return figure

    def _render_panel(
        self, displayed: DisplayedScan, region: ResponseRegion, plane: sitk.Image, view: str, lesion: LesionTrack
    ) -> Image.Image:
        pixels = np.zeros((PANEL_PX, PANEL_PX, 3), np.uint8)
        if image := displayed.images.get(region):
            gain = (
                self.current.tissue_levels.get(region, displayed.tissue_levels[region])
                / displayed.tissue_levels[region]
            )
            pixels[:] = np.nan_to_num(displayed.resample_plane(image, plane) * gain).clip(0, 255)[..., None]
        if mask := displayed.masks.get(region):
            inside = displayed.resample_plane(mask, plane) >= 0.5
            pixels[ndimage.binary_dilation(inside) & ~inside] = CONTOUR_COLOURS[region]
        panel, scan = Image.fromarray(pixels), displayed.scan
        is_current = displayed is self.current
        _draw_sides(panel, view)
        if region == lesion.region:
            size = next((size for size in lesion.sizes if size.day == scan.day), None)
            diameters = size and f"{size.long_diameter_mm:.0f} x {size.perpendicular_diameter_mm:.0f} mm"
            _draw_text(panel, (6, PANEL_PX - 2), f"{lesion.label}: {diameters or 'not outlined'}", "ld", CALIPER_COLOUR)
            for caliper in filter(None, (lesion.long_axis, lesion.short_axis) if is_current else ()):
                _draw_caliper(panel, caliper, plane)
        return panel

    def render_subtractions(self, region: ResponseRegion) -> Iterator[Image.Image]:
        """Yield the current image less the earlier one, from the first slice that shows the head to the last."""
        image = self.current.images[region]
        oriented = sitk.DICOMOrient(image, _select_view(image))
        voxels = sitk.GetArrayViewFromImage(oriented)
        areas = (voxels > self.current.tissue_levels[region] / 2).sum(axis=(1, 2))
        indices = np.flatnonzero(areas >= 0.15 * areas.max())
        for index in indices[:: math.ceil(SUBTRACTION_STEP_MM / oriented.GetSpacing()[2])].tolist():
            plane, view = _create_plane(oriented, oriented.TransformIndexToPhysicalPoint((0, 0, index)))
            before, after = (
                displayed.resample_plane(displayed.images[region], plane) / displayed.tissue_levels[region]
                for displayed in (self.earlier, self.current)
            )
            panel = Image.fromarray((128 + 160 * np.nan_to_num(after - before)).clip(0, 255).astype(np.uint8))
            panel = panel.convert("RGB")
            days = f"{self.current.scan.day} less {self.earlier.scan.day}"
            _draw_text(panel, (6, 4), f"{days}\n{SEQUENCE_LABELS[region]}; white is brighter now")
            _draw_text(panel, (6, PANEL_PX - 4), "Unverified machine output. Research use only.", "ld")
            _draw_sides(panel, view)
            yield panel


def _select_view(image: sitk.Image) -> str:
    """Return the radiological orientation of the plane on which the lesions of `image` are measured."""
    return VIEWS[np.abs(np.reshape(image.GetDirection(), (3, 3))[:, get_slice_axis(image)]).argmax()]


def _create_plane(image: sitk.Image, position: Point) -> tuple[sitk.Image, str]:
    """Return a grid of one slice through `position`, parallel to the slices of `image` and centred on its head."""
    view = _select_view(image)
    thumbnail = sitk.DICOMOrient(sitk.Shrink(image, [max(1, side // 24) for side in image.GetSize()]), view)
    voxels = sitk.GetArrayViewFromImage(thumbnail)
    axes = np.reshape(thumbnail.GetDirection(), (3, 3))
    centre = thumbnail.TransformContinuousIndexToPhysicalPoint(ndimage.center_of_mass(voxels >= voxels.mean())[::-1])
    offsets_mm = np.array([-FIELD_MM / 2, -FIELD_MM / 2, np.subtract(position, centre) @ axes[:, 2]])
    plane = sitk.Image([PANEL_PX, PANEL_PX, 1], sitk.sitkUInt8)
    plane.SetDirection(thumbnail.GetDirection())
    plane.SetSpacing([FIELD_MM / PANEL_PX] * 3)
    plane.SetOrigin((centre + axes @ offsets_mm).tolist())
    return plane, view


def _draw_caliper(panel: Image.Image, caliper: Caliper, plane: sitk.Image) -> None:
    start, end = (plane.TransformPhysicalPointToContinuousIndex(point)[:2] for point in (caliper.start, caliper.end))
    ImageDraw.Draw(panel).line([start, end], CALIPER_COLOUR, 2)


def _draw_sides(panel: Image.Image, view: str) -> None:
    _draw_text(panel, (4, PANEL_PX // 2), OPPOSITE_SIDES[view[0]], "lm")
    _draw_text(panel, (PANEL_PX - 6, PANEL_PX // 2), view[0], "rm")


def _draw_text(
    image: Image.Image,
    position: tuple[int, int],
    text: str,
    anchor: str = "la",
    colour: str | tuple[int, ...] = "white",
) -> None:
    font = ImageFont.load_default(TEXT_PX)
    ImageDraw.Draw(image).text(position, text, colour, font, anchor, spacing=0, stroke_width=1, stroke_fill="black")
