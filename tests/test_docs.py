import re

import pytest

from gbm_cds.models.registry import ModelRegistry
from recipes.doc_tables import update_tables
from tests.support.requirements import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_tables_are_those_of_the_cards_and_the_code_and_links_lead_somewhere(page):
    text = page.read_text(encoding="utf-8")
    assert update_tables(text) == text, "run recipes/doc_tables.py"
    assert [link for link in re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", text) if not (page.parent / link).exists()] == []


def test_the_readmes_headlines_are_the_cards_own():
    rows = {line.split("`")[1]: line for line in PAGES[0].read_text().splitlines() if line.startswith("| `")}
    for name in rows.keys() & set(ModelRegistry().list_names()):
        (model,) = ModelRegistry().list_versions(name)
        assert f"{model.card.performance[0].value:.2f}" in rows[name]
        assert ("in service" if model.in_service else "shadow") in rows[name]
    assert len(rows.keys() & set(ModelRegistry().list_names())) >= 7
