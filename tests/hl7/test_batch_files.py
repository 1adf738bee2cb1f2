import pytest

from gbm_cds.cli.message_check import print_messages
from gbm_cds.config.site import Site
from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.hl7.batch_files import split_messages
from tests.support.hl7_feed import (
    GLIOBLASTOMA,
    build_message,
    build_mgmt_result,
    build_obx,
    build_pathology_report,
    build_pid,
    build_result,
    build_test_chart,
)

TWO_MESSAGES = build_pathology_report() + build_mgmt_result("Methylated")


@pytest.mark.parametrize(
    "content",
    [
        TWO_MESSAGES.replace(b"\r", b"\n"),
        b"\xef\xbb\xbf" + TWO_MESSAGES.replace(b"\r", b"\r\n"),
        TWO_MESSAGES.decode().encode("utf-16"),
        b"FHS|^~\\&\rBHS|^~\\&\r" + TWO_MESSAGES + b"BTS|2\rFTS|1\r",
        b"\x0b" + build_pathology_report() + b"\x1c\r\x0b" + build_mgmt_result("Methylated") + b"\x1c\r",
        TWO_MESSAGES.translate(bytes.maketrans(b"|^", b"!@")),
        TWO_MESSAGES.replace(b"OBR|", b"ZPI|local\rOBR|"),
        TWO_MESSAGES.replace(b"2.5.1", b"2.3"),
        TWO_MESSAGES.replace(b"2.5.1", b"2.8").replace(b"^~\\&", b"^~\\&#"),
    ],
)
def test_files_are_read_as_engines_save_them(content):
    values = build_test_chart(*split_messages(content)).values
    assert (values["idh"], values["mgmt"]) == ("wildtype", "methylated")


@pytest.mark.parametrize(
    ("declared", "codec", "name"),
    [
        ("8859/1", "latin-1", "Müller"),
        ("8859/2", "iso8859-2", "Dvořák"),
        ("UNICODE UTF-8", "utf-8", "山田"),
        ("ISO-8859-1", "latin-1", "Müller"),
        ("Windows-1252", "cp1252", "Šimek"),
        ("", "utf-8", "Müller"),
    ],
)
def test_the_character_set_is_that_of_msh_18(declared, codec, name):
    raw = build_message("ADT^A08", person=build_pid(f5=f"SIMULATED^{name}"), tail=f"2.5.1||||||{declared}")
    assert build_test_chart(raw.decode().encode(codec)).patient.name == f"SIMULATED^{name}"


@pytest.mark.parametrize("line_break", ["\\.br\\", "~", "\\X0D0A\\", "\n"])
def test_every_kind_of_line_break_in_a_text_is_read(line_break):
    text = f"\\H\\Clinical history:\\N\\{line_break}IDH-mutant?{line_break}Diagnosis:{line_break}{GLIOBLASTOMA}"
    assert build_test_chart(build_result("SURG", build_obx("R^Report", text, "FT"))).values["idh"] == "wildtype"


def test_check_shows_each_fact_with_its_rule_and_what_is_left_for_review(tmp_path, capsys):
    (path := tmp_path / "feed.hl7").write_bytes(
        build_pathology_report() + build_mgmt_result("12%") + build_pathology_report(processing="T")
    )
    print_messages(path, Site())
    shown = capsys.readouterr().out
    assert "idh = wildtype (2026-03-02, specimen S26-1, final) by wording.markers.idh" in shown
    assert "for review: MGMT promoter methylation: 12%" in shown
    assert "not used: MSH-11 marks it as a test message" in shown


@pytest.mark.parametrize(("content", "cause"), [(b"", "holds no HL7 message"), (b"id,age\n", "MSH segment")])
def test_check_refuses_a_file_that_is_not_hl7(tmp_path, content, cause):
    (path := tmp_path / "feed.hl7").write_bytes(content)
    with pytest.raises(InvalidInputError, match=cause):
        print_messages(path, Site())


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"89243-0"', '"71190-5"', "check digit"),
        ('"UTC"', '"Mars"', "not a time zone"),
        ("names = 'BRAF'", "names = 'BRAF('", "not a regular expression"),
        ('fact = "tert"', 'fact = "tart"', "not a fact"),
    ],
)
def test_a_mistake_in_the_rules_is_named(tmp_path, old, new, cause):
    (tmp_path / "rules").mkdir()
    (tmp_path / "rules/hl7.toml").write_text(
        Site().get_path("rules/hl7.toml").read_text("utf-8").replace(old, new), "utf-8"
    )
    with pytest.raises(InvalidInputError, match=cause):
        print_messages(tmp_path, Site(tmp_path))
