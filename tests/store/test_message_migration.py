"""Messages that release 0.1.0 stored are read as they were then, and its pharmacy messages now count."""

import sqlite3
from contextlib import closing
from pathlib import Path

from gbm_cds.patients.patient_records import load_chart
from gbm_cds.store.store import SQLITE_FILE, STORE_DIRECTORY, Store
from tests.support.hl7_feed import PATIENT, RULES, build_message, build_pid
from tests.support.treatment_course import build_drug_order


def test_an_undeclared_cp1252_message_and_an_unused_pharmacy_order_reach_the_chart(tmp_path):
    registration = build_message("ADT^A08", person=build_pid(f5="SIMULATED^Müller")).decode().encode("cp1252")
    order = build_drug_order("20260608", "RX2", "lomustine")
    (tmp_path / STORE_DIRECTORY).mkdir()
    with closing(sqlite3.connect(tmp_path / STORE_DIRECTORY / SQLITE_FILE)) as connection, connection:
        connection.executescript(Path(__file__).with_name("first_release.sql").read_text(encoding="utf-8"))
        for message_id, raw, usable in ((100, registration, True), (101, order, False)):
            connection.execute(
                "INSERT INTO messages (id, digest, raw, received_at, usable, merges, concerns_glioma, is_new) "
                "VALUES (?, ?, ?, 0, ?, 0, 0, 0)",
                (message_id, str(message_id), raw, usable),
            )
            connection.execute("INSERT INTO message_patients VALUES (?, ?)", (message_id, PATIENT.id))
    chart = load_chart(PATIENT, Store(tmp_path), RULES)
    assert chart.name == ("SIMULATED", "Müller")
    assert [fact.value for fact in chart.history if fact.name == "drug_start"] == ["lomustine"]
