"""Faults of the daemon, its workers, its host and its peers."""

import json
import resource
import sqlite3
import sys
import threading
import time
from contextlib import closing, suppress

import psutil
from pydicom.uid import SegmentationStorage

from gbm_cds.demo.peers import HOST, SimulatedPacs
from gbm_cds.hl7.listener import MllpListener
from gbm_cds.store.store import SQLITE_FILE
from tests.support.service import RULES


class FaultInjector:
    """Until `poison_released` is set, the peers can't take the SEG or the ORUs of a patient in `poison_ids`."""

    def __init__(self, directory, rng):
        self.rng, self.control_file = rng, directory / "host.json"
        self.command = [sys.executable, "-m", "tests.daemon.faulty_host", str(self.control_file)]
        self.poison_ids, self.poison_released, self.ehr_messages = [], threading.Event(), []
        self.host_state = {}
        self._update_host(clock_offset_seconds=0, is_disk_full=False)

    def attach_service(self, service):
        self.service, self.ehr_port = service, service.ehr.peer.port
        self.interrupt_pacs()
        self.interrupt_ehr()

    @property
    def faults(self):
        peer_faults = (self.interrupt_pacs, self.kill_worker, self.interrupt_ehr)
        return (self.kill_daemon, *peer_faults, self.lock_database, self.fill_disk, self.step_clock, *peer_faults)

    def kill_daemon(self):
        self.service.process.kill()
        self.service.stop()
        self.service.start()

    def kill_worker(self):
        with suppress(psutil.Error, IndexError):
            self.rng.choice(self.service.workers).kill()

    def interrupt_pacs(self):
        injector, stopped_pacs = self, self.service.pacs

        class PoisonedPacs(SimulatedPacs):
            def handle_store(self, event):
                if event.dataset.SOPClassUID == SegmentationStorage and injector._is_poison(event.dataset.PatientID):
                    event.assoc.abort(block=False)
                    return 0
                return super().handle_store(event)

        stopped_pacs.stop()
        self._sleep_randomly()
        self.service.pacs = PoisonedPacs(stopped_pacs.directory, stopped_pacs.peer.port, stopped_pacs.received)

    def interrupt_ehr(self):
        def save_message(raw, _):
            if self._is_poison(raw.decode()):
                self.poison_released.wait(60)
                raise TimeoutError
            self.ehr_messages.append(raw)

        self.service.ehr.stop()
        self._sleep_randomly()
        self.service.ehr = MllpListener(HOST, self.ehr_port, RULES, save_message)
        self.service.ehr.start()

    def lock_database(self):
        with closing(sqlite3.connect(self.service.store.files.root / SQLITE_FILE, timeout=30)) as connection:
            connection.execute("BEGIN IMMEDIATE")
            self._sleep_randomly()

    def fill_disk(self):
        """The daemon sees no free space, and every write of its processes beyond a file's first 4 kB fails."""
        self._update_host(is_disk_full=True)
        self._limit_file_size(4096)
        self._sleep_randomly()
        self._limit_file_size(resource.RLIM_INFINITY)
        self._update_host(is_disk_full=False)

    def step_clock(self):
        self._update_host(clock_offset_seconds=0 if self.host_state["clock_offset_seconds"] else -3600)

    def _is_poison(self, text):
        return not self.poison_released.is_set() and any(patient_id in text for patient_id in self.poison_ids)

    def _limit_file_size(self, size_bytes):
        daemon, limits = psutil.Process(self.service.process.pid), (size_bytes, resource.RLIM_INFINITY)
        daemon.rlimit(resource.RLIMIT_FSIZE, limits)  # first, since a new worker inherits it
        for worker in daemon.children():
            with suppress(psutil.Error):
                worker.rlimit(resource.RLIMIT_FSIZE, limits)

    def _update_host(self, **changes):
        self.host_state |= changes
        (staging_file := self.control_file.with_suffix(".new")).write_text(json.dumps(self.host_state))
        staging_file.replace(self.control_file)

    def _sleep_randomly(self):
        time.sleep(self.rng.uniform(0.2, 1.5))
