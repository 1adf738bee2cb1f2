"""The console's worklist queries. A page reads a bounded index range, however many studies are stored."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Row, Select, Table, false, func, select, union, union_all

from gbm_cds.domain.images import Study
from gbm_cds.domain.person_names import normalise_name
from gbm_cds.store.database import Database
from gbm_cds.store.reviews import ReviewReason
from gbm_cds.store.studies import StudyState
from gbm_cds.store.tables import access_log, events, review_queue, studies

PAGE_ROWS = 50
MAX_MATCHES = 200  # in each of the columns that are searched
MAX_COUNT = 1000
MAX_NAME_WORDS = 6


class WorklistCursor(NamedTuple):
    """A study's position in the worklist, which is ordered latest first."""

    changed_at: float
    uid: str


@dataclass(frozen=True)
class WorklistEntry:
    """Without the analysis, which is hundreds of kilobytes."""

    study: Study
    state: StudyState
    detail: str
    cursor: WorklistCursor
    review_reasons: tuple[ReviewReason, ...]


@dataclass(frozen=True)
class WorklistPage:
    rows: list[WorklistEntry]
    next_cursor: WorklistCursor | None  # where the next page begins, if there is one
    is_truncated: bool  # more studies match the search than were looked at


@dataclass(frozen=True)
class Worklist:
    database: Database

    def get_page(
        self,
        states: Collection[StudyState] = (),
        search: str = "",
        after: WorklistCursor | None = None,
        *,
        include_review_queue: bool = False,
    ) -> WorklistPage:
        """Return a page of the studies in `states`, or in any state if it is empty.

        `search` is a study's UID, or the beginning of a patient's ID or name, or of an accession number. Exact matches
        precede the others on the first page.
        """
        query = select(*studies.c["uid", "record", "state", "detail", "images_changed_at"], review_queue.c.reasons)
        query = query.outerjoin_from(studies, review_queue)
        exact_rows: Sequence[Row[Any]] = []
        is_truncated = False
        if search:
            exact_uids, prefix_uids, is_truncated = self._find_matches(search)
            if states:
                is_queued = review_queue.c.reasons.is_not(None) if include_review_queue else false()
                # The concatenation hides the index of states, which is less selective than the matches.
                query = query.where((studies.c.state + "").in_(states) | is_queued)
            if exact_uids and not after:
                exact_rows = self.database.fetch_rows(_filter_by_uids(query, exact_uids, None).limit(None))
            query = _filter_by_uids(query, prefix_uids - exact_uids, after)
        elif states:
            # The index is in order within one state only.
            runs = [_order_by_latest(select(studies.c.uid).filter_by(state=state), after) for state in states]
            if include_review_queue:
                runs.append(_filter_by_uids(select(studies.c.uid), select(review_queue.c.study_uid), after))
            query = _filter_by_uids(query, {row.uid for row in self._fetch_union(runs)}, after)
        else:
            query = _order_by_latest(query, after)
        entries = [_build_entry(row) for row in self.database.fetch_rows(query)]
        next_cursor = entries[PAGE_ROWS - 1].cursor if len(entries) > PAGE_ROWS else None
        return WorklistPage([*map(_build_entry, exact_rows), *entries[:PAGE_ROWS]], next_cursor, is_truncated)

    def count_studies(self, states: Collection[StudyState], *, include_review_queue: bool = False) -> int:
        """Count the studies in `states`, up to `MAX_COUNT`."""
        queries = [select(studies.c.uid).where(studies.c.state.in_(states))]
        queries += [select(review_queue.c.study_uid)] if include_review_queue else []
        limited = union(*(select(query.limit(MAX_COUNT).subquery()) for query in queries)).subquery()
        return min(MAX_COUNT, int(self.database.fetch_values(select(func.count()).select_from(limited))[0]))

    def count_by_state(self) -> dict[str, int]:
        """By state. This one reads a whole index."""
        rows = self.database.fetch_rows(
            select(studies.c.state, func.count().label("studies")).group_by(studies.c.state)
        )
        return {row.state: row.studies for row in rows}

    def get_last_image_at(self) -> float | None:
        return self.database.fetch_values(select(func.max(studies.c.images_changed_at)))[0] or None

    def list_actions(self, before: int | None = None) -> tuple[Sequence[Row[Any]], int | None]:
        """Return a page of what people did, latest first, and the `before` of the next page."""
        return self._list_audit_rows(events, before)

    def list_reads(self, before: int | None = None) -> tuple[Sequence[Row[Any]], int | None]:
        """Return a page of the access log, latest first, and the `before` of the next page."""
        return self._list_audit_rows(access_log, before)

    def _list_audit_rows(self, table: Table, before: int | None) -> tuple[Sequence[Row[Any]], int | None]:
        query = select(table, studies.c.accession).outerjoin_from(table, studies).where(table.c.actor != "")
        query = query.where(table.c.id < before) if before else query
        rows = self.database.fetch_rows(query.order_by(table.c.id.desc()).limit(PAGE_ROWS + 1))
        return rows[:PAGE_ROWS], rows[PAGE_ROWS - 1].id if len(rows) > PAGE_ROWS else None

    def _find_matches(self, search: str) -> tuple[set[str], set[str], bool]:
        """Return the UIDs of the exact matches and of the prefix matches, and whether more match than were read.

        Each range ends by its count: under PostgreSQL's collations no string is sure to follow all with a prefix.
        """
        ranges: list[tuple[ColumnElement[str], Any, str]] = [
            (func.lower(studies.c[name]), func.lower(search), search.lower()) for name in ("patient_id", "accession")
        ]
        ranges += [(studies.c.patient_name, name, name) for name in _list_name_orders(search)]
        exact_uids = set(self.database.fetch_values(select(studies.c.uid).filter_by(uid=search)))
        prefix_uids, is_truncated = set(), False
        for column, start, prefix in ranges:
            query = select(studies.c.uid, column.label("text")).where(column >= start)
            rows = self.database.fetch_rows(query.order_by(column).limit(MAX_MATCHES + 1))
            exact_uids |= {row.uid for row in rows[:MAX_MATCHES] if row.text.lower() == prefix}
            prefix_uids |= {row.uid for row in rows[:MAX_MATCHES] if row.text.lower().startswith(prefix)}
            is_truncated |= len(rows) > MAX_MATCHES and _strip_separators(rows[-1].text).startswith(
                _strip_separators(prefix)
            )
        return exact_uids, prefix_uids, is_truncated

    def _fetch_union(self, queries: Sequence[Select[Any]]) -> Sequence[Row[Any]]:
        return self.database.fetch_rows(union_all(*(select(query.subquery()) for query in queries)))


