import numpy as np
import pydicom
import pytest
from pydicom.encaps import encapsulate, generate_frames
from pydicom.sr.codedict import codes

from tests.slide.simulated_slides import plan_slide_files, write_simulated_slide

PINK = np.full((256, 512, 3), (220, 150, 200), np.uint8)


@pytest.mark.parametrize(
    ("header", "reason"),
    [
        ({"description": "Frozen HE TP BS1"}, "not a paraffin section"),
        ({"description": "Intra-operative smear"}, "not a paraffin section"),
        ({"stains": [codes.SCT.HematoxylinStain, codes.SCT.GiemsaStain]}, "not H&E"),
        ({"stains": [], "description": "IHC IDH1 R132H"}, "not H&E"),
        ({"stains": [], "description": "Ki-67"}, "not H&E"),
    ],
)
def test_frozen_sections_and_other_stains_are_declined(tmp_path, header, reason):
    planned = plan_slide_files(write_simulated_slide(tmp_path, PINK, **header))
    assert (planned.task, planned.waiting) == (None, None)
    assert reason in planned.declined[0]


@pytest.mark.parametrize("description", ["FFPE HE TP DX1", "Glioblastoma, IDH-wildtype", ""])
def test_an_unstated_stain_is_left_to_its_colours(tmp_path, description):
    assert (
        len(plan_slide_files(write_simulated_slide(tmp_path, PINK, stains=[], description=description)).task.slides)
        == 1
    )


@pytest.mark.parametrize("microns", [0.001, 500])
def test_an_impossible_pixel_size_is_declined(tmp_path, microns):
    assert "can't be right" in plan_slide_files(write_simulated_slide(tmp_path, PINK, microns)).declined[0]


def test_a_slide_waits_while_only_a_coarse_level_has_come(tmp_path):
    planned = plan_slide_files(write_simulated_slide(tmp_path, np.tile(PINK, (1, 2, 1)))[1:])
    assert planned.task is None
    assert "8 µm a pixel" in planned.waiting


def test_a_slide_with_frames_missing_waits_while_a_whole_one_goes_ahead(tmp_path):
    (short,) = write_simulated_slide(tmp_path, PINK, container="SHORT")
    image = pydicom.dcmread(short)
    image.PixelData, image.NumberOfFrames = encapsulate([next(generate_frames(image.PixelData))]), 1
    image.save_as(short)
    planned = plan_slide_files([short, *write_simulated_slide(tmp_path, PINK, container="WHOLE")])
    assert "SHORT is incomplete" in planned.waiting
    assert [slide.name for slide in planned.task.slides] == ["WHOLE"]


def test_a_rescan_counts_once_and_the_later_scan_wins(tmp_path):
    later = write_simulated_slide(tmp_path, PINK, scanned_at="20240302080000")
    task = plan_slide_files([*later, *write_simulated_slide(tmp_path, PINK, scanned_at="20240301080000")]).task
    assert [slide.levels[0].paths for slide in task.slides] == [(str(later[0]),)]
    assert "scanned more than once" in task.notes[0]
