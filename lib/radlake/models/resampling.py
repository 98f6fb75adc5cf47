"""How much a score would vary between cohorts, as intervals and as resamples that compared cells share.

Intervals of concordance, AUC and balanced accuracy come from the jackknife over people, less the variance
that it counts twice in pairs (Efron and Stein 1981). The people scored also train each other's models, which
the jackknife cannot see. Its variance is therefore multiplied by 1 + b / (b + t). Here t is the variance of
the predictions between people, and b their variance between training samples, estimated from the repeats by
the delete-d jackknife (Shao and Wu 1989). Beyond five predictors the factor tends to 1 + b / t. It is
radlake's own, fitted to simulations and tested on others. With one repeat it takes its bound, 2, which is
cautious. Other metrics have bootstrap intervals, which describe the fitted models only.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist

import numpy as np

from radlake.models.arrays import Floats
from radlake.models.cells import CellData

Statistic = Callable[[Floats], Floats]
"""Takes weights, rows by weightings, and returns a score for each weighting; NaN where it is undefined."""

CHUNK = 250
"""Bootstrap samples are weighed this many at a time, which bounds their memory."""
MOST_GROUPS = 250
"""The jackknife leaves out one person at a time, or in a larger cohort one of this many random groups."""
NUDGES, NUDGE = 24, 0.05
"""A score's curvature is measured in this many random directions, with weights moved by this much."""
LARGEST_ERROR = 0.5
Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Score:
    """A score, and its resamples.

    Attributes:
        in_bag: The score plus draws of its sampling error. Choices are replayed on these.
        out_of_bag: The score minus the same draws. As to sampling error, the two are independent (data
            fission; Leiner et al. 2023), so a choice made on one can be judged on the other.
    """

    value: float
    in_bag: Floats
    out_of_bag: Floats

    @classmethod
    def with_errors(cls, value: float, errors: Floats) -> "Score":
        """Make the resamples from draws of the sampling error."""
        return cls(value, value + errors, value - errors)

    @classmethod
    def mean(cls, scores: Sequence["Score"]) -> "Score":
        """Average scores, resample by resample."""
        bags = np.mean([(score.in_bag, score.out_of_bag) for score in scores], axis=0)
        return cls(float(np.mean([score.value for score in scores])), bags[0], bags[1])

    def minus(self, other: "Score") -> "Score":
        """Return the paired difference from a score of the same people."""
        return Score(self.value - other.value, self.in_bag - other.in_bag, self.out_of_bag - other.out_of_bag)

    @property
    def error(self) -> float:
        """The standard error."""
        return float(self.in_bag.std())

    def interval(self) -> tuple[float, float]:
        """Return the 95% interval."""
        return bounded_interval(self.value, self.error)


def bounded_interval(value: float, error: float) -> tuple[float, float]:
    """Return the 95% interval of a score between 0 and 1, symmetric on the logit scale."""
    if not error > 0:
        return value + error, value + error
    # At 0 and 1 the logit is infinite, so the interval is taken around a point just inside.
    middle = np.clip(value, min(error, 0.5), max(1 - error, 0.5))
    logit, reach = np.log(middle / (1 - middle)), Z * error / (middle * (1 - middle))
    low, high = 1 / (1 + np.exp([reach - logit, -reach - logit]))
    return min(float(low), value), max(float(high), value)


