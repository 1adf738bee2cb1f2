"""The demo: the daemon between a simulated PACS and EHR, fed simulated patients over real sockets."""

import re
import textwrap
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import date
from pathlib import Path

from PIL import Image
from pydicom import dcmread
from pydicom.uid import SecondaryCaptureImageStorage

from gbm_cds.config.loader import load_configuration
from gbm_cds.config.site import Site
from gbm_cds.daemon import Daemon, run_daemon
from gbm_cds.demo import scenarios
from gbm_cds.demo.peers import HOST, SimulatedEhr, SimulatedPacs
from gbm_cds.demo.tissue_section import install_simulated_tissue_check
from gbm_cds.dicom.send import send_files
from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.domain.issued_report import IssuedReport
from gbm_cds.hl7.client import send_message
from gbm_cds.network.peers import DicomPeer

TIMEOUT_SECONDS = 600
TERMINAL_STATES = ("declined", "held", "failed")
SUMMARY_WIDTH = 110


def run_demo(directory: Path, stopped: threading.Event, stay_running: bool) -> None:
    site = Site.create(directory / "site")
    with ExitStack() as exit_stack:
        pacs, ehr = SimulatedPacs(directory / "pacs"), SimulatedEhr(load_configuration(site).hl7)
        exit_stack.callback(pacs.stop)
        exit_stack.callback(ehr.stop)
        free_ports = {"dicom_port": 0, "hl7_port": 0, "web_port": 0}
        configuration = load_configuration(site, pacs=pacs.peer, ehr=ehr.peer, include_shadow=True, **free_ports)
        daemon = exit_stack.enter_context(run_daemon(configuration))
        receiver = DicomPeer(ae_title=configuration.settings.ae_title, host=HOST, port=daemon.dicom_port)
        print("Every patient here is simulated. That shows the machinery, and says nothing about accuracy.", flush=True)
        for scenario in _create_scenarios(site, directory / "inputs"):
            pacs.archive += scenario.archive
            print(f"\n{scenario.title}", flush=True)
            stated: set[str] = set()
            for step in scenario.steps:
                if not (issued := _run_step(step, daemon, receiver, stopped)):
                    return
                # Each step prints the first sentence of its conclusion that no earlier step has printed.
                headline = next((line for line in issued.report.conclusion if line not in stated), "")
                stated.update(issued.report.conclusion)
                print(f"  {step.title}: report {issued.report.number}", flush=True)
                print(textwrap.indent(textwrap.fill(headline, SUMMARY_WIDTH), " " * 6), flush=True)
        _export_results(pacs, ehr, directory)
        print(f"\nIn {directory}:\n  inputs/    what was sent\n  pacs/      the {len(pacs.received)} DICOM results")
        print(f"  pictures/  their pictures and PDFs\n  ehr/       the {len(ehr.received)} HL7 reports", flush=True)
        if stay_running:
            print(
                f"\nRunning until Ctrl-C: DICOM {receiver}, HL7 {HOST}:{daemon.hl7_port}, http://{HOST}:{daemon.web_port}/"
            )
            print(f"Try: gbm-cds status {directory / 'site'}", flush=True)
            stopped.wait()


def _create_scenarios(site: Site, inputs: Path) -> Iterator[scenarios.Scenario]:
    yield scenarios.create_glioblastoma_scenario(inputs / "glioblastoma", date.today())
    with_slide = True
    try:
        install_simulated_tissue_check(site)
        print("\nThe next slide is a drawing, which a real site would refuse. The demo lets it through.", flush=True)
    except InvalidInputError as error:
        print(f"\nThe slide is left out. {error}", flush=True)
        with_slide = False
    yield scenarios.create_low_grade_scenario(inputs / "low_grade", date.today(), with_slide)


def _run_step(
    step: scenarios.ScenarioStep, daemon: Daemon, receiver: DicomPeer, stopped: threading.Event
) -> IssuedReport | None:
    """Send `step` and return the study's next report once it is delivered, or None if `stopped` is set."""
    store = daemon.store
    before = store.reports.get_latest_report(step.study_uid)
    for message in step.messages:
        send_message(HOST, daemon.hl7_port, message.read_bytes(), TIMEOUT_SECONDS)
    if step.images and (refusal := next(filter(None, send_files("SIMULATED_MR", receiver, step.images)), None)):
        raise InvalidInputError(f"The demo stopped: {refusal}. Is the disk nearly full?")
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not stopped.wait(0.1):
        row, issue = store.studies.get_study(step.study_uid), store.reports.get_latest_report(step.study_uid)
        if issue != before and not store.studies.get_pending_revisions() and not store.deliveries.count_backlog():
            return issue
        if row and (row.state in TERMINAL_STATES or time.monotonic() > deadline):
            raise InvalidInputError(f"The demo stopped: {row.detail}")
    return None


def _export_results(pacs: SimulatedPacs, ehr: SimulatedEhr, directory: Path) -> None:
    for name in ("ehr", "pictures"):
        (directory / name).mkdir()
    for number, message in enumerate(ehr.received, 1):
        (directory / "ehr" / f"{number}.hl7").write_bytes(message)
    for path in pacs.received:
        result = dcmread(path)
        label = f"{result.AccessionNumber} {result.SeriesDescription.partition(' (')[0]} {result.InstanceNumber:02}"
        stem = directory / "pictures" / re.sub(r"[ ,.]+", "-", label)
        if "EncapsulatedDocument" in result:
            stem.with_suffix(".pdf").write_bytes(result.EncapsulatedDocument)
        elif result.SOPClassUID == SecondaryCaptureImageStorage:
            Image.fromarray(result.pixel_array).save(stem.with_suffix(".png"), compress_level=1)
