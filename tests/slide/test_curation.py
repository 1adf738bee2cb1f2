import csv

import cv2
import numpy as np
import pytest

from gbm_cds.slide.inference.screening import SCREENING_THRESHOLDS
from gbm_cds.slide.preprocessing import patch_statistics
from gbm_cds.slide.preprocessing.curation import get_rejection_reason
from gbm_cds.slide.preprocessing.stain_normalisation import estimate_stains
from tests.slide.simulated_slides import read_pixels
from tests.support.requirements import require_shared_data


def read_artefact_images(*labels):
    """The labels are model-labelled."""
    directory = require_shared_data("slides/artefacts")
    with (directory / "index.csv").open() as index:
        images = {
            row["file"]: read_pixels(directory / row["file"]) for row in csv.DictReader(index) if row["label"] in labels
        }
    assert images
    return images


def read_tiles(directory, step=1):
    for path in sorted(require_shared_data(f"slides/{directory}").iterdir())[::step]:
        pixels = read_pixels(path)
        for top in range(0, len(pixels) - 200, 256):
            yield from (pixels[top : top + 256, left : left + 256] for left in range(0, len(pixels) - 200, 256))


def test_pen_and_blank_images_are_dropped_but_for_a_small_red_mark_that_looks_like_blood():
    pens = ("pen_on_tissue", "pen_no_tissue", "pen_and_fold", "margin_ink", "dark_marker_or_debris")
    images = read_artefact_images(*pens, "thumbnail_with_pen", "blank", "blank_bubble_edge", "mostly_blank")
    assert [name for name, pixels in images.items() if not get_rejection_reason(pixels)] == [
        "histolab_high-nuclei-score-red-pen-level1.jpg"
    ]


def test_clean_images_are_kept_but_for_fat_which_is_mostly_white():
    assert [name for name, pixels in read_artefact_images("clean").items() if get_rejection_reason(pixels)] == [
        "histolab_low-nuclei-score-level0.jpg"
    ]


def test_of_the_same_tissue_with_and_without_pen_only_the_pen_is_dropped():
    pairs = [np.hsplit(pixels, 2) for pixels in read_artefact_images("pair_left_clean_right_pen").values()]
    assert [bool(get_rejection_reason(pen)) for _, pen in pairs] == [True] * len(pairs)
    assert [get_rejection_reason(clean) for clean, _ in pairs] == [None] * len(pairs)


@pytest.mark.parametrize("directory", ["tcga_regions", "gbmatch/small", "gbmatch/full"])
def test_at_least_98_percent_of_glioma_tiles_are_kept(directory):
    assert np.mean([not get_rejection_reason(tile) for tile in read_tiles(directory)]) >= 0.98


@pytest.mark.parametrize(
    ("colour", "fraction", "expected"),
    [
        ((255, 255, 255), 0.58, None),
        ((255, 255, 255), 0.63, "white_or_black"),
        ((10, 10, 10), 0.63, "white_or_black"),
        ((235, 225, 235), 0.97, "glass"),
        ((60, 160, 120), 0.78, None),
        ((60, 160, 120), 0.83, "no_eosin"),
    ],
)
def test_the_three_filters_have_the_papers_thresholds(colour, fraction, expected):
    patch = np.full((64, 64, 3), (220, 140, 195), np.uint8)
    patch[: round(64 * fraction)] = colour
    assert get_rejection_reason(patch, ink_filter=False) == expected


def test_focus_tells_gliomas_from_the_same_tiles_blurred_by_4_microns():
    sharp = list(read_tiles("tcga_regions", 7))
    assert (
        np.mean([patch_statistics.measure_sharpness(tile) >= SCREENING_THRESHOLDS.sharpness for tile in sharp]) >= 0.97
    )
    assert (
        max(patch_statistics.measure_sharpness(cv2.GaussianBlur(tile, (0, 0), 2)) for tile in sharp)
        < SCREENING_THRESHOLDS.sharpness
    )


def test_nuclei_are_counted_and_red_cells_are_not():
    patch = np.full((256, 256, 3), (220, 150, 195), np.uint8)
    for x in range(8, 256, 16):
        for y in range(8, 256, 16):
            cv2.circle(patch, (x, y), 2, (90, 50, 130), -1)
            cv2.circle(patch, (x - 8, y - 8), 2, (215, 50, 80), -1)
    assert patch_statistics.measure_nuclei_per_mm2(patch, 2.0) == pytest.approx(256 / 0.512**2, rel=0.05)


def test_vahadane_brings_two_stainings_of_one_tissue_together():
    rng = np.random.default_rng(0)
    nuclei = rng.random((64, 64, 1)) < 0.3
    amounts = np.where(nuclei, (1.6, 0.05), (0.05, 1.0)) * rng.uniform(0.5, 1.2, (64, 64, 1))
    laboratories = [[0.65, 0.70, 0.29], [0.07, 0.99, 0.11]], [[0.35, 0.55, 0.28], [0.25, 1.2, 0.55]]
    first, second = ((255 * np.exp(-amounts @ np.array(stains))).astype(np.uint8) for stains in laboratories)
    after = [estimate_stains(patch).normalise_patch(patch).astype(float) for patch in (first, second)]
    assert np.abs(first.astype(float) - second).mean() > 25
    assert np.abs(after[0] - after[1]).mean() < 6
