import csv
import re
import shlex

import numpy as np
import pandas as pd
import pytest

from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.spreadsheets.facts import FACT_COLUMNS, parse_facts
from gbm_cds.spreadsheets.identifiers import parse_patient_ids
from gbm_cds.spreadsheets.mapping import TableMapping
from gbm_cds.spreadsheets.radiomics import parse_patients
from gbm_cds.spreadsheets.suggestions import suggest_options
from gbm_cds.spreadsheets.table import read_table
from tests.support.command import run_cli, run_refused_command
from tests.support.requirements import REPOSITORY, require_shared_data

MANUAL = (REPOSITORY / "docs/tables.md").read_text("utf-8")
CODED_CSV = "Years,Marker,Note\n61,0,a\n40,1.0,b\n50,2,c\n"
CODED_OPTIONS = {
    "columns": ["age=years", "idh=Marker"],
    "values": ["idh:0=wildtype", "idh:1=mutant", "idh:2="],
    "constants": ["grade=4"],
}
CODED_FACTS = [
    {"age": 61, "grade": 4, "idh": "wildtype"},
    {"age": 40, "grade": 4, "idh": "mutant"},
    {"age": 50, "grade": 4},
]


@pytest.fixture
def read_csv(tmp_path):
    def read_text(text, columns=(), values=(), constants=(), encoding="utf-8"):
        (path := tmp_path / "table.csv").write_bytes(text.encode(encoding))
        mapping = TableMapping().add_options(None, encoding, columns, values, constants)
        return read_table(path, (*FACT_COLUMNS, "mrn"), mapping)

    return read_text


def read_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return [*csv.DictReader(file)]


def test_columns_codes_and_constants_are_mapped_and_the_source_cells_are_kept(read_csv):
    table = read_csv(CODED_CSV, **CODED_OPTIONS)
    assert parse_facts(table) == CODED_FACTS
    assert table.source_columns[1::2] == [["0", "1.0", "2"], ["4"] * 3]


def test_a_mapping_file_that_names_its_table_is_read_in_place_of_the_table(tmp_path):
    (tmp_path / "coded.csv").write_text(CODED_CSV)
    (path := tmp_path / "coded.toml").write_text(
        'table = "coded.csv"\ncolumns = { age = "Years", idh = "Marker" }\nconstants = { grade = 4 }\n'
        '[values.idh]\n0 = "wildtype"\n1 = "mutant"\n2 = ""\n'
    )
    assert parse_facts(read_table(path, FACT_COLUMNS)) == CODED_FACTS


def test_a_mapped_column_replaces_one_that_has_the_facts_name(read_csv):
    text = "KPS,Baseline\n50,90\n"
    assert parse_facts(read_csv(text, ["karnofsky=Baseline"])) == [{"karnofsky": 90}]
    assert parse_facts(read_csv(f"age,{text.replace('50', '61,50')}", ["karnofsky="])) == [{"age": 61}]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"columns": ["sex=Gendre"]}, "no column headed 'Gendre'"),
        ({"columns": ["grad=Note"]}, "did you mean grade"),
        ({"columns": ["sex"]}, "has no '='"),
        ({"values": ["idh=1"]}, "NAME:CELL=VALUE"),
        ({"values": ["idh:1=mutant"]}, "no column for idh"),
        ({"constants": ["age=50"]}, "has the column 'Age'"),
        ({"constants": ["grade=5"]}, "'grade' is '5'"),
    ],
)
def test_a_mapping_that_does_not_fit_is_refused(read_csv, options, cause):
    with pytest.raises(InvalidInputError, match=cause):
        parse_facts(read_csv("Age,Note\n61,a\n", **options))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named_as_the_cause_and_read_with_the_option(read_csv, tmp_path, encoding):
    assert read_csv("age,note\n61,Müller\n", encoding=encoding).get_column("note") == ["Müller"]
    with pytest.raises(InvalidInputError, match=r"not utf-8 text.*--encoding"):
        read_table(tmp_path / "table.csv", FACT_COLUMNS)


@pytest.mark.parametrize("name", ["klingon", "base64"])
def test_an_unknown_encoding_is_refused(name):
    with pytest.raises(InvalidInputError, match="is not an encoding"):
        TableMapping.from_fields({"encoding": name})


def test_every_bad_cell_is_listed_at_once(read_csv):
    table = read_csv("age,kps,idh,original_shape_Sphericity\n200,1,maybe,x\n61,80,maybe,0.5\nold,80,WT,0.5\n")
    with pytest.raises(InvalidInputError) as error:
        parse_patients(table)
    assert re.findall(r"lines? ([\d, ]+): '(\w+)' is '(\w+)'", str(error.value)) == [
        ("2", "age", "200"),
        ("4", "age", "old"),
        ("2, 3", "idh", "maybe"),
        ("2", "kps", "1"),
        ("2", "original_shape_Sphericity", "x"),
    ]


