"""Stability selection for survival: univariate Cox, a survival forest and the lasso on many subsamples."""

from collections.abc import Callable
from statistics import NormalDist

import numpy as np

from radlake.models.arrays import Flags, Floats, Ints
from radlake.models.cox import wald_scores
from radlake.models.forests import minimal_depths
from radlake.models.lasso import Lasso, tune_penalty
from radlake.models.options import Selection

Selector = Callable[[Ints, Flags], Flags]
"""Takes a subsample's rows and the features still undecided; says which of those it chooses."""


def select_features(
    x: Floats, time: Floats, event: Flags, people: Ints, settings: Selection, *, protocol: str, seed: int
) -> Ints:
    """Return the columns of the signature, which may be none.

    Each selector keeps the features it chose in enough subsamples, and at most one for every
    `subjects_per_feature` people: those with the largest univariate Wald score. A feature is in the
    signature when `agreement` selectors keep it.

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
    subsamples, keep = settings.counts(protocol)
    strongest = np.argsort(-np.abs(wald_scores(x, time, event)), kind="stable")
    most = max(1, len(np.unique(people)) // settings.subjects_per_feature)
    votes = np.zeros(x.shape[1], np.int64)
    for name in set(settings.selectors):
        selector = make_selector(name, x, time, event, settings, seed=seed, people=people)
        draw = subsampler(people, event, fraction=settings.fraction, seed=seed)
        kept = often_chosen(selector, draw, n_features=x.shape[1], subsamples=subsamples, keep=keep)
        votes[strongest[kept[strongest]][:most]] += 1
    return np.flatnonzero(votes >= settings.agreement)


def often_chosen(
    selector: Selector, draw: Callable[[], Ints], *, n_features: int, subsamples: int, keep: int
) -> Flags:
    """Say which features are chosen in `keep` of the subsamples, stopping once that is certain for all."""
    hits = np.zeros(n_features, np.int64)
    for remaining in range(subsamples, 0, -1):
        undecided = (hits < keep) & (hits + remaining >= keep)
        if not undecided.any():
            break
        hits[undecided] += selector(draw(), undecided)
    return hits >= keep


def subsampler(people: Ints, event: Flags, *, fraction: float, seed: int) -> Callable[[], Ints]:
    """Return a function that draws the rows of a share of the people, with and without the event alike."""
    rng = np.random.default_rng([seed, 0])
    _, first, person = np.unique(people, return_index=True, return_inverse=True)
    groups = [np.flatnonzero(event[first] == happened) for happened in (False, True)]

    def draw() -> Ints:
        drawn = np.zeros(len(first), np.bool_)
        for group in groups:
            drawn[rng.permutation(group)[: int(np.ceil(fraction * len(group)))]] = True
        return np.flatnonzero(drawn[person])

    return draw


def make_selector(
    name: str,
    x: Floats,
    time: Floats,
    event: Flags,
    settings: Selection,
    *,
    seed: int,
    people: Ints | None = None,
) -> Selector:
    """Build one selector. The lasso's penalty is tuned once, on all the rows: by default, one per person."""
    rng = np.random.default_rng([seed, 1])
    if name == "univariate":
        critical = NormalDist().inv_cdf(1 - settings.p_value / 2)
        return lambda rows, asked: np.abs(wald_scores(x[:, asked][rows], time[rows], event[rows])) > critical
    if name == "forest":

        def shallow(rows: Ints, asked: Flags) -> Flags:
            depths = minimal_depths(x[rows], time[rows], event[rows], trees=settings.trees, rng=rng)
            return np.asarray(depths[asked] < depths.mean())

        return shallow
    penalty = tune_penalty(x, time, event, np.arange(len(x)) if people is None else people, rng)
    start = Lasso.of(x, time, event).solve(penalty)
    return lambda rows, asked: (
        Lasso.of(x[rows], time[rows], event[rows]).solve(penalty, start=start)[asked] != 0
    )
