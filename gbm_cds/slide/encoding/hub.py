"""Locate an encoder's safetensors weights: downloaded once from the Hugging Face hub, or in a local directory."""

import hashlib
import os
from functools import cache
from pathlib import Path

from gbm_cds.domain.errors import InvalidInputError
from gbm_cds.slide.recipe import DEFAULT_ENCODER

DEFAULT_WEIGHTS = "timm/resnet50.tv_in1k@78f3ecfdb38e06d9b8397f662e7ab8fee96026fa"
CONFIG_FILE, WEIGHTS_FILE = "config.json", "model.safetensors"
MAX_METADATA_TIMEOUT_SECONDS = 3600

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"


def pin_encoder_version(encoder: str) -> str:
    """Return encoder with its hub revision, or its directory with a checksum, which identifies the weights."""
    if encoder == DEFAULT_ENCODER or "@" in encoder:
        return encoder
    directory = get_encoder_directory(encoder)
    return (
        f"{directory.resolve()}@{_compute_checksum(directory)}"
        if Path(encoder).is_dir()
        else f"{encoder}@{directory.name}"
    )


@cache
def get_encoder_directory(encoder: str) -> Path:
    name, _, version = (DEFAULT_WEIGHTS if encoder == DEFAULT_ENCODER else encoder).partition("@")
    directory = Path(name)
    if not (directory.is_dir() or directory.is_absolute()):
        return _download_weights(name if "/" in name else f"timm/{name}", version or None)
    if not ((directory / CONFIG_FILE).is_file() and (directory / WEIGHTS_FILE).is_file()):
        raise InvalidInputError(f"The directory {directory} must hold timm's {CONFIG_FILE} and {WEIGHTS_FILE}.")
    if version and version != _compute_checksum(directory):
        raise InvalidInputError(f"The weights in {directory} have changed since the model was trained; restore them.")
    return directory


def _download_weights(repository: str, revision: str | None) -> Path:
    from huggingface_hub import constants, errors, hf_hub_download

    # The environment's value overrides any argument, and one beyond the range of poll() raises OverflowError.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, MAX_METADATA_TIMEOUT_SECONDS)
    try:
        paths = [hf_hub_download(repository, file, revision=revision) for file in (CONFIG_FILE, WEIGHTS_FILE)]
    except (OSError, errors.HFValidationError, errors.EntryNotFoundError, errors.HTTPError) as error:  # type: ignore[attr-defined]
        raise InvalidInputError(
            f"The slide encoder {repository} can't be downloaded. Check its name; or run `gbm-cds models fetch` "
            "on a machine with internet access, and copy the directory that it names to the same path here."
        ) from error
    return Path(paths[1]).parent


def _compute_checksum(directory: Path) -> str:
    with (directory / WEIGHTS_FILE).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def get_cache_directory() -> str:
    """Return the directory of the downloads and the int8 encoder, which the variable HF_HOME sets."""
    from huggingface_hub import constants

    return constants.HF_HOME