def test_idh_is_mutant_if_either_gene_is(read_csv):
    table = read_csv("IDH1,IDH2 status\nWT,WT\nR132H,WT\nWT,mutated\nWT,\n,WT\n")
    assert [facts.get("idh") for facts in parse_facts(table)] == ["wildtype", "mutant", "mutant", "wildtype", None]


def test_plain_pyradiomics_columns_are_features_under_their_own_names(read_csv):
    table = read_csv("age,diagnostics_Image-original_Mean,original_glcm_Idm,wavelet-LLH_firstorder_Mean\n61,7,0.5,2\n")
    assert parse_patients(table) == [{"age": 61, "original_glcm_idm": 0.5, "wavelet_llh_firstorder_mean": 2}]


@pytest.mark.parametrize("text", ["1.23457E+11", "123.0", "#REF!"])
def test_an_id_that_a_spreadsheet_reformatted_is_refused(read_csv, text):
    with pytest.raises(InvalidInputError, match=r"line 3: .* a reformatted number"):
        parse_patient_ids(read_csv(f"mrn,age\n007,61\n{text},40\n"), "mrn")


def test_suggestions_name_only_facts_that_lack_a_column_and_no_later_measurement(read_csv):
    table = read_csv("Age,Age group,Tumor grade code,Postoperative KPS,KPS at entry,MGMT index\n61,a,4,60,90,3\n")
    assert suggest_options(table) == ["--column 'grade=Tumor grade code'", "--column 'karnofsky=KPS at entry'"]


def test_a_table_that_gives_no_prognosis_for_lack_of_a_column_is_refused_with_a_suggestion(tmp_path):
    (table := tmp_path / "table.csv").write_text("Age,IDH,Tumor grade code\n61,WT,4\n")
    message = run_refused_command("predict", table, "--out", tmp_path / "out.csv")
    assert "none has grade" in message and "--column 'grade=Tumor grade code'" in message
    assert not (tmp_path / "out.csv").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("directory", "name", "row_count", "min_predicted_count"),
    [("rhuh", "RHUH-GBM.csv", 120, 108), ("lumiere", "patients.csv", 61, 40), ("mu_glioma_post", "MU-", 203, 178)],
)
def test_the_manuals_commands_give_prognoses_for_public_tables(
    tmp_path, monkeypatch, directory, name, row_count, min_predicted_count
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mu.toml").write_text(MANUAL.split("```toml\n")[1].split("```")[0])
    examples = MANUAL.split("### Public tables")[1].split("```sh\n")[1].split("```")[0].replace("\\\n", "")
    (command,) = (shlex.split(line) for line in examples.splitlines() if line.startswith(f"gbm-cds predict {name}"))
    command[2], command[4] = require_shared_data(f"tables/{directory}/{command[2]}"), tmp_path / "out.csv"
    result = run_cli(*command[1:])
    assert result.returncode == 0, result.stderr
    rows = read_rows(tmp_path / "out.csv")
    assert len(rows) == row_count
    predicted_count = sum(any(row[column] for column in row if column.endswith("_low")) for row in rows)
    assert predicted_count >= min_predicted_count
    assert f"{row_count - predicted_count} of {row_count} rows got no prognosis" in result.stdout


@pytest.mark.slow
def test_train_takes_a_mapping_file_and_plain_pyradiomics_and_counts_the_patients_left_out(tmp_path):
    rng = np.random.default_rng(0)
    sphericity = rng.uniform(0.4, 0.9, 160)
    cohort = {
        "Years": rng.integers(25, 70, 160),
        "IDH1": "mutant",
        "original_shape_Sphericity": sphericity,
        "OS": (rng.exponential(1500 * np.exp(8 * (sphericity - 0.65))) + 1).round(),
        "dead": ["yes"] * 153 + [""] * 7,
    }
    pd.DataFrame(cohort).to_csv(tmp_path / "simulated.csv", index=False)
    (mapping := tmp_path / "simulated.toml").write_text(
        'table = "simulated.csv"\ncolumns = { age = "Years", survival_days = "OS" }\nconstants = { grade = 2 }\n'
    )
    result = run_cli("train", "survival_radiomics", mapping, "--site", tmp_path / "site")
    assert result.returncode == 0, result.stderr
    assert "7 patients were left out:\n  7: There is no value for dead." in result.stdout
    (model_file,) = (path for path in (tmp_path / "site/models").rglob("*.json") if path.name != "card.json")
    assert "original_shape_sphericity" in model_file.read_text()
