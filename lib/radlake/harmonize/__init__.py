"""Removal of batch effects from feature tables.

`combat`, `covbat`, `quantile`, `quantile+combat` and `scores+combat` take one batch variable. With several
they run once for each and are spelled `combat:vendor`. You can also list that spelling alone.

`covbat` is ComBat, then ComBat without empirical Bayes on the principal components that hold 95% of its
residuals' variance. `quantile` maps each batch's own 20 quantiles to a normal's. In `joint`, the variables'
shifts add and their scales multiply.

One worker holds a whole cell. With 20,000 scans and 1,130 features, a worker that fits `opnested` and
`scores+joint` on three batch variables peaks at 2.1 GB (`pytest -m slow -s tests/stages/test_harmonize.py`).
Non-parametric priors take time in the square of the number of features.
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
# Loaded on first use, because scoring with stored estimates must not wait for scikit-learn.
__getattr__ = on_first_use(__name__, _HOMES)
