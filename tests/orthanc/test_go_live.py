"""STOW-RS and storage commitment in both directions, between a daemon process and Orthanc."""

import pytest
from pydicom import dcmread

from tests.orthanc.test_dicom_services import find_resource_id, post_json
from tests.support.orthanc import require_plugin, start_orthanc_services
from tests.support.ports import find_free_port
from tests.support.scans import create_visit, write_series
from tests.support.service import SHORT_WAIT_SETTINGS, wait_until

pytestmark = pytest.mark.slow


def test_a_study_sent_by_stow_is_committed_and_reported_and_orthanc_commits_to_the_results(tmp_path):
    port, visit = find_free_port(), create_visit()
    with start_orthanc_services(
        tmp_path,
        settings=f'stow_port = {port}\n{SHORT_WAIT_SETTINGS}[commitment]\narchives = ["pacs"]\n',
        LuaScripts=[],
        Plugins=[require_plugin("OrthancDicomWeb", "orthanc-dicomweb")],
        DicomWeb={"Servers": {"gbm_cds": [f"http://127.0.0.1:{port}/dicom-web/"]}},
    ) as service:
        orthanc, paths = service.orthanc, write_series(visit, tmp_path / "in")
        orthanc.upload_files(paths)
        resources = {"Resources": [find_resource_id(orthanc, visit.study_uid)]}
        series = {"Resources": [find_resource_id(orthanc, dcmread(paths[0]).SeriesInstanceUID)]}
        post_json(orthanc, "/dicom-web/servers/gbm_cds/stow", resources)
        path = post_json(orthanc, "/modalities/gbm_cds/storage-commitment", series)["Path"]
        commitment = wait_until(lambda: (report := orthanc.get(path).json())["Status"] != "Pending" and report, 60)
        assert (commitment["Status"], len(commitment["Success"])) == ("Success", len(paths))

        assert len(service.wait_for_reports(visit.study_uid)) == 1
        assert {"SEG", "SR"} <= {item.Modality for item in orthanc.fetch_results(visit.study_uid)}
        wait_until(lambda: not service.store.commitments.list_uncommitted_studies("pacs"), 120)
