from pathlib import Path
from typing import Annotated

import typer

from gbm_cds.cli import options


def command(
    finding: options.FindingArgument,
    site: options.SiteOption,
    table: options.CohortTable = None,
    source: options.CohortSource = "table",
    recipe: options.Recipe = "default",
    steps: options.Steps = None,
    seed: options.Seed = 0,
    credit: Annotated[
        Path | None,
        typer.Option(help="A JSON list of data sets (name, credit, terms) for the card.", exists=True, dir_okay=False),
    ] = None,
    cluster: options.ClusterOption = None,
    idc_endpoint: options.IdcEndpoint = None,
) -> None:
    """Train a model on a cohort, and add it to the site in shadow.

    If it is interrupted, the same command resumes it.
    """
    from gbm_cds.api.training import train_model
    from gbm_cds.cli.model_cards import format_model_card
    from gbm_cds.cli.progress import track_progress
    from gbm_cds.cli.row_counts import format_left_out

    result = train_model(
        finding,
        table,
        site=site,
        source=source,
        recipe=recipe,
        steps=steps,
        seed=seed,
        credit=credit,
        cluster=cluster,
        idc_endpoint=idc_endpoint,
        track=track_progress,
    )
    model = result.model
    print(format_model_card(model))
    if left_out := format_left_out(result.left_out, "patients were left out"):
        print(f"\n{left_out}")
    if model.card.evidence.passed:
        print(f"\nTo put it in service: gbm-cds models promote {model.card.name} --site {site}")
