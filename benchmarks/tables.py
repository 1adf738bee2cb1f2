"""`predict` and `train` from cold, beside the CPU time of the libraries that do their work."""

import csv
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.table import BenchmarkRow, print_table
from benchmarks.timing import measure_child_cpu_seconds
from tests.prognosis import cohorts
from tests.support.command import COMMAND

TARGET = 0.5
IMPORTS = [sys.executable, "-c", "import csv, numpy, typer, pydantic; type('A', (pydantic.BaseModel,), {})"]
# Gives each 2 ms of CPU time to the file whose code is running. Compiled code that ours calls directly counts as ours.
SAMPLED = """
import atexit, signal, time
spent, last = {True: 0.0, False: 0.0}, 0.0
def sample(_, frame):
    global last
    now = time.process_time()
    spent["/gbm_cds/" in frame.f_code.co_filename] += now - last
    last = now
signal.signal(signal.SIGPROF, sample)
signal.setitimer(signal.ITIMER_PROF, 0.002, 0.002)
atexit.register(lambda: (signal.setitimer(signal.ITIMER_PROF, 0), print(spent[True], spent[False])))
from gbm_cds.cli.main import run_cli
run_cli()
"""


def rows() -> Iterator[BenchmarkRow]:
    with tempfile.TemporaryDirectory() as directory:
        table, out = Path(directory, "table.csv"), Path(directory, "out.csv")
        for count, repeats in ((1, 5), (100_000, 1)):
            _write_patient_table(table, count)
            ours = min(_measure_cpu_seconds([*COMMAND, "predict", table, "--out", out]) for _ in range(repeats))
            baseline_seconds = min(_measure_cpu_seconds([*IMPORTS]) for _ in range(5)) + _measure_csv_seconds(
                table, out
            )
            against = "importing NumPy, pydantic and Typer, and csv's reading and writing"
            yield BenchmarkRow(
                f"`predict`, {count:,} row{'s' * (count > 1)}", ours, against, baseline_seconds, TARGET, "CPU time"
            )
        for name, cohort in (
            ("long_survival_clinical", cohorts.simulate_glioblastomas(1000)),
            ("survival_5_years", cohorts.simulate_survival(1000)),
        ):
            cohort.to_csv(table, index=False)
            command = [sys.executable, "-c", SAMPLED, "train", name, str(table), "--site", f"{directory}/site"]
            stdout = subprocess.run(command, capture_output=True, text=True, check=True).stdout
            own, libraries = map(float, stdout.split()[-2:])
            work = f"`train {name}`, 1,000 patients"
            yield BenchmarkRow(
                work, own + libraries, "its time inside libraries", libraries, TARGET, "CPU time, sampled"
            )


def _write_patient_table(path: Path, count: int) -> None:
    """Half glioblastomas and half lower grades, with few rows alike."""
    random = np.random.default_rng(0)
    table = cohorts.simulate_patients(
        count,
        random,
        mgmt=["methylated", "unmethylated", ""],
        karnofsky=["60", "70", "80", "90", "100", ""],
        resection=["biopsy", "subtotal", "gross_total", ""],
        codeletion_1p19q=["codeleted", "intact", ""],
        side=["left", "right"],
        lobe=["frontal", "temporal", "parietal"],
    )
    grades = np.resize([4, 2, 4, 3], count)
    table = table.assign(age=random.uniform(25, 80, count).round(1), grade=grades)
    table.assign(idh=np.where(grades == 4, "wildtype", "mutant")).to_csv(path, index=False)


def _measure_cpu_seconds(command: list[str | Path]) -> float:
    return measure_child_cpu_seconds(command)[0]


def _measure_csv_seconds(table: Path, out: Path) -> float:
    """To read the table, and to write cells that are ready made."""
    with out.open(newline="") as file:
        results = [*csv.reader(file)]
    start = time.process_time()
    with table.open(newline="") as source, out.open("w", newline="") as target:
        assert len([*csv.reader(source)]) == len(results)
        csv.writer(target).writerows(results)
    return time.process_time() - start


if __name__ == "__main__":
    print_table(rows())
