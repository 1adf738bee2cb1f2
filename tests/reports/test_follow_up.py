"""The outputs of a follow-up, from planted lesions whose segmentation is given."""

from datetime import timedelta

import numpy as np
import pytest
import SimpleITK as sitk
from pydicom import dcmread

from gbm_cds.demo import hl7_messages
from gbm_cds.dicom.headers import read_instance
from gbm_cds.domain.analysis import Analysis, Case, MeasuredMri
from gbm_cds.domain.mri import ABNORMAL, ENHANCING, LABELS_FILE, MriMeasurement, MriTask
from gbm_cds.domain.sources import describe_source
from gbm_cds.mri.io.stacking import build_stack
from gbm_cds.mri.preprocessing.resampling import create_image_on_grid, get_voxel_volume_ml
from gbm_cds.patients.chart_builder import build_chart
from gbm_cds.pipeline.report_builder import ReportBuilder
from gbm_cds.reports.document.comparison_images import FIELD_MM, PANEL_PX
from tests.mri.test_comparison import MODEL, get_positions
from tests.reports.test_page import extract_page_texts
from tests.support.cases import CONFIGURATION
from tests.support.dicom_tools import find_validation_errors, iter_content_items
from tests.support.scans import create_patient, create_visit, simulate_volume, write_series

PATIENT = create_patient()
FRONTAL, PARIETAL = (32, -18, 24), (-30, 34, 20)


def create_analysis(days_ago, radii_mm, degrees, root):
    """`radii_mm` are those of enhancing spheres, by centre. Each has 6 mm of oedema around it."""
    visit, grid = create_visit(PATIENT, days_ago), simulate_volume(radius_mm=0)
    directory = root / visit.study_uid / "mri"
    directory.mkdir(parents=True)
    depth_mm = np.max(
        [radius - np.linalg.norm(get_positions(grid) - centre, axis=-1) for centre, radius in radii_mm.items()], axis=0
    )
    labels = np.select([depth_mm > 0, depth_mm > -6], [ENHANCING, ABNORMAL]).astype(np.uint8)
    motion = sitk.Euler3DTransform((0, 0, 0), 0, 0, np.radians(degrees), (degrees, 0, 0))

    def create_moved_image(voxels):
        image = create_image_on_grid(voxels, grid)
        image.SetOrigin(motion.TransformPoint(grid.GetOrigin()))
        image.SetDirection(motion.GetMatrix())
        return image

    stacks = {}
    for sequence, label in (("flair", ABNORMAL), ("t1c", ENHANCING)):
        voxels = np.where(labels >= label, 900, sitk.GetArrayFromImage(simulate_volume(sequence, radius_mm=0)))
        paths = write_series(visit, root / "in" / visit.accession, sequence, create_moved_image(voxels))
        stacks[sequence] = build_stack(instances := [read_instance(path) for path in paths])
        sitk.WriteImage(create_moved_image((voxels / 4).clip(0, 255).astype(np.uint8)), directory / f"{sequence}.nrrd")
    for name in (LABELS_FILE, "t1c-labels.nrrd"):
        sitk.WriteImage(create_moved_image(labels), directory / name)
    measurement = MriMeasurement(
        fingerprint=visit.study_uid,
        model=MODEL,
        used={sequence: stack.title for sequence, stack in stacks.items()},
        volume_ml=np.count_nonzero(labels) * get_voxel_volume_ml(grid),
        part_volumes_ml={"enhancing": np.sum(labels == ENHANCING) * get_voxel_volume_ml(grid)},
        part_performance={"enhancing": "Planted."},
    )
    mri = MeasuredMri(key="mri", task=MriTask(scans=stacks), measurement=measurement)
    return Analysis(study=instances[0].study, mri=mri, sample_path=str(paths[0]))


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    """Return a function that reports on the latest scan, the earlier scans, and the latest scan's directory."""
    root = tmp_path_factory.mktemp("follow_up")
    scans = ((200, {FRONTAL: 12}, 8), (110, {FRONTAL: 9}, -5), (20, {FRONTAL: 12, PARIETAL: 8}, 0))
    *earlier, current = (create_analysis(*scan, root) for scan in scans)
    surgery_day = current.study.day - timedelta(days=280)
    start, end = (surgery_day + timedelta(days) for days in (28, 70))
    messages = [
        hl7_messages.build_pathology_message(PATIENT, surgery_day, "Brain, resection: Glioblastoma, IDH-wildtype."),
        hl7_messages.build_note_message(
            PATIENT, start, f"Started radiotherapy on {start}. Started temozolomide on {start}."
        ),
        hl7_messages.build_note_message(PATIENT, end, f"Completed radiotherapy on {end}."),
    ]

    def build_report(other_analyses, previous=None):
        case = Case(analysis=current, chart=build_chart(PATIENT, messages, CONFIGURATION.hl7), others=other_analyses)
        return ReportBuilder(CONFIGURATION, root / current.study.uid, previous).build_report(case, root.joinpath)

    return build_report, earlier, root / current.study.uid


