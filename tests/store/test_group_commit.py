import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import event, select

from gbm_cds.store.events import build_event_insert
from gbm_cds.store.group_commit import GroupCommitter
from gbm_cds.store.tables import events
from tests.support.service import wait_until


@pytest.mark.parametrize("failing_index", [None, 3])
def test_waiting_writers_share_one_commit_and_a_failure_reaches_only_its_own_writer(store, failing_index):
    committer, released, commits = GroupCommitter(store.database), threading.Event(), []
    event.listen(store.database.engine, "commit", commits.append)

    def write_event(index):
        def insert_event(connection):
            connection.execute(build_event_insert(None, str(index)))
            if index == failing_index:
                raise ZeroDivisionError

        committer.commit_operation(insert_event)

    with ThreadPoolExecutor(7) as pool:
        started = threading.Event()
        pool.submit(committer.commit_operation, lambda _: (started.set(), released.wait(60)))
        started.wait(60)
        futures = [pool.submit(write_event, index) for index in range(6)]
        wait_until(lambda: len(committer._queue) == len(futures))
        released.set()
    assert [bool(future.exception()) for future in futures] == [index == failing_index for index in range(6)]
    assert len(commits) == (2 if failing_index is None else 6)
    texts = sorted(store.database.fetch_values(select(events.c.text)))
    assert texts == [str(index) for index in range(6) if index != failing_index]
