"""Intervals from resampling people, and a score's place beside its permutation null."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from radlake.models.arrays import Floats
from radlake.models.cells import Cell

Row = dict[str, Any]
"""A row of the `evaluations` table, without its key."""
Statistic = Callable[[Floats], Floats]
"""Takes weights, rows by weightings, and returns a score for each weighting; NaN where it is undefined."""

CHUNK = 250
"""Resamples are weighed this many at a time, which bounds their memory."""
NUDGE = 0.05
"""The share of the way towards a resample at which a score's slope and curvature are measured."""
UNINFORMATIVE = "uninformative"
MUTUAL_VARIANCE = 2
"""On noise, a score's variance is up to this many times that of fixed models, whatever the repeats,
because everyone also trains the models that score the others."""


def interval(samples: Floats) -> tuple[float, float]:
    """Return the central 95% of the samples that are defined."""
    known = samples[np.isfinite(samples)]
    low, high = np.percentile(known, [2.5, 97.5]) if len(known) else (np.nan, np.nan)
    return float(low), float(high)


def bootstrap(cell: Cell, statistic: Statistic, *, keep: bool = False, mutual: bool = False) -> Row:
    """Return a score and its interval; with `keep`, also its value in and out of each resample's bag.

    The resamples depend on the people and the seed alone, so those of compared cells are paired.

    Args:
        cell: The people.
        statistic: The score.
        keep: Whether to return the resamples.
        mutual: For a score between 0 and 1, whether the people scored also trained each other's models.
            Resampling holds the models fixed, so the resamples are then spread to allow for that.
    """
    weights = cell.subjects.weights
    value = float(statistic(weights)[0])
    spread = _mutual_spread(cell, statistic, value) if mutual else 1.0

    def resampled(counts: Iterable[Floats]) -> Floats:
        scores = np.concatenate([statistic(each * weights) for each in counts])
        return np.clip(value + (scores - value) * spread, 0, 1) if mutual else scores

    in_bag = resampled(_resamples(cell))
    low, high = interval(in_bag)
    row: Row = {"value": value, "ci_low": low, "ci_high": high}
    if keep:
        row |= {"in_bag": in_bag, "out_of_bag": resampled(1 - np.sign(each) for each in _resamples(cell))}
    return row


def null_range(null: Floats) -> tuple[float, float]:
    """Return the range that would hold 95% of further shuffles: Student's prediction interval.

    Percentiles of the few shuffles that are affordable would be too narrow.
    """
    from scipy.special import stdtrit

    reach = stdtrit(len(null) - 1, 0.975) * null.std(ddof=1) * np.sqrt(1 + 1 / len(null))
    return max(0.0, float(null.mean() - reach)), min(1.0, float(null.mean() + reach))


def null_rows(name: str, null: Floats, *, as_extreme: int, note: str | None = None) -> list[Row]:
    """Describe a metric's values under shuffled labels, of which `as_extreme` show as much centre signal."""
    low, high = null_range(null)
    return [
        {"name": f"{name}_null", "value": null.mean(), "ci_low": low, "ci_high": high, "note": note},
        {"name": "p_value", "value": (1 + as_extreme) / (1 + len(null))},
    ]


def _mutual_spread(cell: Cell, statistic: Statistic, value: float) -> float:
    """Return the factor, from 1 to √2, by which resamples of fixed models vary too little.

    The score of fixed models has a variance A from single people and, if it counts pairs, B from those.
    Resamples vary by A + 3B: by A + 2B in the score's linear response to the weights, and by B in its
    quadratic one. So where a fold holds few people of each centre, they are nearly wide enough already.
    """
    nudges = NUDGE * (next(_resamples(cell)) - 1)
    up, down = (statistic((1 + each) * cell.subjects.weights) - value for each in (nudges, -nudges))
    linear, pairs = np.var((up - down) / (2 * NUDGE)), np.var((up + down) / (2 * NUDGE**2))
    wanted, resampled = MUTUAL_VARIANCE * (linear - pairs), linear + pairs
    return float(np.sqrt(wanted / resampled)) if wanted > resampled else 1.0


def _resamples(cell: Cell) -> Iterator[Floats]:
    """Yield how often each row's person is drawn, rows by resamples."""
    people, total = cell.subjects.people, cell.setup.experiment.bootstraps
    n, rng = people.max() + 1, np.random.default_rng([cell.setup.seed, 0, 0, 2])
    for start in range(0, total, CHUNK):
        size = min(CHUNK, total - start)
        draws = rng.integers(n, size=(n, size)) * size + np.arange(size)
        yield np.bincount(draws.ravel(), minlength=n * size).reshape(n, size)[people].astype(np.float64)
