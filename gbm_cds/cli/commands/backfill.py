from pathlib import Path
from typing import Annotated

import typer

from gbm_cds.cli.options import SiteOption

MAX_PENDING_STUDIES = 4


def command(
    table: Annotated[
        Path, typer.Argument(help="A CSV or xlsx file with a patient_id column.", exists=True, dir_okay=False)
    ],
    site: SiteOption,
    pause_seconds: Annotated[float, typer.Option(min=0, help="The wait after each request to the PACS.")] = 5,
) -> None:
    """Pull past patients' MRI and slides from the PACS, for the running daemon to measure. No report is sent.

    If it is interrupted, the same command resumes it.
    """
    import time

    from gbm_cds.cli.progress import track_progress
    from gbm_cds.cli.store_access import open_store, record_audit_event
    from gbm_cds.config.loader import load_configuration
    from gbm_cds.config.site import Site
    from gbm_cds.daemon import create_receiver, is_daemon_running
    from gbm_cds.dicom.retrieval import IncompleteRetrieveError
    from gbm_cds.domain.errors import DeliveryError, InvalidInputError
    from gbm_cds.scheduler.prior_studies import PriorStudyFetcher
    from gbm_cds.spreadsheets.table import read_table

    configuration, store, source = (
        load_configuration(Site.open_existing(site)),
        open_store(site),
        read_table(table, ["patient_id"]),
    )
    if not (configuration.settings.has_archive_source and is_daemon_running(site)):
        raise InvalidInputError(
            f"Backfill needs `pacs` or `earlier_studies.url` set, and `gbm-cds serve {site}` running."
        )
    fetcher = PriorStudyFetcher(configuration, store, create_receiver(store, configuration.settings))
    patient_ids, fetched_count = list(dict.fromkeys(filter(None, source.get_column("patient_id")))), 0
    failures: list[IncompleteRetrieveError] = []
    try:
        for patient_id in track_progress(patient_ids, "Fetching"):
            for study in filter(
                fetcher.needs_retrieval,
                [*fetcher.query_studies(patient_id, "MR"), *fetcher.query_studies(patient_id, "SM")],
            ):
                while len(store.studies.get_pending_revisions()) >= MAX_PENDING_STUDIES and is_daemon_running(
                    site
                ):  # today's patients first
                    time.sleep(1)
                try:
                    fetcher.fetch_studies([study])
                    fetched_count += 1
                except IncompleteRetrieveError as error:
                    failures.append(error)
                time.sleep(pause_seconds)
            time.sleep(pause_seconds)
    except DeliveryError as error:
        raise InvalidInputError(
            f"Backfill stopped after {fetched_count} studies: {error}. Run it again to go on."
        ) from error
    record_audit_event(site, f"Backfilled {fetched_count} studies of {len(patient_ids)} patients.")
    if failures:
        raise InvalidInputError(
            f"{len(failures)} studies arrived incomplete, and are not measured: {failures[-1]}. "
            "Run it again to retry them."
        )
