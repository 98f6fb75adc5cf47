"""The batch effects that a method leaves in patients that it did not learn from.

For the held-out counts, the people of each batch are split in halves. The method is fitted on one half, and
the other is harmonized and tested on its own. Both halves take their turn, unless the table has over 100,000
values. Every method gets the same halves. Three scans of each batch always stay in training.

Testing the folds of a cross-validation together would flatter, because their estimation errors cancel.

A fit on half of the people is noisier than the one that you use, so the held-out count is somewhat
pessimistic. The counts describe the scans that a fit learned from, and stay as they are after a freeze.

The counts in the fit's own rows, which papers report, fall even when a method does harm.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pandas as pd

from radlake.errors import Refusal
from radlake.harmonize.design import design_matrix, protected_terms
from radlake.harmonize.effects import SIGNIFICANCE, AndersonDarling, residual_ranks
from radlake.harmonize.methods import fit_harmonization
from radlake.harmonize.options import Harmonization
from radlake.harmonize.registry import SMALLEST_BATCH
from radlake.harmonize.rows import Flags, Floats
from radlake.harmonize.tables import feature_array

MOST_VALUES_FOR_BOTH_HALVES = 100_000
"""A table with more cells is tested on one half of each split, to save time."""


@dataclass(frozen=True)
class HeldOut:
    """The numbers of affected features, as means over the tested halves, for each batch variable.

    Attributes:
        harmonized: After the method.
        unharmonized: In the same rows, before it.
        chance: What the test gives on average where there is no batch effect.
        residualised: After the method, in what a fit on the protected covariates leaves.
        n_halves: The halves that were tested. With none, the means are NaN.
        n_uncovered: The rows that got no effect of some protected covariate, per split.
        notes: Why halves were left out.
    """

    harmonized: Floats
    unharmonized: Floats
    chance: Floats
    residualised: Floats
    n_halves: int
    n_uncovered: int
    notes: tuple[str, ...]


def count_held_out(
    label: str, settings: Harmonization, features: pd.DataFrame, covariates: pd.DataFrame, *, seed: int
) -> HeldOut:
    """Test the halves of `settings.held_out_folds` splits. Every method gets the same halves.

    Args:
        covariates: In the order of `features`, from `prepare_batches`, and with a column `person_id`.
    """
    settings = settings.model_copy(update={"pool_below": 0})  # The whole cohort's pool stands in each half.
    values, levels = feature_array(features), covariates[list(settings.batch)].to_numpy(dtype=str).T
    design = design_matrix(protected_terms(settings, covariates), covariates)
    counts, uncovered, notes = [], 0, []
    step = 1 if values.size <= MOST_VALUES_FOR_BOTH_HALVES else 2
    for held in islice(halves(settings, covariates, seed=seed), 0, None, step):
        tests, before = AndersonDarling(list(levels[:, held])), values[held]
        if not tests.possible.any():
            notes.append("the batches are too small to test")
            continue
        try:
            fitted = fit_harmonization(label, settings, features[~held], covariates[~held], seed=seed)
        except Refusal as refusal:
            notes.append(str(refusal))
            continue
        harmonized = unharmonized = tests.affected(before).sum(axis=1)
        after = before
        if fitted.steps:
            after = feature_array(fitted.apply(features[held], covariates[held]))
            harmonized = tests.affected(after).sum(axis=1)
            uncovered += fitted.uncovered_rows(covariates[held])
        varying = (np.fmax.reduce(before) > np.fmin.reduce(before)).sum()
        left = harmonized
        if design.size:
            left = tests.affected(residual_ranks(after, design[held], seed=seed)).sum(axis=1)
        counts.append((harmonized, unharmonized, SIGNIFICANCE * varying * tests.possible, left))
    means = np.mean(counts, axis=0) if counts else np.full((4, len(levels)), np.nan)
    said = [
        f"{len(notes)} of {len(notes) + len(counts)} halves were not tested, because {why}"
        for why in notes[:1]
    ]
    n_uncovered = round(2 * uncovered / max(len(counts), 1))
    return HeldOut(means[0], means[1], means[2], means[3], len(counts), n_uncovered, tuple(said))


def halves(settings: Harmonization, covariates: pd.DataFrame, *, seed: int) -> Iterator[Flags]:
    """Yield the rows of both halves of each split. A person's scans stay together, and each batch is halved.

    People stay in training where their batch would otherwise be too small for ComBat.
    """
    rng = np.random.default_rng(seed)
    _, first, person = np.unique(
        covariates["person_id"].to_numpy(dtype=str), return_index=True, return_inverse=True
    )
    codes = [
        np.unique(covariates[name].to_numpy(dtype=str), return_inverse=True)[1] for name in settings.batch
    ]
    for _ in range(settings.held_out_folds):
        luck = rng.random(len(first))
        places = np.lexsort([luck, *(own[first] for own in reversed(codes))]).argsort()
        for side in (0, 1):
            held = places[person] % 2 == side
            for own in codes:
                for level in np.flatnonzero(np.bincount(own, ~held) < SMALLEST_BATCH):
                    people = person[held & (own == level)]
                    lacking = max(SMALLEST_BATCH - np.sum(~held & (own == level)), 0)
                    held &= ~np.isin(person, people[luck[people].argsort()[:lacking]])
            yield held
