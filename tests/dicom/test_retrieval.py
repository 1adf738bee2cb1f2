"""Retrieval from a simulated PACS that fails in the ways that real ones do."""

from contextlib import contextmanager
from datetime import date, timedelta

import pytest
from pydicom import dcmread

from gbm_cds.config.loader import load_configuration
from gbm_cds.config.site import Site
from gbm_cds.demo.peers import PENDING, SimulatedPacs
from gbm_cds.dicom.datasets import create_dataset
from gbm_cds.dicom.headers import read_instance
from gbm_cds.dicom.retrieval import find_dated_studies
from gbm_cds.dicom.send import send_files
from gbm_cds.domain.errors import DeliveryError
from gbm_cds.scheduler.catch_up import CatchUpQuery
from gbm_cds.scheduler.prior_studies import PriorStudyFetcher
from tests.support.dicom_listener import create_test_receiver, start_listener, write_small_series
from tests.support.scans import create_visit

WARNING, UNABLE_TO_PROCESS = 0xB000, 0xC000


class FailingPacs(SimulatedPacs):
    omitted_uids, final_status, query_levels = frozenset(), WARNING, ("STUDY", "SERIES", "IMAGE")

    def _handle_find(self, event):
        if event.identifier.QueryRetrieveLevel in self.query_levels:
            yield from super()._handle_find(event)
        else:
            yield UNABLE_TO_PROCESS, None

    def _handle_get(self, event):
        datasets = [dcmread(path) for path in self._list_matching_paths(event.identifier)]
        sent = [dataset for dataset in datasets if dataset.SOPInstanceUID not in self.omitted_uids]
        yield len(datasets if self.final_status else sent)
        yield from ((PENDING, dataset) for dataset in sent)
        if self.final_status and len(sent) < len(datasets):
            yield self.final_status, create_dataset(FailedSOPInstanceUIDList=list(self.omitted_uids))


@contextmanager
def start_fetcher(directory):
    pacs = FailingPacs(directory / "pacs")
    try:
        with start_listener(directory / "site") as (store, peer):
            configuration = load_configuration(Site(), pacs=str(pacs.peer))
            yield PriorStudyFetcher(configuration, store, create_test_receiver(store)), pacs, peer
    finally:
        pacs.stop()


def archive_study(pacs, directory, days_ago=20):
    visit = create_visit(days_ago=days_ago)
    paths = [path for name in ("t2", "flair") for path in write_small_series(visit, directory / visit.accession, name)]
    pacs.archive.append(paths)
    return read_instance(paths[0]).study, paths


@pytest.mark.parametrize(
    ("final_status", "query_levels", "omitted_count"),
    [
        (WARNING, ("STUDY",), 3),
        (WARNING, ("STUDY", "SERIES", "IMAGE"), 1),
        (0xA702, ("STUDY", "SERIES"), 1),
        (0, ("STUDY", "SERIES", "IMAGE"), 3),
    ],
    ids=["B000 without series queries", "B000", "A702", "success without a series"],
)
def test_an_incomplete_retrieve_is_an_error_and_is_repeated(tmp_path, final_status, query_levels, omitted_count):
    with start_fetcher(tmp_path) as (fetcher, pacs, _):
        study, paths = archive_study(pacs, tmp_path)
        pacs.omitted_uids = {dcmread(path).SOPInstanceUID for path in paths[-omitted_count:]}
        pacs.final_status, pacs.query_levels, store = final_status, query_levels, fetcher.store
        with pytest.raises(DeliveryError, match=r"failed sub-operations|did not arrive"):
            fetcher.fetch_studies([study])
        assert fetcher.needs_retrieval(study) and not store.studies.get_pending_revisions()
        assert "could not be retrieved completely" in store.studies.get_study(study.uid).detail

        pacs.omitted_uids = set()
        fetcher.fetch_studies([study])
        assert len(store.images.list_instances(study.uid)) == len(paths)
        assert list(store.studies.get_pending_revisions()) == [study.uid]
        assert not (fetcher.needs_retrieval(study) or store.studies.get_study(study.uid).wanted)


