"""Helpers shared by the commands that use a site's store."""

import getpass
from pathlib import Path

from gbm_cds.config.settings import load_settings
from gbm_cds.config.site import Site
from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.store.store import Store


def open_store(site_directory: Path) -> Store:
    return Store(site_directory, load_settings(Site.open_existing(site_directory)).database)


def get_actor() -> str:
    return f"{getpass.getuser()} (command line)"


def record_audit_event(site: Path, description: str) -> None:
    open_store(site).events.add_event(None, description, get_actor())
    print(description)


def require_reason(reason: str) -> str:
    if not reason.strip():
        raise InvalidInputError("--reason is empty; say why the results are withdrawn.")
    return reason.strip()
