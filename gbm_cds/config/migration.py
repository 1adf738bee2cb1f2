"""Migrates a site directory of format 1, which holds full copies of the defaults, to overrides alone."""

import hashlib
import logging
import tomllib
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

import tomli_w

from gbm_cds.config.overlay import (
    DEFAULTS_MARKER,
    EXCLUDE_DEFAULTS,
    INCLUDE_DEFAULTS,
    REMOVAL_MARKER,
    TomlTable,
    is_table_array,
)

log = logging.getLogger(__name__)

FORMAT_1_RULES_DIRECTORY = Path(__file__).with_name("format_1_rules")
# SHA-256 of the other files that format 1 copied, with LF line ends.
FORMAT_1_CHECKSUMS = {
    "dicom_conf/forward.lua": "e7e5a9d8276b2121a170c3cc0c4d937684da36f5b9b667d17f0ae7a26357f4cc",
    "dicom_conf/orthanc.json": "44477047aaa3240dfb04dc47c90dae0748c8a88ba14f48537dd103276cc34b19",
    "dicom_conf/settings.toml": "7eee4922b3df9b4632a39fcf930201b77bf537518759ede2b40afbde6e138bc2",
    "reports/templates/report.typ": "fc76ab3d48371b5364382b53c54847e550f08a9777ce19be16433de26b03aba2",
    "reports/templates/summary.txt": "1834379c223fef58d61ad30eaa6db929b0ae4b68671e1a4d95df593e7a727b5c",
}
BACKUP_SUFFIX = ".before-upgrade"


def is_format_1_default(relative_path: str, path: Path) -> bool:
    checksum = hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()
    return checksum == FORMAT_1_CHECKSUMS.get(relative_path)


def migrate_rules(path: Path, site_rules: TomlTable, defaults: TomlTable) -> str | None:
    """Return the edits in `site_rules`, read from `path`, as overrides of `defaults`; None if it is no full copy."""
    base_path = FORMAT_1_RULES_DIRECTORY / path.name
    base = tomllib.loads(base_path.read_text(encoding="utf-8")) if base_path.exists() else {}
    if not base or not _is_full_copy(base, site_rules):
        return None
    return tomli_w.dumps(compute_overrides(base, site_rules, defaults, f"{path.name}: "))


def compute_overrides(base: TomlTable, edited: TomlTable, defaults: TomlTable, key_prefix: str = "") -> TomlTable:
    """Three-way merge: return the overrides that repeat on `defaults` the edits which turned `base` into `edited`."""
    overrides: TomlTable = {key: REMOVAL_MARKER for key in base if key not in edited and key in defaults}
    for key, value in edited.items():
        original, default = base.get(key), defaults.get(key)
        if value == original:
            continue
        if key in base and key not in defaults:
            log.warning("%s%s is no longer a rule; its edit stays in the %s file.", key_prefix, key, BACKUP_SUFFIX)
        elif isinstance(value, dict) and isinstance(original, dict) and isinstance(default, dict):
            overrides[key] = compute_overrides(original, value, default, f"{key_prefix}{key}.")
        elif isinstance(value, list) and isinstance(original, list) and isinstance(default, list):
            overrides[key] = _encode_array(_merge_array_edits(original, value, default), default)
        else:
            overrides[key] = value
    return overrides


def _is_full_copy(base: TomlTable, site_rules: TomlTable) -> bool:
    """A file of overrides has few of the keys, so it is never migrated a second time."""
    base_keys = _list_key_paths(base)
    return 2 * len(base_keys & _list_key_paths(site_rules)) > len(base_keys)


def _list_key_paths(table: TomlTable) -> set[tuple[str, ...]]:
    return {
        (key, *path)
        for key, value in table.items()
        for path in (_list_key_paths(value) if isinstance(value, dict) else [()])
    }


def _merge_array_edits(base: list[Any], edited: list[Any], defaults: list[Any]) -> list[Any]:
    """Repeat each insertion, deletion and replacement on `defaults`, beside the same neighbours."""
    opcodes = SequenceMatcher(a=[*map(repr, base)], b=[*map(repr, edited)], autojunk=False).get_opcodes()
    edits = [
        (base[start:end], base[:start], edited[first:last])
        for tag, start, end, first, last in opcodes
        if tag != "equal"
    ]
    merged = [(entry, True) for entry in defaults]  # the flag marks entries of `defaults`
    for removed, preceding, added in edits:
        removed_indices = [index for index, (entry, is_default) in enumerate(merged) if is_default and entry in removed]
        anchor_indices = [
            index + 1 for index, (entry, is_default) in enumerate(merged) if is_default and entry in preceding
        ]
        insertion_index = removed_indices[0] if removed_indices else max(anchor_indices, default=0)
        merged = [item for index, item in enumerate(merged) if index not in removed_indices]
        merged[insertion_index:insertion_index] = [(entry, False) for entry in added]
    return [entry for entry, _ in merged]


def _encode_array(entries: list[Any], defaults: list[Any]) -> list[Any]:
    """Write an unbroken run of `defaults` in `entries` as a marker, so that it follows later upgrades."""
    has_tables = is_table_array(entries)
    for start in range(len(entries) - len(defaults) + 1):
        if entries[start : start + len(defaults)] == defaults:
            marker = INCLUDE_DEFAULTS if has_tables else DEFAULTS_MARKER
            return [*entries[:start], marker, *entries[start + len(defaults) :]]
    return [*entries, EXCLUDE_DEFAULTS] if has_tables else entries
