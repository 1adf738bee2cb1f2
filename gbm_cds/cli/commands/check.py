from pathlib import Path
from typing import Annotated

import typer

from gbm_cds.cli.options import OptionalSite


def command(
    path: Annotated[
        Path,
        typer.Argument(help="The directory of a site or an MR study, or a file of HL7 messages.", exists=True),
    ],
    site: OptionalSite = None,
) -> None:
    """Test a site's settings, peers, disk and models; or show what the rules make of messages or MR series."""
    from gbm_cds.config.site import SETTINGS_FILE, Site

    if path.is_file():
        from gbm_cds.cli.message_check import print_messages

        print_messages(path, Site.open_existing(site))
    elif (path / SETTINGS_FILE).exists():
        from gbm_cds.cli.site_checks import check_site

        check_site(Site.open_existing(path))
    else:
        from gbm_cds.cli.series_check import print_series

        print_series(path, Site.open_existing(site))
