"""A follow-up with ten measured earlier scans against a first scan, in CPU time: measurement and report."""

import tempfile
from collections.abc import Iterator
from datetime import timedelta
from functools import partial
from pathlib import Path

import SimpleITK as sitk

from benchmarks.table import BenchmarkRow, print_table
from benchmarks.timing import measure_cpu_seconds
from gbm_cds.demo import hl7_messages
from gbm_cds.dicom.headers import read_instance
from gbm_cds.domain.analysis import Case, Task
from gbm_cds.domain.sequences import SEQUENCES
from gbm_cds.patients.chart_builder import build_chart
from gbm_cds.pipeline.analysis import build_analysis
from gbm_cds.pipeline.measurement import measure_task
from gbm_cds.pipeline.planning import plan_study
from gbm_cds.pipeline.report_builder import ReportBuilder
from tests.support.cases import CONFIGURATION
from tests.support.requirements import require_shared_data
from tests.support.scans import create_visit, write_series

EARLIER_SCAN_COUNT = 10


def rows() -> Iterator[BenchmarkRow]:
    """The earlier scans are the same real 1 mm study under other dates, and each is read and registered afresh."""
    source, visit, rules = next(require_shared_data("mri/brats_full").iterdir()), create_visit(), CONFIGURATION.rules
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        instances = [
            read_instance(path)
            for sequence in SEQUENCES
            for path in write_series(visit, directory / "in", sequence, sitk.ReadImage(source / f"{sequence}.nii.gz"))
        ]

        def measure_to_json(task: Task, key: str) -> str:
            return measure_task(task, rules.models, directory / key).model_dump_json()

        plan = plan_study(instances, rules)
        measure = partial(build_analysis, instances[0].study, instances, plan, rules.models, measure_to_json)
        analysis = measure()  # loads the libraries and the networks, as a worker has before its first study
        days = [visit.day - timedelta(days=60 * count) for count in range(1, EARLIER_SCAN_COUNT + 2)]
        pathology = hl7_messages.build_pathology_message(visit.patient, days.pop(), "Glioblastoma, IDH-wildtype.")
        chart = build_chart(visit.patient, [pathology], CONFIGURATION.hl7)
        earlier = [
            analysis.model_copy(
                update={"study": analysis.study.model_copy(update={"uid": f"2.25.{index}", "day": day})}
            )
            for index, day in enumerate(days)
        ]

        def build_report(earlier_count: int) -> None:
            for cached in {*directory.glob("mri-*/comparison-*"), *directory.glob("mri-*/*.png")}:
                cached.unlink()
            case = Case(analysis=analysis, chart=chart, others=tuple(earlier[:earlier_count]))
            ReportBuilder(CONFIGURATION, directory).build_report(case, lambda _: directory)

        build_report(1)
        measurement, first, follow_up = (
            measure_cpu_seconds(work)[0]
            for work in (measure, partial(build_report, 0), partial(build_report, EARLIER_SCAN_COUNT))
        )
    work = f"A follow-up with {EARLIER_SCAN_COUNT} measured earlier scans, CPU time"
    yield BenchmarkRow(work, measurement + follow_up, "A first scan", measurement + first, 1 / 1.5)


if __name__ == "__main__":
    print_table(rows())
