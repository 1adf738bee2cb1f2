"""`analyse_paths`: the daemon's pipeline on files."""

import os
import tempfile
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path

from gbm_cds.api.arguments import PathArgument, resolve_site
from gbm_cds.config.loader import load_configuration
from gbm_cds.domain.findings import Report
from gbm_cds.domain.progress import ProgressTracker, track_silently
from gbm_cds.pipeline.batch import BatchResult, BatchRun
from gbm_cds.scheduler.cluster import open_parallel_map


class ReportList(list[Report]):
    """Each patient's latest report, with the text of each in `summaries`, and why studies were `declined`."""

    def __init__(self, result: BatchResult) -> None:
        super().__init__(issued_report.report for issued_report in result.issued_reports)
        self.summaries = [issued_report.summary for issued_report in result.issued_reports]
        self.declined = result.declined


def analyse_paths(
    paths: PathArgument | Iterable[PathArgument],
    output_directory: PathArgument | None = None,
    *,
    site: PathArgument | None = None,
    include_shadow: bool = False,
    microns_per_pixel: float | None = None,
    cluster: str | None = None,
    track: ProgressTracker = track_silently,
) -> ReportList:
    """Analyse the DICOM, HL7, NIfTI and slide files in `paths`, and return each patient's latest report.

    `findings.json`, the PDFs and the DICOM results are written to `output_directory`, or discarded if it is None.
    `microns_per_pixel` is that of a slide file which doesn't state it. `cluster` is a Dask scheduler's address.
    """
    path_list = [Path(paths)] if isinstance(paths, str | os.PathLike) else [*map(Path, paths)]
    configuration = load_configuration(resolve_site(site), include_shadow=include_shadow or None)
    with (
        tempfile.TemporaryDirectory() if output_directory is None else nullcontext(output_directory) as directory,
        open_parallel_map(cluster) as parallel_map,
    ):
        run = BatchRun(configuration, Path(directory), track, parallel_map, microns_per_pixel)
        return ReportList(run.analyse_paths(path_list))
