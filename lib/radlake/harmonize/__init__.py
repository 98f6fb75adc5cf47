"""Removal of batch effects from feature tables.

The transformers load on first use, because scoring with stored estimates must not wait for scikit-learn.
"""

from typing import TYPE_CHECKING

from radlake.exports import on_first_use

if TYPE_CHECKING:
    from radlake.harmonize.registry import register
    from radlake.harmonize.rows import Floats, Rows
    from radlake.harmonize.transformers import (
        ComBat,
        CovBat,
        JointComBat,
        OPNestedComBat,
        QuantileComBat,
        ShrinkageComBat,
    )

__all__ = [
    "ComBat",
    "CovBat",
    "Floats",
    "JointComBat",
    "OPNestedComBat",
    "QuantileComBat",
    "Rows",
    "ShrinkageComBat",
    "register",
]

_HOMES = {
    "registry": ("register",),
    "rows": ("Floats", "Rows"),
    "transformers": (
        "ComBat",
        "CovBat",
        "JointComBat",
        "OPNestedComBat",
        "QuantileComBat",
        "ShrinkageComBat",
    ),
}
__getattr__ = on_first_use(__name__, _HOMES)
