"""Removal of batch effects from feature tables.

The transformers load on first use, because scoring with stored estimates must not wait for scikit-learn.
"""

from importlib import import_module
from typing import Any

__all__ = ["BatchQuantiles", "ComBat", "CovBat", "JointComBat", "OPNestedComBat"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(import_module("radlake.harmonize.transformers"), name)
