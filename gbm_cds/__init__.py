"""Glioma decision support over DICOM and HL7. docs/python-api.md describes the names that this module exports."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gbm_cds.api.analysis import analyse_paths
    from gbm_cds.api.features import extract_features
    from gbm_cds.api.prediction import predict_table
    from gbm_cds.api.sites import open_site
    from gbm_cds.api.training import train_model
    from gbm_cds.domain.errors import InvalidInputError
    from gbm_cds.domain.findings import Finding, Report

__version__ = "0.2.0"
__all__ = [
    "Finding",
    "InvalidInputError",
    "Report",
    "analyse_paths",
    "extract_features",
    "open_site",
    "predict_table",
    "train_model",
]

# Imported on first use, so that `import gbm_cds` and `gbm-cds --help` load no numerical library.
_MODULES_BY_NAME = {
    "Finding": "domain.findings",
    "InvalidInputError": "domain.errors",
    "Report": "domain.findings",
    "analyse_paths": "api.analysis",
    "extract_features": "api.features",
    "open_site": "api.sites",
    "predict_table": "api.prediction",
    "train_model": "api.training",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES_BY_NAME[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
