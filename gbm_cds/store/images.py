"""The DICOM objects that were received, those that were refused, and those that retention has removed."""

import errno
import time
from collections.abc import Sequence
from itertools import batched
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Row, bindparam, delete, func, insert, select

from gbm_cds.domain.images import Instance, Study
from gbm_cds.filesystem.atomic import sync_paths
from gbm_cds.store.database import Database
from gbm_cds.store.events import build_event_insert
from gbm_cds.store.files import StoreLayout, create_directory, remove_tree
from gbm_cds.store.group_commit import GroupCommitter
from gbm_cds.store.studies import StudyRow, build_invalidation, build_study_values
from gbm_cds.store.tables import image_removals, instances, refused_instances, studies

BATCH_SIZE = 500
# Built once, since building a statement takes longer than running it.
IS_INSTANCE = (instances.c.study_uid == bindparam("study")) & (instances.c.uid == bindparam("instance"))
SELECT_EXISTING = (
    select(
        studies.c.wanted,
        studies.c.fetching_until,
        (studies.c.analysis.is_not(None) & (studies.c.state != "declined")).label("has_analysis"),
        instances.c.digest,
    )
    .outerjoin_from(studies, instances, IS_INSTANCE)
    .where(studies.c.uid == bindparam("study"))
)
UPDATE_STUDY, INSERT_INSTANCE = build_invalidation(studies.c.uid == bindparam("study"), images=True), insert(instances)


