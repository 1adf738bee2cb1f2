from pathlib import Path
from typing import Annotated

import typer

from gbm_cds.cli import options


def command(
    finding: options.FindingArgument,
    out: Annotated[Path, typer.Option(help="The HTML file to write.", dir_okay=False)],
    table: options.CohortTable = None,
    source: options.CohortSource = "table",
    site: options.OptionalSite = None,
    recipe: options.Recipe = "default",
    steps: options.Steps = None,
    seed: options.Seed = 0,
    cluster: options.ClusterOption = None,
    idc_endpoint: options.IdcEndpoint = None,
) -> None:
    """Repeat a paper's evaluation on a cohort, and write its tables and plots as one web page.

    It fits models of its own, and changes none of the site's.
    """
    import tempfile

    from gbm_cds.cli.progress import track_progress
    from gbm_cds.config.site import Site
    from gbm_cds.domain.errors import InvalidInputError
    from gbm_cds.scheduler.cluster import open_parallel_map
    from gbm_cds.training.datasets.cohort_sources import prepare_cohort, require_table_path
    from gbm_cds.training.evaluation import pages
    from gbm_cds.training.trainers import TrainingRequest

    if out.suffix.lower() not in (".html", ".htm"):
        raise InvalidInputError(f"The report is a web page; name it {out.with_suffix('.html')}.")
    table, opened_site = require_table_path(table, source), Site.open_existing(site)
    out.parent.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=out.parent.absolute()) as checkpoints,
        open_parallel_map(cluster) as parallel_map,
    ):
        initial_request = TrainingRequest(
            table, opened_site, Path(checkpoints), (), recipe, steps, seed, track_progress, parallel_map
        )
        with prepare_cohort(finding, initial_request, source, idc_endpoint) as request:
            page = pages.evaluate(finding, request)
    out.write_text(page.render_html(), encoding="utf-8")
    print(*page.summary, f"Wrote {out}", sep="\n")
