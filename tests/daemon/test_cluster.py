import json
import subprocess
import sys
from contextlib import ExitStack

import pytest
from distributed import Client

from tests.support.command import run_cli, run_refused_command
from tests.support.ports import find_free_port
from tests.support.scans import create_visit, write_series
from tests.support.service import get_finding, start_test_services, wait_until


def test_a_scheduler_beyond_loopback_requires_tls(tmp_path):
    assert "tls://" in run_refused_command(
        "analyse", tmp_path, "--out", tmp_path, "--cluster", "scheduler.invalid:8786"
    )


@pytest.mark.slow
def test_results_from_dask_equal_the_local_ones_though_a_worker_is_killed(tmp_path):
    address, visits = f"tcp://127.0.0.1:{find_free_port()}", [create_visit(), create_visit()]
    with ExitStack() as exit_stack:

        def start_dask(*arguments):
            command = [sys.executable, "-m", "dask", *arguments, "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            process = exit_stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            exit_stack.callback(process.kill)
            return process

        start_dask("scheduler", "--host", address)
        options = ("--no-nanny", "--nthreads=1", "--host=127.0.0.1", f"--local-directory={tmp_path}")
        workers = {name: start_dask("worker", address, *options, f"--name={name}") for name in "ab"}
        client = exit_stack.enter_context(Client(address, timeout=60))
        client.wait_for_workers(2, 120)
        service = exit_stack.enter_context(start_test_services(tmp_path, "--cluster", address))
        for visit in visits:
            service.send_images(write_series(visit, tmp_path / "in" / visit.accession))
        busy_worker = wait_until(lambda: [worker for worker, tasks in client.processing().items() if tasks])[0]
        workers[client.scheduler_info()["workers"][busy_worker]["name"]].kill()
        daemon_volumes = {
            get_finding(service.wait_for_reports(visit.study_uid)[0], "tumour_volume").value for visit in visits
        }
        assert len(client.scheduler_info()["workers"]) == 1

        findings_by_run = []
        for cluster_options in ((), ("--cluster", address)):
            assert (
                run_cli(
                    "analyse", tmp_path / "in" / visits[0].accession, "--out", tmp_path / "out", *cluster_options
                ).returncode
                == 0
            )
            findings_by_run.append(json.loads((tmp_path / "out/findings.json").read_text())[0]["findings"])
    assert findings_by_run[0] == findings_by_run[1] and daemon_volumes == {findings_by_run[0][0]["value"]}
