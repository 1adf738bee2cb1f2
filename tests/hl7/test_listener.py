import logging
import socket
from contextlib import contextmanager

import hl7
import pytest
from hl7.client import MLLPClient

from gbm_cds.domain.errors import DeliveryError
from gbm_cds.hl7.batch_files import split_messages
from gbm_cds.hl7.client import send_message
from gbm_cds.hl7.listener import MllpListener
from gbm_cds.hl7.message import parse_message
from gbm_cds.patients.hl7_mapping.envelope import build_envelope
from tests.support.hl7_feed import (
    RULES,
    build_message,
    build_mgmt_result,
    build_obx,
    build_pathology_report,
    build_result,
    override_rules,
)
from tests.support.requirements import require_shared_data


@contextmanager
def start_listener(save_message=None, rules=RULES):
    saved = []
    listener = MllpListener(
        "127.0.0.1",
        0,
        rules,
        save_message or (lambda raw, message: saved.append((raw, build_envelope(message, rules)))),
    )
    listener.start()
    try:
        with socket.create_connection(("127.0.0.1", listener.port), 5) as connection:
            yield listener, connection, saved
    finally:
        listener.stop()


def add_mllp_frame(raw):
    return b"\x0b" + raw + b"\x1c\r"


def read_acknowledgement(connection):
    received = b""
    while not received.endswith(b"\x1c\r"):
        byte = connection.recv(1)
        assert byte
        received += byte
    return [str(field) for field in hl7.parse(received[1:-2].decode("latin-1")).segment("MSA")[1:]]


def raise_disk_full(raw, message):
    raise OSError("SIMULATED^Patient")


def test_another_toolkits_client_sends_many_messages_on_one_connection():
    with start_listener() as (listener, _, saved), MLLPClient("127.0.0.1", listener.port) as client:
        for number in range(20):
            assert f"MSA|AA|N{number}\r".encode() in client.send_message(build_pathology_report(control=f"N{number}"))
            assert len(saved) == number + 1


def test_messages_are_whole_however_tcp_cuts_them():
    sent = [build_mgmt_result("Methylated", control=name) for name in "ABC"]
    stream = b"\r\n".join(map(add_mllp_frame, sent))
    with start_listener() as (_, connection, saved):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for start in range(0, len(stream), 7):
            connection.sendall(stream[start : start + 7])
        assert [read_acknowledgement(connection) for _ in sent] == [["AA", name] for name in "ABC"]
    assert [raw for raw, _ in saved] == sent


@pytest.mark.parametrize(
    ("modes", "code"), [("|", "AA"), ("AL|NE", "CA"), ("AL|AL", "CA"), ("NE|AL", "AA"), ("SU|NE", "CA")]
)
def test_the_acknowledgement_is_the_kind_asked_for(modes, code):
    with start_listener() as (_, connection, _):
        connection.sendall(add_mllp_frame(build_pathology_report(tail=f"2.5.1|||{modes}")))
        assert read_acknowledgement(connection) == [code, "M"]


@pytest.mark.parametrize("modes", ["NE|NE", "ER|NE", "ER|ER"])
def test_no_acknowledgement_is_sent_when_none_is_requested(modes):
    with start_listener() as (_, connection, saved):
        connection.sendall(
            add_mllp_frame(build_pathology_report(tail=f"2.5.1|||{modes}"))
            + add_mllp_frame(build_pathology_report(control="NEXT"))
        )
        assert (read_acknowledgement(connection), len(saved)) == (["AA", "NEXT"], 2)


@pytest.mark.parametrize(
    ("raw", "usable", "glioma"),
    [
        (build_pathology_report(), True, True),
        (build_mgmt_result("Methylated"), True, True),
        (build_result("K", build_obx("K^Potassium", "4.1", "NM")), True, False),
        (build_message("SIU^S12"), False, False),
        (build_pathology_report(processing="T"), False, False),
    ],
)
def test_what_is_of_no_use_is_still_acknowledged(raw, usable, glioma):
    with start_listener() as (_, connection, saved):
        connection.sendall(add_mllp_frame(raw))
        assert read_acknowledgement(connection)[0] == "AA"
    assert (saved[0][1].usable, saved[0][1].concerns_glioma) == (usable, glioma)


