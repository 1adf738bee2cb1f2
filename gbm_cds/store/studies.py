"""Each study and its processing state."""

import time
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from sqlalchemy import ColumnElement, Update, delete, insert, select, update

from gbm_cds.domain.analysis import Analysis
from gbm_cds.domain.corrections import StudyCorrections
from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.domain.images import Study
from gbm_cds.domain.person_names import normalise_name
from gbm_cds.domain.sources import SOURCES_ADAPTER, SourceStudies
from gbm_cds.store.database import Database
from gbm_cds.store.events import build_event_insert
from gbm_cds.store.files import StoreLayout
from gbm_cds.store.tables import instances, issues, jobs, refused_instances, studies

StudyState = Literal[
    "received", "waiting", "analysing", "reported", "measured", "declined", "held", "failed", "withdrawn"
]
FETCH_TIMEOUT_SECONDS = 3600


@dataclass(frozen=True)
class StudyRow:
    uid: str
    patient_id: str
    patient_name: str
    accession: str
    record: str
    corrections: str
    wanted: bool
    fetching_until: float
    revision: int
    image_revision: int
    analysed_revision: int
    images_changed_at: float
    chart_changed_at: float
    chart_revision: int
    settled: bool
    state: StudyState
    detail: str
    analysis: str | None
    reported_basis: str
    reported_sources: str
    triggers_reissue: bool
    restored: bool
    min_report_number: int
    withdrawn: str | None

    @cached_property
    def study(self) -> Study:
        return Study.model_validate_json(self.record)

    @cached_property
    def parsed_corrections(self) -> StudyCorrections:
        return StudyCorrections.model_validate_json(self.corrections)

    @cached_property
    def parsed_analysis(self) -> Analysis | None:
        """The latest analysis, which newer images may be about to replace."""
        return Analysis.model_validate_json(self.analysis) if self.analysis else None

    @cached_property
    def parsed_sources(self) -> SourceStudies:
        return SOURCES_ADAPTER.validate_json(self.reported_sources)

    @property
    def is_being_analysed(self) -> bool:
        unmeasured = self.analysed_revision != self.image_revision and not (self.settled or self.fetching_until)
        return unmeasured and self.state in ("received", "analysing")

    def is_earlier_than(self, other_row: StudyRow) -> bool:
        return bool(self.study.day and other_row.study.day and self.study.day < other_row.study.day)


def build_invalidation(condition: ColumnElement[bool], *, images: bool = False, **values: Any) -> Update:
    """Build the UPDATE that marks the studies matching `condition` for reprocessing, and with `images` for a new
    analysis.
    """
    revisions = {"revision": studies.c.revision + 1, "image_revision": studies.c.image_revision + int(images)}
    return update(studies).where(condition).values(settled=False, **revisions, **values)


def build_chart_invalidation(patient_ids: Collection[str]) -> Update:
    return _build_patient_invalidation(patient_ids).values(chart_revision=studies.c.chart_revision + 1)


def _build_patient_invalidation(patient_ids: Collection[str]) -> Update:
    return build_invalidation(studies.c.patient_id.in_(patient_ids) & studies.c.wanted, chart_changed_at=time.time())


def _build_dependent_invalidation(source_uid: str, patient_ids: Collection[str]) -> Update:
    """Build the UPDATE that marks the studies of `patient_ids` for reprocessing, after study `source_uid` changed."""
    return _build_patient_invalidation(patient_ids).where(studies.c.uid != source_uid, studies.c.withdrawn.is_(None))


def build_basis_values(basis: str, sources: SourceStudies) -> dict[str, str]:
    """Return the column values that record the inputs of a study's latest report."""
    return {"reported_basis": basis, "reported_sources": SOURCES_ADAPTER.dump_json(sources).decode()}


def build_study_values(study: Study, **values: Any) -> dict[str, Any]:
    keys = {
        "patient_id": study.patient.id,
        "patient_name": normalise_name(study.patient.name),
        "accession": study.accession,
    }
    return {"uid": study.uid, "record": study.model_dump_json(), **keys, **values}