def _filter_by_uids(
    query: Select[Any], uids: Collection[str] | Select[Any], after: WorklistCursor | None
) -> Select[Any]:
    """Adding 0 hides the index of times, all of which PostgreSQL would otherwise walk to find a few old studies."""
    return _order_by_latest(query.where(studies.c.uid.in_(uids)), after, studies.c.images_changed_at + 0)


def _order_by_latest(
    query: Select[Any], after: WorklistCursor | None, time_column: ColumnElement[Any] = studies.c.images_changed_at
) -> Select[Any]:
    uid = studies.c.uid
    if after:
        query = query.where(time_column <= after.changed_at, (time_column < after.changed_at) | (uid < after.uid))
    return query.order_by(time_column.desc(), uid.desc()).limit(PAGE_ROWS + 1)


def _build_entry(row: Row[Any]) -> WorklistEntry:
    cursor = WorklistCursor(row.images_changed_at, row.uid)
    reasons = tuple(row.reasons.split()) if row.reasons else ()
    return WorklistEntry(Study.model_validate_json(row.record), row.state, row.detail, cursor, reasons)


def _list_name_orders(search: str) -> list[str]:
    """Return each rotation of the words of `search`, since stored names begin with the family name."""
    words = normalise_name(search).split()[:MAX_NAME_WORDS]
    return [" ".join(words[index:] + words[:index]) for index in range(len(words))]


def _strip_separators(text: str) -> str:
    """Return `text` as a collation for a language first compares it: without case, accents or separators."""
    return normalise_name(text).replace(" ", "")
