"""The compiled core of a classification forest, which splits by the Gini criterion."""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from radlake.jit import kernel
from radlake.models.arrays import Floats, Ints

LEAF = -1
MIN_GAIN = 1e-12

Words = NDArray[np.uint64]


class Presorted(NamedTuple):
    """Every feature in order, so that no node has to sort. Arrays are features by rows.

    Attributes:
        values: The sorted values.
        rows: The row at each place.
        places: The place of each row.
    """

    values: Floats
    rows: NDArray[np.uint32]
    places: NDArray[np.uint32]

    @classmethod
    def of(cls, x: Floats) -> "Presorted":
        """Sort the columns of a rows by features matrix."""
        columns = np.ascontiguousarray(x.T)
        rows = np.argsort(columns, axis=1).astype(np.uint32)
        sorted_columns = cls(np.empty_like(columns), rows, np.empty_like(rows))
        _index(columns, sorted_columns)
        return sorted_columns


class Nodes(NamedTuple):
    """The nodes of all trees. A node's children are `left` and `left + 1`.

    Attributes:
        feature: The feature that a node splits, or `LEAF`.
        threshold: Rows at or under it go left.
        left: The left child.
        depth: Zero at a root.
        gain: The fall in Gini impurity times the node's size.
        sums: Nodes by classes: the in-bag count of each class.
    """

    feature: Ints
    threshold: Floats
    left: Ints
    depth: Ints
    gain: Floats
    sums: Floats


class _Scratch(NamedTuple):
    weight: Floats
    members: Ints
    spare: Ints
    features: Ints
    marks: Words
    left_sums: Floats
    spans: Ints
    state: Words


