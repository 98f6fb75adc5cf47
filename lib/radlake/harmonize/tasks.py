"""What a worker does with the vectors of one cell: fit and diagnose a harmonization, or test for drift."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pydantic import BaseModel

from radlake.errors import Refusal
from radlake.harmonize.batches import Batch, prepare_batches, without_small_levels
from radlake.harmonize.diagnostics import Diagnosis, diagnose, residualise
from radlake.harmonize.drift import measure_drift
from radlake.harmonize.fitted import Fitted
from radlake.harmonize.methods import fit_harmonization
from radlake.harmonize.opnested import Search
from radlake.harmonize.options import Harmonization
from radlake.harmonize.registry import SMALLEST_BATCH
from radlake.keys import NONE
from radlake.packed import unpack


class Enrolment(BaseModel):
    """A level that was added to a frozen fit, and the key of the fit that first held it."""

    variable: str
    level: str
    n_scans: int
    key: str


class Details(BaseModel):
    """All that planning needs of a fit, without its estimates. Stored in `fits.details`.

    Attributes:
        origin: The key of the fit before any enrolment.
        spellings: The levels that it knows, which the cohort keeps to once it is frozen.
    """

    origin: str
    n_scans: int
    batches: tuple[Batch, ...]
    spellings: dict[str, list[str]]
    set_aside: dict[str, str]
    search: Search | None
    gmm_feature: str | None
    warnings: tuple[str, ...]
    enrolments: tuple[Enrolment, ...] = ()

    @classmethod
    def of(cls, fitted: Fitted, key: str, n_scans: int) -> "Details":
        """Describe a new fit."""
        return cls(
            origin=key,
            n_scans=n_scans,
            batches=fitted.batches,
            spellings=_spellings(fitted),
            set_aside=fitted.set_aside,
            search=fitted.search,
            gmm_feature=fitted.gmm_feature,
            warnings=tuple(fitted.warnings()),
        )

    def enrolled(self, fitted: Fitted, key: str) -> "Details":
        """Describe the fit that an enrolment has made of this one."""
        added = [
            Enrolment(variable=new.variable, level=level, n_scans=size, key=key)
            for old, new in zip(self.batches, fitted.batches, strict=True)
            for level, size in zip(new.levels, new.sizes, strict=True)
            if level not in old.levels
        ]
        known = {"batches": fitted.batches, "spellings": _spellings(fitted)}
        return self.model_copy(update=known | {"enrolments": (*self.enrolments, *added)})


def _spellings(fitted: Fitted) -> dict[str, list[str]]:
    protected = {term.name: list(term.levels) for term in fitted.terms if term.levels}
    return protected | {batch.variable: [*batch.levels, *batch.pooled] for batch in fitted.batches}


def smallest_batch(settings: Harmonization, label: str) -> int:
    """Return the fewest scans that a batch needs. `none` is tested on the scans that the others use."""
    labels = [each for each in settings.labels() if each != NONE] if label == NONE else [label]
    return min((settings.method(each).smallest_batch for each in labels), default=SMALLEST_BATCH)


@dataclass(frozen=True)
class Members:
    """Some scans, and the key of each one's vector."""

    scan_ids: list[str]
    vector_keys: list[str]


@dataclass(frozen=True, eq=False)
class Harmonizer:
    """What the tasks of one job share.

    Attributes:
        covariates: The scans' `person_id`, batch and protected variables, by `scan_id`.
        names: The feature names behind each `names_key`.
    """

    settings: Harmonization
    seed: int
    covariates: pd.DataFrame
    names: Mapping[str, Sequence[str]]

    def features(self, members: Members, rows: pd.DataFrame, fitted: Fitted | None = None) -> pd.DataFrame:
        """Unpack the members' rows of `vectors`. A feature of the fit that they lack is missing."""
        features = unpack(rows, pd.Series(members.vector_keys, members.scan_ids), self.names)
        if fitted is None:
            return features
        return features.reindex(columns=list(dict.fromkeys([*features.columns, *fitted.features])))

    def fit(self, label: str, members: Members, rows: pd.DataFrame) -> tuple[Fitted, pd.DataFrame]:
        """Fit a method to the members, but for those of a batch that is too small and is not pooled.

        Returns:
            The fit, and the features that it learned from.
        """
        covariates, smallest = self._prepared(members.scan_ids), smallest_batch(self.settings, label)
        if len(covariates) and not self.settings.pool_below:
            covariates = covariates.loc[without_small_levels(covariates[list(self.settings.batch)], smallest)]
        if covariates.empty:
            raise Refusal(
                f"no batch has {smallest} scans in the reference set; widen `reference`, or merge levels"
            )
        features = self.features(members, rows).loc[covariates.index]
        return fit_harmonization(label, self.settings, features, covariates, seed=self.seed), features

    def known(self, fitted: Fitted, features: pd.DataFrame) -> pd.DataFrame:
        """Keep the scans whose batches a fit knows."""
        covariates = self.covariates.loc[features.index]
        known = [np.isin(batch.labels(covariates), batch.levels) for batch in fitted.batches]
        return features[np.all(known, axis=0)] if known else features

    def diagnose(self, fitted: Fitted, features: pd.DataFrame) -> Diagnosis:
        """Count the batch effects that a fit leaves in the scans that it learned from."""
        if features.empty:
            raise Refusal("none of the scans that it learned from is left")
        return diagnose(fitted, self.settings, features, self._prepared(features.index), seed=self.seed)

    def drift(self, members: Members, n_fitted: int, rows: pd.DataFrame) -> tuple[float, float]:
        """Compare the people of the first `n_fitted` members with those of the others."""
        covariates, settings = self.covariates.loc[members.scan_ids], self.settings
        values = residualise(
            self.features(members, rows).to_numpy(), covariates, settings.protect, settings.smooth
        )
        side = np.where(np.arange(len(values)) < n_fitted, "fitted", "later")
        people = pd.DataFrame(values).groupby([side, covariates["person_id"].to_numpy()]).mean()
        return measure_drift(people.loc["fitted"].to_numpy(), people.loc["later"].to_numpy(), seed=self.seed)

    def _prepared(self, scan_ids: Sequence[str] | pd.Index) -> pd.DataFrame:
        return prepare_batches(self.settings, self.covariates.loc[scan_ids])
