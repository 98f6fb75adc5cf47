"""Maps through quantiles, and the one that gives the pooled rows' normal scores."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, ndtri

from radlake.harmonize.registry import SMALLEST_BATCH
from radlake.harmonize.rows import Floats, Rows
from radlake.jit import kernel

POOLED_KNOTS = 41
SMALLEST_STEP = 1e-9
"""Values closer than this share of a feature's range count as tied."""

FLATTEST_TAIL = 0.1
"""The least unit of a tail, as a share of the feature's interquartile range."""


@kernel
def _interpolate(values: Floats, knots: Floats, targets: Floats) -> Floats:
    """Map features × rows through features × knots. Ends are held, and tied knots give their middle."""
    mapped = np.empty_like(values)
    last = len(targets) - 1
    for feature in range(values.shape[0]):
        own = knots[feature]
        for row in range(values.shape[1]):
            value = values[feature, row]
            below, through = 0, 0
            for knot in range(last + 1):
                below += own[knot] < value
                through += own[knot] <= value
            if np.isnan(value) or np.isnan(own[0]):
                mapped[feature, row] = np.nan
            elif below == 0 or through > last:
                mapped[feature, row] = targets[0 if below == 0 else last]
            elif through > below:
                mapped[feature, row] = (targets[below] + targets[through - 1]) / 2
            else:
                share = (value - own[below - 1]) / (own[below] - own[below - 1])
                mapped[feature, row] = targets[below - 1] + share * (targets[below] - targets[below - 1])
    return mapped


def map_through(values: Floats, knots: Floats, targets: Floats) -> Floats:
    """Map rows × features so that each feature's knots land on the targets."""
    return _interpolate(np.ascontiguousarray(values.T), np.ascontiguousarray(knots), targets).T


def quantiles_of(ordered: Floats, probabilities: Floats) -> Floats:
    """Return features × probabilities from features × sorted rows, in which NaN comes last."""
    last = np.maximum(np.isfinite(ordered).sum(axis=1, keepdims=True) - 1, 0)
    position = last * probabilities
    lower = position.astype(np.intp)
    low = np.take_along_axis(ordered, lower, axis=1)
    high = np.take_along_axis(ordered, np.minimum(lower + 1, last), axis=1)
    return np.where(last + 1 >= SMALLEST_BATCH, low + (position - lower) * (high - low), np.nan)


def sorted_by_feature(values: Floats) -> Floats:
    """Return features × sorted rows, with NaN last."""
    ordered = np.array(values.T, order="C")
    ordered.sort()
    return ordered


def _hashes(labels: Iterable[object], salt: str) -> NDArray[np.uint64]:
    digests = [hashlib.blake2b(f"{salt}:{label}".encode(), digest_size=8).digest() for label in labels]
    return np.frombuffer(b"".join(digests), dtype="<u8")


def _break_ties(values: Floats, steps: Floats, rows: Rows, seed: int) -> Floats:
    """Move each value by up to half its feature's step, as drawn from the row's key and the column."""
    tied = np.flatnonzero(steps)
    if tied.size == 0:
        return values
    bits = _hashes(rows.keys, f"row {seed}")[:, None] ^ _hashes(tied.tolist(), "column")
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # SplitMix64's mixing constants.
        bits = (bits ^ (bits >> np.uint64(31))) * np.uint64(multiplier)
    spread = values.copy()
    spread[:, tied] += (bits / 2.0**64 - 0.5) * steps[tied]
    return spread


@dataclass(frozen=True, eq=False)
class NormalScores:
    """One increasing map per feature that makes the pooled training rows normal, and leaves no ties.

    Ties that survive harmonization become a fingerprint of the batch, so they are broken first. Beyond the
    outer knots the score grows with the logarithm of the distance, which keeps the order of a shifted new
    centre's scans and still tames an outlier.

    Attributes:
        steps: For a feature with ties, the least gap between its values; else 0.
        knots: Features × quantiles of the training rows.
        scores: The normal score at each quantile, evenly spaced.
    """

    seed: int
    steps: Floats
    knots: Floats
    scores: Floats
    kind: Literal["scores"] = "scores"

    @classmethod
    def fit(cls, values: Floats, rows: Rows, *, seed: int) -> Self:
        """Learn the maps from an array without constant features. Missing cells are left out."""
        ordered = sorted_by_feature(values)
        gaps = np.diff(ordered)
        highest, incomplete = ordered[:, -1].copy(), np.isnan(ordered[:, -1])
        highest[incomplete] = np.fmax.reduce(ordered[incomplete], axis=1)
        ties = gaps <= SMALLEST_STEP * (highest - ordered[:, 0])[:, None]
        tied = ties.any(axis=1)
        steps = np.zeros(len(ordered))
        steps[tied] = np.fmin.reduce(np.where(ties[tied], np.inf, gaps[tied]), axis=1)
        ordered[tied] = sorted_by_feature(_break_ties(values, steps, rows, seed)[:, tied])
        size = len(values)
        # The outer knots lie halfway between the two most extreme rows on their side.
        scores = np.linspace(1, -1, min(POOLED_KNOTS, size)) * ndtri(1 / size)
        return cls(seed, steps, quantiles_of(ordered, (ndtr(scores) * size - 0.5) / (size - 1)), scores)

    def apply(self, values: Floats, rows: Rows) -> Floats:
        """Return the normal scores."""
        values = _break_ties(values, self.steps, rows, self.seed)
        mapped = map_through(values, self.knots, self.scores).copy()
        inner = max(1, len(self.scores) // 5)
        lower, upper = np.searchsorted(self.scores, ndtri([0.25, 0.75])).clip(max=len(self.scores) - 1)
        least = FLATTEST_TAIL * (self.knots[:, upper] - self.knots[:, lower]) + np.finfo(np.float64).tiny
        for end, inside, sign in ((0, inner, -1), (-1, -1 - inner, 1)):
            slope = (self.knots[:, end] - self.knots[:, inside]) / (self.scores[end] - self.scores[inside])
            beyond = values < self.knots[:, 0] if sign < 0 else values > self.knots[:, -1]
            row, feature = np.divmod(np.flatnonzero(beyond), values.shape[1])
            distance = np.abs(values[row, feature] - self.knots[feature, end])
            mapped[row, feature] += sign * np.log1p(distance / np.maximum(slope, least)[feature])
        return mapped

    def enrol(self, values: Floats, rows: Rows) -> Self:
        """The maps know no batches, so nothing changes."""
        return self
