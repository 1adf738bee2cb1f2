import pytest

from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.models.card import Evidence
from gbm_cds.models.registry import ModelRegistry

NAME = "long_survival_clinical"
SHIPPED = ModelRegistry().select_model(NAME)


def get_serving_version(registry):
    return registry.select_model(NAME).identity.version


def test_a_model_starts_in_shadow_and_promotions_are_undone_in_turn(tmp_path):
    registry, versions = ModelRegistry(tmp_path), []
    for step in (registry.promote_model, registry.promote_model):
        registry.install_model(SHIPPED.directory)
        versions.append(get_serving_version(registry))
        step(NAME)
    for _ in range(2):
        versions.append(get_serving_version(registry))
        registry.roll_back_model(NAME)
    assert [*versions, get_serving_version(registry)] == ["shipped-1", "site-1", "site-2", "site-1", "shipped-1"]


def test_a_model_without_evidence_is_not_promoted(tmp_path):
    registry = ModelRegistry(tmp_path)
    registry.add_model(
        SHIPPED.card.model_copy(update={"evidence": Evidence(passed=False, reason="No better than chance.")}), {}
    )
    with pytest.raises(InvalidInputError, match="No better than chance"):
        registry.promote_model(NAME)


def test_a_changed_file_or_a_card_that_names_a_path_is_refused(tmp_path):
    registry = ModelRegistry(tmp_path)
    directory = registry.install_model(SHIPPED.directory).directory
    (directory / "effects.json").write_text("{}")
    with pytest.raises(InvalidInputError, match="not the file that its card describes"):
        registry.install_model(directory)
    (directory / "card.json").write_text(SHIPPED.card.model_copy(update={"name": "../outside"}).model_dump_json())
    with pytest.raises(InvalidInputError, match="plain name"):
        registry.install_model(directory)
