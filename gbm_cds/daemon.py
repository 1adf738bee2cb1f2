"""Wires the listeners, the store and the scheduler together, and starts and stops them."""

import fcntl
import gc
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from ipaddress import ip_address
from pathlib import Path
from typing import TextIO

from gbm_cds.config.loader import Configuration
from gbm_cds.config.settings import Settings
from gbm_cds.delivery.transports import create_transports
from gbm_cds.dicom.commitment import CommitmentService
from gbm_cds.dicom.listener import DicomListener
from gbm_cds.dicom.receiver import InstanceReceiver
from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.hl7.listener import MllpListener
from gbm_cds.patients.stored_messages import save_message
from gbm_cds.scheduler.commitment import save_commitment_report
from gbm_cds.scheduler.scheduler import Scheduler
from gbm_cds.store.store import Store
from gbm_cds.web.app import create_app
from gbm_cds.web.server import WebServer
from gbm_cds.web.stow import create_stow_app

LOCK_FILE = "daemon.lock"


@dataclass(frozen=True)
class Daemon:
    store: Store
    dicom_port: int
    hl7_port: int
    web_port: int


@contextmanager
def run_daemon(configuration: Configuration) -> Iterator[Daemon]:
    settings, root = configuration.settings, configuration.site.root
    assert root
    host, allowed_hosts = str(settings.listen), frozenset(map(str, settings.allowed_hosts))
    with ExitStack() as exit_stack:
        if not _try_lock(exit_stack.enter_context((root / LOCK_FILE).open("w"))):
            raise InvalidInputError(f"A daemon is already running on {root}; stop it first.")
        store = Store(root, settings.database)
        receiver, tls = create_receiver(store, settings), settings.tls
        with _translate_bind_error("web", settings.web_port):
            web = WebServer(host, settings.web_port, tls.create_server_context("web"))
        exit_stack.callback(web.stop)
        with _translate_bind_error("hl7", settings.hl7_port):
            hl7 = MllpListener(
                host,
                settings.hl7_port,
                configuration.hl7,
                partial(save_message, store, configuration.hl7),
                allowed_hosts,
                tls.create_server_context("hl7"),
            )
        exit_stack.callback(hl7.stop)
        dicom = exit_stack.enter_context(_run_dicom_listeners(store, settings, receiver))
        hl7.start()
        scheduler = Scheduler(configuration, store, receiver)
        exit_stack.callback(scheduler.stop)
        web.start(create_app(configuration, store, scheduler.is_healthy, create_transports(settings)))
        gc.freeze()  # pynetdicom forces a full collection every few seconds, which stops every thread
        yield Daemon(store, dicom.port, hl7.port, web.port)


def is_daemon_running(site_root: Path) -> bool:
    with (site_root / LOCK_FILE).open("w") as file:
        return not _try_lock(file)


def _try_lock(file: TextIO) -> bool:
    """Try to take an exclusive lock on `file`, held until it is closed, and return whether that succeeded."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def create_receiver(store: Store, settings: Settings) -> InstanceReceiver:
    storage, uses_move = settings.storage, settings.earlier_studies.uses_move
    return InstanceReceiver(
        store.files.incoming, store.images, storage.largest_object_gb, storage.least_free_gb, uses_move
    )


@contextmanager
def _run_dicom_listeners(store: Store, settings: Settings, receiver: InstanceReceiver) -> Iterator[DicomListener]:
    """Run the DIMSE listener, and the STOW-RS provider if `stow_port` is set."""
    host, allowed_hosts = str(settings.listen), frozenset(map(str, settings.allowed_hosts))
    tls = settings.tls.create_server_context("dicom")
    with ExitStack() as stack:
        commitment = CommitmentService(
            settings.ae_title,
            settings.commitment_requesters,
            store.images.find_stored_classes,
            partial(save_commitment_report, store),
        )
        stack.callback(commitment.stop)
        with _translate_bind_error("dicom", settings.dicom_port):
            listener = DicomListener(
                settings.ae_title, host, settings.dicom_port, receiver, allowed_hosts, tls, commitment
            )
        stack.callback(listener.stop)
        if settings.stow_port is not None:
            with _translate_bind_error("stow", settings.stow_port):
                stow_server = WebServer(host, settings.stow_port, tls)
            stack.callback(stow_server.stop)
            stow_server.start(create_stow_app(receiver, set(map(ip_address, allowed_hosts))))
        yield listener


@contextmanager
def _translate_bind_error(name: str, port: int) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno or 0).lower()
        option = "`stow_port`" if name == "stow" else f"--{name}-port"
        raise InvalidInputError(f"Can't listen on port {port} ({cause}); choose another with {option}.") from error
