from pathlib import Path
from typing import Annotated

import typer

from gbm_cds.cli.options import SiteArgument


def command(
    site: SiteArgument, target: Annotated[Path, typer.Argument(help="A directory that doesn't exist yet.")]
) -> None:
    """Copy a site, while its daemon runs or not. To restore it, serve the copy."""
    from gbm_cds.cli.store_access import open_store, record_audit_event
    from gbm_cds.store.backup import create_backup

    store = open_store(site)
    create_backup(store, target)
    database_note = (
        "" if store.database.engine.name == "sqlite" else " Its database is not in there; dump that beforehand."
    )
    record_audit_event(site, f"Backed up the site to {target}.{database_note}")
