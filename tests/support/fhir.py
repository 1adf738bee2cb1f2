"""An in-memory FHIR R4 server, built from Medplum's router and validator."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from tests.support.requirements import require_program, skip_or_fail

NODE_MODULES = Path(sys.prefix) / "fhir-server/node_modules"


@contextmanager
def start_fhir_server():
    """Yield the server's base URL."""
    if not NODE_MODULES.exists():
        skip_or_fail("needs `make fhir-server`")
    command = [require_program("node", "nodejs"), Path(__file__).with_name("fhir_server.cjs")]
    environment = os.environ | {"NODE_PATH": str(NODE_MODULES)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}"
        finally:
            process.kill()
