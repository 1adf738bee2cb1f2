"""Compares a restored study with the PACS, which holds the reports and withdrawals made after the backup."""

from dataclasses import dataclass

from gbm_cds.config.settings import Settings
from gbm_cds.dicom.query import DimseArchiveClient
from gbm_cds.dicom.receiver import InstanceReceiver
from gbm_cds.domain.errors import PeerUnreachableError
from gbm_cds.domain.record import Record
from gbm_cds.domain.series_numbers import parse_report_number
from gbm_cds.scheduler.job_runner import JobRunner, RetryLimitExceededError
from gbm_cds.store.restore import RESTORE_JOB_KEY
from gbm_cds.store.store import Store

WITHDRAWAL_REASON = "The results were withdrawn after the backup from which this system was restored."
UNCONFIRMED_DETAIL = (
    "Restored from a backup, and the PACS can't show whether the study was withdrawn since. Nothing is sent for it "
    "until `gbm-cds rerun` or `gbm-cds delivery release`."
)


class ArchivedChain(Record):
    """The highest numbers among a study's results in the PACS; 0 if there is none."""

    last_number: int
    last_withdrawal_number: int


@dataclass(frozen=True)
class RestoreChecker:
    settings: Settings
    store: Store
    runner: JobRunner
    receiver: InstanceReceiver

    def confirm_study(self, study_uid: str) -> bool:
        """Bring the study up to date with the PACS, or return False if the PACS doesn't show its chain.

        Raises `StudyDeferred` while the query runs, and while the PACS is down.
        """
        deliveries = [row for row in self.store.deliveries.list_deliveries(study_uid) if row.destination == "pacs"]
        latest = self.store.reports.get_latest_report(study_uid)
        if not (self.settings.pacs and deliveries and latest) or "pacs" in self.settings.hold_for_review:
            return False
        if not (chain := self._get_chain(study_uid)):
            return False
        known_number = latest.report.number
        # An archive that honours rejection notes hides the withdrawn results, and may hide the note too.
        if chain.last_number < max((row.number for row in deliveries if row.state == "delivered"), default=0):
            return False
        reason = WITHDRAWAL_REASON if chain.last_withdrawal_number > known_number else None
        self.store.restore.confirm_study(study_uid, max(chain.last_number, known_number), reason)
        return True

    def adopt_chain(self, study_uid: str) -> bool:
        """Continue the chain that the PACS shows for a study with no report here. Return whether there is one."""
        if not (self.settings.pacs and (chain := self._get_chain(study_uid)) and chain.last_number):
            return False
        reason = WITHDRAWAL_REASON if chain.last_withdrawal_number == chain.last_number else None
        self.store.restore.confirm_study(study_uid, chain.last_number, reason)
        return True

    def _get_chain(self, study_uid: str) -> ArchivedChain | None:
        try:
            result = self.runner.get_result(study_uid, "fetch", RESTORE_JOB_KEY, self._query_chain, study_uid)
        except RetryLimitExceededError:
            return None
        return ArchivedChain.model_validate_json(result)

    def _query_chain(self, study_uid: str) -> str:
        assert self.settings.pacs
        client = DimseArchiveClient(self.settings.ae_title, self.settings.pacs, self.receiver)
        keys = dict.fromkeys(("SeriesInstanceUID", "SeriesNumber", "SeriesDescription", "Modality"), "")
        try:
            matches = client.find_matches("SERIES", StudyInstanceUID=study_uid, **keys)
        except PeerUnreachableError as error:
            raise ConnectionError(str(error)) from error  # an outage, which the job runner waits out
        numbers = [
            (
                parse_report_number(match.get("SeriesNumber") or 0, match.get("SeriesDescription") or ""),
                match.get("Modality"),
            )
            for match in matches
        ]
        return ArchivedChain(
            last_number=max((number for number, _ in numbers), default=0),
            last_withdrawal_number=max((number for number, modality in numbers if modality == "KO"), default=0),
        ).model_dump_json()
