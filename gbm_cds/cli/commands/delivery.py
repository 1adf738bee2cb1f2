import typer

from gbm_cds.cli.options import SiteArgument, StudyArgument

command = typer.Typer(
    help="Pause, resume or repeat the sending of results.", rich_markup_mode=None, no_args_is_help=True
)


@command.command()
def pause(site: SiteArgument) -> None:
    """Keep analysing, and hold results in the outbox."""
    from gbm_cds.cli.store_access import open_store, record_audit_event

    open_store(site).files.pause_flag.touch()
    record_audit_event(site, "Paused delivery.")


@command.command()
def resume(site: SiteArgument) -> None:
    """Send what was held, and go on sending."""
    from gbm_cds.cli.store_access import open_store, record_audit_event

    open_store(site).files.pause_flag.unlink(missing_ok=True)
    record_audit_event(site, "Resumed delivery.")


@command.command()
def resend(site: SiteArgument, study: StudyArgument) -> None:
    """Send a study's current report again, byte for byte."""
    from gbm_cds.cli.store_access import get_actor, open_store
    from gbm_cds.domain.errors import InvalidInputError
    from gbm_cds.store.study_lookup import find_study

    store = open_store(site)
    issue = store.reports.get_latest_report(find_study(store, study).uid)
    if not (issue and store.deliveries.resend_report(issue, get_actor())):
        raise InvalidInputError("No report on this study has been sent yet.")
    print("Queued for the daemon.")


@command.command()
def release(site: SiteArgument) -> None:
    """After a restore, go on with the studies that the PACS could not confirm. First repeat any later withdrawal."""
    from gbm_cds.cli.store_access import open_store, record_audit_event

    record_audit_event(site, f"Released {open_store(site).restore.release_studies()} restored studies.")