@pytest.mark.parametrize(
    ("raw", "cause"),
    [
        (b"hello", "MSH segment"),
        (build_pathology_report(tail=""), "MSH-12"),
        (build_pathology_report() + b"loose text\r", "Segment 5"),
    ],
)
def test_a_bad_message_is_refused_with_its_cause_and_the_connection_goes_on(raw, cause):
    with start_listener() as (_, connection, saved):
        connection.sendall(add_mllp_frame(raw) + add_mllp_frame(build_pathology_report()))
        code, _, text = read_acknowledgement(connection)
        assert (code, cause in text, read_acknowledgement(connection)[0], len(saved)) == ("AE", True, "AA", 1)


def test_what_could_not_be_stored_is_refused_and_the_log_names_nobody(caplog):
    with caplog.at_level(logging.DEBUG), start_listener(raise_disk_full) as (_, connection, _):
        connection.sendall(add_mllp_frame(build_pathology_report()))
        assert read_acknowledgement(connection)[0] == "AR"
    assert "could not be stored" in caplog.text
    assert "SIM" not in caplog.text


def test_a_message_over_the_limit_is_refused():
    with start_listener(rules=override_rules(limits={"message_bytes": 200})) as (_, connection, saved):
        connection.sendall(add_mllp_frame(build_pathology_report()))
        assert (read_acknowledgement(connection), saved) == (["AE", "M", "The message is longer than 200 bytes."], [])


def test_a_sender_can_finish_a_message_far_over_the_limit_and_then_reads_the_refusal():
    with start_listener(rules=override_rules(limits={"message_bytes": 2**20})) as (_, connection, saved):
        connection.sendall(add_mllp_frame(build_pathology_report() + b"NTE|1||" + b"x" * 24_000_000))
        assert (read_acknowledgement(connection)[0], saved, connection.recv(1)) == ("AE", [], b"")


def test_a_message_that_never_ends_loses_its_connection():
    with start_listener(rules=override_rules(limits={"message_seconds": 0.1})) as (_, connection, saved):
        connection.sendall(b"\x0bMSH|")
        assert (connection.recv(1), saved) == (b"", [])


@pytest.mark.parametrize(("named", "admitted"), [((), False), (("192.0.2.8",), False), (("192.0.2.7",), True)])
def test_beyond_loopback_only_named_senders_are_admitted(named, admitted):
    listener = MllpListener("127.0.0.1", 0, RULES, print, frozenset(named))
    listener.stop()
    assert (listener.is_sender_allowed("127.0.0.1"), listener.is_sender_allowed("192.0.2.7")) == (True, admitted)


def test_public_messages_are_read_with_no_segment_lost_or_refused_with_the_cause():
    refused = {}
    with start_listener() as (_, connection, _):
        for path in sorted(require_shared_data("hl7").glob("*.hl7")):
            for raw in split_messages(path.read_bytes()):
                if path.name.startswith("lfh_sample"):
                    connection.sendall(add_mllp_frame(raw))
                    refused[path.name] = read_acknowledgement(connection)[::2]
                else:
                    names = [line[:3].decode() for line in raw.splitlines() if line.strip()]
                    assert [segment.name for segment in parse_message(raw, RULES).segments] == names
    cause = ["CR", "MSH-2 does not hold four different encoding characters."]
    assert refused == {"lfh_sample_unix.hl7": cause, "lfh_sample_win.hl7": cause}


def test_sending_returns_once_the_peer_has_the_message():
    with start_listener() as (listener, _, saved):
        send_message("127.0.0.1", listener.port, build_pathology_report(), 5)
        assert saved[0][0] == build_pathology_report()


def test_a_refusal_and_a_silence_are_both_failures_to_deliver():
    with (
        start_listener(raise_disk_full) as (listener, _, _),
        pytest.raises(DeliveryError, match=r"refused the message \(AR, error 207"),
    ):
        send_message("127.0.0.1", listener.port, build_pathology_report(), 5)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(DeliveryError, match="did not answer"):
        send_message("127.0.0.1", silent.getsockname()[1], build_pathology_report(), 0.1)
