"""Logging and signal handling for a foreground service."""

import logging
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from gbm_cds.config.settings import Settings
from gbm_cds.daemon import Daemon

EXIT_TIMEOUT_SECONDS = 2
DELIVERY_DISABLED_MESSAGE = "Nothing is sent: deliver is false."


@contextmanager
def run_as_service() -> Iterator[threading.Event]:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    # These two quote the values that they object to, which may be a patient's.
    for library in ("pydicom", "pynetdicom"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    os.environ["PYTHONWARNINGS"] = "ignore"
    warnings.simplefilter("ignore")
    stop_event = threading.Event()
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: stop_event.set())
    yield stop_event
    sys.stdout.flush()
    # A thread may be waiting on a silent peer. Nothing is lost by leaving it: what it was sending is still queued.
    exit_timer = threading.Timer(EXIT_TIMEOUT_SECONDS, os._exit, [0])
    exit_timer.daemon = True
    exit_timer.start()


def format_startup_message(settings: Settings, daemon: Daemon) -> str:
    host, scheme = settings.listen, "https" if settings.tls.create_server_context("web") else "http"
    peers = f"DICOM results go to {settings.pacs or 'no PACS'}, and HL7 reports to {settings.ehr or 'no EHR'}."
    return (
        f"Listening for DICOM as {settings.ae_title}@{host}:{daemon.dicom_port}, for HL7 on {host}:{daemon.hl7_port}, "
        f"and on {scheme}://{host}:{daemon.web_port}/\n{peers if settings.deliver else DELIVERY_DISABLED_MESSAGE}"
    )
