"""The shipped models on real tissue. They learnt from these regions, so this shows the machinery, not accuracy."""

import shutil
from dataclasses import replace
from datetime import date, datetime

import cv2
import numpy as np
import pytest

from gbm_cds.config.loader import load_configuration
from gbm_cds.config.site import Site
from gbm_cds.demo.tissue_section import TUMOUR_BOX, install_simulated_tissue_check, write_simulated_section
from gbm_cds.domain.analysis import Analysis, Case, MeasuredSlides
from gbm_cds.domain.chart import Chart
from gbm_cds.domain.findings import Finding
from gbm_cds.domain.slide import SlideTask
from gbm_cds.findings.slide_markers import assess_slide_markers, describe_slide_disagreements
from gbm_cds.pipeline.assessment import assess_case
from gbm_cds.slide.encoding.slide_reader import get_record_path
from gbm_cds.slide.io.files import create_geojson_annotation
from gbm_cds.training.slide.paths import load_slides
from tests.slide.simulated_slides import (
    RULES,
    STUDY,
    create_slide,
    create_training_request,
    draw_signal_tissue,
    plan_slide_files,
    read_pixels,
    read_tcga_region,
    run_slide_measurement,
    write_geojson,
    write_table,
)
from tests.support.requirements import require_shared_data

pytestmark = pytest.mark.usefixtures("encoder")
GLIOBLASTOMA, LOWER_GRADE = "TCGA-02-0003-01Z-00-DX1_1", "TCGA-DU-6393-01Z-00-DX1_1"


def get_probabilities(predictions):
    return {prediction.finding: prediction.probability for prediction in predictions}


@pytest.fixture(scope="module")
def two_slides(tmp_path_factory, encoder):
    directory = tmp_path_factory.mktemp("two")
    high = create_slide(directory, read_tcga_region(GLIOBLASTOMA), container="A")
    low = create_slide(directory, read_tcga_region(LOWER_GRADE), container="B")
    blank = create_slide(directory, np.full((256, 256, 3), 243, np.uint8), container="C")
    return run_slide_measurement(directory, high, low, high, blank)


def test_slides_pool_into_one_result_that_shows_their_disagreement(two_slides):
    high, low = (get_probabilities(slide_map.prediction for slide_map in slide.maps) for slide in two_slides.slides[:2])
    (grade,) = (prediction for prediction in two_slides.predictions if prediction.finding == "predicted_grade_4")
    assert low[grade.finding] < 0.5 < high[grade.finding]
    assert low[grade.finding] < grade.probability < high[grade.finding]
    assert grade.patches == 2
    assert any(note.startswith("The slides disagree: A ") for note in grade.notes)
    assert any("Slide C was not used" in note for note in two_slides.notes)


def test_shadow_models_give_findings_only_when_asked(two_slides):
    def list_finding_names(include_shadow):
        return [
            finding.name
            for finding in assess_slide_markers(two_slides, {"idh": "wildtype"}, [], include_shadow)
            if finding.value is not None
        ]

    assert list_finding_names(False) == ["predicted_grade_4", "predicted_idh_mutant"]
    assert list_finding_names(True) == [*list_finding_names(False), "predicted_mgmt_methylated"]


@pytest.mark.parametrize("facts", [{"diagnosis": "h3_altered_glioma"}, {"grade": 1}])
def test_patients_outside_the_models_population_get_no_number(two_slides, facts):
    assert all(finding.abstained for finding in assess_slide_markers(two_slides, facts, [], True))


@pytest.mark.parametrize(("age", "adult_from_age", "answered"), [(17, 18, False), (19, 18, True), (19, 21, False)])
def test_the_site_says_who_is_too_young_for_a_slide_model(two_slides, age, adult_from_age, answered):
    rules = load_configuration(Site()).rules
    rules = replace(rules, eligibility=rules.eligibility.model_copy(update={"adult_from_age": adult_from_age}))
    patient = STUDY.patient.model_copy(update={"birth_date": date(2020 - age, 1, 1)})
    study = STUDY.model_copy(update={"patient": patient, "day": date(2020, 6, 1)})
    slides = MeasuredSlides(key="", task=SlideTask(slides=()), measurement=two_slides)
    case = Case(analysis=Analysis(study=study, slides=slides), chart=Chart(patient=patient))
    assert any(finding.value for finding in assess_case(case, rules, datetime(2020, 6, 2)).findings) == answered


