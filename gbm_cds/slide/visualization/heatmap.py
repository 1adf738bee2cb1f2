"""One model's heatmap of one slide, its top regions, and their images."""

from pathlib import Path

import numpy as np
from PIL import Image

from gbm_cds.domain.codes import DISCLAIMER
from gbm_cds.domain.formatting import format_quantity
from gbm_cds.domain.slide import MAP_INTERCEPT, MAP_SLOPE, PatchRegion, SlideMap, SlidePrediction
from gbm_cds.slide.arrays import Floats, Integers
from gbm_cds.slide.encoding.slide_reader import CachedSlideReader
from gbm_cds.slide.inference.aggregation import calibrate_scores
from gbm_cds.slide.inference.catalog import TITLES
from gbm_cds.slide.inference.predictor import SlidePredictor
from gbm_cds.slide.visualization import rendering
from gbm_cds.slide.visualization.gradcam import compute_grad_cam

TOP_REGION_COUNT = 4


def render_slide_map(
    slide_reader: CachedSlideReader,
    predictor: SlidePredictor,
    prediction: SlidePrediction,
    corners: Integers,
    values: Floats,
    stem: Path,
) -> SlideMap:
    assert prediction.probability is not None
    attention, positive = predictor.settings.kind == "attention", prediction.probability >= 0.5
    top_indices = np.argsort(-values if attention or positive else values, kind="stable")[:TOP_REGION_COUNT]
    if not attention:
        values = calibrate_scores(values, predictor.settings.calibration)
    extractor = slide_reader.get_patch_extractor(predictor.patching)
    stored_values = slide_reader.grid.rasterise_patches(
        corners, extractor.side, np.rint((values - MAP_INTERCEPT) / MAP_SLOPE).astype(np.uint8)
    )
    shadow_prefix = (
        "" if predictor.identity.in_service else f"SHADOW MODEL, not fit for use ({predictor.identity.performance}). "
    )
    title = f"{shadow_prefix}{TITLES[prediction.finding]}, if this is a diffuse glioma."
    scale_labels = ("Least attended", "Most attended") if attention else ("Patch probability 0%", "100%")
    saliency_maps = [
        compute_grad_cam(predictor.patching, predictor.head, patch, positive)
        for patch in extractor.extract_patches(corners[top_indices])
    ]
    captions = [
        f"Region {number}" + ("" if attention else f": {format_quantity(value, 'probability')}")
        for number, value in enumerate(values[top_indices], 1)
    ]
    side = "for" if positive else "against"
    legend = f"Below each region, yellow marks the evidence {side} it (Grad-CAM), away from tears and vessel lumens."
    images = {
        "values": Image.fromarray(stored_values),
        "heatmap": rendering.render_heatmap(
            slide_reader.thumbnail,
            slide_reader.tissue,
            stored_values,
            f"{title} Grey was left out. {DISCLAIMER}",
            scale_labels,
        ),
        "gallery": rendering.render_gallery(
            [extractor.read_patch(corner) for corner in corners[top_indices]],
            saliency_maps,
            captions,
            f"{title} {legend} {DISCLAIMER}",
        ),
    }
    return SlideMap(
        prediction=prediction,
        meaning="attention" if attention else "probability",
        top_regions=tuple(
            _create_region(slide_reader, corners[index], extractor.side, values[index]) for index in top_indices
        ),
        **{kind: save_image(image, stem, kind) for kind, image in images.items()},
    )


def save_image(image: Image.Image, stem: Path, kind: str) -> str:
    path = stem.with_name(f"{stem.name}-{kind}.png")
    image.save(path, compress_level=1)
    return path.name


def _create_region(slide_reader: CachedSlideReader, corner: Integers, side: int, value: float) -> PatchRegion:
    slide, (left, top) = slide_reader.slide, corner.tolist()
    right, bottom = min(left + side, slide.width), min(top + side, slide.height)
    corners = ((left, top), (right, top), (right, bottom), (left, bottom))
    corners_mm = tuple(slide.convert_to_millimetres(*point) for point in corners)
    return PatchRegion(column=left, row=top, side=side, corners_mm=corners_mm, value=round(float(value), 3))
