"""Applies a site's rule overrides to the packaged rules. docs/operations.md describes the syntax."""

from typing import Any

type TomlTable = dict[str, Any]

DEFAULTS_MARKER, REMOVAL_MARKER = "<defaults>", "<remove>"
INCLUDE_DEFAULTS, EXCLUDE_DEFAULTS = {"defaults": True}, {"defaults": False}


def apply_overrides(defaults: TomlTable, overrides: TomlTable) -> TomlTable:
    """Return `defaults` with `overrides` merged in: tables key by key, and arrays by `_merge_array`."""
    merged = dict(defaults)
    for key, value in overrides.items():
        default = defaults.get(key)
        if value == REMOVAL_MARKER:
            merged.pop(key, None)
        elif isinstance(value, dict):
            merged[key] = apply_overrides(default if isinstance(default, dict) else {}, value)
        elif isinstance(value, list):
            merged[key] = _merge_array(default if isinstance(default, list) else [default] * (key in defaults), value)
        else:
            merged[key] = value
    return merged


def is_table_array(entries: list[Any]) -> bool:
    return bool(entries) and all(isinstance(entry, dict) for entry in entries)


def _merge_array(defaults: list[Any], entries: list[Any]) -> list[Any]:
    """Expand the markers in `entries`. Tables without a marker precede `defaults`, since the first match applies."""
    if is_table_array(entries) and INCLUDE_DEFAULTS not in entries and EXCLUDE_DEFAULTS not in entries:
        return [*entries, *(entry for entry in defaults if entry not in entries)]
    merged = []
    for entry in entries:
        if entry in (DEFAULTS_MARKER, INCLUDE_DEFAULTS):
            merged += defaults
        elif entry != EXCLUDE_DEFAULTS:
            merged.append(entry)
    return merged