class ImageRepository:
    def __init__(self, database: Database, files: StoreLayout) -> None:
        self.database, self.files, self._committer = database, files, GroupCommitter(database)

    def save_instance(self, instance: Instance, min_free_gb: float = 0, is_requested: bool | None = None) -> None:
        """Move the instance's file into the store. Once this returns, a power failure loses nothing.

        A pushed object with other content under a known UID replaces the first, as when a PACS corrects the patient.
        `is_requested` says whether we retrieved the object; with None, we did if its study is being fetched.
        """
        target = self.files.get_image_path(instance.study.uid, instance.digest)
        if instance.path and self.files.get_free_gb() < min_free_gb and not target.exists():
            raise OSError(errno.ENOSPC, f"less than least_free_gb ({min_free_gb:g}) is free")

        def index_instance(connection: Connection) -> None:
            if instance.path and not target.exists():
                raise OSError(errno.EAGAIN, "its study was being removed")
            self._index_instance(connection, instance, is_requested)

        if instance.path and not target.parent.exists():
            # A study's first file waits for its row, since nothing would delete a directory that no row references.
            sync_paths(Path(instance.path))
            with self.database.begin_transaction() as connection:
                self._index_instance(connection, instance, is_requested)
                create_directory(target.parent)
                _move_file(Path(instance.path), target)
            return
        if instance.path:
            _move_file(Path(instance.path), target)  # outside the transaction, so that senders sync in parallel
        self._committer.commit_operation(index_instance)

    def record_refusal(self, instance: Instance) -> None:
        """Record that `instance` could not be stored, so that its study is not analysed without it."""
        study, keys = instance.study, {"study_uid": instance.study.uid, "uid": instance.uid}
        with self.database.begin_transaction() as connection:
            existing = connection.execute(SELECT_EXISTING, {"study": study.uid, "instance": instance.uid}).first()
            if (existing and existing.digest) or connection.scalar(select(refused_instances).filter_by(**keys)):
                return
            if not existing:
                self._create_study(connection, study)
            connection.execute(insert(refused_instances).values(keys))
            connection.execute(UPDATE_STUDY, {"study": study.uid, "images_changed_at": time.time()})

    def count_refused(self, study_uid: str) -> int:
        """Count the study's objects that were refused and have not been stored since."""
        stored_uids = select(instances.c.uid).filter_by(study_uid=study_uid)
        query = select(func.count()).select_from(refused_instances).filter_by(study_uid=study_uid)
        return int(self.database.fetch_values(query.where(refused_instances.c.uid.not_in(stored_uids)))[0])

    def list_instances(self, study_uid: str) -> list[Instance]:
        records = self.database.fetch_values(select(instances.c.record).where(instances.c.study_uid == study_uid))
        return list(map(self._parse_record, records))

    def find_stored_classes(self, uids: Sequence[str]) -> dict[str, str]:
        """Return the SOP class of each of `uids` whose file is in the store."""
        return {
            instance.uid: instance.sop_class
            for batch in batched(uids, BATCH_SIZE, strict=False)
            for record in self.database.fetch_values(select(instances.c.record).where(instances.c.uid.in_(batch)))
            if (instance := self._parse_record(record)).path and Path(instance.path).exists()
        }

    def delete_images(self, row: StudyRow) -> None:
        """Delete the study's images and record that. Does nothing if the study has changed since `row` was read."""
        unchanged = select(studies.c.uid).where(studies.c.uid == row.uid, studies.c.revision == row.revision)
        with self.database.begin_transaction() as connection:
            if not connection.execute(delete(instances).where(instances.c.study_uid.in_(unchanged))).rowcount:
                return
            for table in (refused_instances, image_removals):
                connection.execute(delete(table).filter_by(study_uid=row.uid))
            connection.execute(insert(image_removals).values(study_uid=row.uid, removed_at=time.time()))
            connection.execute(build_event_insert(row.uid, "The images were removed from here; the results are kept."))
            remove_tree(self.files.get_image_directory(row.uid))

    def get_removal_time(self, study_uid: str) -> float | None:
        """Return when retention removed the study's images, unless they have been replaced since."""
        query = select(image_removals.c.removed_at).filter_by(study_uid=study_uid)
        return next(iter(self.database.fetch_values(query)), None)

    def clear_removal(self, study_uid: str) -> None:
        self.database.execute_statement(delete(image_removals).filter_by(study_uid=study_uid))

    def _index_instance(self, connection: Connection, instance: Instance, is_requested: bool | None) -> None:
        study, now = instance.study, time.time()
        keys = {"study": study.uid, "instance": instance.uid}
        existing = connection.execute(SELECT_EXISTING, keys).first()
        if is_requested is None:
            is_requested = bool(existing and existing.fetching_until >= now)
        if not existing and is_requested:
            raise OSError(errno.ENOENT, "its study was not requested, or has since been erased")
        if not existing:
            self._create_study(connection, study)
        elif _is_redundant(existing, instance, is_requested):
            return
        elif existing.digest is not None:
            connection.execute(delete(instances).where(IS_INSTANCE), keys)
        record = instance.model_copy(update={"path": instance.path and "kept"}).model_dump_json()
        connection.execute(
            INSERT_INSTANCE, {"study_uid": study.uid, "uid": instance.uid, "digest": instance.digest, "record": record}
        )
        # No analysis reads an object without a file, such as a presentation state, so it invalidates none.
        if instance.path or not (existing and (existing.has_analysis or existing.fetching_until)):
            values: dict[str, Any] = {"images_changed_at": now, "state": "received", "detail": "Images are arriving."}
            # A stray image does not rename an analysed study, but a corrected copy of a stored one does.
            if not (existing and existing.has_analysis and existing.digest is None):
                values |= build_study_values(study)
            values |= {} if is_requested else {"wanted": True, "fetching_until": 0}
            connection.execute(UPDATE_STUDY, {"study": study.uid, **values})

    def _create_study(self, connection: Connection, study: Study) -> None:
        self.files.clear_erasure(study.uid)
        connection.execute(insert(studies).values(build_study_values(study, wanted=True)))
        connection.execute(build_event_insert(study.uid, "The first image arrived."))

    def _parse_record(self, record: str) -> Instance:
        instance = Instance.model_validate_json(record)
        path = instance.path and str(self.files.get_image_path(instance.study.uid, instance.digest))
        return instance.model_copy(update={"path": path})


def _move_file(source: Path, target: Path) -> None:
    if target.exists():  # it may have been acknowledged, so only a durable copy may replace it
        sync_paths(source)
    source.replace(target)
    sync_paths(target, target.parent)


def _is_redundant(existing: Row[*tuple[Any, ...]], instance: Instance, is_requested: bool) -> bool:
    """An archive's copy never replaces a stored object. A push of a fetched study's object requests a report."""
    if is_requested:
        return existing.digest is not None
    return bool(existing.digest == instance.digest and existing.wanted and not existing.fetching_until)
