import pytest

from tests.support.orthanc import require_plugin, start_orthanc_services

WAIT_SETTINGS = "[wait]\nquiet_seconds = 2\nchart_quiet_seconds = 0.6\nincomplete_seconds = 8\n"


@pytest.fixture(scope="package")
def services(tmp_path_factory):
    plugins = [require_plugin("OrthancDicomWeb", "orthanc-dicomweb")]
    sequences = ("t1", "t1c", "t2", "flair")
    with start_orthanc_services(
        tmp_path_factory.mktemp("orthanc"),
        settings=WAIT_SETTINGS,
        expected=sequences,
        Plugins=plugins,
        ExecuteLuaEnabled=True,
    ) as service:
        yield service
