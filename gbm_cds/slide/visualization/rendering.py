"""Render the heatmap and the patch gallery as images."""

from collections.abc import Sequence
from textwrap import fill

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from gbm_cds.slide.arrays import Floats, Mask, Pixels

MIN_WIDTH_PX, MARGIN_PX, TILE_PX = 640, 12, 256
FONT_SIZE_FRACTION = 1 / 45  # of the image's width
OPACITY = 0.55


def render_heatmap(thumbnail: Pixels, tissue: Mask, values: Pixels, title: str, scale: tuple[str, str]) -> Image.Image:
    """The slide is grey, since its own pink and violet would read as values."""
    grey = cv2.cvtColor(cv2.cvtColor(thumbnail, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    view = np.where(values[..., None] > 0, _blend_colour_map(grey, values), grey)
    edges, _ = cv2.findContours(tissue.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    cv2.drawContours(view, edges, -1, (0, 110, 0), max(1, max(view.shape) // 1000))
    width = max(view.shape[1], MIN_WIDTH_PX)
    font_size = round(width * FONT_SIZE_FRACTION)
    canvas, drawing = _create_canvas(width, len(view) + 3 * font_size, title, font_size)
    canvas.paste(Image.fromarray(view))
    ramp = np.tile(np.linspace(1, 255, width - 2 * MARGIN_PX).astype(np.uint8), (font_size, 1))
    canvas.paste(
        Image.fromarray(_blend_colour_map(np.full((*ramp.shape, 3), 170, np.uint8), ramp)),
        (MARGIN_PX, len(view) + font_size // 2),
    )
    for text, x, anchor in zip(scale, (MARGIN_PX, width - MARGIN_PX), ("la", "ra"), strict=True):
        drawing.text((x, len(view) + 1.6 * font_size), text, "black", ImageFont.load_default(font_size), anchor)
    return canvas


def render_gallery(
    patches: Sequence[Pixels], saliency_maps: Sequence[Floats], captions: Sequence[str], title: str
) -> Image.Image:
    step, font_size = TILE_PX + MARGIN_PX, 15
    canvas, drawing = _create_canvas(
        max(MIN_WIDTH_PX, len(patches) * step + MARGIN_PX), 2 * step + 2 * font_size + MARGIN_PX, title, font_size
    )
    for index, (patch, saliency, caption) in enumerate(zip(patches, saliency_maps, captions, strict=True)):
        alpha = OPACITY * 1.4 * saliency[..., None]
        overlay = (patch * (1 - alpha) + np.array([255, 230, 0]) * alpha).astype(np.uint8)
        drawing.text((MARGIN_PX + index * step, MARGIN_PX), caption, "black", ImageFont.load_default(font_size))
        for row, pixels in enumerate((patch, overlay)):
            corner = MARGIN_PX + index * step, MARGIN_PX + 2 * font_size + row * step
            canvas.paste(Image.fromarray(pixels).resize((TILE_PX, TILE_PX)), corner)
    return canvas


def _create_canvas(width: int, height: int, title: str, font_size: int) -> tuple[Image.Image, ImageDraw.ImageDraw]:
    """Return a white canvas with title drawn below row `height`, and its drawing context."""
    lines = fill(title, int((width - 2 * MARGIN_PX) / (0.55 * font_size)))
    canvas = Image.new("RGB", (width, height + round((lines.count("\n") + 2) * font_size * 1.3)), "white")
    drawing = ImageDraw.Draw(canvas)
    drawing.multiline_text((MARGIN_PX, height + font_size // 3), lines, "black", ImageFont.load_default(font_size))
    return canvas, drawing


def build_colour_table() -> Pixels:
    """Return the colour of each stored map value: blue, purple, red, orange, yellow.

    Lightness rises throughout, for colour-blind readers, and no colour is near the grey of tissue that was left out.
    """
    stops = np.array([[20, 50, 220], [130, 20, 200], [220, 40, 90], [250, 130, 20], [255, 235, 0]])
    positions = np.linspace(1, 255, len(stops))
    return np.stack([np.interp(np.arange(256), positions, channel) for channel in stops.T], axis=1).astype(np.uint8)


def _blend_colour_map(grey: Pixels | cv2.typing.MatLike, values: Pixels) -> Pixels:
    return np.asarray(cv2.addWeighted(grey, 1 - OPACITY, build_colour_table()[values], OPACITY, 0), np.uint8)
