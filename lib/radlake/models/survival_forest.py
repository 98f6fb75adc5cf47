"""Minimal depths in a random survival forest (Ishwaran et al. 2010).

A split maximises the log-rank score test (Hothorn and Lausen 2003): the squared sum of the node's martingale
residuals on one side, divided by the product of the two sides' sizes. The cuts that are tried lie at 64
quantiles of each feature; randomForestSRC tries ten random ones.

Selection grows millions of these small trees, so nothing is sorted in a node. Each feature that a node tries
gets a *lane*: a histogram of the node's rows over that feature's bins. The lanes of several nodes lie side
by side, and one pass over the bins finds the best cut of each with vector instructions. One 32-bit integer
holds a bin's count in its low bits, and its sum of residuals, in fixed point, in the others.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from radlake.jit import kernel
from radlake.models.arrays import Flags, Floats, Ints
from radlake.models.ranks import ranks_by_column
from radlake.models.trees import Words, draw_below, draw_feature

LEAF_SIZE = 15
"""The least size of a leaf, as in randomForestSRC, or a tenth of a small sample."""
BINS = 64
LANES = 64
"""About so many lanes are filled at once, so that their histograms stay in the processor's nearest cache."""

Indices = NDArray[np.uint32]
Packed = NDArray[np.int32]


class _Rows(NamedTuple):
    """The rows in order of rising time: their bins (features by rows), times and events."""

    bins: NDArray[np.uint8]
    time: Floats
    event: Floats


class _Lanes(NamedTuple):
    """An entry for each lane.

    Attributes:
        histograms: Bins by lanes.
        size: Of the lane's node; zero in a lane that only pads a node's to a multiple of four.
        left: The sum of its histogram so far.
        best: The bits of its best score as a float32, which order as scores do, but ending in the cut.
    """

    histograms: Packed
    feature: Indices
    size: NDArray[np.float32]
    left: Packed
    best: Packed


class _Scratch(NamedTuple):
    """Working memory.

    Attributes:
        queue: A row for each node that can be split: its tree, its span of `members`, its size and its depth.
        firsts: A row for each feature's first split in a tree: the tree, the feature and the depth.
        used: Trees by features.
        deepest: Each tree's depth.
    """

    queue: Ints
    firsts: Ints
    used: Flags
    deepest: Ints
    members: Indices
    spare: Indices
    hazards: Floats
    packed: Packed
    features: Ints
    state: Words


