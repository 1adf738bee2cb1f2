"""Debian's Orthanc, started with the configuration that the product ships."""

import json
import os
import re
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from io import BytesIO
from pathlib import Path

import requests
from pydicom import dcmread

from gbm_cds.demo.peers import HOST, SimulatedEhr
from gbm_cds.network.peers import DicomPeer
from tests.support.ports import find_free_port
from tests.support.requirements import require_program, skip_or_fail
from tests.support.service import RULES, SHORT_WAIT_SETTINGS, DaemonProcess, create_site, wait_until

PLUGINS = Path("/usr/share/orthanc/plugins")


class Orthanc:
    def __init__(self, site, gbm_cds_port, **overrides):
        """Only the ports differ from `dicom_conf/`."""
        self.url, self.peer = (
            f"http://{HOST}:{find_free_port()}",
            DicomPeer(ae_title="ORTHANC", host=HOST, port=find_free_port()),
        )
        path = site.root / "dicom_conf/orthanc.json"
        settings = json.loads(re.sub(r"(?m)^\s*//.*", "", path.read_text()))
        settings["DicomModalities"]["gbm_cds"][2] = gbm_cds_port
        ports = {"HttpPort": int(self.url.rpartition(":")[2]), "DicomPort": self.peer.port}
        path.write_text(json.dumps(settings | ports | overrides))
        command = [require_program("Orthanc", "orthanc"), f"--logfile={site.root / 'orthanc.log'}", path]
        self.process = subprocess.Popen(command, env=os.environ | {"TCP_NODELAY": "1"})
        wait_until(self._is_ready, 60)

    def _is_ready(self):
        assert self.process.poll() is None
        with suppress(requests.ConnectionError):
            return self.get("/system").ok

    def get(self, path):
        return requests.get(self.url + path, timeout=60)

    def upload_files(self, paths):
        for path in paths:
            requests.post(f"{self.url}/instances", path.read_bytes(), timeout=60).raise_for_status()

    def fetch_results(self, study_uid):
        query = {"Level": "Instance", "Query": {"StudyInstanceUID": study_uid, "SeriesDescription": "AI v*"}}
        instance_ids = requests.post(f"{self.url}/tools/find", json=query, timeout=60).json()
        return [dcmread(BytesIO(self.get(f"/instances/{instance_id}/file").content)) for instance_id in instance_ids]

    def wait_for_forwarding(self):
        wait_until(lambda: all(series["IsStable"] for series in self.get("/series?expand").json()))
        time.sleep(0.5)  # for its script to hear of that
        wait_until(lambda: all(job["State"] == "Success" for job in self.get("/jobs?expand").json()))

    def stop(self):
        self.process.terminate()
        self.process.wait(60)


def require_plugin(name, package):
    path = PLUGINS / f"lib{name}.so"
    return str(path) if path.exists() else skip_or_fail(f"needs the package {package}")


@contextmanager
def start_orthanc_services(directory, *options, settings=SHORT_WAIT_SETTINGS, expected=("flair",), **overrides):
    with ExitStack() as stack:
        site, port, ehr = create_site(directory / "site", settings, expected), find_free_port(), SimulatedEhr(RULES)
        stack.callback(ehr.stop)
        orthanc = Orthanc(site, port, **overrides)
        stack.callback(orthanc.stop)
        service = DaemonProcess(site, "--pacs", orthanc.peer, "--ehr", ehr.peer, *options, dicom_port=port)
        service.orthanc, service.ehr = orthanc, ehr
        yield stack.enter_context(service)
