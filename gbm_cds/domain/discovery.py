"""Finds the implementations of an interface, so that adding one takes only a new module."""

import importlib
import inspect
import pkgutil


def find_subclasses[Base](package_name: str, base_class: type[Base]) -> list[type[Base]]:
    """Return the concrete subclasses of `base_class` defined in the modules of `package_name`, by module name."""
    modules = pkgutil.iter_modules(importlib.import_module(package_name).__path__, f"{package_name}.")
    return [
        member
        for module_name in sorted(module.name for module in modules)
        for _, member in inspect.getmembers(importlib.import_module(module_name), inspect.isclass)
        if issubclass(member, base_class) and member.__module__ == module_name and not inspect.isabstract(member)
    ]
