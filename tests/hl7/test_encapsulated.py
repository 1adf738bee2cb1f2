import base64
import io
import time

import pytest
import typst
from pypdf import PdfWriter

from gbm_cds.hl7.message import parse_message
from gbm_cds.patients.stored_messages import delete_irrelevant_messages, save_message
from gbm_cds.store.store import Store
from gbm_cds.training.datasets.site_patients import iterate_glioma_patients
from tests.support.command import run_cli
from tests.support.hl7_feed import PATIENT, RULES, build_obx, build_result, build_test_chart
from tests.support.requirements import require_shared_data

DIAGNOSIS = "Glioblastoma, IDH-wildtype, CNS WHO grade 4."
FACTS = {"diagnosis": "glioblastoma", "idh": "wildtype", "grade": 4}
HTML = (
    "<html><style>p {color: red}</style><h2>Clinical history</h2><p>Oligodendroglioma?</p><h2>Diagnosis</h2>"
    "<p><b>Glio</b>blastoma, IDH&#8209;wildtype, CNS&nbsp;WHO grade 4.</p></html>"
)
RTF = (
    r"{\rtf1\ansi{\fonttbl{\f0 Astrocytoma;}}\b Diagnosis:\b0\par Glioblastoma, IDH\'96wildtype, CNS WHO grade 4.\par}"
)


def encode_field(content, subtype, media_type="Application"):
    return f"^{media_type}^{subtype}^Base64^{base64.b64encode(content).decode()}"


def build_report(*fields, title="SURG^Surgical pathology", code="22637-3^Final diagnosis^LN", kind="ED"):
    return build_result(title, *(build_obx(code, field, kind) for field in fields))


def get_facts(*messages):
    values = build_test_chart(*messages).values
    return {name: values[name] for name in FACTS if name in values}


def write_blank_pdf(page_count):
    writer, file = PdfWriter(), io.BytesIO()
    for _ in range(page_count):
        writer.add_blank_page(100, 100)
    writer.write(file)
    return file.getvalue()


@pytest.fixture(scope="module")
def pdf():
    source = f"#set page(width: 7cm)\n= Clinical history\nAstrocytoma on imaging.\n= Diagnosis\n{DIAGNOSIS}"
    return typst.compile(source.encode(), ignore_system_fonts=True)


@pytest.mark.parametrize(
    "field",
    [
        encode_field(DIAGNOSIS.encode(), "plain", "TEXT"),
        f"^TEXT^^A^Diagnosis:\\.br\\{DIAGNOSIS}",
        f"^TEXT^^Hex^{DIAGNOSIS.encode().hex()}",
        encode_field(HTML.encode(), "HTML", "TEXT"),
        encode_field(RTF.encode(), "RTF"),
    ],
    ids=["base64", "unencoded", "hex", "html", "rtf"],
)
def test_a_report_inside_an_ed_observation_is_read(field):
    assert get_facts(build_report(field)) == FACTS


def test_a_pdf_is_read_whole_or_cut_across_segments(pdf):
    assert get_facts(build_report(encode_field(pdf, "PDF"))) == FACTS
    pieces = [encode_field(pdf[start : start + 1000], "PDF") for start in range(0, len(pdf), 1000)]
    assert get_facts(build_report(*pieces)) == FACTS


@pytest.mark.parametrize(
    ("field", "reason"),
    [
        (encode_field(b"%PDF-1.4 x", "PDF"), "the PDF is damaged"),
        (encode_field(write_blank_pdf(1), "PDF"), "may be a scanned image"),
        (encode_field(write_blank_pdf(51), "PDF"), "more than 50 pages"),
        (encode_field(b"\xff\xd8\xff", "JPEG", "IM"), "not a text, RTF, HTML or PDF document"),
        (encode_field("Müller".encode("cp1252"), "plain", "TEXT"), "not in the message's character set"),
        (encode_field(b"<s>Glioblastoma</s>", "HTML", "TEXT"), "struck-out text"),
        (encode_field(rb"{\rtf1 {\strike Glioblastoma}}", "RTF"), "struck-out text"),
        ("^TEXT^^Hex^XYZ", "not valid hex"),
    ],
    ids=range(8),
)
def test_a_document_that_cannot_be_read_is_listed_for_review(field, reason):
    chart = build_test_chart(build_report(field))
    (entry,) = chart.review
    assert reason in entry and "diagnosis" not in chart.values


def test_a_link_to_a_report_is_listed_for_review():
    (entry,) = build_test_chart(build_report("reports/1.pdf^LIS^Application^PDF", kind="RP")).review
    assert "only points to it" in entry


def test_an_unreadable_document_of_another_department_is_not_listed():
    tracing = build_report(encode_field(b"\xff\xd8\xff", "JPEG", "IM"), title="ECG^ECG", code="IMG^Tracing")
    assert build_test_chart(tracing).review == ()


@pytest.mark.parametrize(("text", "expected_count"), [(DIAGNOSIS, 1), ("Naevus.", 0)])
def test_a_document_that_names_a_glioma_is_retained_and_joins_the_training_cohort(tmp_path, text, expected_count):
    store, raw = Store(tmp_path, ""), build_report(encode_field(text.encode(), "plain", "TEXT"))
    save_message(store, RULES, raw, parse_message(raw, RULES))
    delete_irrelevant_messages(store, RULES, time.time() + 1)
    assert len(store.messages.list_usable_messages([PATIENT.id])) == expected_count
    assert len(list(iterate_glioma_patients(store, RULES))) == expected_count


@pytest.mark.slow
def test_check_reads_the_regression_inputs():
    directory = require_shared_data("../regression-inputs/hl7_encapsulated_report")
    printed = run_cli("check", directory / "text_payload.hl7").stdout
    assert all(f"{name} = {value}" in printed for name, value in FACTS.items())
    assert "for review: Pathology final diagnosis: attached" in run_cli("check", directory / "pdf_payload.hl7").stdout
