from typing import Annotated

import typer

from gbm_cds.cli.options import SiteArgument, StudyArgument


def command(
    site: SiteArgument,
    study: StudyArgument,
    reason: Annotated[str, typer.Option(help="It is sent to the PACS and EHR.")],
) -> None:
    """Retract a study's results in the PACS and the EHR. It gets no more until `rerun`."""
    from gbm_cds.cli.store_access import get_actor, open_store, require_reason
    from gbm_cds.store.study_lookup import find_study

    store = open_store(site)
    store.studies.request_withdrawal(find_study(store, study).uid, require_reason(reason), get_actor())
    print("Queued for the daemon.")
