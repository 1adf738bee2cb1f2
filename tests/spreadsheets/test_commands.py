import csv

import pandas as pd
import pytest

from gbm_cds.config.site import Site
from gbm_cds.domain.facts import Fact
from gbm_cds.domain.patient import Patient
from gbm_cds.patients.chart_builder import MANUAL_ENTRY_RULE
from gbm_cds.store.store import Store
from tests.prognosis.helpers import get_findings
from tests.support.command import run_cli, run_refused_command

NORMALIZED_ROWS = [
    {"age": 61.5, "sex": "female", "grade": 4, "idh": "wildtype", "mgmt": "unmethylated"},
    {"age": 40, "sex": "male", "grade": 3, "idh": "mutant", "mgmt": "methylated"},
    {"age": 12, "sex": "male", "grade": 4, "idh": "wildtype", "mgmt": "methylated"},
    {"age": 75, "sex": "male", "grade": 4, "idh": "wildtype"},
    {"age": 33, "sex": "female", "grade": 2, "idh": "mutant"},
]
FREE_TEXT_CSV = """Age;Gender;WHO grade;IDH;MGMT
61,5;F;WHO IV;Wildtype;un-methylated
40;M;WHO III;Mutant;Methylated
12;M;IV;WT;meth
75;M;4;wild type;NA
33;F;II;IDH1 R132H;
"""


def run_predict(table):
    result = run_cli("predict", table, "--out", out := table.with_name("out.csv"))
    assert result.returncode == 0, result.stderr
    with out.open(newline="", encoding="utf-8") as file:
        return [*csv.DictReader(file)]


@pytest.mark.parametrize("name", ["typed.csv", "tidy.xlsx"])
def test_each_row_gets_what_the_patient_would_get_in_a_report(tmp_path, name):
    (tmp_path / "typed.csv").write_text(FREE_TEXT_CSV)
    pd.DataFrame(NORMALIZED_ROWS).to_excel(tmp_path / "tidy.xlsx", index=False)
    rows = run_predict(tmp_path / name)
    assert [bool(row["long_survival_clinical"]) for row in rows] == [True, False, False, True, False]
    for row, facts in zip(rows, NORMALIZED_ROWS, strict=True):
        for name, finding in get_findings(facts).items():
            cells = [row[name + suffix] for suffix in ("", "_low", "_high")]
            if finding.abstained:
                assert (cells, row[f"{name}_note"]) == ([""] * 3, f"Not given. {finding.abstained}")
            else:
                assert [*map(float, cells)] == [finding.value, *finding.interval]
                assert row[f"{name}_note"].endswith(f"Without {', '.join(finding.missing)}.")


def test_copied_cells_survive_and_none_can_run_as_a_formula(tmp_path):
    cells = ["=1+1", "@SUM(A1)", "-2+3", "-2.5", 'a "b", c\nd', "山田"]
    pd.DataFrame({"=note": cells, "age": 60, "grade": 4, "idh": "WT"}).to_csv(tmp_path / "table.csv", index=False)
    assert [row["'=note"] for row in run_predict(tmp_path / "table.csv")] == ["'=1+1", "'@SUM(A1)", "'-2+3", *cells[3:]]


@pytest.mark.parametrize(
    ("text", "out", "cause"),
    [
        ("age\n60", "table.csv", "would overwrite"),
        ("age\n", "out.csv", "no patients"),
        ("age,survival_5_years\n60,1", "out.csv", "already has a column named survival_5_years"),
    ],
)
def test_predict_refuses_and_writes_nothing(tmp_path, text, out, cause):
    (table := tmp_path / "table.csv").write_text(text)
    assert cause in run_refused_command("predict", table, "--out", tmp_path / out)
    assert [*tmp_path.iterdir()] == [table] and table.read_text() == text


def get_entered_facts(store, *ids):
    return {(patient.id, fact.name): fact.value for patient, fact in store.entered_facts.list_facts(ids)}


def test_imported_facts_are_stored_but_never_over_a_correction_by_hand(tmp_path):
    store = Store(Site.create(tmp_path / "site").root)
    correction = Fact(name="idh", value="mutant", status="corrected", rule=MANUAL_ENTRY_RULE)
    store.entered_facts.save_facts([(Patient(id="007"), correction)], "a test")
    (table := tmp_path / "table.csv").write_text("MRN,IDH,KPS,MGMT result\n007,WT,80,x\nSIMU\u0308,WT,,\n", "utf-8")
    output = run_cli("import-facts", table, "--site", tmp_path / "site").stdout
    assert get_entered_facts(store, "007", "SIMÜ") == {
        ("007", "idh"): "mutant",
        ("007", "karnofsky"): 80,
        ("SIMÜ", "idh"): "wildtype",
    }
    assert "Passed over 1" in output and "Not read as facts: MGMT result" in output


def test_one_bad_row_stops_the_whole_import(tmp_path):
    store = Store(Site.create(tmp_path / "site").root)
    (table := tmp_path / "table.csv").write_text("patient_id,idh\nSIM1,WT\nSIM1,mutant\n")
    assert "lines 2, 3" in run_refused_command("import-facts", table, "--site", tmp_path / "site")
    assert get_entered_facts(store, "SIM1") == {}


def test_rows_with_an_event_date_are_imported_as_events_of_one_patient(tmp_path):
    store = Store(Site.create(tmp_path / "site").root)
    rows = (
        "patient_id,event_date,KPS,drug_start\nSIM1,,90,\nSIM1,2026-06-08,80,temozolomide\nSIM1,2026-11-09,,lomustine\n"
    )
    (table := tmp_path / "table.csv").write_text(rows)
    assert "4 facts of 1 patients" in run_cli("import-facts", table, "--site", tmp_path / "site").stdout
    assert [fact.entry_key for _, fact in store.entered_facts.list_facts(["SIM1"])] == [
        "drug_start 2026-06-08 temozolomide",
        "drug_start 2026-11-09 lomustine",
        "karnofsky",
        "karnofsky 2026-06-08",
    ]
