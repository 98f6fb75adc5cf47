"""Removal of batch effects from feature tables.

The transformers load on first use, because scoring with stored estimates must not wait for scikit-learn.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from radlake.harmonize.transformers import ComBat, CovBat, JointComBat, OPNestedComBat, QuantileComBat

__all__ = ["ComBat", "CovBat", "JointComBat", "OPNestedComBat", "QuantileComBat"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(import_module("radlake.harmonize.transformers"), name)