def grow_forest(
    columns: Presorted, classes: Ints, bags: Floats, *, tried: int, min_leaf: int, seed: int
) -> Nodes:
    """Grow one tree per bag, each tree's nodes following its root.

    Args:
        columns: The features.
        classes: Each row's class.
        bags: Trees by rows: how often each row is in each tree's sample.
        tried: How many random features a node tries; it tries more while none can be split.
        min_leaf: The least in-bag count of a leaf.
        seed: Seeds the choice of features.
    """
    p, n = columns.values.shape
    n_classes = int(classes.max()) + 1
    per_tree = 2 * (n // min_leaf) + 1
    room = len(bags) * per_tree
    feature, left, depth = np.empty((3, room), np.int64)
    nodes = Nodes(feature, np.empty(room), left, depth, np.empty(room), np.empty((room, n_classes)))
    scratch = _Scratch(
        weight=np.empty(n),
        members=np.empty(n, np.int64),
        spare=np.empty(n, np.int64),
        features=np.arange(p),
        marks=np.zeros(n // 64 + 1, np.uint64),
        left_sums=np.empty(n_classes),
        spans=np.empty((per_tree, 2), np.int64),
        state=np.array([seed], np.uint64),
    )
    used = _grow(columns, classes, bags, tried, min_leaf, nodes, scratch)
    return Nodes._make(array[:used] for array in nodes)


@kernel
def _index(columns: Floats, into: Presorted) -> None:
    for feature in range(columns.shape[0]):
        for place in range(columns.shape[1]):
            row = into.rows[feature, place]
            into.values[feature, place] = columns[feature, row]
            into.places[feature, row] = place


@kernel
def draw_below(state: Words, bound: int) -> int:
    """Draw a whole number from 0 up to the bound, from the high half of Knuth's 64-bit generator."""
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return int((np.int64(state[0] >> np.uint64(33)) * bound) >> 31)


@kernel
def draw_feature(features: Ints, n_drawn: int, state: Words) -> int:
    """Draw one of the features after the first `n_drawn`, and move it next to those."""
    pick = n_drawn + draw_below(state, len(features) - n_drawn)
    features[pick], features[n_drawn] = features[n_drawn], features[pick]
    return int(features[n_drawn])


@kernel
def _best_split(
    columns: Presorted, classes: Ints, members: Ints, sums: Floats, size: float, tried: int, min_leaf: int,
    scratch: _Scratch,
) -> tuple[int, float, float]:  # fmt: skip
    """Return the feature, threshold and gain of a node's best split.

    Members are visited in a feature's order by marking their places in a bit set and reading it back.
    """
    values, rows, places = columns
    weight, _, _, features, marks, left_sums, _, state = scratch
    squares = 0.0
    for total in sums:
        squares += total * total
    best, chosen, threshold, one = squares / size + MIN_GAIN, LEAF, 0.0, np.uint64(1)
    for attempt in range(len(features)):
        if attempt >= tried and chosen != LEAF:
            break
        feature = draw_feature(features, attempt, state)
        for i in range(len(members)):
            place = np.uint64(places[feature, np.uint64(members[i])])
            marks[place >> np.uint64(6)] |= one << (place & np.uint64(63))
        for group in range(len(sums)):
            left_sums[group] = 0.0
        n_left, left_squares, right_squares, previous = 0.0, 0.0, squares, 0.0
        for word in range(len(marks)):
            bits, marks[word] = marks[word], 0
            while bits:
                place = np.uint64(64 * word) + np.uint64(trailing_zeros(bits))  # type: ignore[call-arg]
                bits &= bits - one
                row, value, n_right = rows[feature, place], values[feature, place], size - n_left
                score = left_squares * n_right + right_squares * n_left
                if (
                    score > best * (n_left * n_right)
                    and value > previous
                    and min(n_left, n_right) >= min_leaf
                ):
                    best, chosen, threshold = score / (n_left * n_right), feature, _between(previous, value)
                own, added = np.uint64(classes[row]), weight[row]
                left_squares += added * (2 * left_sums[own] + added)
                right_squares -= added * (2 * (sums[own] - left_sums[own]) - added)
                left_sums[own] += added
                n_left, previous = n_left + added, value
    return chosen, threshold, best - squares / size


@kernel
def _between(low: float, high: float) -> float:
    middle = 0.5 * (low + high)
    return middle if middle < high else low


@kernel
def _partition(columns: Presorted, feature: int, threshold: float, members: Ints, spare: Ints) -> int:
    """Move the rows that go left to the front, keeping both sides in order; return their number."""
    n_left = n_right = 0
    for row in members:
        if columns.values[feature, columns.places[feature, row]] <= threshold:
            members[n_left] = row
            n_left += 1
        else:
            spare[n_right] = row
            n_right += 1
    for i in range(n_right):
        members[n_left + i] = spare[i]
    return n_left


@kernel
def _total(classes: Ints, members: Ints, sums: Floats, weight: Floats) -> tuple[float, bool]:
    """Fill a node's sums; return its size and whether its members' classes differ."""
    size, mixed = 0.0, False
    for group in range(len(sums)):
        sums[group] = 0.0
    for row in members:
        size += weight[row]
        sums[classes[row]] += weight[row]
        mixed |= classes[row] != classes[members[0]]
    return size, mixed


@kernel
def _grow(
    columns: Presorted,
    classes: Ints,
    bags: Floats,
    tried: int,
    min_leaf: int,
    nodes: Nodes,
    scratch: _Scratch,
) -> int:
    used, spans = 0, scratch.spans
    for bag in bags:
        in_bag = 0
        for row in range(len(bag)):
            scratch.weight[row] = bag[row]
            scratch.members[in_bag] = row
            in_bag += bag[row] > 0
        root = node = used
        spans[0, 0], spans[0, 1], nodes.depth[root] = 0, in_bag, 0
        used += 1
        while node < used:
            start, stop = spans[node - root, 0], spans[node - root, 1]
            members, sums = scratch.members[start:stop], nodes.sums[node]
            size, mixed = _total(classes, members, sums, scratch.weight)
            feature, threshold, gain = LEAF, 0.0, 0.0
            if mixed and size >= 2 * min_leaf:
                feature, threshold, gain = _best_split(
                    columns, classes, members, sums, size, tried, min_leaf, scratch
                )
            nodes.feature[node], nodes.threshold[node], nodes.gain[node] = feature, threshold, gain
            nodes.left[node] = node if feature == LEAF else used
            if feature != LEAF:
                middle = start + _partition(columns, feature, threshold, members, scratch.spare)
                spans[used - root, 0], spans[used - root, 1] = start, middle
                spans[used - root + 1, 0], spans[used - root + 1, 1] = middle, stop
                nodes.depth[used] = nodes.depth[used + 1] = nodes.depth[node] + 1
                used += 2
            node += 1
    return used
