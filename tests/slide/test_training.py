"""Each trainable model, on simulated slides in which large nuclei mark the outcome. This proves only the machinery."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

from gbm_cds.config.site import Site
from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.training.trainers import train
from tests.slide.simulated_slides import (
    PATCH_PX,
    create_labels,
    create_signal_mask,
    create_slide,
    create_training_request,
    draw_signal_tissue,
    install_ood_detector,
    read_pixels,
    read_stored_features,
    run_slide_measurement,
    write_geojson,
    write_simulated_slide,
    write_table,
)

MGMT, SURVIVAL, FILTER = "predicted_mgmt_methylated", "long_survival_slide", "tumour_patches"
PATIENT_COUNT, SHAPE = 24, (2, 2)
UNSEEN = np.array([[0, 1], [0, 0]], bool)
FROZEN = "patching = { microns_per_pixel = 2.0 }\nfolds = 2"
TINY = {
    "vit_tiny_patch16_224": {"img_size": 64, "patch_size": 8, "embed_dim": 24, "depth": 2, "num_heads": 2},
    "swinv2_tiny_window8_256": {
        "img_size": 64,
        "window_size": 4,
        "embed_dim": 8,
        "depths": (1, 1),
        "num_heads": (1, 2),
    },
}


@pytest.fixture(scope="module")
def rows(tmp_path_factory, encoder):
    directory = tmp_path_factory.mktemp("cohort")
    (directory / "features").mkdir()
    for number in range(PATIENT_COUNT):
        write_simulated_slide(directory / str(number), draw_signal_tissue(create_signal_mask(number, SHAPE), number))
    return [create_labels(number) | {"slide": directory / str(number)} for number in range(PATIENT_COUNT)]


@pytest.fixture
def site(tmp_path, rows):
    site = Site.create(tmp_path / "site")
    (site.root / "features").symlink_to(rows[0]["slide"].with_name("features"))
    return site


def train_and_register(site, name, rows, recipe, **options):
    with (site.root / "rules/slides.toml").open("a") as rules:
        rules.write(f'\n[[recipe]]\nname = "test"\n{recipe}\n')
    result = train(
        name, create_training_request(write_table(site.root / "table.csv", rows), site, recipe="test", **options)
    )
    return site.models.add_model(result.card, result.files)


def create_fine_tuning_recipe(directory, architecture):
    import timm
    import torch

    torch.manual_seed(0)
    network = timm.create_model(architecture, **TINY[architecture])
    network.pretrained_cfg["input_size"] = (3, 64, 64)
    timm.models._hub.save_for_hf(network, directory, model_args=TINY[architecture], safe_serialization=True)
    patching = f"{{ patch_px = 64, microns_per_pixel = 2.0, vahadane = true, encoder = '{directory}' }}"
    return f'patching = {patching}\nselection = "tissue"\nfine_tune = {{ steps = 150, batch = 16 }}\nfolds = 1'


def measure_unseen_slide(site, directory):
    install_ood_detector(site, read_stored_features(site.root / "features"))
    return run_slide_measurement(directory, create_slide(directory, draw_signal_tissue(UNSEEN, 100)), site=site).slides[
        0
    ]


def read_patch_means(path):
    return read_pixels(path).reshape(2, -1, 2, PATCH_PX).mean(axis=(1, 3))


def assert_its_map_covers_the_signal(model, site, directory):
    assert model.card.performance[0].value >= 0.9
    maps = measure_unseen_slide(site, directory).maps
    (slide_map,) = (slide_map for slide_map in maps if slide_map.prediction.model.checksum == model.identity.checksum)
    values = read_patch_means(directory / slide_map.values)
    assert values[UNSEEN].min() > values[~UNSEEN].max() + 40  # of 255
    return slide_map


@pytest.mark.slow
def test_external_patients_are_scored_but_never_learnt_from(site, rows):
    internal = [row | {"split": ""} for row in rows[:-4]]
    flipped = {"methylated": "unmethylated", "unmethylated": "methylated"}
    external = [row | {"split": "test", "hospital": "E", "mgmt": flipped[row["mgmt"]]} for row in rows[-4:]]
    without, with_external = (
        train_and_register(site, MGMT, table, FROZEN) for table in (internal, internal + external)
    )
    assert with_external.card.files == without.card.files
    (auc,) = (metric for metric in with_external.card.performance if metric.name == "AUC on external patients (e)")
    assert (auc.value, auc.patients) == (0, 4)


@pytest.mark.slow
def test_the_vote_finds_the_signal(site, rows, tmp_path):
    model = train_and_register(site, MGMT, rows, FROZEN)
    assert_its_map_covers_the_signal(model, site, tmp_path)


@pytest.mark.slow
def test_attention_finds_the_signal(site, rows, tmp_path):
    slide_map = assert_its_map_covers_the_signal(
        train_and_register(site, SURVIVAL, rows, FROZEN, steps=24), site, tmp_path
    )
    assert slide_map.prediction.probability > 0.5
    assert (slide_map.top_regions[0].column, slide_map.top_regions[0].row) == (PATCH_PX, 0)


@pytest.mark.slow
def test_swin_v2_finds_the_signal_from_random_weights(site, rows, tmp_path):
    model = train_and_register(
        site, MGMT, rows, create_fine_tuning_recipe(tmp_path / "swin", "swinv2_tiny_window8_256")
    )
    assert_its_map_covers_the_signal(model, site, tmp_path)


@pytest.mark.slow
def test_a_vit_filter_learns_the_outlines_and_then_picks_the_tumour(site, rows, tmp_path):
    annotated_rows = [
        rows[number] | {"outline": write_geojson(tmp_path / f"{number}.geojson", create_signal_mask(number, SHAPE))}
        for number in range(1, PATIENT_COUNT, 2)
    ]
    model = train_and_register(
        site, FILTER, annotated_rows, create_fine_tuning_recipe(tmp_path / "vit", "vit_tiny_patch16_224")
    )
    assert model.card.performance[0].value >= 0.95
    site.models.promote_model(FILTER)
    result = measure_unseen_slide(site, tmp_path)
    assert result.tumour_from == "filter"
    assert read_patch_means(tmp_path / result.tumour_mask) / 255 == pytest.approx(UNSEEN.astype(float), abs=0.2)


@pytest.mark.slow
def test_a_model_of_shuffled_labels_is_refused_promotion(site, rows):
    labels = np.random.default_rng(0).permutation([row["mgmt"] for row in rows])
    train_and_register(site, MGMT, [row | {"mgmt": label} for row, label in zip(rows, labels, strict=True)], FROZEN)
    with pytest.raises(InvalidInputError, match="no better than chance"):
        site.models.promote_model(MGMT)


@pytest.mark.slow
def test_another_process_in_another_order_draws_the_same_patches(rows, tmp_path):
    from gbm_cds.slide.recipe import SCREENING, SlideRecipe
    from gbm_cds.training.slide.cohort import build_slide_cohort
    from gbm_cds.training.slide.table import read_patients

    table = write_table(tmp_path / "table.csv", rows[:4])
    labelled = [(patient, True) for patient in read_patients(table)]
    recipe = SlideRecipe(name="test", patching=SCREENING, most_patches=2)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        subprocess_cases = build_slide_cohort(
            labelled[::-1], recipe, create_training_request(table, Site(), spread=pool.map)
        ).cases[::-1]
    local_cases = build_slide_cohort(labelled, recipe, create_training_request(table, Site())).cases
    assert np.array_equal([case.patches for case in local_cases], [case.patches for case in subprocess_cases])
    assert np.shape([case.patches for case in local_cases]) == (4, 2, 1, 1024)


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda rows: rows[:10], r"needs 8 patients of each outcome.* has 5 with it and 5 without\.$"),
        (lambda rows: [row | {"idh": "mutant"} for row in rows], "an idh of wildtype"),
        (lambda rows: [rows[0], rows[1] | {"slide": rows[0]["slide"]}, *rows[2:]], "have the same slide"),
        (lambda rows: [*rows, rows[0] | {"mgmt": "methylated"}], "line 26: mgmt differs"),
        (lambda rows: [rows[0] | {"slide": "lost"}], "line 2: there is no"),
    ],
)
def test_a_table_that_cant_train_a_model_is_refused(site, rows, spoil, reason):
    with pytest.raises(InvalidInputError, match=reason):
        train_and_register(site, MGMT, spoil(rows), FROZEN)
