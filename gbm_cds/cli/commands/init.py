from gbm_cds.cli.options import SiteArgument


def command(site: SiteArgument) -> None:
    """Create a site directory, or bring one up to date. Edited files are kept."""
    from gbm_cds.config.site import SETTINGS_FILE, Site

    Site.create(site)
    print(f"Name your PACS and EHR in {site / SETTINGS_FILE}, then run: gbm-cds serve {site}")
