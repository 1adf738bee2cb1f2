import re
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest
import SimpleITK as sitk

import gbm_cds
from gbm_cds.demo import hl7_messages
from gbm_cds.spreadsheets.frame_writer import write_frame
from gbm_cds.store.study_lookup import find_study
from tests.prognosis.helpers import run_command
from tests.support import scans
from tests.support.released_site import ACCESSIONS, extract_released_site
from tests.support.requirements import REPOSITORY
from tests.support.service import get_finding


def write_example_inputs(directory):
    visit = scans.create_visit()
    scans.write_series(visit, directory / "study")
    diagnosis = "Glioblastoma, IDH-wildtype, CNS WHO grade 4."
    (directory / "pathology.hl7").write_bytes(
        hl7_messages.build_pathology_message(visit.patient, scans.TODAY, diagnosis)
    )
    (directory / "nifti").mkdir()
    flair = sitk.GetImageFromArray(np.random.default_rng(0).normal(100, 10, (20, 20, 20)))
    mask = np.zeros((20, 20, 20), np.uint8)
    mask[5:15, 5:15, 5:15] = 1
    sitk.WriteImage(flair, directory / "nifti/flair.nii.gz")
    sitk.WriteImage(sitk.GetImageFromArray(mask), directory / "nifti/seg.nii.gz")
    rng = np.random.default_rng(0)
    age = rng.integers(40, 80, 200)
    days = rng.exponential(500 * np.exp(-0.05 * (age - 60))).round()
    cohort = {"age": age, "grade": 4, "idh": "wildtype", "hospital": np.arange(200) % 2, "survival_days": days}
    pd.DataFrame(cohort | {"dead": "yes"}).to_csv(directory / "cohort.csv", index=False)
    extract_released_site(directory / "site")


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    write_example_inputs(tmp_path)
    monkeypatch.chdir(tmp_path)
    variables = {}
    for example in re.findall(
        r"```python\n(.*?)```", (REPOSITORY / "docs/python-api.md").read_text("utf-8"), re.DOTALL
    ):
        exec(example, variables)
    report = variables["report"]
    assert isinstance(report, gbm_cds.Report) and (tmp_path / "results/findings.json").is_file()
    assert get_finding(report, "tumour_volume").value == pytest.approx(scans.compute_true_volume_ml(), rel=0.25)
    younger_months, older_months = variables["prognoses"]["median_survival"]
    assert younger_months > older_months > 0
    assert variables["features"]["flair_original_shape_VoxelVolume"].tolist() == [1000]
    assert variables["result"].card.performance[0].value > 0.6 and not variables["result"].model.in_service
    assert (variables["latest"].facts["mgmt"], len(variables["studies"])) == ("methylated", 4)


def test_importing_the_package_loads_no_numerical_library():
    code = "import sys, gbm_cds; sys.exit(bool({'numpy', 'pydantic'} & sys.modules.keys()))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_dataframe_and_its_file_give_the_same_prognoses(tmp_path):
    patients = pd.DataFrame({"age": [60, 12, 40], "grade": [4, 4, None], "idh": ["wildtype", "wildtype", None]})
    patients.loc[3] = None
    patients.loc[4] = [35, 2, "mutant"]
    patients.index = list("abcde")
    predicted = gbm_cds.predict_table(patients)
    assert predicted["survival_1_year"].notna().to_dict() == {"a": True, "b": False, "c": False, "d": False, "e": True}
    assert "under 18" in predicted["median_survival_note"]["b"]
    patients.dropna(how="all").to_csv(tmp_path / "patients.csv", index=False)
    from_file = gbm_cds.predict_table(tmp_path / "patients.csv")
    assert from_file["survival_1_year"].dropna().tolist() == predicted["survival_1_year"].dropna().tolist()


@pytest.mark.parametrize("function", ["analyse_paths", "predict_table", "extract_features", "open_site"])
def test_a_missing_path_is_invalid_input(tmp_path, function):
    with pytest.raises(gbm_cds.InvalidInputError, match="absent"):
        getattr(gbm_cds, function)(tmp_path / "absent")


@pytest.mark.parametrize(
    ("suffix", "read_table"), [(".csv", pd.read_csv), (".xlsx", pd.read_excel), (".parquet", pd.read_parquet)]
)
def test_export_writes_each_study_with_its_current_report(tmp_path, suffix, read_table):
    site = extract_released_site(tmp_path / "site")
    run_command("export", site, "--out", tmp_path / f"studies{suffix}")
    table = read_table(tmp_path / f"studies{suffix}").set_index("accession")
    report = gbm_cds.open_site(site).list_reports("OLD2-MR2")[-1]
    assert sorted(table.index) == list(ACCESSIONS)
    assert table.loc["OLD2-MR2", ["patient_id", "idh", "karnofsky"]].tolist() == ["SIM-OLD-2", "mutant", 90]
    assert table.loc["OLD2-MR2", "tumour_volume"] == pytest.approx(get_finding(report, "tumour_volume").value)


def test_a_pseudonymised_export_holds_no_identifier_or_date_and_a_withdrawn_study_no_result(tmp_path):
    site = gbm_cds.open_site(extract_released_site(tmp_path / "site"))
    table = site.export_studies(pseudonymise=True)
    assert not re.search(r"SIM|OLD|20\d\d-\d\d|1\.2\.826", table.to_csv())
    assert table["study_day"].tolist() == [0, 0, 365, 3] and table["patient"].nunique() == 2
    assert table.equals(site.export_studies(pseudonymise=True))
    site.store.studies.request_withdrawal(find_study(site.store, "OLD2-MR2").uid, "Misfiled.", "test")
    withdrawn = site.export_studies().set_index("accession").loc["OLD2-MR2"]
    assert withdrawn[["tumour_volume", "measured_whole_ml", "idh"]].isna().all()


def test_exported_text_is_never_a_formula(tmp_path):
    frame = pd.DataFrame({"patient_id": ["=1+1", "a\x01"], "change": [-2.5, None]})
    write_frame(frame, tmp_path / "table.xlsx")
    write_frame(frame, tmp_path / "table.csv")
    cell = openpyxl.load_workbook(tmp_path / "table.xlsx").active["A2"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")
    assert (tmp_path / "table.csv").read_text().splitlines()[1] == "'=1+1,-2.5"