def test_codeletion_is_predicted_only_for_an_idh_mutant_tumour(two_slides):
    mutant, wildtype = (assess_slide_markers(two_slides, {"idh": idh}, [], False)[2] for idh in ("mutant", "wildtype"))
    assert (mutant.name, mutant.abstained) == ("predicted_1p19q_codeleted", None)
    assert "IDH-mutant" in wildtype.abstained


def test_sparse_tissue_counts_as_tumour_only_between_cellular_patches():
    from gbm_cds.slide.inference.screening import include_enclosed_patches

    rows = ["xxxxx...", "xooox...", "xooox...", "xooox...", "xxoxx..."]  # x is cellular, and o is necrosis
    cells = np.array([list(row) for row in rows])
    actual = include_enclosed_patches((cells == "x").ravel(), np.argwhere(cells)[:, ::-1])
    np.testing.assert_array_equal(actual, (cells != ".").ravel())


def test_predictions_are_conditional_until_the_chart_has_a_diagnosis(two_slides):
    def get_notes(facts):
        return " ".join(assess_slide_markers(two_slides, facts, [], False)[0].notes)

    assert "only if this is a diffuse glioma" in get_notes({})
    assert "only if" not in get_notes({"diagnosis": "glioblastoma"})
    assert "not on whole slides" in get_notes({})


def test_fusion_is_the_mean_and_is_in_shadow_if_either_part_is(two_slides):
    model = Site().models.select_model("long_survival_clinical").identity
    clinical = Finding(name=model.name, title="", unit="probability", value=0.2, interval=(0.1, 0.3), model=model)
    *_, slide, fused = assess_slide_markers(two_slides, {}, [clinical], True)
    assert fused.value == pytest.approx((slide.value + 0.2) / 2, abs=1e-4)
    assert fused.in_shadow
    assert assess_slide_markers(two_slides, {}, [clinical], False)[-1].abstained


def test_a_prediction_that_contradicts_the_laboratory_is_pointed_out(two_slides):
    idh = assess_slide_markers(two_slides, {}, [], False)[1]
    agreeing, contrary = ("mutant", "wildtype") if idh.value > 0.5 else ("wildtype", "mutant")
    assert describe_slide_disagreements([idh], {"idh": agreeing}) == []
    assert "which stands" in describe_slide_disagreements([idh], {"idh": contrary})[0]


@pytest.mark.parametrize("name", ["cmu-1-small-region.svs", "wsi2dcm_cmu1", "wsic_cmu1_a"])
def test_skin_gets_no_prediction(tmp_path, name):
    measurement = run_slide_measurement(tmp_path, *load_slides(require_shared_data("slides/files") / name, RULES))
    assert "unlike the gliomas" in measurement.abstained
    assert measurement.predictions == measurement.slides[0].maps == ()


@pytest.mark.parametrize("name", ["highdicom/sm_image.dcm", "openslide_boxes"])
def test_a_speck_gets_no_prediction(tmp_path, name):
    assert (
        "No piece of tissue"
        in run_slide_measurement(tmp_path, *load_slides(require_shared_data("slides/files") / name, RULES)).abstained
    )


def test_orthancs_glioblastoma_gets_a_similar_prediction_in_jpeg_and_jpeg_2000(tmp_path):
    slides = (
        load_slides(require_shared_data(f"slides/files/orthanc_glioma_{codec}"), RULES)
        for codec in ("jpeg", "jpeg2000")
    )
    jpeg, jpeg_2000 = (run_slide_measurement(tmp_path, *codec_slides).predictions for codec_slides in slides)
    first, second = map(get_probabilities, (jpeg, jpeg_2000))
    for prediction in (prediction for prediction in jpeg if prediction.model.in_service):
        low, high = prediction.interval
        assert (prediction.patches, prediction.covers_laboratories) == (1, True)
        assert low <= second[prediction.finding] <= high and high - low > 0.05
    assert first["predicted_grade_4"] > 0.5
    assert second == pytest.approx(first, abs=0.1)  # one patch, so nothing averages out JPEG's loss


