from pathlib import Path
from typing import Annotated

import typer

from gbm_cds.cli.options import SiteArgument


def command(
    site: SiteArgument,
    out: Annotated[Path, typer.Option(help="The file to write: .csv, .xlsx or .parquet.", dir_okay=False)],
    pseudonymise: Annotated[
        bool, typer.Option("--pseudonymise", help="Replace IDs with keyed hashes, and dates with day counts.")
    ] = False,
) -> None:
    """Write every study's measurements, facts and findings, one row each."""
    from gbm_cds.api.sites import open_site
    from gbm_cds.spreadsheets.frame_writer import validate_frame_path, write_frame

    validate_frame_path(out)
    table = open_site(site).export_studies(pseudonymise=pseudonymise)
    write_frame(table, out)
    print(f"Wrote {len(table)} studies to {out}.")
