"""Writes a site's editable files, and keeps the unedited ones in step with the packaged defaults."""

from pathlib import Path

from gbm_cds.config.migration import BACKUP_SUFFIX, is_format_1_default, migrate_rules
from gbm_cds.filesystem.atomic import write_atomically
from gbm_cds.filesystem.text_files import read_text_file, read_toml_file

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
# The wheel carries the three default directories inside the package; a checkout has them beside it.
DEFAULTS_DIRECTORY = (
    _PACKAGE_DIRECTORY / "site_defaults"
    if (_PACKAGE_DIRECTORY / "site_defaults").is_dir()
    else _PACKAGE_DIRECTORY.parent
)
# A site's copy of the current defaults, for reference. A site of format 1 has none.
REFERENCE_DIRECTORY = "defaults"
_RULES_HEADER = (
    "# This site's changes to the packaged rules, which {reference}/{relative_path} shows.\n"
    "# Write only what differs here: the rest follows each upgrade. docs/operations.md has the syntax.\n"
)


def needs_migration(root: Path) -> bool:
    return not (root / REFERENCE_DIRECTORY).is_dir()


def update_site_files(root: Path) -> None:
    """Write the files that `root` lacks, and replace each that still equals an earlier default. It is idempotent."""
    is_format_1 = needs_migration(root)
    relative_paths = [
        path.relative_to(DEFAULTS_DIRECTORY).as_posix()
        for pattern in ("dicom_conf/*", "rules/*", "reports/templates/*")
        for path in DEFAULTS_DIRECTORY.glob(pattern)
    ]
    for relative_path in relative_paths:
        path = root / relative_path
        path.parent.mkdir(parents=True, exist_ok=True)
        if relative_path.startswith("rules/"):
            _update_rules_file(path, relative_path, is_format_1)
        elif relative_path.startswith("dicom_conf/"):
            if not path.exists() or _is_unedited(root, relative_path):
                _write_if_changed(path, (DEFAULTS_DIRECTORY / relative_path).read_bytes())
        elif path.exists() and is_format_1 and _is_unedited(root, relative_path):
            path.unlink()
    for relative_path in relative_paths:  # last, since these mark the migration as complete
        _write_if_changed(root / REFERENCE_DIRECTORY / relative_path, (DEFAULTS_DIRECTORY / relative_path).read_bytes())


def _update_rules_file(path: Path, relative_path: str, is_format_1: bool) -> None:
    header = _RULES_HEADER.format(reference=REFERENCE_DIRECTORY, relative_path=relative_path)
    if not path.exists():
        _write_if_changed(path, header.encode())
    elif is_format_1 and not read_text_file(path).startswith(header):
        overrides = migrate_rules(path, read_toml_file(path), read_toml_file(DEFAULTS_DIRECTORY / relative_path))
        if overrides is not None:
            _write_if_changed(path.with_name(path.name + BACKUP_SUFFIX), path.read_bytes())
            _write_if_changed(path, (header + overrides).encode())


def _is_unedited(root: Path, relative_path: str) -> bool:
    path, reference_path = root / relative_path, root / REFERENCE_DIRECTORY / relative_path
    if reference_path.exists() and path.read_bytes() == reference_path.read_bytes():
        return True
    return is_format_1_default(relative_path, path)


def _write_if_changed(path: Path, content: bytes) -> None:
    if not path.exists() or path.read_bytes() != content:
        path.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(path) as staging_path:
            staging_path.write_bytes(content)
