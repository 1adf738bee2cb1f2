import dask
import psutil
import pytest
from distributed import LocalCluster

from gbm_cds.scheduler.cluster import DaskCluster
from tests.support.service import wait_until

HUNG_TASK = "import os, time; pid_file.write_text(str(os.getpid())); time.sleep(600)"


@pytest.mark.slow
def test_a_task_that_times_out_is_terminated_and_its_worker_restarted(tmp_path):
    pid_file = tmp_path / "pid"
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path), "death_timeout": 600}
    with (
        dask.config.set({"distributed.deploy.lost-worker-timeout": "600s"}),  # or a slow restart closes the nanny
        LocalCluster(n_workers=1, threads_per_worker=2, **options) as dask_cluster,
    ):
        cluster = DaskCluster(dask_cluster.scheduler_address)
        while not pid_file.exists():  # on a busy machine, the timeout may pass before the task starts
            with pytest.raises(TimeoutError):
                cluster.run_function(exec, HUNG_TASK, {"pid_file": pid_file}, timeout=3)
        wait_until(lambda: not psutil.pid_exists(int(pid_file.read_text())), 60)
        dask_cluster.wait_for_workers(1, 240)
        assert cluster.run_function(abs, -1, timeout=240) == 1
        cluster.close()
