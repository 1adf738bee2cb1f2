"""Peak memory of `analyse` on a study of four sequences whose FLAIR has 512 x 512 x 300 voxels."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import SimpleITK as sitk

from benchmarks.memory import measure_analysis
from benchmarks.table import BenchmarkRow, print_table
from gbm_cds.domain.sequences import SEQUENCES
from tests.support.requirements import require_shared_data
from tests.support.scans import create_visit, write_series

LARGE_SIZE = (512, 512, 300)
LARGE_SEQUENCES = ("flair",)


def write_study(directory: Path, large_sequences: tuple[str, ...]) -> None:
    case, visit = next(require_shared_data("mri/brats_full").iterdir()), create_visit()
    for name in SEQUENCES:
        image = sitk.ReadImage(case / f"{name}.nii.gz")
        if name in large_sequences:
            spacing_mm = [old / new for old, new in zip(image.GetSize(), LARGE_SIZE, strict=True)]
            geometry = (image.GetOrigin(), spacing_mm, image.GetDirection())
            image = sitk.Resample(image, LARGE_SIZE, sitk.Transform(), sitk.sitkLinear, *geometry)
        write_series(visit, directory / name, name, image)


def rows() -> Iterator[BenchmarkRow]:
    with tempfile.TemporaryDirectory() as name:
        write_study(large := Path(name, "large"), LARGE_SEQUENCES)
        write_study(usual := Path(name, "usual"), ())
        (seconds, peak_gb), (usual_seconds, usual_gb) = (measure_analysis(path) for path in (large, usual))
    note = f"CPU time; peak memory {peak_gb:.2f} GB against {usual_gb:.2f} GB"
    yield BenchmarkRow("`analyse`, a FLAIR of 512 x 512 x 300", seconds, "at 1 mm", usual_seconds, note=note)


if __name__ == "__main__":
    print_table(rows())
