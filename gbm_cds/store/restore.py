"""The state of studies in a store that was restored from a backup, which lacks whatever happened after it."""

from dataclasses import dataclass
from datetime import date

from sqlalchemy import delete, func, select, update

from gbm_cds.store.database import Database
from gbm_cds.store.events import build_event_insert
from gbm_cds.store.files import StoreLayout
from gbm_cds.store.studies import build_invalidation
from gbm_cds.store.tables import deliveries, issues, jobs, studies

RESTORE_MARKER_FILE = "restored"  # in a backup, until a daemon starts on it
RESTORE_DATE_FILE = "restore-date"
RESTORE_JOB_KEY = "restore"
# Unless the PACS shows the last number that was used, a study's next report skips this many.
REPORT_NUMBER_GAP = 100


@dataclass(frozen=True)
class RestoreRepository:
    database: Database
    files: StoreLayout

    def mark_restored_studies(self) -> None:
        """On the first start of a backup, block the reports and deliveries of every study that has a report."""
        if not (marker := self.files.root / RESTORE_MARKER_FILE).exists():
            return
        last_number = select(func.max(issues.c.number)).where(issues.c.study_uid == studies.c.uid).scalar_subquery()
        min_number = last_number + REPORT_NUMBER_GAP + 1
        with self.database.begin_transaction() as connection:
            connection.execute(
                build_invalidation(last_number.is_not(None), restored=True, min_report_number=min_number)
            )
            connection.execute(delete(jobs).where(jobs.c.key == RESTORE_JOB_KEY))
            connection.execute(update(deliveries).where(deliveries.c.state == "waiting").values(may_have_arrived=True))
            connection.execute(build_event_insert(None, "Started from a backup."))
        marker.write_text(date.today().isoformat())
        marker.replace(self.files.root / RESTORE_DATE_FILE)

    def is_before_restore(self, day: date | None) -> bool:
        """Return whether this store was restored, and a study of `day` may have been reported before that."""
        path = self.files.root / RESTORE_DATE_FILE
        return path.exists() and (not day or day.isoformat() <= path.read_text())

    def confirm_study(self, uid: str, last_report_number: int, withdrawal_reason: str | None) -> None:
        """Unblock study `uid`, whose chain has reached `last_report_number`, and repeat a withdrawal that it lacks."""
        known_number = select(func.max(issues.c.number)).where(issues.c.study_uid == uid).scalar_subquery()
        superseded = (deliveries.c.state == "waiting", ~deliveries.c.retraction, known_number < last_report_number)
        with self.database.begin_transaction() as connection:
            connection.execute(
                build_invalidation(studies.c.uid == uid, restored=False, min_report_number=last_report_number + 1)
            )
            connection.execute(update(deliveries).filter_by(study_uid=uid).where(*superseded).values(state="cancelled"))
            if withdrawal_reason:
                connection.execute(update(studies).where(studies.c.uid == uid).values(withdrawn=withdrawal_reason))

    def release_studies(self) -> int:
        """Unblock every study that could not be confirmed and is not withdrawn, and return their count."""
        condition = studies.c.restored & studies.c.withdrawn.is_(None)
        return self.database.execute_statement(build_invalidation(condition, restored=False))
