"""The iterative MCC against a full singular value decomposition, where it is hardest."""

import numpy as np
import pytest

from radlake.features.mcc import EPSILON, sum_of_mcc


def pairs(rng, kind):
    """Draw the two grey levels of many pairs of voxels."""
    size = int(10 ** rng.uniform(1, 4.3))
    first, second = rng.standard_t(3, (2, size)) if kind == "heavy tails" else rng.normal(size=(2, size))
    if kind == "nearly diagonal":
        first = rng.uniform(size=size)
        second = first + 0.005 * second
    elif kind == "alternating":
        second = 0.3 * second - first
    both = np.array([first, second])
    levels = ((both - both.min()) / np.ptp(both) * rng.integers(2, 300)).astype(int)
    return np.unique(levels, return_inverse=True)[1].reshape(2, -1) + 1


@pytest.mark.parametrize("symmetric", [True, False])
@pytest.mark.parametrize("kind", ["independent", "heavy tails", "nearly diagonal", "alternating"])
def test_mcc_is_the_second_singular_value(kind, symmetric):
    rng = np.random.default_rng(0)
    for _ in range(50):
        ranks = pairs(rng, kind)
        half = np.zeros((ranks.max() + 1,) * 2)
        np.add.at(half, tuple(ranks), 1)
        matrix = half + half.T if symmetric else half
        shares = matrix / matrix.sum()
        scaled = shares / np.sqrt(np.outer(shares.sum(1), shares.sum(0)) + EPSILON)
        rows, columns = (np.array(indices, np.uint32) for indices in half.nonzero())
        cells = rows, columns, half[rows, columns], np.array([0, len(rows)])
        found = sum_of_mcc(*cells, np.array([[matrix.sum(1), matrix.sum(0)]]), len(matrix), symmetric)
        assert found == pytest.approx(np.linalg.svd(scaled, compute_uv=False)[1], rel=1e-7, abs=1e-7)
