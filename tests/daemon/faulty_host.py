"""Runs `gbm-cds` with a clock offset and a free disk space that a test changes while it runs.

Usage: python -m tests.daemon.faulty_host CONTROL_FILE ARGUMENT...
"""

import json
import shutil
import sys
import threading
import time
from pathlib import Path

import time_machine


def run_with_faults(control_file):
    from gbm_cds.cli.main import run_cli

    clock, get_disk_usage = time_machine.travel(time.time()).start(), shutil.disk_usage
    state = {"clock_offset_seconds": 0, "is_disk_full": False}

    def poll_control_file():
        while True:
            requested = json.loads(control_file.read_text())
            clock.shift(requested["clock_offset_seconds"] - state["clock_offset_seconds"])
            state.update(requested)
            time.sleep(0.1)

    shutil.disk_usage = lambda path: get_disk_usage(path)._replace(**{"free": 0} if state["is_disk_full"] else {})
    threading.Thread(target=poll_control_file, daemon=True).start()
    run_cli()


if __name__ == "__main__":
    run_with_faults(Path(sys.argv.pop(1)))
