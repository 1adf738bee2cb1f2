import socket

import pytest

from gbm_cds.cli.site_checks import check_site
from gbm_cds.demo.peers import SimulatedPacs
from gbm_cds.domain.errors import InvalidInputError
from tests.support.dicom_listener import start_listener
from tests.support.ports import find_free_port
from tests.support.service import create_site


def test_check_tests_the_stow_port_the_query_and_storage_commitment(tmp_path, capsys):
    pacs, closed_port = SimulatedPacs(tmp_path / "pacs"), find_free_port()
    with start_listener(tmp_path / "archive") as (_, archive), socket.create_server(("127.0.0.1", 0)) as occupied:
        stow_port = occupied.getsockname()[1]
        settings = f"""
            pacs = "{pacs.peer}"
            dicom_port = 0
            hl7_port = 0
            web_port = 0
            stow_port = {stow_port}
            destination = [{{ name = "archive", peer = "{archive}" }}]
            commitment = {{ archives = ["pacs", "archive"], requesters = ["SCANNER@127.0.0.1:{closed_port}"] }}
        """
        with pytest.raises(InvalidInputError):
            check_site(create_site(tmp_path / "site", settings))
    pacs.stop()
    outcomes = {line[7:].partition(": ")[0]: line[:7].strip() for line in capsys.readouterr().out.splitlines()}
    expected = {
        f"Port {stow_port} for stow": "FAULT",
        f"Query to {pacs.peer}": "ok",
        "Storage commitment by pacs": "FAULT",
        "Storage commitment by archive": "ok",
        "C-ECHO to SCANNER, for commitment reports": "FAULT",
    }
    assert {title: outcomes.get(title) for title in expected} == expected
