"""Slides for the tests. All patients here are simulated."""

import csv
import json

import numpy as np
from PIL import Image

from gbm_cds.config.site import Site
from gbm_cds.demo.slide_writer import SimulatedSlideMetadata, draw_tissue, write_slide
from gbm_cds.dicom.headers import read_instance
from gbm_cds.domain.images import Study
from gbm_cds.domain.patient import Patient
from gbm_cds.domain.slide import SlideTask
from gbm_cds.slide.selection import SlideRules, plan_slides
from tests.support.requirements import require_shared_data

STUDY = Study(uid="2.25.4", patient=Patient(id="SIMULATED-1", name="Simulated^Patient"))
RULES = Site().load_rules("slides", SlideRules)
PATCH_PX = 256


def plan_slide_files(paths):
    return plan_slides([read_instance(path) for path in paths], RULES)


def write_simulated_slide(directory, pixels, microns=2.0, **header):
    return write_slide(directory, SimulatedSlideMetadata(STUDY, **header), pixels, microns)


def create_slide(directory, pixels, microns=2.0, **header):
    return plan_slide_files(write_simulated_slide(directory, pixels, microns, **header)).task.slides[0]


def run_slide_measurement(directory, *slides, site=None, features=None):
    from gbm_cds.slide.inference.measurement import measure_slides

    directory.mkdir(exist_ok=True)
    return measure_slides(SlideTask(slides=slides), (site or Site()).models, directory, features_directory=features)


def read_pixels(path):
    with Image.open(path) as image:
        return np.array(image.convert("RGB") if image.mode != "L" else image)


def read_tcga_region(name):
    return read_pixels(require_shared_data(f"slides/tcga_regions/{name}.jpg"))


def upsample_patch_mask(patches):
    return np.kron(patches, np.ones((PATCH_PX, PATCH_PX), bool))


def draw_signal_tissue(signal, seed):
    """Tissue at 2 µm a pixel with large nuclei in the patches that `signal` marks, and a stain of its own."""
    large = upsample_patch_mask(np.array(signal, bool))
    pixels = draw_tissue(large | True, np.full(large.shape, 2500), np.where(large, 11, 6.5), 2.0, seed)
    light, contrast = np.random.default_rng(seed).uniform((0.85, 0.6), (1.05, 1.1))
    return (light * (contrast * pixels + (1 - contrast) * pixels.mean(axis=(0, 1)))).clip(0, 255).astype(np.uint8)


def create_signal_mask(number, shape):
    """Odd patients have it in three quarters of their patches."""
    count = shape[0] * shape[1]
    return (np.random.default_rng(number).permutation(count).reshape(shape) < 0.75 * count) & bool(number % 2)


def create_labels(number):
    """Odd patients have each outcome. Each of four hospitals has both kinds."""
    odd = number % 2
    return {
        "patient": f"SIMULATED-{number}",
        "hospital": "ABCD"[number // 2 % 4],
        "diagnosis": "glioblastoma",
        "grade": 4,
        "idh": "wildtype",
        "mgmt": "methylated" if odd else "unmethylated",
        "survival_days": 700 if odd else 150,
        "dead": "yes",
    }


def write_geojson(path, patches):
    rings = [
        (PATCH_PX * (np.array([column, row]) + np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]]))).tolist()
        for row, column in np.argwhere(patches)
    ]
    path.write_text(json.dumps({"type": "MultiPolygon", "coordinates": [[ring] for ring in rings]}))
    return path


def write_table(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def create_training_request(table, site, **options):
    from gbm_cds.models.card import DataSource
    from gbm_cds.training.trainers import TrainingRequest

    source = DataSource(name="Simulated slides", credit="Drawn by the tests", terms="None")
    return TrainingRequest(table, site, table.parent / "checkpoints", (source,), **options)


def install_ood_detector(site, features):
    """Gives the site a tissue check for drawn tissue, which the shipped one refuses."""
    from gbm_cds.slide.inference.ood_detection import OOD_DETECTOR_FILE, OodDetector

    card = Site().models.select_model("glioma_tissue").card.model_copy(update={"title": "For simulated tissue only"})
    limit = 3 * OodDetector.from_features(features[::2]).compute_distances(features[1::2]).max()
    site.models.add_model(card, {OOD_DETECTOR_FILE: OodDetector.from_features(features, limit).serialize_parameters()})
    site.models.promote_model("glioma_tissue")


def read_stored_features(directory):
    from gbm_cds.slide.encoding.feature_bag import read_bag

    bags = [read_bag(path).features for path in sorted(directory.glob("*.h5"))]
    return np.concatenate([bag for bag in bags if bag.shape[1] == 1024])
