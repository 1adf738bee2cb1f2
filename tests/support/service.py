"""`gbm-cds serve` as a real process, with a stand-in PACS and EHR."""

import re
import subprocess
import time
from contextlib import ExitStack, contextmanager

import psutil
from pydicom import dcmread

from gbm_cds.config.settings import load_settings
from gbm_cds.config.site import SETTINGS_FILE, Site
from gbm_cds.demo.peers import HOST, SimulatedEhr, SimulatedPacs
from gbm_cds.dicom.send import send_files
from gbm_cds.hl7.client import send_message
from gbm_cds.network.peers import DicomPeer
from gbm_cds.patients.hl7_mapping.rules import Hl7Rules
from gbm_cds.store.store import Store
from tests.support.command import COMMAND

SHORT_WAIT_SETTINGS = "[wait]\nquiet_seconds = 0.6\nchart_quiet_seconds = 0.6\nincomplete_seconds = 3\n"
RULES = Site().load_rules("hl7", Hl7Rules)


def wait_until(condition, timeout_seconds=240, explain=str):
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, explain()
        time.sleep(0.1)
    return result


def create_site(directory, settings=SHORT_WAIT_SETTINGS, expected=("flair",)):
    """By default, it waits for no sequence but the FLAIR."""
    site = Site.create(directory)
    (directory / SETTINGS_FILE).write_text(settings)
    (directory / "rules/routing.toml").write_text(f"expected_sequences = {[*expected]}")
    return site


class DaemonProcess:
    def __init__(self, site, *options, dicom_port=0, environment=None):
        self.site, self.log = site.root, site.root.with_suffix(".log")
        self.options, self.environment = options, environment
        self.dicom_port, self.hl7_port, self.web_port = dicom_port, 0, 0
        self.store = Store(self.site, load_settings(site).database)

    def start(self):
        ports = ("--dicom-port", self.dicom_port, "--hl7-port", self.hl7_port, "--web-port", self.web_port)
        with self.log.open("a") as log:
            command = [*COMMAND, *map(str, ("serve", self.site, *ports, *self.options))]
            self.process = subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=log, text=True, env=self.environment
            )
        startup_line = self.process.stdout.readline()
        assert startup_line, self.log.read_text()
        self.dicom_port, self.hl7_port, self.web_port = map(int, re.findall(r":(\d+)", startup_line))
        return self

    def stop(self):
        self.process.terminate()
        self.process.stdout.close()
        return self.process.wait(30)

    __enter__ = start

    def __exit__(self, *_):
        self.stop()

    @property
    def peer(self):
        return DicomPeer(ae_title="GBM_CDS", host=HOST, port=self.dicom_port)

    @property
    def workers(self):
        return [child for child in psutil.Process(self.process.pid).children() if "spawn_main" in str(child.cmdline())]

    def send_images(self, paths):
        assert not any(list(send_files("SCANNER", self.peer, paths)))

    def send_messages(self, *messages):
        for message in messages:
            send_message(HOST, self.hl7_port, message, 30)

    def wait_until_settled(self, study_uid, state="reported"):
        """The study's row, once nothing is left to do or to send."""
        store = self.store

        def is_done():
            if store.messages.list_new_messages():
                return False
            return (
                store.studies.get_study(study_uid)
                and not store.studies.get_pending_revisions()
                and not store.deliveries.count_backlog()
            )

        wait_until(
            is_done, explain=lambda: f"{[row.detail for row in store.studies.list_studies()]} {self.log.read_text()}"
        )
        row = store.studies.get_study(study_uid)
        assert row.state == state, f"{row.detail} {self.log.read_text()}"
        return row

    def wait_for_reports(self, study_uid):
        self.wait_until_settled(study_uid)
        return [issued_report.report for issued_report in self.store.reports.list_reports(study_uid)]


@contextmanager
def start_test_services(directory, *options, settings=SHORT_WAIT_SETTINGS, expected=("flair",), environment=None):
    with ExitStack() as stack:
        pacs, ehr = SimulatedPacs(directory / "pacs"), SimulatedEhr(RULES)
        site = create_site(directory / "site", f'pacs = "{pacs.peer}"\nehr = "{ehr.peer}"\n{settings}', expected)
        service = DaemonProcess(site, *options, environment=environment)
        service.pacs, service.ehr = pacs, ehr
        stack.callback(lambda: (service.pacs.stop(), service.ehr.stop()))
        yield stack.enter_context(service)


def read_results(pacs, study_uid, modality=None):
    datasets = [dcmread(path) for path in list(pacs.received)]
    return [
        dataset
        for dataset in datasets
        if dataset.StudyInstanceUID == study_uid and modality in (None, dataset.Modality)
    ]


def get_finding(report, name):
    return next(candidate for candidate in report.findings if candidate.name == name)