def jackknife(cell: CellData, statistic: Statistic, *, n_scored: int, instability: float = 0.0) -> Score:
    """Return a score between 0 and 1 with resamples that have its jackknife variance.

    Each resample adds up the people's jackknife deviations with random normal multipliers. The multipliers
    depend on the people and the seed alone, so the resamples of compared cells are paired.

    Args:
        cell: The people.
        statistic: The score of fitted models, which the jackknife holds fixed.
        n_scored: How many people it rests on. The standard error is at least one over this, since a
            perfect score of few people would otherwise seem certain.
        instability: In cross-validation the people scored also train each other's models, which adds this
            share to the variance: from 0 for a strong signal to at most 1. See `scoring.instability`.
    """
    weights, people = cell.subjects.weights, cell.subjects.people
    draws = _draws(int(people.max()) + 1, cell.setup.seed, cell.setup.experiment.bootstraps)
    value, count = float(statistic(weights)[0]), draws.groups.max() + 1
    if np.isnan(value):
        return Score.with_errors(value, draws.spare)
    left_out = statistic(weights * (draws.groups[people, None] != np.arange(count)))
    if np.isnan(left_out).any():  # The score rests on one person.
        return Score.with_errors(value, LARGEST_ERROR * draws.spare)
    deviations = (left_out.mean() - left_out) * np.sqrt((count - 1) / count)
    # The jackknife counts twice the variance that comes from pairs of people (Efron and Stein 1981).
    # That part is large when a fold holds few people of each centre, and is the score's curvature.
    up, down = (statistic(weights * (1 + sign * NUDGE * draws.nudges[people])) for sign in (1, -1))
    pairs, doubled = np.var((up + down - 2 * value) / (2 * NUDGE**2)), deviations @ deviations
    variance = max(doubled - pairs, doubled / 2) * (1 + instability)
    errors = draws.multipliers @ deviations
    errors *= np.sqrt(variance) / (errors.std() or 1.0)
    return Score.with_errors(value, errors + np.sqrt(max(n_scored**-2.0 - variance, 0.0)) * draws.spare)


def bootstrap_interval(cell: CellData, statistic: Statistic) -> tuple[float, float]:
    """Return the percentile interval of a loss or of a measure of calibration, for the fitted models."""
    samples = np.concatenate([statistic(counts * cell.subjects.weights) for counts in _bootstraps(cell)])
    known = samples[np.isfinite(samples)]
    low, high = np.percentile(known, [2.5, 97.5]) if len(known) else (np.nan, np.nan)
    return float(low), float(high)


def null_range(null: Floats) -> tuple[float, float]:
    """Return the range that would hold 95% of further shuffles: Student's prediction interval.

    Percentiles of the few shuffles that are affordable would be too narrow.
    """
    from scipy.special import stdtrit

    reach = stdtrit(len(null) - 1, 0.975) * null.std(ddof=1) * np.sqrt(1 + 1 / len(null))
    return max(0.0, float(null.mean() - reach)), min(1.0, float(null.mean() + reach))


@dataclass(frozen=True)
class _Draws:
    """The random numbers of the jackknife.

    Attributes:
        groups: The group with which each person is left out.
        nudges: People by directions, each 1 or -1.
        multipliers: Resamples by groups. They come in pairs of opposite sign, so their mean is zero.
        spare: One more multiplier for each resample, of unit variance.
    """

    groups: np.ndarray
    nudges: Floats
    multipliers: Floats
    spare: Floats


@lru_cache(maxsize=1)
def _draws(n_people: int, seed: int, n_resamples: int) -> _Draws:
    rng = np.random.default_rng([seed, 0, 0, 5])
    half = rng.normal(size=((n_resamples + 1) // 2, min(n_people, MOST_GROUPS) + 1))
    both = np.concatenate([half, -half])
    nudges = rng.choice([-1.0, 1.0], (n_people, NUDGES))
    return _Draws(rng.permutation(n_people) % MOST_GROUPS, nudges, both[:, 1:], both[:, 0] / both[:, 0].std())


def _bootstraps(cell: CellData) -> Iterator[Floats]:
    """Yield how often each row's person is drawn, rows by resamples."""
    people, total = cell.subjects.people, cell.setup.experiment.bootstraps
    n, rng = people.max() + 1, np.random.default_rng([cell.setup.seed, 0, 0, 2])
    for start in range(0, total, CHUNK):
        size = min(CHUNK, total - start)
        draws = rng.integers(n, size=(n, size)) * size + np.arange(size)
        yield np.bincount(draws.ravel(), minlength=n * size).reshape(n, size)[people].astype(np.float64)
