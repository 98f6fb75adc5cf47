"""Harrell's concordance within strata, under many weightings of the subjects at once."""

from dataclasses import dataclass

import numpy as np

from radlake.jit import kernel
from radlake.models.arrays import Flags, Floats, Ints

TIED_RISK = 1e-8
"""Risks closer than this count as tied, and a tied pair as half right."""


@dataclass(frozen=True)
class Pairs:
    """Predictions arranged so that their comparable pairs can be counted in n log n.

    A pair is comparable when both are in one stratum and one had the event while the other was still at
    risk, or was censored at that very time. It is concordant when the former has the higher risk.
    Attributes are in order of stratum, then of falling time with the censored first.
    """

    order: Ints
    time: Floats
    event: Flags
    strata: Ints
    ranks: Ints

    @classmethod
    def of(cls, time: Floats, event: Flags, risk: Floats, strata: Ints) -> "Pairs":
        """Sort predictions; all arguments have one entry per prediction."""
        by_risk = np.lexsort((risk, strata))
        order = np.lexsort((event, -time, strata))
        return cls(order, time[order], event[order], strata[order], _ranks(risk, strata, by_risk)[order])

    def concordance(self, weights: Floats, rows: Ints) -> Floats:
        """Return the concordance under each weighting; NaN where there is no comparable pair.

        Args:
            weights: Subjects by weightings. A pair counts as the product of its two weights.
            rows: The subject of each prediction, in the order given to `of`.
        """
        return np.asarray(_count(self.time, self.event, self.strata, self.ranks, rows[self.order], weights))


def concordance(time: Floats, event: Flags, risk: Floats) -> float:
    """Return Harrell's C, where a higher risk stands for an earlier event."""
    pairs = Pairs.of(time, event, risk, np.zeros(len(time), np.int64))
    return float(pairs.concordance(np.ones((len(time), 1)), np.arange(len(time)))[0])


@kernel
def _ranks(risk: Floats, strata: Ints, order: Ints) -> Ints:
    """Number the distinct risks of each stratum from 1."""
    ranks = np.ones(len(order), np.int64)
    for i in range(1, len(order)):
        row, before = order[i], order[i - 1]
        if strata[row] == strata[before]:
            ranks[row] = ranks[before] + (risk[row] - risk[before] > TIED_RISK)
    return ranks


@kernel
def _insert(tree: Floats, size: int, rank: int, weights: Floats, row: int) -> None:
    """Add a subject to a Fenwick tree over risk ranks, whose row 0 keeps the total."""
    for b in range(tree.shape[1]):
        tree[0, b] += weights[row, b]
    while rank <= size:
        for b in range(tree.shape[1]):
            tree[rank, b] += weights[row, b]
        rank += rank & -rank


@kernel
def _credit(tree: Floats, rank: int, weights: Floats, row: int, concordant: Floats, pairs: Floats) -> None:
    """Pair an event with everyone in the tree: lower ranks count in full, its own rank by half."""
    for b in range(len(pairs)):
        pairs[b] += weights[row, b] * tree[0, b]
    for reach in range(rank - 1, rank + 1):
        node = reach
        while node > 0:
            for b in range(len(pairs)):
                concordant[b] += 0.5 * weights[row, b] * tree[node, b]
            node -= node & -node


@kernel
def _count(time: Floats, event: Flags, strata: Ints, ranks: Ints, rows: Ints, weights: Floats) -> Floats:
    concordant, pairs = np.zeros(weights.shape[1]), np.zeros(weights.shape[1])
    start = 0
    while start < len(time):
        stop, size = start, 0
        while stop < len(time) and strata[stop] == strata[start]:
            size = max(size, ranks[stop])
            stop += 1
        tree = np.zeros((size + 1, weights.shape[1]))
        inserted = start
        for i in range(start, stop):
            if event[i]:
                while not (event[inserted] and time[inserted] == time[i]):
                    _insert(tree, size, ranks[inserted], weights, rows[inserted])
                    inserted += 1
                _credit(tree, ranks[i], weights, rows[i], concordant, pairs)
        start = stop
    for b in range(len(pairs)):
        concordant[b] /= pairs[b]
    return concordant
