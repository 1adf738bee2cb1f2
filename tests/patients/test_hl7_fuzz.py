"""Seeded damage to frames, messages, wordings and rules. `FUZZ=20` runs twenty times as many rounds."""

import os
import random
import re
import socket
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gbm_cds.config.site import Site
from gbm_cds.domain.dates import get_date_range
from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.domain.facts import FACT_DEFINITIONS
from gbm_cds.hl7.batch_files import split_messages
from gbm_cds.hl7.framing import FrameReader, FrameSizeError
from gbm_cds.patients.chart_builder import list_patients
from gbm_cds.patients.hl7_mapping.rules import Hl7Rules
from gbm_cds.prognosis.eligibility import EligibilityRules
from tests.hl7.test_listener import add_mllp_frame, read_acknowledgement, start_listener
from tests.patients.text_extraction.wordings import load_wordings
from tests.support.hl7_feed import (
    RULES,
    build_message,
    build_mgmt_result,
    build_note,
    build_obx,
    build_order,
    build_pathology_report,
    build_pid,
    build_result,
    build_segment,
    build_test_chart,
)
from tests.support.treatment_course import YEAR_OF_MESSAGES

ROUNDS = 100 * int(os.environ.get("FUZZ", "1"))
MESSAGES = [
    *YEAR_OF_MESSAGES[4:9],
    YEAR_OF_MESSAGES[-2],
    build_pathology_report("A. Brain, left frontal, resection:\nGlioblastoma, IDH-wildtype, grade 4. Ki-67: 30%."),
    build_mgmt_result("Methylated", status="C", obr={"f22": "20260311", "f25": "F"}),
    build_order("Known glioblastoma, s/p resection 2026-02-17"),
    build_note("Glioblastoma. KPS 80. Radiotherapy started on 23 March 2026.", event="T10", parent="D0"),
    build_result(
        "KPS",
        build_obx("89243-0^Karnofsky^LN", "70", "NM", f14="20260301"),
        build_segment("SPM", f2="S26-1", f17="20260302"),
    ),
    build_message("ADT^A40", build_segment("MRG", f1="SIM0^^^GENERAL^MR")),
    build_message(
        "ADT^A03",
        build_segment("PV1", f2="I", f19="V5", f36="20", f44="20260301", f45="20260309"),
        build_segment("DG1", f3="1163375002^^SCT", f5="20260302"),
        build_segment("PR1", f3="X^Craniotomy for tumour", f5="20260302"),
        person=build_pid(f29="20260309", f30="Y"),
    ),
]
FRAGMENTS = [
    *(bytes([byte]) for byte in b"|^~\\&\r\n\x00\xff -+.:"),
    *rb'"" 0000 99999999 18000101 29991231235960-2459 \X \Xzz\ \XD800\ \.br\ MSH|'.split(),
    *(b"\r%s|" % name for name in (b"ADD", b"PID", b"OBX", b"OBR")),
    *(text.encode() for text in ("٣", "²", "İ", "UNICODE UTF-8", "ISO IR87", "NE", "D", "U", "")),
]


def corrupt_message(random_generator):
    """One of the messages, with a few of its words or separators replaced."""
    pieces = re.findall(rb"\w+|\W", random_generator.choice(MESSAGES))
    for _ in range(random_generator.randint(1, 6)):
        start = random_generator.randrange(len(pieces))
        pieces[start : start + random_generator.choice([0, 1, 1, 1, 5])] = [
            random_generator.choice(random_generator.choice([FRAGMENTS, pieces]))
        ]
    return b"".join(pieces)


def check_values(patient_chart):
    for fact in patient_chart.history:
        kind = FACT_DEFINITIONS[fact.name]
        if kind.choices:
            assert fact.value in kind.choices
        elif kind.limits:
            assert kind.limits[0] <= fact.value <= kind.limits[1]
        else:
            assert get_date_range(fact.value)[0].year >= 1800


def read_in_pieces(stream, cuts, limit_bytes):
    """A packet socket hands over each piece by itself, as TCP may."""
    sender, receiver = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with receiver:
        with sender:
            edges = sorted({0, len(stream), *(cut for cut in cuts if cut < len(stream))})
            for start, end in pairwise(edges):
                sender.send(stream[start:end])
        frames = FrameReader(receiver, limit_bytes)
        yield from iter(lambda: frames.read_message(5, wait_for_start=True), None)


CUTS = st.lists(st.integers(0, 200), max_size=30)
CONTENT = st.binary(max_size=40).map(lambda raw: raw.translate(None, b"\x0b\x1c"))