def test_a_study_that_is_pushed_while_it_is_being_fetched_gets_a_report(tmp_path):
    with start_fetcher(tmp_path) as (fetcher, pacs, listener_peer):
        study, paths = archive_study(pacs, tmp_path)
        fetcher.store.studies.begin_fetch(study)
        assert not any(send_files("PACS", listener_peer, paths[:1]))
        fetcher.restore_images(study.uid)
        assert fetcher.store.studies.get_study(study.uid).wanted
        assert list(fetcher.store.studies.get_pending_revisions()) == [study.uid]


def test_a_retrieve_does_not_bring_back_a_study_that_was_erased_meanwhile(tmp_path):
    with start_fetcher(tmp_path) as (fetcher, pacs, _):
        study, _ = archive_study(pacs, tmp_path)
        fetcher.store.studies.begin_fetch(study)
        fetcher.store.studies.delete_study(study.uid)
        with pytest.raises(DeliveryError):
            fetcher.restore_images(study.uid)
        assert not (fetcher.store.studies.list_studies() or any(fetcher.store.files.root.rglob("*.dcm")))


def test_catch_up_retrieves_only_what_reached_the_pacs_during_an_outage(tmp_path):
    with start_fetcher(tmp_path) as (fetcher, pacs, listener_peer):
        store, query = fetcher.store, CatchUpQuery(fetcher)
        archive_study(pacs, tmp_path)  # before installation
        query.run_query()
        archive_study(pacs, tmp_path)  # not forwarded while we were running
        query.run_query()
        erased_study, erased_paths = archive_study(pacs, tmp_path)
        interrupted_study, interrupted_paths = archive_study(pacs, tmp_path)
        assert not any(send_files("PACS", listener_peer, [*erased_paths, *interrupted_paths[:4]]))
        store.studies.delete_study(erased_study.uid)
        missed_study, missed_paths = archive_study(pacs, tmp_path)
        archive_study(pacs, tmp_path, days_ago=40)  # older than `catch_up.days`

        query, pacs.omitted_uids = CatchUpQuery(fetcher), {dcmread(missed_paths[0]).SOPInstanceUID}
        with pytest.raises(DeliveryError):
            query.run_query()
        assert list(store.studies.get_pending_revisions()) == [interrupted_study.uid]
        pacs.omitted_uids = set()
        query.run_query()
        rows = store.studies.list_studies()
        assert {(row.uid, row.wanted, len(store.images.list_instances(row.uid))) for row in rows} == {
            (interrupted_study.uid, True, 6),
            (missed_study.uid, True, 6),
        }
        assert len(store.studies.get_pending_revisions()) == 2


def test_a_failed_catch_up_never_suspends_a_study_that_was_pushed(tmp_path):
    with start_fetcher(tmp_path) as (fetcher, pacs, listener_peer):
        CatchUpQuery(fetcher).run_query()
        study, paths = archive_study(pacs, tmp_path)
        assert not any(send_files("PACS", listener_peer, paths[:-1]))
        query, pacs.omitted_uids = CatchUpQuery(fetcher), {dcmread(paths[-1]).SOPInstanceUID}
        with pytest.raises(DeliveryError):
            query.run_query()
        assert list(fetcher.store.studies.get_pending_revisions()) == [study.uid]
        pacs.omitted_uids = set()
        query.run_query()
        assert len(fetcher.store.images.list_instances(study.uid)) == len(paths)


def test_a_date_range_is_complete_although_the_archive_truncates_at_100_matches():
    first_day = date(2026, 1, 1)
    days = [f"{first_day + timedelta(days=index % 30):%Y%m%d}" for index in range(450)]

    class TruncatingClient:
        def find_matches(self, level, **keys):
            start, end = keys["StudyDate"].split("-")
            indices = [index for index, day in enumerate(days) if start <= day <= end][:100]
            return [create_dataset(StudyInstanceUID=f"2.25.{index}", StudyDate=days[index]) for index in indices]

    matches = find_dated_studies(TruncatingClient(), "MR", first_day, date(2026, 1, 30))
    assert sorted(match.study.uid for match in matches) == sorted(f"2.25.{index}" for index in range(450))
