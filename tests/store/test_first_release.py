"""`first_release.sql` is a store that release 0.1.0 wrote, of simulated patients. Never regenerate it."""

import sqlite3
from contextlib import closing
from pathlib import Path

from sqlalchemy import func, select

from gbm_cds.domain.sources import describe_source
from gbm_cds.patients.patient_records import load_chart
from gbm_cds.store.store import SQLITE_FILE, STORE_DIRECTORY, Store
from gbm_cds.store.tables import metadata
from tests.support.service import RULES, get_finding


def test_a_store_of_the_first_release_opens_whole(tmp_path):
    (tmp_path / STORE_DIRECTORY).mkdir()
    with closing(sqlite3.connect(tmp_path / STORE_DIRECTORY / SQLITE_FILE)) as old:
        old.executescript(Path(__file__).with_name("first_release.sql").read_text(encoding="utf-8"))
        names = [
            name
            for (name,) in old.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
            if name in metadata.tables
        ]
        counts = {name: old.execute(f"SELECT count(*) FROM {name}").fetchone()[0] for name in names}
    store = Store(tmp_path)
    assert len(counts) == 10 and all(counts.values())
    assert {
        name: store.database.fetch_values(select(func.count()).select_from(metadata.tables[name]))[0] for name in names
    } == counts

    (mri,), (slide,) = store.studies.find_studies("OLD-MR"), store.studies.find_studies("OLD-SM")
    assert mri.parsed_analysis.mri.measurement.lesions[0].side == "left" and [
        *mri.parsed_corrections.sequences.values()
    ] == ["flair"]
    assert (
        slide.parsed_analysis.slides.measurement.slides[0].maps
        and store.images.list_instances(slide.uid)[0].slide.width == 1792
    )
    assert len(store.images.list_instances(mri.uid)) == 20
    chain = store.reports.list_reports(mri.uid)
    assert [issue.report.facts.get("mgmt") for issue in chain] == [None, "methylated"]
    assert 0 < get_finding(chain[-1].report, "long_survival_clinical").value < 1
    facts = load_chart(mri.study.patient, store, RULES).values
    assert (facts["diagnosis"], facts["mgmt"], facts["karnofsky"]) == ("glioblastoma", "methylated", 80)
    assert (mri.parsed_sources, slide.parsed_sources) == ((), (describe_source(mri.parsed_analysis),))
