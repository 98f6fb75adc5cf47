"""Entropies of counts, with the logarithms of small whole numbers looked up."""

import math

import numpy as np

from radlake.imaging.field import Floats
from radlake.jit import kernel

_TABLE_SIZE = 2048
_TABLE = np.arange(_TABLE_SIZE) * np.log2(np.maximum(np.arange(_TABLE_SIZE), 1))


@kernel
def entropy(counts: Floats) -> float:
    """Return the entropy, in bits, of the distribution that non-negative weights describe."""
    total = weighted = 0.0
    for index in range(len(counts)):
        count = counts[index]
        whole = int(count)
        total += count
        if whole == count and whole < _TABLE_SIZE:
            weighted += _TABLE[np.uint32(whole)]
        else:
            weighted += count * math.log2(count)
    return max(math.log2(total) - weighted / total, 0.0)