@given(st.lists(st.tuples(CONTENT, CONTENT), max_size=6), CUTS)
def test_messages_come_out_whole_whatever_lies_between_them_and_wherever_the_stream_is_cut(parts, cuts):
    stream = b"".join(noise + add_mllp_frame(raw) for noise, raw in parts)
    assert [*read_in_pieces(stream, cuts, 40)] == [raw for _, raw in parts]


@given(st.lists(st.sampled_from([b"\x0b", b"\x1c", b"\r", b"MSH", b"xxxxxxx"]), max_size=60).map(b"".join), CUTS)
def test_a_stream_of_stray_frame_marks_gives_no_message_over_the_limit(stream, cuts):
    with suppress(FrameSizeError):
        for raw in read_in_pieces(stream, cuts, 20):
            assert len(raw) <= 20 and raw + b"\x1c" in stream


def test_a_connection_outlives_damaged_messages_and_what_it_stores_makes_a_chart():
    random_generator = random.Random(0)
    with start_listener() as (_, connection, saved):
        for number in range(4 * ROUNDS):
            connection.sendall(
                add_mllp_frame(corrupt_message(random_generator))
                + add_mllp_frame(build_message("ADT^A08", control=f"AFTER{number}"))
            )
            while read_acknowledgement(connection) != ["AA", f"AFTER{number}"]:
                pass
    stored = [raw for raw, _ in saved if b"AFTER" not in raw]
    assert ROUNDS < len(stored) < 4 * ROUNDS
    for raw in stored:
        messages = [*split_messages(raw), random_generator.choice(stored)]
        for patient in list_patients(messages, RULES):
            check_values(build_test_chart(*messages, patient=patient))


def test_shuffled_wordings_give_only_values_that_their_facts_can_take():
    random_generator, read = random.Random(0), 0
    texts = [
        row.text for path in sorted(Path(__file__).parent.rglob("wordings_*.txt")) for row in load_wordings(path.name)
    ]
    for _ in range(4 * ROUNDS):
        words, donor_words = (re.findall(r"\w+|\W", random_generator.choice(texts)) for _ in range(2))
        for _ in range(random_generator.randint(1, 4)):
            start = random_generator.randrange(len(words))
            words[start : start + random_generator.randint(0, 2)] = [
                random_generator.choice([*donor_words, "²", "٣", "İ", "ſ", "ı", "999"])
            ]
        text = "".join(words)
        patient_chart = build_test_chart(
            build_pathology_report(text),
            build_mgmt_result(text.replace("\n", "~")),
            build_note(f"Glioblastoma. {text}"),
        )
        check_values(patient_chart)
        read += "idh" in patient_chart.facts
    assert read > ROUNDS / 10


@pytest.mark.parametrize("unit", ["a", "1", " ", "(", "IDH ", "no MGMT, ", "KPS ", "KPS 70, ", "GTR ", "of\n", "\\"])
def test_a_text_of_one_thing_repeated_is_read_to_its_end(unit):
    text = f"Glioblastoma. {unit * (12_000 // len(unit))}\n\nKarnofsky score: 70."
    assert build_test_chart(build_pathology_report(text, number="S1"), build_note(text)).values["karnofsky"] == 70


@pytest.mark.parametrize(("name", "schema"), [("hl7", Hl7Rules), ("eligibility", EligibilityRules)])
def test_damaged_rules_are_refused_in_one_sentence_or_can_be_used(tmp_path, name, schema):
    random_generator, refused = random.Random(0), 0
    lines = [text for text in Site().read_text(f"rules/{name}.toml").splitlines() if text and text[0] != "#"]
    values = [
        "[]",
        "{}",
        "''",
        "0",
        "-1",
        "nan",
        "true",
        "2026-01-01",
        "'('",
        "'(?i)a'",
        "'a{9999999999}'",
        "['.']",
        "[1]",
    ]
    (tmp_path / "rules").mkdir()
    for _ in range(ROUNDS // 4):
        changed, index = [*lines], random_generator.randrange(len(lines))
        text, cut = lines[index], random_generator.randrange(len(lines[index]))
        changed[index] = random_generator.choice(
            [
                "",
                f"{text.split('=')[0]}= {random_generator.choice(values)}",
                text[:cut] + text[cut + random_generator.randint(1, 4) :],
            ]
        )
        (tmp_path / f"rules/{name}.toml").write_text("\n".join(changed), "utf-8")
        try:
            rules = Site(tmp_path).load_rules(name, schema)
        except InvalidInputError as error:
            assert f"{name}.toml" in str(error) and "\n" not in str(error)
            refused += 1
            continue
        if schema is Hl7Rules:
            check_values(build_test_chart(*MESSAGES, rules=rules))
        else:
            (population,) = rules.assign_populations([{"age": 50, "diagnosis": "astrocytoma", "grade": 2}])
            assert population.model or population.reason
    assert 0 < refused < ROUNDS // 4
