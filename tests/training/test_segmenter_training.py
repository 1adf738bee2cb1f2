"""The segmenter's trainer, for a few steps on simulated data."""

import numpy as np
import pytest
import SimpleITK as sitk
import torch

from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.domain.progress import track_silently
from gbm_cds.mri.segmentation.u2net import U2Net, U2NetArchitecture
from gbm_cds.training.mri import lesion_simulation, training_loop
from gbm_cds.training.mri.augmentation import LabelledBatch
from gbm_cds.training.mri.crops import CropBatch
from gbm_cds.training.mri.dataset import read_segmentation_split
from gbm_cds.training.mri.metrics import compute_dice, compute_lesion_wise_dice
from gbm_cds.training.mri.random_source import RandomSource
from gbm_cds.training.mri.segmenter_card import estimate_volume_error
from tests.support.command import run_cli, run_refused_command
from tests.support.scans import create_phantom, simulate_volume


def write_cohort_table(directory, rows):
    sitk.WriteImage(simulate_volume(), directory / "flair.nii")
    sitk.WriteImage(create_phantom().get_segmentation(), directory / "seg.nii")
    (directory / "cohort.csv").write_text(
        "patient,split,flair,seg\n" + "".join(f"{row},flair.nii,seg.nii\n" for row in rows)
    )
    return directory / "cohort.csv"


def draw_noise_batch(step):
    inputs = torch.from_numpy(np.random.default_rng(step).standard_normal((2, 1, 8, 8, 8), np.float32))
    return LabelledBatch(inputs, (inputs > 0.5).float(), torch.ones_like(inputs))


def test_a_network_learns_and_an_interrupted_fit_ends_where_a_whole_one_does(tmp_path, monkeypatch):
    monkeypatch.setattr(training_loop, "CHECKPOINT_STEPS", 20)

    def fit_small_network(name, track=track_silently):
        torch.manual_seed(0)
        network, schedule = (
            U2Net(U2NetArchitecture(1, 1, (4, 4), (0, 0))),
            training_loop.TrainingSchedule(80, 2, 8, 0.03),
        )
        return training_loop.fit_network(network, schedule, draw_noise_batch, tmp_path / name, track)

    fit_small_network("resumed", lambda steps, _: steps[:50])
    unseen = draw_noise_batch(99)
    whole, resumed = (fit_small_network(name)(unseen.inputs).detach() for name in ("whole", "resumed"))
    torch.testing.assert_close(whole, resumed)
    assert compute_dice(whole.numpy() > 0, unseen.targets.numpy() > 0) > 0.8


def test_a_patient_on_both_sides_of_the_split_is_refused(tmp_path):
    with pytest.raises(InvalidInputError, match="both train and test"):
        read_segmentation_split(write_cohort_table(tmp_path, ["A,train", "B,train", "A,test"]), 0)


@pytest.mark.slow
def test_a_barely_trained_segmenter_gets_its_card_and_stays_in_shadow(tmp_path):
    cohort, site = write_cohort_table(tmp_path, ["A,train", "C,test"]), tmp_path / "site"
    trained = run_cli("train", "tumour_volume", cohort, "--site", site, "--steps", 1)
    assert "site-1, in shadow" in trained.stdout and "plain baseline" in trained.stdout, trained.stderr
    assert "stays in shadow" in run_refused_command("models", "promote", "tumour_volume", "--site", site)


def test_each_fold_holds_whole_patients_and_a_blank_fold_is_only_trained_on(tmp_path):
    table = write_cohort_table(tmp_path, ["A,", "B,1", "C,2", "B,1"])
    table.write_text(table.read_text().replace("split", "fold"))
    split = read_segmentation_split(table, 0)
    assert [[study.patient for study in fold] for fold in split.folds] == [["B", "B"], ["C"]]
    assert [study.patient for study in split.list_studies(excluded_fold=split.folds[0])] == ["A", "C"]


def test_lesion_wise_dice_scores_a_missed_and_a_false_lesion_as_zero():
    reference, predicted = np.zeros((2, 40, 10, 10), bool)
    reference[0:8], reference[20:22] = True, True
    predicted[0:4], predicted[35:37] = True, True
    assert compute_lesion_wise_dice(predicted, reference, (1, 1, 1)) == pytest.approx((2 * 4 / 12 + 0 + 0) / 3)


def test_a_volume_error_is_relative_for_large_volumes_and_absolute_for_small_ones():
    error = estimate_volume_error([(20, 10), (10, 20), (0.5, 1.5), (1, 0)])
    assert (error.log_error, error.absolute_ml) == pytest.approx((np.log(2), 1))


def create_uniform_batch(source, count=8):
    """Crops of a ball of brain, with a signal of 1 and no tumour, in a head of the same signal."""
    offsets_mm = 3 * (torch.from_numpy(np.indices((24, 24, 24), np.float32)) - 11.5).repeat(count, 1, 1, 1, 1)
    depth_mm, by_sequence = 30 - offsets_mm.norm(dim=1, keepdim=True), torch.ones(count, 4, 1, 1, 1)
    images, outward = torch.ones(count, 4, 24, 24, 24), source.upload_parameters([(1, 0, 0)] * count)
    return CropBatch(
        images,
        depth_mm,
        0 * images,
        0 * depth_mm,
        offsets_mm,
        outward,
        by_sequence,
        0.4 * by_sequence,
        0 * depth_mm[..., :1, :1, :1] + 2.5,
    )


@pytest.mark.parametrize("simulate", [lesion_simulation.simulate_resection, lesion_simulation.simulate_nodules])
def test_simulated_labels_are_nested_inside_the_brain_and_enhancing_ones_take_up_contrast(simulate):
    source = RandomSource([0], torch.device("cpu"), 24, 3)
    simulate(batch := create_uniform_batch(source), source)
    whole, core, enhancing, cavity = batch.targets.unbind(1)
    assert (whole >= core).all() and (core >= enhancing).all() and (whole + cavity <= 1.0001).all()
    assert not (whole + cavity)[batch.depth_mm[:, 0] < -2].any()
    uptake = batch.images[:, 1] - batch.images[:, 0]
    assert uptake[enhancing > 0.9].median() > 0.4
    assert cavity.any() == (simulate is lesion_simulation.simulate_resection)
    assert (uptake[cavity > 0.99].abs() < 0.3).float().sum() >= 0.9 * (cavity > 0.99).sum()
