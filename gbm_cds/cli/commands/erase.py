from typing import Annotated

import typer

from gbm_cds.cli.options import SiteArgument


def command(
    site: SiteArgument,
    patient_id: Annotated[str, typer.Argument(help="IDs that were merged with it go too.")],
    issuer: Annotated[str | None, typer.Option(help="Needed if several issuers use the ID.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Don't ask first.")] = False,
) -> None:
    """Delete a patient's images, results, messages and facts from this site. The PACS and EHR keep theirs."""
    from gbm_cds.cli.store_access import open_store, record_audit_event
    from gbm_cds.config.site import Site
    from gbm_cds.patients.erasure import PatientErasure
    from gbm_cds.patients.hl7_mapping.rules import Hl7Rules

    erasure = PatientErasure.find_records(
        patient_id, issuer, open_store(site), Site.open_existing(site).load_rules("hl7", Hl7Rules)
    )
    if not yes:
        typer.confirm(f"Erase {erasure} for good?", abort=True)
    erasure.delete_records()
    record_audit_event(site, f"Erased a patient's {erasure}.")
