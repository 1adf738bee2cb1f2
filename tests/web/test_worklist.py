import pytest
from sqlalchemy import event

from gbm_cds.store.database import Database
from gbm_cds.store.events import EventRepository
from gbm_cds.store.worklist import Worklist, WorklistCursor
from tests.web.study_rows import add_rows, add_simulated_studies, create_study_row


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def database(request):
    opened = Database(
        "sqlite://" if request.param == "sqlite" else request.getfixturevalue("postgres").create_database()
    )
    yield opened
    opened.engine.dispose()


def list_all_pages(database, **options):
    page = Worklist(database).get_page(**options)
    rows = page.rows
    while page.next_cursor:
        page = Worklist(database).get_page(after=page.next_cursor, **options)
        rows += page.rows
    return [row.study.uid for row in rows]


@pytest.mark.parametrize("options", [{}, {"states": ("declined", "measured", "held")}, {"search": "sim-0001"}])
def test_pages_hold_each_study_once_with_the_latest_first(database, options):
    rows = add_simulated_studies(database, range(100, 400))
    expected = [
        row["uid"]
        for row in reversed(rows)
        if row["state"] in options.get("states", [row["state"]])
        if row["patient_id"].startswith(options.get("search", "").upper())
    ]
    assert len(expected) > 50
    assert list_all_pages(database, **options) == expected


def test_search_goes_by_the_beginning_of_a_name_an_id_or_an_accession_number(database):
    names = ["Müller^Anna", "Muller^Zoe", "MULLER-SMITH^Bo", "Mullet^Al", "山田^太郎", "O'Neil^100%", "Amuller^Anna"]
    add_rows(database, [create_study_row(number, name) for number, name in enumerate(names, 1)])
    for search, numbers in {
        "muller": [3, 2, 1],
        "Muller, z": [2],
        "muller-s": [3],
        "MÜLL": [4, 3, 2, 1],
        "山": [5],
        "o'neil 100%": [6],
        "%": [],
        "m_ller": [],
        "^": [],
        "anna": [],
        "sim-000004": [4],
        "A0000007": [7],
        "2.25.5": [5],
    }.items():
        assert list_all_pages(database, search=search) == [f"2.25.{number}" for number in numbers], search


def test_a_search_keeps_to_the_states_asked_for(database):
    add_rows(database, [create_study_row(1, state="held"), create_study_row(2)])
    assert list_all_pages(database, search="sim", states=["held"]) == ["2.25.1"]


def test_a_search_says_when_more_match_than_it_looked_at(database):
    add_rows(
        database,
        [create_study_row(number, "Muller^Anna") for number in range(200)] + [create_study_row(200, "Nagy^Eva")],
    )
    assert not Worklist(database).get_page(search="muller").is_truncated
    assert len(list_all_pages(database, search="muller")) == 200
    add_rows(database, [create_study_row(201, "Muller^Zoe")])
    assert Worklist(database).get_page(search="muller").is_truncated
    assert list_all_pages(database, search="muller z") == ["2.25.201"]


def test_no_match_is_lost_in_silence_among_names_that_differ_by_an_accent(database):
    add_rows(
        database,
        [create_study_row(number, "Müller^Anna") for number in range(201)] + [create_study_row(201, "Muller^Zoe")],
    )
    page = Worklist(database).get_page(search="muller")
    assert page.is_truncated or [row.study.uid for row in page.rows] == ["2.25.201"]


def test_studies_are_counted_by_state(database):
    add_rows(
        database,
        [create_study_row(n, state=state, at=n) for n, state in enumerate(["held", "failed", "held", "reported"])],
    )
    worklist = Worklist(database)
    assert worklist.count_studies(["held", "failed"]) == 3
    assert worklist.count_by_state() == {"held": 2, "failed": 1, "reported": 1}
    assert worklist.get_last_image_at() == 3


def test_the_audit_trail_is_paged_and_leaves_out_the_daemon(database):
    add_rows(database, [create_study_row(1)])
    for number in range(60):
        EventRepository(database).add_event("2.25.1" if number % 2 else None, str(number), "ada")
        EventRepository(database).add_event("2.25.1", "By the daemon.")
    first, before = Worklist(database).list_actions()
    second, end = Worklist(database).list_actions(before)
    assert [row.text for row in (*first, *second)] == [str(number) for number in range(59, -1, -1)]
    assert [row.accession for row in first[:2]] == ["A0000001", None] and end is None


def test_a_page_takes_the_database_no_more_steps_among_five_times_the_studies():
    database, steps = Database("sqlite://"), []
    event.listen(database.engine, "checkout", lambda raw, *_: raw.set_progress_handler(lambda: steps.append(1), 100))
    middle = WorklistCursor(1.7e9 + 20, "2.25.600")
    requests = [{}, {"after": middle}, {"states": ["reported", "declined"]}, {"states": ["withdrawn"]}]
    requests += [{"search": "s"}, {"search": "s", "after": middle}, {"search": "A0000500"}, {"search": "nobody"}]

    def count_steps(options):
        steps.clear()
        Worklist(database).get_page(**options)
        return len(steps)

    add_simulated_studies(database, range(1000))
    few = [count_steps(options) for options in requests]
    add_simulated_studies(database, range(1000, 5000))
    many = [count_steps(options) for options in requests]
    assert min(few[:3]) > 0
    assert all(after <= 1.3 * before + 3 for before, after in zip(few, many, strict=True)), (few, many)


def test_search_ignores_accents_punctuation_word_order_and_the_case_of_ids(database):
    names = ["Müller^Anna^Maria", "O'Brien^Seán", "van der Berg^Jan", "Sørensen-Łoś^Eva"]
    add_rows(database, [create_study_row(number, name) for number, name in enumerate(names, 1)])
    add_rows(database, [create_study_row(5) | {"patient_id": "aB-12x", "accession": "mr77Q"}])
    for number, searches in {
        1: ("muller", "Anna Müller", "anna maria muller"),
        2: ("obrien", "Sean O’Brien"),
        3: ("Jan van der Berg",),
        4: ("eva sorensen los",),
        5: ("AB-12X", "ab-1", "MR77q"),
    }.items():
        for search in searches:
            assert list_all_pages(database, search=search) == [f"2.25.{number}"], search


def test_an_exact_match_is_first_and_is_listed_once(database):
    add_rows(database, [create_study_row(number) | {"patient_id": f"P1{number or ''}"} for number in range(80)])
    uids = list_all_pages(database, search="p1")
    assert uids[0] == "2.25.0" and len(uids) == len(set(uids)) == 80
