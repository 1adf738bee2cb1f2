"""Presents each cohort source as a table, so that `train` and `evaluate` have one code path."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.models.card import DataSource
from gbm_cds.training.trainers import TrainingRequest

SITE_DATA_SOURCE = DataSource(name="The site's patients", credit="Its PACS and HL7 feed", terms="The site's own")
IDC_DATA_SOURCE = DataSource(
    name="Diagnostic slides of TCGA-GBM and TCGA-LGG",
    credit="The TCGA Research Network, through the NCI Imaging Data Commons",
    terms="CC BY 3.0",
)


def require_table_path(table: Path | None, source: str) -> Path:
    if bool(table) == (source == "store"):
        raise InvalidInputError("Give a TABLE, or `--from store` without one.")
    return table or Path()


@contextmanager
def prepare_cohort(
    finding: str, request: TrainingRequest, source: str, idc_endpoint: str | None
) -> Iterator[TrainingRequest]:
    assert isinstance(request.table, Path)
    if source == "table":
        table_source = DataSource(name=request.table.name, credit="The site's table", terms="The site's own")
        yield replace(request, sources=request.sources or (table_source,))
        return
    if not request.site.root:
        raise InvalidInputError(f"`--from {source}` needs --site.")
    if source == "idc":
        from gbm_cds.training.datasets.idc import build_idc_table

        table = build_idc_table(request.table, finding, request, idc_endpoint, print)
        yield replace(request, table=table, sources=(IDC_DATA_SOURCE, *request.sources))
        return
    from gbm_cds.config.loader import load_configuration
    from gbm_cds.store.store import Store
    from gbm_cds.training.datasets.site_table import build_site_table

    configuration = load_configuration(request.site)
    store = Store(request.site.root, configuration.settings.database)
    with tempfile.TemporaryDirectory(dir=store.files.root) as directory:
        patients = build_site_table(finding, store, configuration, Path(directory))
        yield replace(request, table=patients, sources=request.sources or (SITE_DATA_SOURCE,))
