import os
import shutil

import pytest
from hypothesis import HealthCheck, settings

from tests.support.postgres import PostgresServer

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=50, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
os.environ.setdefault("MPLBACKEND", "Agg")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:  # tests that share a server run in one process
        item.add_marker(pytest.mark.xdist_group("orthanc" if item.path.parent.name == "orthanc" else item.path.stem))
    if not (os.environ.get("CI") or os.environ.get("SLOW")):
        for item in items:
            if "slow" in item.keywords:
                item.add_marker(pytest.mark.skip(reason="slow; runs in CI, and with `SLOW=1 make test`"))


@pytest.fixture(scope="session")
def postgres():
    server = PostgresServer()
    yield server
    server.run_pg_ctl("stop")
    shutil.rmtree(server.directory)
