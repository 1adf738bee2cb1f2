"""Slides from other writers, against references that don't pass through our reader."""

import io

import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image
from pydicom.encaps import encapsulate, generate_frames

from gbm_cds.dicom.datasets import create_dataset
from gbm_cds.domain.errors import Abstention, InvalidInputError
from gbm_cds.slide.io.pyramid import Pyramid
from gbm_cds.training.slide.paths import load_slides
from tests.slide.simulated_slides import (
    RULES,
    create_slide,
    draw_signal_tissue,
    plan_slide_files,
    write_simulated_slide,
)
from tests.support.requirements import require_shared_data

SKIN = ["cmu-1-small-region.svs", "wsi2dcm_cmu1", "wsic_cmu1_a"]
GLIOMA = ["orthanc_glioma_jpeg", "orthanc_glioma_jpeg2000"]
TINY = [f"highdicom/sm_image{kind}.dcm" for kind in ("", "_control", "_dots", "_jpegls", "_jpegls_nobot", "_numbers")]
GREY, BOXES = "highdicom/sm_image_grayscale.dcm", "openslide_boxes"


def get_slide_path(name):
    return require_shared_data("slides/files") / name


def read_square(path, *square):
    (slide,) = load_slides(path, RULES)
    with Pyramid(slide) as pyramid:
        return pyramid.read_region(*square)


def compute_mean_difference(actual, reference):
    assert actual.shape == reference.shape
    return np.abs(actual.astype(float) - reference).mean()


def downsample_pixels(pixels, factor):
    return np.asarray(Image.fromarray(pixels).reduce(factor))


def test_these_tests_cover_every_public_file():
    named = [get_slide_path(name) for name in (*SKIN, *GLIOMA, *TINY, GREY, BOXES, "index.csv")]
    present_paths = [path for path in get_slide_path("").rglob("*") if path.is_file()]
    assert [path for path in present_paths if path not in named and path.parent not in named] == []


