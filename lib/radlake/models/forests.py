"""A random forest for classes, with Gini importances."""

import numpy as np

from radlake.models.arrays import Floats, Ints
from radlake.models.predictors import Forest
from radlake.models.trees import LEAF, Presorted, grow_forest


def fit_forest(x: Floats, classes: Ints, *, n_classes: int, trees: int, rng: np.random.Generator) -> Forest:
    """Grow unpruned Gini trees on bootstrap samples, trying the square root of the features at each node."""
    n, p = x.shape
    draws = rng.integers(n, size=(trees, n)) + n * np.arange(trees)[:, None]
    bags = np.bincount(draws.ravel(), minlength=trees * n).reshape(trees, n).astype(np.float64)
    seed = int(rng.integers(2**63))
    nodes = grow_forest(Presorted.of(x), classes, bags, tried=int(np.sqrt(p)), min_leaf=1, seed=seed)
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
