from typing import Annotated

import typer

from gbm_cds.cli.options import SiteArgument


def command(
    site: SiteArgument,
    study: Annotated[str | None, typer.Argument(help="A UID or accession number, to show one study in full.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    limit: Annotated[int, typer.Option(min=1, help="How many of the latest studies to list.")] = 100,
) -> None:
    """Show what became of each study, and what is waiting to be sent."""
    import json

    from gbm_cds.cli.status_text import format_overview, format_study
    from gbm_cds.cli.store_access import open_store
    from gbm_cds.store.overview import build_overview, build_study_overview
    from gbm_cds.store.study_lookup import find_study

    store = open_store(site)
    status = build_study_overview(store, find_study(store, study)) if study else build_overview(store, limit)
    print(json.dumps(status, indent=2) if as_json else format_study(status) if study else format_overview(status))
