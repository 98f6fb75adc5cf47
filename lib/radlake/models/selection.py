"""Stability selection for survival: univariate Cox, a survival forest and the lasso on many subsamples."""

from collections.abc import Callable
from statistics import NormalDist

import numpy as np

from radlake.models.arrays import Flags, Floats, Ints
from radlake.models.cox import RiskSets, wald_scores
from radlake.models.lasso import Lasso, tune_penalty
from radlake.models.predictor_options import Selection
from radlake.models.survival_forest import SurvivalForests

Selector = Callable[[int, Ints], Flags]
"""Takes the number of a subsample, and some features; says which of those it chooses."""

CHEAPEST_FIRST = ("univariate", "lasso", "forest")


def select_features(
    x: Floats, time: Floats, event: Flags, people: Ints, settings: Selection, *, protocol: str, seed: int
) -> Ints:
    """Return the columns of the signature, which may be none.

    Each selector keeps the features it chose in enough subsamples, and at most one for every
    `subjects_per_feature` people: those with the largest univariate Wald score. A feature is in the
    signature when `agreement` selectors keep it. Work that cannot change the signature is skipped.

    Args:
        x: Standardised features, rows by columns.
        time: Time to the event or to censoring.
        event: Whether the event was seen.
        people: The person of each row. Subsamples draw people, stratified by event.
        settings: The counts and thresholds.
        protocol: Which of its counts apply.
        seed: Seeds the subsamples, forests and tuning folds.
    """
    if not x.shape[1] or not event.any():
        return np.empty(0, np.int64)
    count, keep = settings.counts(protocol)
    drawn = subsamples(people, event, count=count, fraction=settings.fraction, seed=seed)
    strongest = np.argsort(-np.abs(wald_scores(x, time, event)), kind="stable")
    most = max(1, len(np.unique(people)) // settings.subjects_per_feature)
    names, votes = [name for name in CHEAPEST_FIRST if name in settings.selectors], np.zeros(x.shape[1], int)
    for done, name in enumerate(names):
        selector = make_selector(name, x, time, event, people, drawn, settings, seed=seed)
        unsettled = (votes < settings.agreement) & (votes + len(names) - done >= settings.agreement)
        kept = strongest[:0]
        # The univariate test judges each feature alone, so it need not look at all of them.
        for group in np.split(strongest, [most, 2 * most] if name == "univariate" else []):
            if len(kept) < most:
                chosen = often_chosen(selector, group, unsettled[group], subsamples=count, keep=keep)
                kept = np.append(kept, chosen)
        votes[kept[:most]] += 1
    return np.flatnonzero(votes >= settings.agreement)


def often_chosen(selector: Selector, features: Ints, wanted: Flags, *, subsamples: int, keep: int) -> Ints:
    """Return the features that are chosen in `keep` subsamples; none once no wanted one can be."""
    misses, spare = np.zeros(len(features), np.int64), subsamples - keep
    worst = 0 if wanted.any() else subsamples
    for subsample in range(subsamples):
        if worst > spare or subsample - worst >= keep:
            break
        if np.count_nonzero(chosen := selector(subsample, features)) < len(features):
            misses += ~chosen
            alive = misses <= spare
            features, wanted, misses = features[alive], wanted[alive], misses[alive]
            worst = misses.max() if wanted.any() else subsamples
    return features if worst <= spare else features[:0]


def subsamples(people: Ints, event: Flags, *, count: int, fraction: float, seed: int) -> Flags:
    """Return subsamples by rows. Each has a share of the people, with and without the event alike."""
    rng = np.random.default_rng([seed, 0])
    _, first, person = np.unique(people, return_index=True, return_inverse=True)
    drawn = np.empty((count, len(first)), np.bool_)
    for group in (np.flatnonzero(event[first] == happened) for happened in (False, True)):
        taken = np.arange(len(group)) < np.ceil(fraction * len(group))
        drawn[:, group] = rng.permuted(np.tile(taken, (count, 1)), axis=1)
    return drawn.take(person, axis=1)


def make_selector(
    name: str, x: Floats, time: Floats, event: Flags, people: Ints, drawn: Flags, settings: Selection, *,
    seed: int,
) -> Selector:  # fmt: skip
    """Build one selector for these subsamples. The lasso's penalty is tuned once, on all the rows."""
    rng = np.random.default_rng([seed, 1])
    if name == "univariate":
        critical = NormalDist().inv_cdf(1 - settings.p_value / 2)
        sets = RiskSets.of(time, event)
        columns, ordered = np.ascontiguousarray(x[sets.order].T), drawn.take(sets.order, axis=1)
        return lambda subsample, asked: (
            np.abs(sets.wald_scores(columns[asked], ordered[subsample])) > critical
        )
    if name == "forest":
        forests, seeds = SurvivalForests(x, time, event), rng.integers(2**63, size=len(drawn))

        def shallow(subsample: int, asked: Ints) -> Flags:
            depths = forests.minimal_depths(drawn[subsample], trees=settings.trees, seed=seeds[subsample])
            return np.asarray(depths[asked] * len(depths) < depths.sum())

        return shallow
    lasso = Lasso.of(x, time, event)
    penalty = tune_penalty(lasso, people, rng)
    start = lasso.solve(penalty)
    return lambda subsample, asked: lasso.on(drawn[subsample]).solve(penalty, start=start)[asked] != 0
