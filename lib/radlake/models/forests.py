"""Random forests: a classifier with Gini importances, and minimal depths in a survival forest."""

import numpy as np

from radlake.models.arrays import Flags, Floats, Ints
from radlake.models.predictors import Forest
from radlake.models.trees import LEAF, Nodes, Presorted, Targets, grow_forest

SURVIVAL_LEAF = 15
"""The least size of a survival tree's leaf, as in randomForestSRC, or a tenth of a small sample."""


def fit_forest(x: Floats, classes: Ints, *, n_classes: int, trees: int, rng: np.random.Generator) -> Forest:
    """Grow unpruned Gini trees on bootstrap samples, trying the square root of the features at each node."""
    targets = Targets(classes, np.empty(0), np.empty(0, np.bool_))
    nodes = _grow(x, targets, trees=trees, min_leaf=1, rng=rng)
    counts = np.pad(nodes.sums, ((0, 0), (0, n_classes - nodes.sums.shape[1])))
    tree = np.cumsum(nodes.depth == 0) - 1
    splits = nodes.feature != LEAF
    shares = nodes.gain[splits] / np.bincount(tree, nodes.gain * splits)[tree[splits]]
    importances = np.bincount(nodes.feature[splits], shares, x.shape[1])
    return Forest(
        roots=np.flatnonzero(nodes.depth == 0),
        feature=nodes.feature,
        threshold=nodes.threshold,
        left=nodes.left,
        probabilities=counts / counts.sum(axis=1, keepdims=True),
        importances=importances / (importances.sum() or 1.0),
    )


def minimal_depths(x: Floats, time: Floats, event: Flags, *, trees: int, rng: np.random.Generator) -> Floats:
    """Return how near the root each feature first splits, averaged over a survival forest.

    A feature that a tree never uses gets that tree's depth (Ishwaran et al. 2010).
    """
    order = np.argsort(time, kind="stable")
    targets = Targets(np.zeros(len(x), np.int64), time[order], event[order])
    nodes = _grow(x[order], targets, trees=trees, min_leaf=min(SURVIVAL_LEAF, len(x) // 10 + 1), rng=rng)
    roots, splits = nodes.depth == 0, nodes.feature != LEAF
    depths = np.repeat(np.maximum.reduceat(nodes.depth, np.flatnonzero(roots))[:, None], x.shape[1], axis=1)
    np.minimum.at(depths, ((np.cumsum(roots) - 1)[splits], nodes.feature[splits]), nodes.depth[splits])
    return np.asarray(depths.mean(axis=0))


def _grow(x: Floats, targets: Targets, *, trees: int, min_leaf: int, rng: np.random.Generator) -> Nodes:
    n, p = x.shape
    draws = rng.integers(n, size=(trees, n)) + n * np.arange(trees)[:, None]
    bags = np.bincount(draws.ravel(), minlength=trees * n).reshape(trees, n).astype(np.float64)
    seed = int(rng.integers(2**63))
    return grow_forest(Presorted.of(x), targets, bags, tried=int(np.sqrt(p)), min_leaf=min_leaf, seed=seed)
