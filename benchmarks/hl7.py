"""The public example messages, stored and acknowledged one at a time over MLLP, beside hl7apy's full parse."""

import socket
import tempfile
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from hl7apy.exceptions import HL7apyException
from hl7apy.parser import parse_message

from benchmarks.table import BenchmarkRow, print_table
from gbm_cds.hl7.batch_files import split_messages
from gbm_cds.hl7.framing import FrameReader, frame_message
from gbm_cds.hl7.listener import MllpListener
from gbm_cds.patients.stored_messages import save_message
from gbm_cds.store.store import Store
from tests.support.hl7_feed import RULES
from tests.support.requirements import require_shared_data

ROUNDS = 20


def rows() -> Iterator[BenchmarkRow]:
    public = (
        raw for path in sorted(require_shared_data("hl7").glob("*.hl7")) for raw in split_messages(path.read_bytes())
    )
    # This first pass also lets hl7apy import its tables for each version.
    messages = [raw for raw in map(partial(_set_control_id, number=0), public) if _is_parseable(raw)]
    start = time.process_time()
    assert all(map(_is_parseable, messages))
    baseline_seconds = (time.process_time() - start) / len(messages)
    # Each is new to the store, which would pass over a repeat.
    cpu, wall = _measure_acknowledgement_seconds(
        [_set_control_id(raw, number) for number, raw in enumerate(messages * ROUNDS)]
    )
    note = f"CPU time, the sender's included; {1 / cpu:.0f} a CPU second, {1 / wall:.0f} a second by the clock"
    yield BenchmarkRow(
        f"Store and acknowledge an HL7 message (mean of {len(messages)})",
        cpu,
        "hl7apy's parse",
        baseline_seconds,
        10,
        note,
    )


def _set_control_id(raw: bytes, number: int) -> bytes:
    """With its own control ID, and without MSH-15 and MSH-16, so that it is answered."""
    header, *rest = filter(None, raw.splitlines())
    fields = header.split(b"|")
    return b"\r".join([b"|".join([*fields[:9], b"%d" % number, *fields[10:14]]), *rest])


def _is_parseable(raw: bytes) -> bool:
    try:
        parse_message(raw.decode(errors="replace"), find_groups=False)
    except HL7apyException:
        return False
    return True


def _measure_acknowledgement_seconds(messages: Sequence[bytes]) -> tuple[float, float]:
    """CPU and wall seconds for each message."""
    with tempfile.TemporaryDirectory() as site:
        listener = MllpListener("127.0.0.1", 0, RULES, partial(save_message, Store(Path(site)), RULES))
        listener.start()
        with socket.create_connection(("127.0.0.1", listener.port)) as connection:
            responses, cpu, wall = FrameReader(connection, 2**20), time.process_time(), time.perf_counter()
            for raw in messages:
                connection.sendall(frame_message(raw))
                assert b"MSA|AA" in (responses.read_message(30, wait_for_start=False) or b"")
            cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
        listener.stop()
    return cpu / len(messages), wall / len(messages)


if __name__ == "__main__":
    print_table(rows())
