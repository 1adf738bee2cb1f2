import csv

import numpy as np
import pytest
import SimpleITK as sitk
from radiomics.featureextractor import RadiomicsFeatureExtractor

from gbm_cds.domain.sequences import SEQUENCES
from gbm_cds.mri.measurement.radiomics import PAPER_SETTINGS, extract_radiomic_features
from tests.support.command import run_cli
from tests.support.requirements import require_shared_data


@pytest.mark.slow
def test_all_428_values_are_those_of_four_plain_calls(tmp_path):
    case = next(require_shared_data("mri/brats_full").iterdir())
    assert run_cli("features", case, "--out", tmp_path / "row.csv").returncode == 0
    (row,) = csv.DictReader((tmp_path / "row.csv").read_text().splitlines())
    mask = sitk.RelabelComponent(sitk.ConnectedComponent(sitk.ReadImage(case / "seg.nii.gz") > 0, True)) == 1
    extractor = RadiomicsFeatureExtractor(resampledPixelSpacing=[1, 1, 1], normalize=True, binWidth=0.05)
    plain = {
        f"{name}_{feature}": float(value)
        for name in SEQUENCES
        for feature, value in extractor.execute(sitk.ReadImage(case / f"{name}.nii.gz"), mask).items()
        if feature.startswith("original")
    }
    assert len(plain) == 428
    assert {name: float(value) for name, value in row.items()} == pytest.approx(plain, rel=1e-6)


@pytest.mark.parametrize("spacing_mm", [(1, 1, 1), (0.7, 0.7, 3)])
def test_a_scan_on_another_grid_gives_what_pyradiomics_gives_once_it_is_resampled(monkeypatch, spacing_mm):
    monkeypatch.setattr("gbm_cds.mri.measurement.radiomics.SLAB_VOXELS", 20_000)
    scan = sitk.GetImageFromArray(np.random.default_rng(0).gamma(4, 50, (30, 40, 50)).astype(np.float32))
    scan.SetSpacing((1.7, 2.1, 2.3))
    voxels = np.zeros((20, 70, 80), np.uint8)
    voxels[8:12, 30:40, 35:44] = 1
    mask = sitk.GetImageFromArray(voxels)
    mask.SetSpacing(spacing_mm)
    plain = RadiomicsFeatureExtractor(**PAPER_SETTINGS).execute(sitk.Resample(scan, mask), mask)
    expected = {f"t2_{name}": float(np.real(value)) for name, value in plain.items() if name.startswith("original")}
    actual = extract_radiomic_features({"t2": scan}, mask)
    assert list(actual) == list(expected)
    assert actual == pytest.approx(expected, rel=1e-6)
