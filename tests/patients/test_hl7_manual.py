"""docs/hl7.md says what the code does."""

import re

from gbm_cds.cli.message_check import print_messages
from gbm_cds.config.site import Site
from gbm_cds.hl7.acknowledgement import ReceiveStatus
from gbm_cds.hl7.charsets import CODECS
from gbm_cds.patients.hl7_mapping.entries import MERGE_EVENTS
from gbm_cds.patients.hl7_mapping.envelope import MESSAGE_TYPES
from gbm_cds.patients.hl7_mapping.vital_status import CONTACT_EVENTS
from tests.support.hl7_feed import RULES
from tests.support.requirements import REPOSITORY

MANUAL = (REPOSITORY / "docs/hl7.md").read_text("utf-8")


def read_table(first_headings):
    lines = MANUAL.split(f"\n| {first_headings} |")[1].split("\n\n")[0].splitlines()[2:]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


def extract_codes(cell):
    return set(re.findall("`(.+?)`", cell))


def read_example(language):
    return MANUAL.split(f"```{language}\n")[1].split("```")[0]


def test_the_types_events_and_character_sets_are_the_codes():
    assert extract_codes(" ".join(row[0] for row in read_table("Types"))) == {*MESSAGE_TYPES}
    assert [extract_codes(row[1]) for row in read_table("Meaning")] == [{*MERGE_EVENTS}, {*CONTACT_EVENTS}]
    assert extract_codes(read_table("Field | Character sets")[0][1]) == {*CODECS}


def test_the_limits_and_acknowledgements_are_the_codes():
    assert {name.strip("`"): float(value) for name, value, _ in read_table("Limit")} == dict(RULES.limits)
    listed = {
        name.upper().replace(" ", "_"): (original[1:3], enhanced[1:3])
        for name, original, enhanced, _ in read_table("Outcome")
    }
    assert listed == {outcome.name: outcome.value[:2] for outcome in ReceiveStatus}


def test_the_example_mapping_prints_what_is_shown(tmp_path, capsys):
    (tmp_path / "rules").mkdir()
    (tmp_path / "rules/hl7.toml").write_text(Site().read_text("rules/hl7.toml") + read_example("toml"), "utf-8")
    (tmp_path / "feed.hl7").write_text(read_example("hl7"))
    print_messages(tmp_path / "feed.hl7", Site(tmp_path))
    assert capsys.readouterr().out == read_example("text")
