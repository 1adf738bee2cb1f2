import re
from datetime import datetime

import pytest
from openpyxl import Workbook

from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.domain.facts import FACT_DEFINITIONS
from gbm_cds.spreadsheets.facts import FACT_COLUMNS, parse_facts
from gbm_cds.spreadsheets.table import read_table
from tests.support.requirements import REPOSITORY


@pytest.fixture
def read_facts(tmp_path):
    def parse_text(text):
        (path := tmp_path / "table.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return parse_facts(read_table(path, FACT_COLUMNS))

    return parse_text


@pytest.mark.parametrize(
    ("heading", "cell", "facts"),
    [
        ("WHO Grade", "WHO III", {"grade": 3}),
        ("grade", "G2", {"grade": 2}),
        ("grade", "4.0", {"grade": 4}),
        ("IDH status", "Wildtype", {"idh": "wildtype"}),
        ("IDH", "IDH1 p.R132H", {"idh": "mutant"}),
        ("IDH mutation", "no", {"idh": "wildtype"}),
        ("Gender", "F", {"sex": "female"}),
        ("MGMT", "un-methylated", {"mgmt": "unmethylated"}),
        ("MGMT methylation", "Positive", {"mgmt": "methylated"}),
        ("1p/19q", "Non-codel", {"codeletion_1p19q": "intact"}),
        ("KPS", "80%", {"karnofsky": 80}),
        ("EOR", "GTR", {"resection": "gross_total"}),
        ("Age (years)", "61 y", {"age": 61}),
        ("Vital status", "Deceased", {"dead": "yes"}),
        ("Date of diagnosis", "14.03.2024", {"diagnosis_date": "2024-03-14"}),
        ("diagnosis_date", "2024-03", {"diagnosis_date": "2024-03"}),
        (
            "Histology",
            "Glioblastoma, IDH-wildtype, grade 4",
            {"diagnosis": "glioblastoma", "idh": "wildtype", "grade": 4},
        ),
        ("mgmt", "[Not Available]", {}),
        ("age", "n/a", {}),
    ],
)
def test_cells_are_read_as_people_type_them(read_facts, heading, cell, facts):
    assert read_facts(f'id,{heading}\n1,"{cell}"\n') == [facts]


@pytest.mark.parametrize(
    ("heading", "cell", "advice"),
    [
        ("mgmt", "positive", "write methylated"),  # of the immunostain, it would mean the opposite
        ("idh", "negative", "write mutant, wildtype"),
        ("idh", "mutant?", "write mutant, wildtype"),
        ("grade", "II-III", "write 1, 2, 3, 4"),
        ("karnofsky", "1", "a multiple of 5"),
        ("age", "22000", "from 0 to 120"),
        ("age", "#DIV/0!", "one number"),
        ("surgery_date", "02/03/2024", "could be 2024-02-03 or 2024-03-02"),
        ("surgery_date", "45365", "year-month-day"),
    ],
)
def test_a_doubtful_cell_is_refused_with_its_line_and_what_to_write(read_facts, heading, cell, advice):
    with pytest.raises(InvalidInputError, match=f"line 3: '{heading}' is .*{advice}"):
        read_facts(f"id,{heading}\n1,\n2,{cell}\n")


@pytest.mark.parametrize(
    "text",
    [
        "age;sex\r\n61,5;F\r\n",
        "age\tsex\r61.5\tF",
        "\ufeffAGE , Sex,\n 61.5, f,\n\n,,\n",
        "sep=;\nSimulated patients\n\nage;sex\n61,5;F\n",
        "age,sex\n-,-\n61.5,F\0\nage,sex\n",
    ],
)
def test_files_are_read_as_spreadsheets_save_them(read_facts, text):
    assert read_facts(text) == [{"age": 61.5, "sex": "female"}]


def test_one_date_settles_the_order_of_day_and_month_for_its_column(read_facts):
    assert read_facts("surgery_date\n02/03/2024\n25/03/2024")[0] == {"surgery_date": "2024-03-02"}
    assert read_facts("surgery_date\n02/03/2024\n03/25/2024")[0] == {"surgery_date": "2024-02-03"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no header row"),
        ("age,note\n61,Müller".encode("cp1252"), "save it as 'CSV UTF-8'"),
        ("age,Age\n61,62", "two columns are named age"),
        ("age,sex\n61,5,F", "3 cells under 2 column names"),
        ('age,sex\n61,"F', "quotation marks"),
        ('diagnosis,idh\n"Astrocytoma, IDH-mutant",wildtype', "but idh is wildtype"),
    ],
)
def test_a_table_that_cannot_be_read_is_refused_with_the_cause(read_facts, text, cause):
    with pytest.raises(InvalidInputError, match=cause):
        read_facts(text)


def test_a_workbook_is_read_from_the_sheet_with_the_facts_and_as_its_cells_are_shown(tmp_path):
    workbook = Workbook()
    workbook.active.append(["Simulated patients"])
    sheet = workbook.create_sheet()
    sheet.append(["Age", "Ki-67", "Date of surgery"])
    sheet.append([61, 0.15, datetime(2024, 3, 2, 9)])
    sheet["B2"].number_format = "0%"
    workbook.save(path := tmp_path / "table.xlsx")
    assert parse_facts(read_table(path, FACT_COLUMNS)) == [{"age": 61, "ki67": 15, "surgery_date": "2024-03-02"}]


def test_text_under_the_name_of_a_workbook_is_refused(tmp_path):
    (path := tmp_path / "table.xlsx").write_text("age\n61")
    with pytest.raises(InvalidInputError, match="not a readable xlsx"):
        read_table(path, FACT_COLUMNS)


def test_the_manual_lists_every_fact_and_only_spellings_that_are_read(read_facts):
    manual = (REPOSITORY / "docs/tables.md").read_text("utf-8")
    lines = manual.split("## Facts\n\n")[1].split("\n\n")[0].splitlines()[2:]
    rows = [[re.findall("`(.+?)`", cell) for cell in line.split("|")[1:-1]] for line in lines]
    listed = {name: tuple(values) for names, values, _, _ in rows for name in names}
    assert listed == {name: kind.choices for name, kind in FACT_DEFINITIONS.items()}
    for names, _, headings, spellings in rows:
        for name in names:
            for heading in (name, *headings):
                cells = "\n".join(f'"{cell}"' for cell in spellings)
                assert [name in facts for facts in read_facts(f"{heading}\n{cells}")] == [True] * len(spellings)
    assert [len(facts) for facts in read_facts(manual.split("```csv\n")[1].split("```")[0])] == [7, 6]
