"""Every module here declares facts, in a tuple of `FactDefinition` named `DEFINITIONS`."""

import importlib
import pkgutil

from gbm_cds.domain.fact_definition import FactDefinition


def load_fact_definitions() -> dict[str, FactDefinition]:
    """Return the definitions by name, ordered by module name and then as declared."""
    definitions: dict[str, FactDefinition] = {}
    for module_name in sorted(module.name for module in pkgutil.iter_modules(__path__)):
        for definition in importlib.import_module(f"{__name__}.{module_name}").DEFINITIONS:
            if definitions.setdefault(definition.name, definition) is not definition:
                raise ValueError(f"module {module_name!r} declares the fact {definition.name!r} a second time")
    return definitions
