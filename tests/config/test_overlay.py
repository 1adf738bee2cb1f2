import shutil
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gbm_cds.config.loader import load_configuration
from gbm_cds.config.migration import FORMAT_1_RULES_DIRECTORY, compute_overrides
from gbm_cds.config.overlay import apply_overrides
from gbm_cds.config.site import SETTINGS_FILE, Site
from gbm_cds.config.site_files import DEFAULTS_DIRECTORY
from gbm_cds.pipeline.routing import Routing

FIRST, SECOND, ADDED = {"name": "first"}, {"name": "second"}, {"name": "added"}
DEFAULTS = {"words": ["a", "b"], "table": {"x": 1, "y": 2}, "route": [FIRST, SECOND]}


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({}, {}),
        ({"table": {"y": 3, "z": 4}}, {"table": {"x": 1, "y": 3, "z": 4}}),
        ({"table": {"y": "<remove>"}}, {"table": {"x": 1}}),
        ({"words": ["c"]}, {"words": ["c"]}),
        ({"words": ["c", "<defaults>"]}, {"words": ["c", "a", "b"]}),
        ({"route": [ADDED]}, {"route": [ADDED, FIRST, SECOND]}),
        ({"route": [{"defaults": True}, ADDED]}, {"route": [FIRST, SECOND, ADDED]}),
        ({"route": [ADDED, {"defaults": False}]}, {"route": [ADDED]}),
    ],
)
def test_overrides_change_only_what_they_name(overrides, expected):
    assert apply_overrides(DEFAULTS, overrides) == DEFAULTS | expected


def test_a_migrated_edit_keeps_its_position_among_the_new_defaults():
    edited_second, new = {"name": "second, edited"}, {"name": "new"}
    edited = DEFAULTS | {"route": [FIRST, edited_second], "words": ["a", "b", "c"], "table": {"x": 5}}
    upgraded = {"words": ["a", "fixed"], "table": {"x": 1, "y": 2, "z": 3}, "route": [new, FIRST, SECOND]}
    assert apply_overrides(upgraded, compute_overrides(DEFAULTS, edited, upgraded)) == {
        "words": ["a", "c", "fixed"],
        "table": {"x": 5, "z": 3},
        "route": [new, FIRST, edited_second],
    }


@given(st.lists(st.sampled_from("abcde"), unique=True), st.lists(st.sampled_from("abcde"), unique=True), st.booleans())
def test_migration_reproduces_any_edited_array_when_the_defaults_are_unchanged(base, edited, has_tables):
    base, edited = ({"key": [{"name": name} if has_tables else name for name in names]} for names in (base, edited))
    assert apply_overrides(base, compute_overrides(base, edited, base)) == edited


def test_a_new_site_holds_no_copy_that_would_hide_an_upgrade(tmp_path):
    site = Site.create(tmp_path)
    assert [tomllib.loads(path.read_text()) for path in (tmp_path / "rules").iterdir()] == [{}] * len(
        list((DEFAULTS_DIRECTORY / "rules").iterdir())
    )
    assert not list((tmp_path / "reports/templates").iterdir())
    assert site.load_rules("routing", Routing) == Site().load_rules("routing", Routing)


def test_an_unedited_script_follows_an_upgrade_and_edited_settings_stay(tmp_path):
    Site.create(tmp_path)
    for directory in (tmp_path, tmp_path / "defaults"):
        (directory / "dicom_conf/forward.lua").write_text("-- an earlier default")
    (tmp_path / SETTINGS_FILE).write_text("deliver = false")
    site = Site.create(tmp_path)
    assert site.read_text("dicom_conf/forward.lua") == Site().read_text("dicom_conf/forward.lua")
    assert load_configuration(site).settings.deliver is False


def test_migration_runs_once_even_if_the_reference_directory_is_lost(tmp_path):
    shutil.copytree(FORMAT_1_RULES_DIRECTORY, tmp_path / "rules")
    routing = tmp_path / "rules/routing.toml"
    routing.write_text(routing.read_text().replace('["t1", "t1c", "t2", "flair"]', '["flair"]'))
    Site.create(tmp_path)
    migrated = routing.read_text()
    shutil.rmtree(tmp_path / "defaults")
    Site.create(tmp_path)
    assert routing.read_text() == migrated and tomllib.loads(migrated) == {"expected_sequences": ["flair"]}
