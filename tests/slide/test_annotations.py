"""One asymmetric tumour annotation, written by highdicom and as QuPath writes it."""

import json

import highdicom as hd
import numpy as np
import pydicom
import pytest
from PIL import Image, ImageDraw
from pydicom.sr.codedict import codes

from gbm_cds.domain.errors import Abstention
from gbm_cds.slide.encoding.slide_reader import CachedSlideReader
from gbm_cds.slide.io.files import create_geojson_annotation
from tests.slide.simulated_slides import plan_slide_files, write_simulated_slide

WIDTH, HEIGHT = 1280, 768
RING = np.array([[620, 80], [1180, 120], [1100, 600], [900, 300]], float)
EQUIPMENT = {
    "series_number": 9,
    "instance_number": 1,
    "manufacturer": "Simulated",
    "manufacturer_model_name": "Simulated",
    "software_versions": "0",
    "device_serial_number": "0",
}


@pytest.fixture
def paths(tmp_path):
    return write_simulated_slide(tmp_path, np.full((HEIGHT, WIDTH, 3), (220, 150, 200), np.uint8))


def fill_polygon(ring, downsample=1):
    image = Image.new("1", (WIDTH // downsample, HEIGHT // downsample))
    ImageDraw.Draw(image).polygon((ring / downsample).ravel().tolist(), 1)
    return np.asarray(image)


def compute_iou(slide, expected=lambda step: fill_polygon(RING, step)):
    with CachedSlideReader(slide) as slide_reader:
        truth = expected(slide_reader.grid.downsample)
        return (slide_reader.annotation_mask & truth).sum() / (slide_reader.annotation_mask | truth).sum()


def write_annotation(path, space="2D", label="Tumour", automatic=False):
    source = pydicom.dcmread(path)
    points = RING
    if space == "3D":
        points = hd.spatial.ImageToReferenceTransformer.for_image(source, for_total_pixel_matrix=True)(RING)
    algorithm = hd.AlgorithmIdentificationSequence("Simulated", codes.DCM.ArtificialIntelligence, "0")
    group = hd.ann.AnnotationGroup(
        1,
        hd.UID(),
        label,
        codes.SCT.MorphologicallyAbnormalStructure,
        codes.SCT.Neoplasm,
        "POLYGON",
        [points],
        "AUTOMATIC" if automatic else "MANUAL",
        algorithm if automatic else None,
    )
    dataset = hd.ann.MicroscopyBulkSimpleAnnotations(
        [source], space, [group], series_instance_uid=hd.UID(), sop_instance_uid=hd.UID(), **EQUIPMENT
    )
    dataset.save_as(target := path.with_name("annotation.dcm"))
    return target


def write_segmentation(path, downsample, kind, organisation):
    segments = [
        hd.seg.SegmentDescription(
            number, label, codes.SCT.MorphologicallyAbnormalStructure, codes.SCT.Neoplasm, "MANUAL"
        )
        for number, label in enumerate(["Necrosis", "Tumour"], 1)
    ]
    labels = 2 * fill_polygon(RING, downsample).astype(np.uint8)
    labels[:50, :50] = 1
    dataset = hd.seg.Segmentation(
        [pydicom.dcmread(path)],
        labels,
        kind,
        segments,
        series_instance_uid=hd.UID(),
        sop_instance_uid=hd.UID(),
        tile_pixel_array=True,
        dimension_organization_type=organisation,
        omit_empty_frames=organisation == "TILED_SPARSE",
        **EQUIPMENT,
    )
    dataset.save_as(target := path.with_name("segmentation.dcm"))
    return target


@pytest.mark.parametrize("space", ["2D", "3D"])
def test_a_dicom_annotation_lands_where_it_was_drawn(paths, space):
    assert compute_iou(plan_slide_files([*paths, write_annotation(paths[0], space)]).task.slides[0]) > 0.97


@pytest.mark.parametrize(
    ("level", "kind", "organisation"),
    [
        (0, "BINARY", "TILED_SPARSE"),
        (0, "FRACTIONAL", "TILED_FULL"),
        (1, "BINARY", "TILED_FULL"),
        (1, "LABELMAP", "TILED_SPARSE"),
    ],
)
def test_a_segmentation_lands_where_it_was_drawn(paths, level, kind, organisation):
    segmentation_path = write_segmentation(paths[level], 4**level, kind, organisation)
    assert compute_iou(plan_slide_files([*paths, segmentation_path]).task.slides[0]) > 0.95


def test_geojson_keeps_its_holes_and_leaves_out_other_classes(paths, tmp_path):
    hole = np.array([[900, 150], [1100, 150], [1080, 300]], float)

    def create_feature(name, *rings):
        geometry = {"type": "Polygon", "coordinates": [[*ring.tolist(), ring[0].tolist()] for ring in rings]}
        return {"type": "Feature", "geometry": geometry, "properties": {"classification": {"name": name}}}

    features = [create_feature("Tumor", RING, hole), create_feature("Necrosis", hole - (800, 0))]
    (path := tmp_path / "a.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    slide = plan_slide_files(paths).task.slides[0].model_copy(update={"outline": create_geojson_annotation(path)})
    assert compute_iou(slide, lambda step: fill_polygon(RING, step) & ~fill_polygon(hole, step)) > 0.95


@pytest.mark.parametrize("options", [{"automatic": True}, {"label": "Tumour-free margin"}])
def test_only_a_manual_tumour_annotation_counts(paths, options):
    task = plan_slide_files([*paths, write_annotation(paths[0], **options)]).task
    assert task.slides[0].outline is None and "was not used" in task.notes[0]


def test_an_annotation_in_a_reduced_levels_pixels_is_refused(paths):
    with pytest.raises(Abstention, match="reduced level"):
        compute_iou(plan_slide_files([*paths, write_annotation(paths[1])]).task.slides[0])


@pytest.mark.parametrize("text", ["{", "7", '{"type": "Polygon"}', '[{"type": "Polygon", "coordinates": [[1, 2]]}]'])
def test_a_malformed_annotation_is_refused(paths, tmp_path, text):
    (path := tmp_path / "a.geojson").write_text(text)
    with pytest.raises(Abstention, match="can't be read"):
        compute_iou(
            plan_slide_files(paths).task.slides[0].model_copy(update={"outline": create_geojson_annotation(path)})
        )