@dataclass(frozen=True)
class StudyRepository:
    database: Database
    files: StoreLayout

    def list_studies(self, *conditions: ColumnElement[bool], limit: int | None = None) -> list[StudyRow]:
        """Latest first."""
        query = select(studies).where(*conditions).order_by(studies.c.images_changed_at.desc()).limit(limit)
        return [StudyRow(**row._mapping) for row in self.database.fetch_rows(query)]

    def get_study(self, uid: str) -> StudyRow | None:
        return next(iter(self.list_studies(studies.c.uid == uid)), None)

    def find_studies(self, uid_or_accession: str) -> list[StudyRow]:
        return self.list_studies((studies.c.uid == uid_or_accession) | (studies.c.accession == uid_or_accession))

    def list_patient_studies(self, patient_ids: Collection[str]) -> list[StudyRow]:
        return self.list_studies(studies.c.patient_id.in_(set(patient_ids) - {""}))

    def list_finished_with_images(self) -> list[StudyRow]:
        """Not those that are held or have failed, whose images a person may yet need."""
        has_images = select(instances.c.uid).where(instances.c.study_uid == studies.c.uid).exists()
        return self.list_studies(studies.c.settled, studies.c.state.not_in(("held", "failed")), has_images)

    def list_pending_studies(self) -> list[tuple[str, str, int]]:
        """Return the UID, patient ID and revision of each study that has work to do, oldest first."""
        query = select(*studies.c["uid", "patient_id", "revision"]).order_by(studies.c.images_changed_at)
        rows = self.database.fetch_rows(query.where(~studies.c.settled, studies.c.fetching_until == 0))
        return [(row.uid, row.patient_id, row.revision) for row in rows]

    def get_pending_revisions(self) -> dict[str, int]:
        return {uid: revision for uid, _, revision in self.list_pending_studies()}

    def save_analysis(self, row: StudyRow, analysis: Analysis, dependent_patient_ids: Collection[str] = ()) -> None:
        """Save `analysis`, and in the same transaction mark the other studies of `dependent_patient_ids` as pending."""
        values = build_study_values(
            analysis.study,
            analysis=analysis.model_dump_json(),
            analysed_revision=row.image_revision,
            triggers_reissue=row.wanted,
        )
        # Newer images may name another patient, and then they stand.
        unchanged = update(studies).where(studies.c.uid == row.uid, studies.c.image_revision == row.image_revision)
        with self.database.begin_transaction() as connection:
            if connection.execute(unchanged.values(values)).rowcount and dependent_patient_ids:
                connection.execute(_build_dependent_invalidation(row.uid, dependent_patient_ids))

    def delete_analysis(self, row: StudyRow, dependent_patient_ids: Collection[str]) -> None:
        """Delete the analysis of `row`, and mark the other studies of `dependent_patient_ids` as pending."""
        with self.database.begin_transaction() as connection:
            connection.execute(update(studies).where(studies.c.uid == row.uid).values(analysis=None))
            connection.execute(_build_dependent_invalidation(row.uid, dependent_patient_ids))

    def invalidate_dependents(self, source_uid: str, patient_ids: Collection[str]) -> None:
        self.database.execute_statement(_build_dependent_invalidation(source_uid, patient_ids))

    def set_state(self, row: StudyRow, state: StudyState, detail: str, *, settled: bool = False, **values: Any) -> None:
        """Does nothing if the study has changed since `row` was read."""
        unchanged = update(studies).where(studies.c.uid == row.uid, studies.c.revision == row.revision)
        with self.database.begin_transaction() as connection:
            written = connection.execute(unchanged.values(state=state, detail=detail, settled=settled, **values))
            if written.rowcount and (state, detail) != (row.state, row.detail):
                connection.execute(build_event_insert(row.uid, detail))

    def request_rerun(self, uid: str, actor: str) -> None:
        """Analyse and report again, with today's rules and models. It also lifts a withdrawal."""
        with self.database.begin_transaction() as connection:
            for table in (jobs, refused_instances):
                connection.execute(delete(table).where(table.c.study_uid == uid))
            values = {"wanted": True, "withdrawn": None, "reported_basis": "", "fetching_until": 0, "restored": False}
            connection.execute(build_invalidation(studies.c.uid == uid, images=True, state="received", **values))
            connection.execute(build_event_insert(uid, "Asked for a rerun.", actor))

    def save_corrections(self, uid: str, corrections: StudyCorrections, description: str, actor: str) -> None:
        """Save `corrections` and request a new analysis. `description` goes into the audit trail."""
        values = {"corrections": corrections.model_dump_json(), "state": "received"}
        with self.database.begin_transaction() as connection:
            connection.execute(build_invalidation(studies.c.uid == uid, images=True, **values))
            connection.execute(build_event_insert(uid, description, actor))

    def request_withdrawal(self, uid: str, reason: str, actor: str) -> None:
        has_report = select(issues.c.number).filter_by(study_uid=uid).exists()
        with self.database.begin_transaction() as connection:
            if connection.scalar(select(studies.c.uid).filter_by(uid=uid, state="held").where(~has_report)):
                raise InvalidInputError("The study is held and has no results to withdraw; settle whose it is.")
            connection.execute(build_invalidation(studies.c.uid == uid, withdrawn=reason))
            connection.execute(build_event_insert(uid, f"Asked to withdraw the results: {reason}", actor))

    def begin_fetch(self, study: Study, for_report: bool = False) -> None:
        """Suspend the study's analysis until `end_fetch`, or until a peer pushes one of its images."""
        values = {"fetching_until": time.time() + FETCH_TIMEOUT_SECONDS} | ({"wanted": True} if for_report else {})
        with self.database.begin_transaction() as connection:
            if not connection.execute(update(studies).where(studies.c.uid == study.uid).values(values)).rowcount:
                self.files.clear_erasure(study.uid)
                connection.execute(insert(studies).values(build_study_values(study, wanted=False) | values))

    def abandon_fetch(self, uid: str, detail: str) -> None:
        """Leave a partly retrieved study suspended, until it is fetched again or pushed."""
        is_suspended = (studies.c.uid == uid) & (studies.c.fetching_until > 0)
        self.database.execute_statement(
            update(studies).where(is_suspended).values(fetching_until=time.time(), state="failed", detail=detail)
        )

    def end_fetch(self, uid: str) -> None:
        self.database.execute_statement(build_invalidation(studies.c.uid == uid, fetching_until=0))

    def delete_study(self, uid: str) -> None:
        """With its images, results and timeline."""
        with self.database.begin_transaction() as connection:
            state = connection.scalar(select(studies.c.state).where(studies.c.uid == uid, studies.c.settled))
            connection.execute(delete(studies).where(studies.c.uid == uid))
            self.files.erase_study(uid, block_writers=state not in ("reported", "measured"))
