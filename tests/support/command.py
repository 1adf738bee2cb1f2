import subprocess
import sys

COMMAND = [sys.executable, "-m", "gbm_cds"]


def run_cli(*arguments, timeout=300):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=timeout)


def run_refused_command(*arguments):
    """Run a command that must be refused in one sentence, and return that sentence."""
    result = run_cli(*arguments)
    assert result.returncode == 2, result.stderr
    assert len(result.stderr.strip().splitlines()) == 1, result.stderr
    return result.stderr