@pytest.fixture(scope="module")
def issued(course):
    build_report, earlier, _ = course
    return build_report(earlier)


def test_the_page_opens_with_what_changed_and_lists_each_lesion_by_date(course, issued):
    (page,) = extract_page_texts((course[2] / "report-1/report.pdf").read_bytes())
    baseline_day, nadir_day = (analysis.study.day for analysis in course[1])
    phrases = (
        "progressive disease",
        "New measurable enhancing",
        f"{baseline_day} (baseline)",
        f"{nadir_day} (nadir)",
        "E2",
    )
    offsets = [page.index(phrase) for phrase in phrases]
    assert offsets == sorted(offsets)
    assert "Lesion E1, enhancing tumour, grown" in issued.summary


def test_the_sr_draws_the_new_lesions_diameters_on_the_t1c(course, issued):
    path = course[2] / issued.find_series("lesions").files[0]
    assert find_validation_errors(path) == []
    long_axis, short_axis, *_ = (item for item in iter_content_items(dcmread(path)) if item.ValueType == "SCOORD")
    images = {image.SOPInstanceUID: image for image in map(dcmread, course[2].parent.glob("in/*/*.dcm"))}
    for axis in (long_axis, short_axis):
        image = images[axis.ContentSequence[0].ReferencedSOPSequence[0].ReferencedSOPInstanceUID]
        ends_mm = (np.reshape(axis.GraphicData, (2, 2)) - 0.5) * image.PixelSpacing + image.ImagePositionPatient[:2]
        assert "POST" in image.SeriesDescription and abs(image.ImagePositionPatient[2] - PARIETAL[2]) <= 4
        assert np.linalg.norm(ends_mm - PARIETAL[:2], axis=1) == pytest.approx([8, 8], abs=1.5)


def test_the_subtraction_is_white_at_the_growth_and_grey_elsewhere(course, issued):
    slices = np.array(
        [dcmread(course[2] / file).pixel_array[50:-30, 30:-30, 0] for file in issued.find_series("subtraction").files]
    )
    # The head was turned by 5 degrees between the scans; unregistered, its scalp would be white and black.
    white_ml = (slices > 200).sum() * (FIELD_MM / PANEL_PX) ** 2 * 8 / 1000  # every second slice of 4 mm
    assert white_ml == pytest.approx(4 / 3 * np.pi * (12**3 - 9**3 + 8**3) / 1000, rel=0.5)
    assert (slices < 60).mean() < 0.001


@pytest.mark.slow
def test_a_reissue_names_the_study_that_caused_it_and_each_changed_finding(course, issued):
    build_report, (baseline, nadir), _ = course
    previous = issued.model_copy(update={"sources": (describe_source(baseline), describe_source(nadir))})
    changes = build_report((baseline,), previous).report.changes
    assert changes[0] == f"The study of {nadir.study.day} is no longer used"
    assert any(change.startswith("Enhancing tumour, against nadir") and "(was +" in change for change in changes)