class SurvivalForests:
    """Grows forests on samples of one table.

    Args:
        x: Rows by features.
        time: Time to the event or to censoring.
        event: Whether the event was seen.
        tried: How many random features a node tries; by default the square root of their number.
    """

    def __init__(self, x: Floats, time: Floats, event: Flags, *, tried: int | None = None) -> None:
        self._order, self._tried = np.argsort(time, kind="stable"), tried or int(np.sqrt(x.shape[1]))
        n_bins, own = min(len(x), BINS), (self._tried + 3) // 4 * 4
        bins = ((ranks_by_column(x[self._order]) - 1) * n_bins / len(x)).astype(np.uint8)
        self._rows = _Rows(bins, time[self._order], event[self._order].astype(np.float64))
        width = (max(LANES // own, 1) * own + 7) // 8 * 8
        left, best = np.zeros((2, width), np.int32)
        histograms, size = np.zeros((n_bins, width), np.int32), np.zeros(width, np.float32)
        self._lanes = _Lanes(histograms, np.zeros(width, np.uint32), size, left, best)

    def minimal_depths(self, drawn: Flags, *, trees: int, seed: int) -> Floats:
        """Return how near the root each feature first splits, averaged over a forest of the drawn rows."""
        bags, state = np.zeros((trees, len(drawn)), np.uint32), np.array([seed], np.uint64)
        _bootstrap(np.flatnonzero(drawn[self._order]), bags, state)
        return self.total_depths(bags, state) / trees

    def total_depths(self, bags: Indices, state: Words) -> Ints:
        """Add up each feature's minimal depths. In a tree that never uses it, it gets that tree's depth.

        Args:
            bags: How often each tree's sample has each row, the rows in order of rising time.
            state: The random generator's, as `draw_below` takes it.
        """
        (trees, n), size, p = bags.shape, int(bags[0].sum()), len(self._rows.bins)
        min_leaf = min(LEAF_SIZE, size // 10 + 1)
        room, totals = trees * (size // min_leaf + 1), np.zeros(p, np.int64)
        scratch = _Scratch(
            queue=np.empty((room, 5), np.int64),
            firsts=np.empty((room, 3), np.int64),
            used=np.zeros((trees, p), np.bool_),
            deepest=np.zeros(trees, np.int64),
            members=np.empty(trees * n, np.uint32),
            spare=np.empty(n, np.uint32),
            hazards=np.empty(n),
            packed=np.empty(n, np.int32),
            features=np.arange(p),
            state=state,
        )
        sizes = size, size.bit_length(), self._tried, min_leaf
        _grow(self._rows, bags, *sizes, self._lanes, scratch, totals)
        return totals


@kernel
def _bootstrap(rows: Ints, bags: Indices, state: Words) -> None:
    for tree in range(len(bags)):
        for _ in range(len(rows)):
            bags[tree, np.uint64(rows[np.uint64(draw_below(state, len(rows)))])] += 1


@kernel
def _pack(
    time: Floats, event: Floats, members: Indices, bag: Indices, size: int, bits: int, hazards: Floats,
    packed: Packed,
) -> None:  # fmt: skip
    """Pack each member's count with its martingale residual under the node's Nelson-Aalen hazard."""
    hazard, events, remaining, at_risk, previous = 0.0, 0.0, float(size), float(size), -np.inf
    for i in range(len(members)):
        row = members[i]
        at_risk = remaining if time[row] != previous else at_risk
        events += bag[row] * event[row]
        hazard += bag[row] * event[row] / at_risk
        hazards[i], remaining, previous = hazard, remaining - bag[row], time[row]
    # No sum of residuals exceeds the events. Rounding the running total keeps the whole sum at zero.
    scale, total, rounded = 0.9 * (1 << (31 - bits)) / (events + 1), 0.0, 0
    for back in range(len(members)):
        i = np.uint64(len(members) - 1 - back)  # type: ignore[assignment]
        row = members[i]
        hazard = hazards[i] if time[row] != previous else hazard
        total, previous = total + scale * bag[row] * (event[row] - hazard), time[row]
        step = int(np.rint(total)) - rounded
        packed[i], rounded = (step << bits) + np.int64(bag[row]), rounded + step


@kernel
def _fill(
    bins: NDArray[np.uint8], members: Indices, packed: Packed, histograms: Packed, feature: Indices, lane: int
) -> None:
    """Add a node's members to four lanes at once, which reads each member a quarter as often."""
    a, b, c, d = np.uint64(lane), np.uint64(lane + 1), np.uint64(lane + 2), np.uint64(lane + 3)
    feature_a, feature_b, feature_c, feature_d = feature[a], feature[b], feature[c], feature[d]
    for i in range(len(members)):
        row, value = members[i], packed[i]
        histograms[bins[feature_a, row], a] += value
        histograms[bins[feature_b, row], b] += value
        histograms[bins[feature_c, row], c] += value
        histograms[bins[feature_d, row], d] += value


@kernel
def _best_cuts(lanes: _Lanes, bits: int, min_leaf: int) -> None:
    """Find the best cut of every lane, and empty the histograms."""
    histograms, _, size, left, best = lanes
    counted, least = np.int32((1 << bits) - 1), np.float32(min_leaf)
    for lane in range(len(left)):
        left[lane], best[lane] = 0, 0
    for cut in range(len(histograms)):
        # This loop is vectorised only while it has no branch, and no number wider than 32 bits.
        for lane in range(len(left)):
            both = np.int32(left[lane] + histograms[cut, lane])
            left[lane], histograms[cut, lane] = both, 0
            count = np.int32(both & counted)
            n_left, residual = np.float32(count), np.float32(np.int32(both - count))
            n_right = size[lane] - n_left
            score = np.float32(residual * residual / (n_left * n_right)).view(np.int32)
            allowed = np.int32(-np.int32((n_left >= least) & (n_right >= least)))
            best[lane] = max(best[lane], np.int32(np.int32(score & -BINS | cut) & allowed))


@kernel
def _partition(
    bins: NDArray[np.uint8], cut: int, members: Indices, bag: Indices, spare: Indices
) -> tuple[int, int]:
    """Move the rows that go left to the front, keeping both sides in order; return their number and size."""
    n_left = n_right = size = 0
    for row in members:
        left = int(bins[row] <= cut)
        members[np.uint64(n_left)] = spare[np.uint64(n_right)] = row
        n_left, n_right, size = n_left + left, n_right + 1 - left, size + left * int(np.int64(bag[row]))
    for i in range(n_right):
        members[np.uint64(n_left + i)] = spare[i]
    return n_left, size


@kernel
def _enqueue(queue: Ints, place: int, tree: int, start: int, stop: int, size: int, depth: int) -> None:
    queue[place, 0], queue[place, 1], queue[place, 2] = tree, start, stop
    queue[place, 3], queue[place, 4] = size, depth


@kernel
def _add_up(firsts: Ints, deepest: Ints, totals: Ints) -> None:
    totals += deepest.sum()
    for tree, feature, depth in firsts:
        totals[feature] -= deepest[tree] - depth


@kernel
def _grow(
    rows: _Rows, bags: Indices, in_bag: int, bits: int, tried: int, min_leaf: int, lanes: _Lanes,
    scratch: _Scratch, totals: Ints,
) -> None:  # fmt: skip
    """Grow all trees level by level, and fill the features' total depths."""
    queue, firsts, used, deepest, members, spare, hazards, packed, features, state = scratch
    own_lanes, stop = (tried + 3) // 4 * 4, 0
    for tree in range(len(bags)):
        start = stop
        for row in range(bags.shape[1]):
            members[np.uint64(stop)] = row
            stop += bags[tree, row] > 0
        _enqueue(queue, tree, tree, start, stop, in_bag, int(np.int64(0)))
    done, queued, n_firsts = 0, len(bags), 0
    while done < queued:
        together = min(queued - done, len(lanes.size) // own_lanes)
        for place in range(together):
            tree, start, stop, size, depth = queue[done + place]
            own, bag, first_lane = members[start:stop], bags[tree], place * own_lanes
            for attempt in range(tried):
                lanes.feature[first_lane + attempt] = draw_feature(features, attempt, state)
                lanes.size[first_lane + attempt] = size
            _pack(rows.time, rows.event, own, bag, size, bits, hazards, packed)
            for lane in range(first_lane, first_lane + tried, 4):
                _fill(rows.bins, own, packed, lanes.histograms, lanes.feature, lane)
        _best_cuts(lanes, bits, min_leaf)
        for place in range(together):
            tree, start, stop, size, depth = queue[done + place]
            best = winner = 0
            for lane in range(place * own_lanes, place * own_lanes + tried):
                score = lanes.best[np.uint64(lane)] & -BINS
                best, winner = (score, lane) if score > best else (best, winner)
            if not best:
                continue
            feature, cut = lanes.feature[winner], lanes.best[winner] - best
            firsts[n_firsts, 0], firsts[n_firsts, 1], firsts[n_firsts, 2] = tree, feature, depth
            n_firsts += not used[tree, feature]
            used[tree, feature], deepest[tree] = True, depth + 1
            n_left, left_size = _partition(rows.bins[feature], cut, members[start:stop], bags[tree], spare)
            _enqueue(queue, queued, tree, start, start + n_left, left_size, depth + 1)
            queued += left_size >= 2 * min_leaf
            _enqueue(queue, queued, tree, start + n_left, stop, size - left_size, depth + 1)
            queued += size - left_size >= 2 * min_leaf
        done += together
    _add_up(firsts[:n_firsts], deepest, totals)
