"""The demo, from an installed wheel, with every connection of every process on record."""

import os
import re
import subprocess
import sys

import pytest

from tests.support.command import run_cli
from tests.support.requirements import REPOSITORY, require_program

pytestmark = pytest.mark.slow


UV = [sys.executable, "-m", "uv", "--quiet"]


@pytest.fixture(scope="module")
def install_package(tmp_path_factory):
    """Install a source without constraints.txt, so with the newest releases allowed, and return its command."""
    directory = tmp_path_factory.mktemp("venv")
    subprocess.run([*UV, "venv", "--python", sys.executable, directory], check=True)

    def install_source(source):
        options = ["--system-certs", "--python", directory, "--reinstall-package", "gbm-cds"]
        subprocess.run([*UV, "pip", "install", *options, source], check=True)
        return directory / "bin/gbm-cds"

    return install_source


def read_ehr_reports(directory):
    return " ".join(path.read_text("utf-8") for path in directory.glob("demo-output/*/ehr/*.hl7"))


def test_the_demo_shows_all_three_methods_and_talks_to_its_own_peers_alone(tmp_path, install_package):
    subprocess.run([*UV, "build", "--system-certs", "--wheel", "--out-dir", tmp_path, REPOSITORY], check=True)
    command = install_package(next(tmp_path.glob("*.whl")))
    assert run_cli("models", "fetch").returncode == 0
    tracing = [
        require_program("strace", "strace"),
        "-f",
        "--seccomp-bpf",
        "-qq",
        "-e",
        "trace=connect,sendmmsg,sendmsg",
        "-o",
        "calls",
    ]
    completed_process = subprocess.run(
        [*tracing, command, "demo"], cwd=tmp_path, capture_output=True, text=True, timeout=900
    )
    assert completed_process.returncode == 0, completed_process.stderr
    assert "size criterion met" in completed_process.stdout and len(completed_process.stdout.splitlines()) < 60
    reports = read_ehr_reports(tmp_path)
    for expected_text in ("Long rather than short survival", "SHADOW, NOT VALIDATED: MGMT", "mm/year", "5 years"):
        assert expected_text in reports
    image_names = " ".join(path.name for path in tmp_path.glob("demo-output/*/pictures/*"))
    assert all(
        expected_text in image_names
        for expected_text in ("outline-on-FLAIR", "comparison-with", "slide-heatmaps", "charts-02", ".pdf")
    )

    # A DNS look-up would be a connection to port 53. One to port 0 is the C library sorting its own addresses.
    endpoints = set(re.findall(r'port=htons\(([1-9]\d*)\).*?"([\d.:a-f]+)"', (tmp_path / "calls").read_text()))
    assert {address for _, address in endpoints} == {"127.0.0.1"} and len(endpoints) == 4, endpoints


def test_the_demo_runs_when_installed_from_a_git_url_and_without_the_encoder_leaves_its_slide_out(
    tmp_path, install_package
):
    command = install_package(f"git+{REPOSITORY.as_uri()}")
    offline = os.environ | {
        "HF_HUB_OFFLINE": "1",
        "HF_HOME": str(tmp_path / "empty"),
        "HF_HUB_CACHE": str(tmp_path / "empty"),
    }
    completed_process = subprocess.run(
        [command, "demo"], cwd=tmp_path, capture_output=True, text=True, env=offline, timeout=900
    )
    assert completed_process.returncode == 0, completed_process.stderr
    assert "The slide is left out" in completed_process.stdout and "mm/year" in read_ehr_reports(tmp_path)
