import zipfile

import pytest
from openpyxl import Workbook

from gbm_cds.config.site import Site
from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.spreadsheets import workbook
from gbm_cds.spreadsheets.facts import FACT_COLUMNS, parse_facts
from gbm_cds.spreadsheets.mapping import TableMapping
from gbm_cds.spreadsheets.table import read_table
from gbm_cds.store.store import Store
from tests.spreadsheets.test_commands import get_entered_facts
from tests.support.command import run_cli


def write_workbook(path, sheets, number_format=None, hidden=()):
    """number_format applies to column A below the header."""
    book = Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
        for cell in sheet["A"][1:] if number_format else ():
            cell.number_format = number_format
    book.save(path)
    return path


def test_import_files_every_sheet_under_the_mrn_that_excel_shows(tmp_path):
    store = Store(Site.create(tmp_path / "site").root)
    sheets = {"2025": [["MRN", "IDH"], [123, "WT"]], "2026": [["MRN", "IDH"], [4567, "mutant"]]}
    result = run_cli("import-facts", write_workbook(tmp_path / "a.xlsx", sheets, "00000"), "--site", tmp_path / "site")
    assert result.returncode == 0, result.stderr
    assert get_entered_facts(store, "00123", "04567", "123", "4567") == {
        ("00123", "idh"): "wildtype",
        ("04567", "idh"): "mutant",
    }


@pytest.mark.parametrize(
    ("number_format", "value", "expected"),
    [
        ("00000", 123, "00123"),
        ("00000", 1234567, "1234567"),
        ("000\\-00\\-0000", 123456, "000-12-3456"),
        ("00-000", 123, "00-123"),
        ('"MR"000000', 123, "MR000123"),
        ("[$-409]00000;@", 123, "00123"),
        ("General", 123, "123"),
        ("#,##0", 1234, "1234"),
        ("0.00", 61, "61"),
        ("00", 61.5, "61.5"),
        ('0"%"', 80, "80"),
        ("0%", 0.8, "80%"),
    ],
)
def test_a_number_is_read_with_the_padding_and_prefix_of_its_format(tmp_path, number_format, value, expected):
    path = write_workbook(tmp_path / "a.xlsx", {"A": [["mrn"], [value]]}, number_format)
    assert read_table(path, ["mrn"]).get_column("mrn") == [expected]


def test_sheets_are_joined_by_column_name_and_a_bad_cell_names_its_sheet(tmp_path):
    sheets = {"A": [["age", "sex"], [61, "F"]], "B": [["Title"], ["note", "Sex", "Age"], ["x", "M", 40]]}
    table = read_table(write_workbook(tmp_path / "a.xlsx", sheets), FACT_COLUMNS)
    assert parse_facts(table) == [{"age": 61, "sex": "female"}, {"age": 40, "sex": "male"}]
    assert table.get_column("note") == ["", "x"]
    sheets["B"].append(["", "M", 400])
    with pytest.raises(InvalidInputError, match="line 4 of sheet 'B'"):
        parse_facts(read_table(write_workbook(tmp_path / "a.xlsx", sheets), FACT_COLUMNS))


def test_a_sheet_of_patients_with_other_columns_is_never_dropped_silently(tmp_path):
    sheets = {"A": [["age", "sex", "idh"], [61, "F", "WT"]], "B": [["age", "kps"], [40, 90]]}
    path = write_workbook(tmp_path / "a.xlsx", sheets)
    with pytest.raises(InvalidInputError, match="'A' and 'B' both hold patients"):
        read_table(path, FACT_COLUMNS)
    assert parse_facts(read_table(path, FACT_COLUMNS, TableMapping(sheet="B"))) == [{"age": 40, "karnofsky": 90}]
    with pytest.raises(InvalidInputError, match="choose one of 'A', 'B'"):
        read_table(path, FACT_COLUMNS, TableMapping(sheet="C"))


def test_a_hidden_sheet_is_read_only_by_name(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", {"A": [["age"], [61]], "Old": [["age"], [16]]}, hidden=["Old"])
    assert read_table(path, ["age"]).get_column("age") == ["61"]
    assert read_table(path, ["age"], TableMapping(sheet="Old")).get_column("age") == ["16"]


def test_a_workbook_that_inflates_past_the_limit_is_refused_before_it_is_parsed(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", {"A": [["age"], [61]]})
    archive = zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED, compresslevel=1)
    with archive, archive.open("xl/sharedStrings2.xml", "w") as member:
        for _ in range(257):
            member.write(bytes(2**20))
    with pytest.raises(InvalidInputError, match="inflates to 257 MiB"):
        read_table(path, ["age"])


def test_cells_in_the_last_column_count_towards_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "MAX_CELL_COUNT", 20_000)
    path = write_workbook(tmp_path / "a.xlsx", {"A": [["age"], {"XFD": 1}, {"XFD": 1}]})
    with pytest.raises(InvalidInputError, match="more than 20,000 cells"):
        read_table(path, ["age"])
