"""Functions that run in worker processes. Each job returns JSON after its output files are synced to disk."""

import gc
import importlib
import multiprocessing
import os
import threading
from collections.abc import Sequence
from pathlib import Path

from gbm_cds.config.loader import Configuration
from gbm_cds.domain.analysis import Analysis, Case, Task
from gbm_cds.domain.issued_report import IssuedReport
from gbm_cds.domain.review import Review
from gbm_cds.models.registry import ModelRegistry
from gbm_cds.pipeline.measurement import measure_task, select_segmenter_model
from gbm_cds.store.files import StoreLayout, sync_tree


def exit_with_parent() -> None:
    """Start a thread that terminates this worker when the daemon process exits, even by SIGKILL."""

    def wait_for_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os._exit(1)

    threading.Thread(target=wait_for_parent, daemon=True).start()


def preload_mri_worker(registry: ModelRegistry) -> None:
    from gbm_cds.mri.segmentation.segmenter import load_segmenter

    importlib.import_module("gbm_cds.mri.measure")
    load_segmenter(select_segmenter_model(registry))
    gc.freeze()  # exclude the libraries' long-lived objects from garbage collection


def preload_report_worker() -> None:
    from gbm_cds.pipeline.report_builder import preload_resources

    preload_resources()
    gc.freeze()


def run_measurement_job(task: Task, registry: ModelRegistry, output_directory: Path) -> str:
    measurement = measure_task(task, registry, output_directory)
    sync_tree(output_directory)
    return measurement.model_dump_json()


def run_comparison_job(analyses: Sequence[Analysis], files: StoreLayout) -> str:
    """Fill the cache that the report job reads."""
    from gbm_cds.mri.comparison.scan_comparison import compare_scans

    compare_scans(analyses, files.get_result_directory)
    return ""


def run_report_job(
    configuration: Configuration,
    files: StoreLayout,
    previous: IssuedReport | None,
    case: Case,
    review: Review | None = None,
    min_number: int = 1,
) -> str:
    """Return the new report as JSON, or an empty string if its content equals that of `previous`."""
    from gbm_cds.pipeline.report_builder import ReportBuilder

    output_directory = files.get_result_directory(case.analysis.study.uid)
    issue = ReportBuilder(configuration, output_directory, previous, min_number).build_report(
        case, files.get_result_directory, review
    )
    sync_tree(output_directory)
    return issue.model_dump_json() if issue else ""


def run_withdrawal_job(
    configuration: Configuration,
    output_directory: Path,
    previous: IssuedReport,
    reason: str,
    files: Sequence[str],
    min_number: int = 1,
) -> str:
    from gbm_cds.pipeline.report_builder import ReportBuilder

    issue = ReportBuilder(configuration, output_directory, previous, min_number).build_withdrawal(reason, files)
    sync_tree(output_directory)
    return issue.model_dump_json()
