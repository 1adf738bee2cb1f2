"""The 428 features of a BraTS case, against four plain PyRadiomics calls.

RADIOMICS_PYTHON names an interpreter with another build, such as the official 3.0.1, to compare with that instead.
"""

import csv
import json
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.table import BenchmarkRow, print_table
from benchmarks.timing import measure_child_cpu_seconds
from tests.support.command import COMMAND
from tests.support.requirements import require_shared_data

PLAIN = """
import json, sys, radiomics, SimpleITK as sitk
from radiomics.featureextractor import RadiomicsFeatureExtractor
case, values = sys.argv[1], {}
mask = sitk.RelabelComponent(sitk.ConnectedComponent(sitk.ReadImage(f"{case}/seg.nii.gz") > 0, True)) == 1
extractor = RadiomicsFeatureExtractor(resampledPixelSpacing=[1, 1, 1], normalize=True, binWidth=0.05)
for name in ("t1", "t1c", "t2", "flair"):
    found = extractor.execute(sitk.ReadImage(f"{case}/{name}.nii.gz"), mask)
    values.update({f"{name}_{key}": float(value) for key, value in found.items() if key.startswith("original")})
print(json.dumps([radiomics.__version__, values]))
"""


def rows() -> Iterator[BenchmarkRow]:
    case, python = (
        next(require_shared_data("mri/brats_full").iterdir()),
        os.environ.get("RADIOMICS_PYTHON", sys.executable),
    )
    with tempfile.TemporaryDirectory() as directory:
        table = Path(directory, "row.csv")
        baseline_seconds, output = measure_child_cpu_seconds([python, "-c", PLAIN, case])
        elapsed_seconds, _ = measure_child_cpu_seconds([*COMMAND, "features", case, "--out", table])
        ours = {name: float(value) for name, value in next(csv.DictReader(table.read_text().splitlines())).items()}
    version, plain = json.loads(output)
    gap = max(abs(ours[name] - value) / (abs(value) or 1) for name, value in plain.items())
    yield BenchmarkRow(
        "Radiomics, 1 mm study",
        elapsed_seconds,
        f"PyRadiomics {version}",
        baseline_seconds,
        4,
        f"CPU time, start-up included; {len(plain)} values within {gap:.0e}",
    )


if __name__ == "__main__":
    print_table(rows())
