"""The model registry: stored versions, and which version of each model is in service."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.domain.findings import ModelIdentity
from gbm_cds.filesystem.atomic import write_atomically
from gbm_cds.models.card import ModelCard

SHIPPED_DIRECTORY = Path(__file__).parent / "shipped"
CARD_FILE = "card.json"
IN_SERVICE_FILE = "in_service"
PLAIN_NAME = re.compile(r"\w[\w.-]*")


@dataclass(frozen=True)
class ModelVersion:
    """A card and its files. Hashable, so that what is loaded from it can be cached."""

    directory: Path
    card_json: str
    in_service: bool

    @property
    def card(self) -> ModelCard:
        return ModelCard.model_validate_json(self.card_json)

    @property
    def identity(self) -> ModelIdentity:
        card = self.card
        return ModelIdentity(
            name=card.name,
            version=f"{'shipped' if self.directory.parent == SHIPPED_DIRECTORY else 'site'}-{card.version}",
            checksum=hashlib.sha256(self.card_json.encode()).hexdigest(),
            in_service=self.in_service,
            performance=str(card.performance[0]),
        )

    def read_file(self, file: str) -> bytes:
        content = (self.directory / file).read_bytes()
        if hashlib.sha256(content).hexdigest() != self.card.files[file]:
            raise InvalidInputError(
                f"{self.directory / file} is not the file that its card describes; reinstall the model."
            )
        return content


@dataclass(frozen=True)
class ModelRegistry:
    """The shipped models, and a site's own under `directory/NAME/VERSION/`."""

    directory: Path | None = None
    newest_first: bool = False  # for trying out the versions that are in shadow

    def list_names(self) -> list[str]:
        cards = [*SHIPPED_DIRECTORY.glob(f"*/{CARD_FILE}")]
        site_directories = [card.parent for card in self.directory.glob(f"*/*/{CARD_FILE}")] if self.directory else []
        return sorted({path.parent.name for path in cards + site_directories})

    def list_versions(self, name: str) -> list[ModelVersion]:
        """Oldest first. A shipped model serves if its evidence passed, until the site promotes its own."""
        promoted = next(reversed(self._read_promotions(name)), None)
        models = [_read_model(directory, directory.name == promoted) for directory in self._list_site_directories(name)]
        if (SHIPPED_DIRECTORY / name / CARD_FILE).exists():
            passed = _read_model(SHIPPED_DIRECTORY / name, False).card.evidence.passed
            models.insert(0, _read_model(SHIPPED_DIRECTORY / name, passed and promoted is None))
        return models

    def require_versions(self, name: str) -> list[ModelVersion]:
        if name not in self.list_names():
            raise InvalidInputError(f"There is no model named {name!r}; choose one of {', '.join(self.list_names())}.")
        return self.list_versions(name)

    def select_model(self, name: str, include_shadow: bool = False) -> ModelVersion | None:
        """The version in service; failing that, and only if asked for, the newest in shadow."""
        versions = self.list_versions(name)
        shadow = versions[-1] if include_shadow and versions else None
        return shadow if self.newest_first else next((model for model in versions if model.in_service), shadow)

    def add_model(self, card: ModelCard, files: Mapping[str, bytes]) -> ModelVersion:
        """Store a new version, in shadow."""
        assert self.directory, "only a site can hold new models"
        model_directory = self.directory / card.name
        version = 1 + max((int(directory.name) for directory in self._list_site_directories(card.name)), default=0)
        digests = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
        numbered = card.model_copy(update={"version": version, "files": digests})
        with write_atomically(model_directory / str(version)) as staging_directory:
            staging_directory.mkdir()
            for name, content in files.items():
                (staging_directory / name).write_bytes(content)
            (staging_directory / CARD_FILE).write_text(numbered.model_dump_json(indent=2) + "\n", encoding="utf-8")
        return _read_model(model_directory / str(version), False)

    def install_model(self, directory: Path) -> ModelVersion:
        """Add a version that was trained elsewhere, from `directory`."""
        try:
            model = _read_model(directory, False)
            card = model.card
        except (FileNotFoundError, ValueError) as error:
            raise InvalidInputError(
                f"{directory} holds no valid {CARD_FILE}; give the directory of one version of a model."
            ) from error
        if not all(PLAIN_NAME.fullmatch(name) for name in (card.name, *card.files)):
            raise InvalidInputError(f"{directory / CARD_FILE} names a model or a file that is not a plain name.")
        return self.add_model(card, {file: model.read_file(file) for file in card.files})

    def promote_model(self, name: str) -> ModelVersion:
        """Put the site's newest version in service, if its evidence allows."""
        directories = self._list_site_directories(name)
        if not directories:
            raise InvalidInputError(
                f"This site has trained no model named {name!r}; `gbm-cds models` lists what it has."
            )
        model = _read_model(directories[-1], True)
        if not model.card.evidence.passed:
            raise InvalidInputError(
                f"Version {model.card.version} of {name} stays in shadow. {model.card.evidence.reason}"
            )
        self._write_promotions(name, [*dict.fromkeys([*self._read_promotions(name), model.directory.name])])
        return model

    def roll_back_model(self, name: str) -> ModelVersion | None:
        """Undo the last promotion. Returns the version that then serves, if any does."""
        if not (promotions := self._read_promotions(name)):
            raise InvalidInputError(f"This site has promoted no {name} model, so there is nothing to roll back.")
        self._write_promotions(name, promotions[:-1])
        return self.select_model(name)

    def _read_promotions(self, name: str) -> list[str]:
        """Oldest first; the last is in service."""
        marker = self.directory / name / IN_SERVICE_FILE if self.directory else None
        return marker.read_text().split() if marker and marker.exists() else []

    def _write_promotions(self, name: str, versions: list[str]) -> None:
        assert self.directory
        with write_atomically(self.directory / name / IN_SERVICE_FILE) as staging_path:
            staging_path.write_text("\n".join(versions))

    def _list_site_directories(self, name: str) -> list[Path]:
        directories = [card.parent for card in (self.directory / name).glob(f"*/{CARD_FILE}")] if self.directory else []
        return sorted(
            (directory for directory in directories if directory.name.isdigit()),
            key=lambda directory: int(directory.name),
        )


def _read_model(directory: Path, in_service: bool) -> ModelVersion:
    return ModelVersion(directory, (directory / CARD_FILE).read_text(encoding="utf-8"), in_service)
