"""Tells the rows that a transformer's covariates describe from new rows that merely share their labels.

The transformers can take the batch and protected variables from three places:

- **Among the columns of `X`.** This suits everything: any cross-validation, any scorer, and new patients.
- **`covariates=` of `fit` and `transform`, matched by index.** This suits single calls, and a `Pipeline` with
  scikit-learn's metadata routing, which needs no request. scikit-learn routes them to `score` and `predict`,
  but not through a named scorer or `cross_val_predict`.
- **`covariates=` of the constructor, matched by index.** This suits cross-validation of one table. New
  patients need their own table: rows that reuse a training row's label, or are merely numbered from 0, are
  refused.

`enrol_from` may be as low as 1 for `ShrinkageComBat`, which leaves one or two rows unmoved, and 3 for the
others.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from radlake.errors import Refusal, listing
from radlake.harmonize.tables import feature_array

PROBES = 16


@dataclass(frozen=True, eq=False)
class KnownRows:
    """The covariates that `fit` was given.

    Attributes:
        probes: A few features of the training rows, by which they are recognised.
    """

    covariates: pd.DataFrame
    probes: pd.DataFrame

    @classmethod
    def of(cls, features: pd.DataFrame, covariates: pd.DataFrame, usable: Sequence[str]) -> Self:
        """Remember the training rows by some of the features that are `usable`, and so not constant."""
        wanted = set(usable[:: max(len(usable) // PROBES, 1)])
        return cls(
            covariates, features.loc[:, [str(name) in wanted for name in features.columns.tolist()]].copy()
        )

    def covariates_of(self, features: pd.DataFrame) -> pd.DataFrame:
        """Return the covariates, if these rows' labels can be trusted to mean the same patients.

        Raises:
            Refusal: A training row's label has other features, or the rows are merely numbered from zero.
        """
        probes = self.probes.loc[:, self.probes.columns.isin(features.columns)]
        rows = features[probes.columns]
        if not rows.index.equals(probes.index):
            probes = probes[~probes.index.duplicated()]
            rows = rows[rows.index.isin(probes.index)]
            probes = probes.loc[rows.index]
        same = np.isclose(feature_array(rows), feature_array(probes), atol=0.0, equal_nan=True)
        # One changed column is no sign of another patient: permutation importance shuffles one at a time.
        others = rows.index[(~same).sum(axis=1) > (same.shape[1] > 1)]
        remedy = (
            "give new rows their own table as covariates=, or fit with the covariates among the columns of X"
        )
        if len(others):
            raise Refusal(
                f"the rows labelled {listing(others)} are not the training rows of those labels, so their "
                f"batches are unknown; {remedy}"
            )
        if rows.empty and isinstance(features.index, pd.RangeIndex) and 0 in features.index:
            raise Refusal(
                f"the rows are numbered from 0, as any new table is, so their batches are unknown; {remedy}"
            )
        return self.covariates
