import subprocess
import sys

from tests.support.requirements import REPOSITORY

NEW_MODULE = """
from gbm_cds.domain.fact_definition import FactDefinition

DEFINITIONS = (FactDefinition("atrx", "ATRX", ("lost", "retained"), scope="specimen", column_aliases=("atrx_ihc",)),)
"""
# A new interpreter, in which the package of definitions has one more module.
PROGRAM = """
import sys
from datetime import UTC, datetime
from pathlib import Path

from gbm_cds.domain import fact_definitions

directory = Path(sys.argv[1])
fact_definitions.__path__.append(str(directory))

from gbm_cds.config.site import Site
from gbm_cds.patients.fact_entry import create_entered_fact
from gbm_cds.reports.document.summary import render_summary
from gbm_cds.spreadsheets.facts import FACT_COLUMNS, parse_facts
from gbm_cds.spreadsheets.table import read_table
from gbm_cds.config.loader import load_configuration
from gbm_cds.domain.analysis import Analysis, Case
from gbm_cds.domain.images import Study
from gbm_cds.pipeline.assessment import assess_case
from tests.support.hl7_feed import build_test_chart

(values,) = parse_facts(read_table(directory / "patients.csv", FACT_COLUMNS))
chart = build_test_chart(imported=[create_entered_fact(name, value, "", "table") for name, value in values.items()])
case = Case(analysis=Analysis(study=Study(uid="", patient=chart.patient)), chart=chart)
configuration = load_configuration(Site())
print(render_summary(assess_case(case, configuration.rules, datetime.now(UTC)), configuration.summary_template))
"""


def test_a_new_fact_is_one_module_and_goes_from_a_table_to_a_report(tmp_path):
    (tmp_path / "atrx.py").write_text(NEW_MODULE)
    (tmp_path / "patients.csv").write_text("age,ATRX IHC\n40,Lost\n")
    result = subprocess.run([sys.executable, "-c", PROGRAM, tmp_path], capture_output=True, text=True, cwd=REPOSITORY)
    assert "ATRX: lost (imported)" in result.stdout, result.stderr
