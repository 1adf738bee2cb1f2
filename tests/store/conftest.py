import pytest

from gbm_cds.store.store import Store


@pytest.fixture(params=["sqlite", "postgresql"])
def store(request, tmp_path):
    opened = Store(
        tmp_path, request.getfixturevalue("postgres").create_database() if request.param == "postgresql" else ""
    )
    yield opened
    opened.database.engine.dispose()
