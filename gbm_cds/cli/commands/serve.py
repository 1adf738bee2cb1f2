from typing import Annotated

import typer

from gbm_cds.cli.options import ClusterOption, IncludeShadow, SiteArgument

Port = Annotated[int | None, typer.Option(metavar="PORT")]


def command(
    site: SiteArgument,
    dicom_port: Port = None,
    hl7_port: Port = None,
    web_port: Port = None,
    pacs: Annotated[str | None, typer.Option(metavar="AET@HOST:PORT", help="Where DICOM results go.")] = None,
    ehr: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="Where HL7 reports go.")] = None,
    include_shadow: IncludeShadow = False,
    cluster: ClusterOption = None,
) -> None:
    """Run the daemon, creating SITE if it is absent. Options override the site's settings."""
    from gbm_cds.cli.service import format_startup_message, run_as_service
    from gbm_cds.config.loader import load_configuration
    from gbm_cds.config.site import Site
    from gbm_cds.daemon import run_daemon

    with run_as_service() as stop_event:
        ports = {"dicom_port": dicom_port, "hl7_port": hl7_port, "web_port": web_port}
        configuration = load_configuration(
            Site.create(site), pacs=pacs, ehr=ehr, cluster=cluster, include_shadow=include_shadow or None, **ports
        )
        with run_daemon(configuration) as daemon:
            print(format_startup_message(configuration.settings, daemon), flush=True)
            stop_event.wait()
