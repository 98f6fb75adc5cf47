"""Removal of batch effects from feature tables.

The transformers load on first use, because scoring with stored estimates must not wait for scikit-learn.
"""

from typing import TYPE_CHECKING

from radlake.exports import on_first_use

if TYPE_CHECKING:
    from radlake.harmonize.transformers import ComBat, CovBat, JointComBat, OPNestedComBat, QuantileComBat

__all__ = ["ComBat", "CovBat", "JointComBat", "OPNestedComBat", "QuantileComBat"]
__getattr__ = on_first_use(__name__, {"transformers": tuple(__all__)})