@pytest.mark.parametrize("name", SKIN)
@pytest.mark.parametrize("factor", [1, 4])
def test_skin_has_the_colours_of_its_original(name, factor):
    original = tifffile.imread(get_slide_path(SKIN[0]), key=0)[800:1824, 800:1824]
    actual = read_square(get_slide_path(name), 800, 800, 1024, 1024 // factor)
    # In blocks, since each converter resamples its own way.
    assert compute_mean_difference(downsample_pixels(actual, 16 // factor), downsample_pixels(original, 16)) < 5


@pytest.mark.parametrize("name", GLIOMA)
def test_orthancs_slides_have_the_colours_that_pillow_decodes(name):
    frame = next(
        generate_frames(pydicom.dcmread(get_slide_path(GLIOMA[0]) / "wsi-000002.dcm").PixelData, number_of_frames=1)
    )
    reference = np.asarray(Image.open(io.BytesIO(frame)).convert("RGB"))
    assert compute_mean_difference(read_square(get_slide_path(name), 0, 0, 1024, 256), reference) < 10
    assert (
        compute_mean_difference(
            downsample_pixels(read_square(get_slide_path(name), 0, 0, 1024, 1024), 16), downsample_pixels(reference, 4)
        )
        < 10
    )


@pytest.mark.parametrize("name", TINY)
def test_lossless_slides_are_read_exactly(name):
    frames = pydicom.dcmread(get_slide_path(name)).pixel_array
    whole = frames.reshape(5, 5, 10, 10, 3).transpose(0, 2, 1, 3, 4).reshape(50, 50, 3)
    assert compute_mean_difference(read_square(get_slide_path(name), 0, 0, 50, 50), whole) == 0


def test_openslides_boxes_match_their_uncompressed_thumbnail():
    thumbnail = pydicom.dcmread(get_slide_path(BOXES) / "boxes_1.dcm").pixel_array
    assert compute_mean_difference(read_square(get_slide_path(BOXES), 0, 0, 16, 16), thumbnail) < 12


def test_a_grey_slide_is_refused():
    with pytest.raises(InvalidInputError, match="not an 8-bit colour image"):
        load_slides(get_slide_path(GREY), RULES)


def test_label_and_overview_images_are_never_part_of_a_slide():
    (slide,) = load_slides(get_slide_path("wsic_cmu1_a"), RULES)
    kinds = [pydicom.dcmread(path).ImageType[2] for level in slide.levels for path in level.paths]
    assert kinds == ["VOLUME"]
    non_volume_paths = [
        path for path in get_slide_path("wsic_cmu1_a").iterdir() if str(path) not in slide.levels[0].paths
    ]
    assert (len(non_volume_paths), plan_slide_files(non_volume_paths).task) == (2, None)
    assert "no image of its tissue has arrived" in plan_slide_files(non_volume_paths).waiting


@pytest.mark.parametrize("lost", [0, 1])
def test_a_concatenation_waits_for_all_its_parts(lost):
    paths = sorted(get_slide_path(GLIOMA[1]).iterdir())
    del paths[lost]
    assert plan_slide_files(paths).task is None
    assert "only 8 of its frames" in plan_slide_files(paths).waiting


def test_a_pyramid_with_only_its_40x_level_serves_any_scale(tmp_path):
    pixels = draw_signal_tissue([[0, 1], [0, 0]], 0)
    finest = write_simulated_slide(tmp_path, pixels, 0.25)[0]
    assert compute_mean_difference(read_square(finest, 0, 0, 512, 64), downsample_pixels(pixels, 8)) < 3


def test_the_holes_of_a_sparse_slide_are_background(tmp_path):
    pixels = draw_signal_tissue([[0, 0], [0, 1]], 0)
    path = write_simulated_slide(tmp_path, pixels)[0]
    image = pydicom.dcmread(path)
    frames = list(generate_frames(image.PixelData, number_of_frames=4))
    image.DimensionOrganizationType, image.NumberOfFrames = "TILED_SPARSE", 2
    image.PixelData = encapsulate([frames[3], frames[0]])
    image.PerFrameFunctionalGroupsSequence = [
        create_dataset(
            PlanePositionSlideSequence=[
                create_dataset(
                    ColumnPositionInTotalImagePixelMatrix=offset + 1,
                    RowPositionInTotalImagePixelMatrix=offset + 1,
                    XOffsetInSlideCoordinateSystem=round(20 - offset * 0.002, 3),
                    YOffsetInSlideCoordinateSystem=round(40 - offset * 0.002, 3),
                    ZOffsetInSlideCoordinateSystem=0,
                )
            ]
        )
        for offset in (256, 0)
    ]
    image.save_as(path)
    expected = pixels.copy()
    expected[:256, 256:] = expected[256:, :256] = 255
    assert compute_mean_difference(read_square(path, 0, 0, 512, 512), expected) < 3


def test_frames_that_cant_be_decoded_are_refused_in_words(tmp_path):
    slide = create_slide(tmp_path, draw_signal_tissue([[0]], 0))
    image = pydicom.dcmread(path := slide.levels[0].paths[0])
    image.PixelData = encapsulate([b"no picture"])
    image.save_as(path)
    with Pyramid(slide) as pyramid, pytest.raises(Abstention, match="can't be decoded"):
        pyramid.read_region(0, 0, 256, 256)


def test_a_file_that_is_no_slide_or_has_no_scale_is_refused(tmp_path):
    (tmp_path / "cut.svs").write_bytes(b"II*\0" + bytes(50))
    tifffile.imwrite(tmp_path / "plain.tif", draw_signal_tissue([[0]], 0), tile=(256, 256))
    with pytest.raises(InvalidInputError, match="damaged"):
        load_slides(tmp_path / "cut.svs", RULES)
    with pytest.raises(InvalidInputError, match="doesn't state its pixel size"):
        load_slides(tmp_path / "plain.tif", RULES)
    assert load_slides(tmp_path / "plain.tif", RULES, 2.0)[0].microns_per_pixel == 2


@pytest.mark.parametrize(
    "options",
    [
        {"ome": True, "metadata": {"axes": "YXS", "PhysicalSizeX": 2.0, "PhysicalSizeY": 2.0}},
        {
            "ome": True,
            "resolution": (72, 72),
            "metadata": {
                f"PhysicalSize{axis}{key}": value for axis in "XY" for key, value in (("", 2000), ("Unit", "nm"))
            },
        },
        {"imagej": True, "resolution": (0.5, 0.5), "metadata": {"unit": "um"}},
    ],
)
def test_a_pixel_size_in_a_tiffs_description_is_read(tmp_path, options):
    tifffile.imwrite(
        path := tmp_path / "slide.tif", pixels := draw_signal_tissue([[0]], 0), photometric="rgb", **options
    )
    assert load_slides(path, RULES)[0].microns_per_pixel == pytest.approx(2)
    np.testing.assert_array_equal(read_square(path, 0, 0, 256, 256), pixels[:256, :256])


@pytest.mark.parametrize("error", [TypeError, AttributeError, KeyError, ImportError])
def test_a_bug_in_a_reader_is_not_reported_as_a_damaged_slide(tmp_path, monkeypatch, error):
    def raise_error(*_):
        raise error

    monkeypatch.setattr("gbm_cds.slide.io.pyramid.open_dicom_level", raise_error)
    with Pyramid(create_slide(tmp_path, draw_signal_tissue([[0]], 0))) as pyramid, pytest.raises(error):
        pyramid.read_region(0, 0, 256, 256)
