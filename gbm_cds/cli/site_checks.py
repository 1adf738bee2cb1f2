"""Checks a site's storage, models, ports and peers, and suggests a fix for each failure."""

import socket
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from urllib.parse import urlsplit

from gbm_cds.config.loader import load_configuration
from gbm_cds.config.settings import Settings
from gbm_cds.config.site import SETTINGS_FILE, Site
from gbm_cds.daemon import create_receiver, is_daemon_running
from gbm_cds.delivery.transports import create_transports
from gbm_cds.dicom.commitment import check_commitment_support
from gbm_cds.dicom.retrieval import find_patient_studies
from gbm_cds.dicom.send import send_echo
from gbm_cds.domain.errors import DeliveryError, InvalidInputError
from gbm_cds.scheduler.prior_studies import create_archive_client
from gbm_cds.store.store import Store

UNUSED_PATIENT_ID = "GBM-CDS-CHECK"
SiteCheck = tuple[str, Callable[[], object], str]  # its title, what raises if it fails, and the fix


def check_site(site: Site) -> None:
    settings = load_configuration(site).settings
    print("ok     Settings, rules and templates")
    failed_titles = _run_checks((*_list_local_checks(site, settings), *_list_peer_checks(settings)))
    if "C-ECHO to pacs" not in failed_titles or settings.earlier_studies.url:  # else it would only repeat that fault
        failed_titles += _run_checks(_list_archive_checks(site, settings))
    for name in ("pacs", "ehr"):
        if not getattr(settings, name):
            print(f"note   No {name.upper()} is named, so it gets nothing. Set `{name}` in {SETTINGS_FILE}.")
    if failed_titles:
        raise InvalidInputError(f"{len(failed_titles)} of the checks failed.")


def _run_checks(checks: Iterable[SiteCheck]) -> list[str]:
    """Print the outcome of each of `checks`, and return the titles of those that failed."""
    failed_titles = []
    for title, run_check, advice in checks:
        try:
            run_check()
            print(f"ok     {title}", flush=True)
        except (InvalidInputError, DeliveryError, OSError) as error:
            failed_titles.append(title)
            print(f"FAULT  {title}: {str(getattr(error, 'strerror', None) or error).rstrip('.')}. {advice}", flush=True)
    return failed_titles


def _list_local_checks(site: Site, settings: Settings) -> Iterator[SiteCheck]:
    root = site.root
    assert root

    def check_disk() -> None:
        if (free_gb := Store(root, settings.database).files.get_free_gb()) < 2 * settings.storage.least_free_gb:
            raise InvalidInputError(f"only {free_gb:.1f} GB is free")

    def check_models() -> None:
        for model in (model for name in site.models.list_names() for model in site.models.list_versions(name)):
            for file in model.card.files:
                model.read_file(file)

    def check_listener(name: str, port: int) -> None:
        settings.tls.create_server_context("dicom" if name == "stow" else name)
        if not is_daemon_running(root):
            family = socket.AF_INET6 if settings.listen.version == 6 else socket.AF_INET
            socket.create_server((str(settings.listen), port), family=family).close()

    yield "Database and disk", check_disk, "Check `database`, and make room or lower `keep_images_days`."
    yield "Model files", check_models, ""
    ports = {"dicom": settings.dicom_port, "hl7": settings.hl7_port, "web": settings.web_port}
    if settings.stow_port is not None:
        ports["stow"] = settings.stow_port
    for name, port in ports.items():
        yield (
            f"Port {port} for {name}",
            partial(check_listener, name, port),
            f"Check `listen`, `{name}_port` and [tls].",
        )


def _list_peer_checks(settings: Settings) -> Iterator[SiteCheck]:
    advice = "Check its address, and that it runs and lets this machine in."
    for name, transport in create_transports(settings).items():
        destination = transport.destination
        title = f"C-ECHO to {name}" if destination.peer else f"Connection to {name} at {destination.address}"
        yield title, transport.check_connection, advice


def _list_archive_checks(site: Site, settings: Settings) -> Iterator[SiteCheck]:
    """Yield the checks of query and storage commitment. None of them transfers an object."""
    root = site.root
    assert root

    def check_query() -> None:
        client = create_archive_client(settings, create_receiver(Store(root, settings.database), settings))
        assert client
        find_patient_studies(client, UNUSED_PATIENT_ID, "MR")

    if settings.has_archive_source and settings.earlier_studies.retrieve != "off":
        source = urlsplit(settings.earlier_studies.url).hostname or settings.pacs
        yield f"Query to {source}", check_query, 'Allow queries there, or set `retrieve = "off"`.'
    for name, peer in settings.committing_archives.items():
        check = partial(check_commitment_support, settings.ae_title, peer)
        yield f"Storage commitment by {name}", check, "Enable it there, or take it out of `commitment.archives`."
    for peer in settings.commitment_requesters:
        if all(peer != archive.peer for archive in settings.archives):
            check = partial(send_echo, settings.ae_title, peer)
            yield f"C-ECHO to {peer.ae_title}, for commitment reports", check, "Check `commitment.requesters`."
