"""Wall-clock and CPU timers."""

import resource
import subprocess
import time
from collections.abc import Callable, Sequence


def measure_seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def measure_command_seconds(*command: object, repeats: int = 3) -> float:
    arguments = [str(part) for part in command]
    return min(
        measure_seconds(lambda: subprocess.run(arguments, check=True, capture_output=True)) for _ in range(repeats)
    )


def measure_cpu_seconds[Result](work: Callable[[], Result]) -> tuple[float, Result]:
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def measure_child_cpu_seconds(command: Sequence[object]) -> tuple[float, bytes]:
    """Return the CPU time of `command`, and its standard output."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    output = subprocess.run([str(part) for part in command], capture_output=True, check=True).stdout
    return float(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before), output
