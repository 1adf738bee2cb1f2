"""Reads the UTF-8 text and TOML files that users edit."""

import tomllib
from pathlib import Path
from typing import Any

from gbm_cds.domain.errors import InvalidInputError


def read_text_file(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InvalidInputError(f"{path} is not UTF-8 text; save it as UTF-8.") from error


def read_toml_file(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text_file(path))
    except tomllib.TOMLDecodeError as error:
        raise InvalidInputError(f"{path} is not valid TOML: {error}.") from error
