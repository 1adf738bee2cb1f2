"""The simulated patient's H&E section, and a tissue check that lets drawn tissue through at the demo's site."""

import tempfile
from pathlib import Path

import cv2
import numpy as np

from gbm_cds.config.site import Site
from gbm_cds.demo.slide_writer import SimulatedSlideMetadata, draw_tissue, write_slide
from gbm_cds.domain.images import Study
from gbm_cds.domain.patient import Patient
from gbm_cds.models.card import DataSource, Evidence, Metric, ModelCard
from gbm_cds.slide.arrays import Floats, Mask, Pixels
from gbm_cds.slide.encoding.slide_reader import extract_slide_bag
from gbm_cds.slide.inference.catalog import TISSUE_CHECK
from gbm_cds.slide.inference.ood_detection import OOD_DETECTOR_FILE, OodDetector
from gbm_cds.slide.recipe import SCREENING
from gbm_cds.slide.selection import SlideRules
from gbm_cds.training.slide.paths import load_slides

WIDTH, HEIGHT, MICRONS_PER_PIXEL = 1792, 1280, 2.0
# Left, top, right and bottom, in the finest level's pixels. The tumour fills it, but for its lower left corner.
TUMOUR_BOX = (768, 256, 1536, 1024)
BRAIN_NUCLEI_PER_MM2, TUMOUR_NUCLEI_PER_MM2 = 600, 6500
DISTANCE_MARGIN = 1.5  # the check's limit, over the greatest distance within a second drawn section
MIN_ACCEPTED_FRACTION = 0.9


def write_simulated_section(directory: Path, study: Study) -> list[Path]:
    return write_slide(directory, SimulatedSlideMetadata(study), _draw_section(0), MICRONS_PER_PIXEL)


def install_simulated_tissue_check(site: Site) -> None:
    """Fitted on one drawn section, given its limit on a second, and scored on a third. None is the patient's."""
    training_features, calibration_features, test_features = map(_extract_features, (1, 2, 3))
    check = OodDetector.from_features(
        training_features,
        DISTANCE_MARGIN
        * float(OodDetector.from_features(training_features).compute_distances(calibration_features).max()),
    )
    accepted = float(1 - check.flag_outliers(test_features).mean())
    card = ModelCard(
        name=TISSUE_CHECK,
        title="Likeness of tissue to the demo's drawings: FOR SIMULATED TISSUE ONLY",
        intended_patients="None. It is for the demo's simulated slide only; never use it on a patient's.",
        preprocessing="Curated 256 px patches at 2 µm a pixel; ImageNet ResNet-50 to its third stage, frozen.",
        training_data=(DataSource(name="Three simulated sections", credit="Drawn by the demo", terms="Apache-2.0"),),
        validation="It was scored on the patches of a drawn section that it never saw.",
        performance=(Metric(name="Simulated patches accepted", value=round(accepted, 4), patients=0),),
        evidence=Evidence(
            passed=accepted >= MIN_ACCEPTED_FRACTION,
            reason=f"It accepted {accepted:.0%} of unseen drawn patches ({MIN_ACCEPTED_FRACTION:.0%} is needed). "
            "That says nothing of real tissue.",
        ),
        limits=("The shipped check refuses drawn tissue. Predictions made behind this one only show the machinery.",),
    )
    site.models.add_model(card, {OOD_DETECTOR_FILE: check.serialize_parameters()})
    site.models.promote_model(TISSUE_CHECK)


def _extract_features(seed: int) -> Floats:
    metadata = SimulatedSlideMetadata(Study(uid="2.25.1", patient=Patient(id="SIMULATED")))
    with tempfile.TemporaryDirectory() as directory:
        write_slide(Path(directory), metadata, _draw_section(seed), MICRONS_PER_PIXEL)
        return extract_slide_bag(
            load_slides(Path(directory), Site().load_rules("slides", SlideRules))[0], SCREENING
        ).features


def _draw_section(seed: int) -> Pixels:
    random = np.random.default_rng(seed)

    def generate_noise(length_px: int) -> Floats:
        coarse = random.standard_normal((HEIGHT // length_px + 2, WIDTH // length_px + 2), np.float32)
        return np.asarray(cv2.resize(coarse, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC))

    def draw_irregular_polygon(corners: list[tuple[int, int]]) -> Mask:
        filled = cv2.fillPoly(np.zeros((HEIGHT, WIDTH), np.float32), [np.array(corners)], 1)
        return np.asarray(cv2.blur(filled, (121, 121)) + 0.08 * generate_noise(90) > 0.5)

    left, top, right, bottom = TUMOUR_BOX
    notch = [(left + 256, bottom), (left + 256, bottom - 256), (left, bottom - 256)]
    tumour = cv2.blur(
        draw_irregular_polygon([(left, top), (right, top), (right, bottom), *notch]).astype(np.float32), (41, 41)
    )
    tissue = draw_irregular_polygon(
        [(60, 420), (420, 90), (1250, 50), (1700, 170), (1730, 1090), (1400, 1220), (260, 1170)]
    )
    nuclei = (BRAIN_NUCLEI_PER_MM2 + TUMOUR_NUCLEI_PER_MM2 * tumour) * np.exp(0.2 * generate_noise(140))
    pixels = draw_tissue(tissue, nuclei, 6 + 1.5 * tumour, MICRONS_PER_PIXEL, seed)
    vessels = tissue & (np.abs(generate_noise(70)) < 0.05) & (generate_noise(60) > 1)
    pixels[vessels] = (205, 70, 110)
    return pixels