def simulate_immunostain(pixels):
    nuclei = np.clip((190 - pixels[..., :1].astype(float)) / 100, 0, 1)
    return (nuclei * (110, 70, 35) + (1 - nuclei) * (205, 212, 232)).astype(np.uint8)


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda pixels: cv2.GaussianBlur(pixels, (0, 0), 2), "out of focus"),
        (simulate_immunostain, "not those of H&E"),
        (lambda pixels: np.where(np.arange(256)[:, None, None] < 60, np.uint8([20, 130, 70]), pixels), "ink"),
        (lambda pixels: draw_signal_tissue([[0]], 0), "unlike the gliomas"),
    ],
    ids=["blurred", "immunostained", "inked", "drawn"],
)
def test_a_spoilt_slide_is_refused_with_its_reason(tmp_path, spoil, reason):
    measurement = run_slide_measurement(
        tmp_path, create_slide(tmp_path, spoil(read_tcga_region(GLIOBLASTOMA)), stains=[])
    )
    assert reason in measurement.abstained
    assert all(reason in finding.abstained for finding in assess_slide_markers(measurement, {}, [], True))


def test_an_annotation_of_too_little_tumour_is_refused(tmp_path):
    (path := tmp_path / "a.geojson").write_text('{"type": "Polygon", "coordinates": [[[0, 0], [90, 0], [0, 90]]]}')
    slide = create_slide(tmp_path, read_tcga_region(GLIOBLASTOMA)).model_copy(
        update={"outline": create_geojson_annotation(path)}
    )
    assert "too little usable tumour: 0.02 mm²" in run_slide_measurement(tmp_path, slide).abstained


def test_training_needs_only_what_measuring_stored(tmp_path):
    from gbm_cds.slide.recipe import SCREENING, Patching, SlideRecipe
    from gbm_cds.training.slide.cohort import build_slide_cohort
    from gbm_cds.training.slide.table import read_patients

    slide = create_slide(
        tmp_path / "pixels", np.hstack([read_tcga_region(LOWER_GRADE), read_tcga_region(GLIOBLASTOMA)])
    )
    annotation = create_geojson_annotation(write_geojson(tmp_path / "pixels" / "a.geojson", [[0, 1]]))
    slide, features = slide.model_copy(update={"outline": annotation}), tmp_path / "features"
    assert run_slide_measurement(tmp_path, slide, features=features).slides[0].tumour_from == "outline"
    table = write_table(tmp_path / "table.csv", [{"patient": "SIMULATED", "slide": get_record_path(features, slide)}])

    def build_cohort(patching=SCREENING):
        recipe = SlideRecipe(name="test", patching=patching, variants=2)
        return build_slide_cohort([(read_patients(table)[0], True)], recipe, create_training_request(table, Site()))

    before = build_cohort()
    shutil.rmtree(tmp_path / "pixels")
    after = build_cohort()
    assert (before.recipe.variants, before.cases[0].patches.shape) == (2, (1, 3, 1024))
    assert after.recipe.variants == 0
    assert np.array_equal(after.cases[0].patches, before.cases[0].patches[:, :1])
    assert after.cases[0].colours[:3] == pytest.approx(read_tcga_region(GLIOBLASTOMA).mean(axis=(0, 1)), abs=2)
    assert build_cohort(Patching(patch_px=128, microns_per_pixel=2)).slides == {"unstored": 1}


@pytest.mark.slow
def test_the_demos_tumour_is_found_where_it_was_drawn(tmp_path):
    install_simulated_tissue_check(site := Site.create(tmp_path / "site"))
    (result,) = run_slide_measurement(
        tmp_path, *plan_slide_files(write_simulated_section(tmp_path, STUDY)).task.slides, site=site
    ).slides
    for name in (result.tumour_mask, *(slide_map.values for slide_map in result.maps)):
        left, top, width, height = np.multiply(cv2.boundingRect(read_pixels(tmp_path / name)), result.downsample)
        assert (left, top, left + width, top + height) == TUMOUR_BOX
    assert len(result.maps) == 5
    assert run_slide_measurement(
        tmp_path, create_slide(tmp_path, read_tcga_region(GLIOBLASTOMA), container="B"), site=site
    ).abstained
