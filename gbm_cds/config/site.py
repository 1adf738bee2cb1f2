"""A site directory: its settings, rules, templates and models."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from gbm_cds.config.overlay import apply_overrides
from gbm_cds.config.site_files import (
    DEFAULTS_DIRECTORY,
    needs_migration,
    update_site_files,
)
from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.domain.validation import describe_validation_error
from gbm_cds.filesystem.text_files import read_text_file, read_toml_file
from gbm_cds.models.registry import ModelRegistry

SETTINGS_FILE = "dicom_conf/settings.toml"


@dataclass(frozen=True)
class Site:
    """With no `root`, the packaged defaults and the shipped models."""

    root: Path | None = None

    @classmethod
    def create(cls, root: Path) -> Site:
        """Create the site `root`, or bring an existing one up to date. Edited files are kept."""
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        update_site_files(root)
        return cls(root.resolve())

    @classmethod
    def open_existing(cls, root: Path | None) -> Site:
        if root and not (root / SETTINGS_FILE).is_file():
            raise InvalidInputError(f"{root} is not a site directory; make one with `gbm-cds init {root}`.")
        if root and needs_migration(root):
            update_site_files(root)
        return cls(root.resolve() if root else None)

    @property
    def models(self) -> ModelRegistry:
        return ModelRegistry(self.root / "models" if self.root else None)

    def get_path(self, relative_path: str) -> Path:
        """Return the site's copy of `relative_path`, or the packaged default if the site has none."""
        return (
            self.root / relative_path
            if self.root and (self.root / relative_path).exists()
            else DEFAULTS_DIRECTORY / relative_path
        )

    def read_text(self, relative_path: str) -> str:
        return read_text_file(self.get_path(relative_path))

    def load_rules[Schema: BaseModel](self, name: str, schema: type[Schema]) -> Schema:
        return self.load_toml(f"rules/{name}.toml", schema)

    def load_toml[Schema: BaseModel](self, relative_path: str, schema: type[Schema]) -> Schema:
        """Validate the packaged `relative_path`, with the site's overrides applied, against `schema`."""
        path, default_path = self.get_path(relative_path), DEFAULTS_DIRECTORY / relative_path
        content = read_toml_file(default_path)
        if path != default_path:
            content = apply_overrides(content, read_toml_file(path))
        for name, included_schema in getattr(schema, "INCLUDED_RULES", {}).items():
            content[name] = self.load_rules(name, included_schema)
        try:
            return schema.model_validate(content)
        except ValidationError as error:
            raise InvalidInputError(f"In {path}, {describe_validation_error(error)}") from error
