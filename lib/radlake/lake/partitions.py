"""Deals shares of work evenly to Spark's partitions.

Spark sends a row to the partition that its label's hash names. With labels 0, 1, 2... some partitions would
get several shares and a third would get none, so the labels are chosen by their hashes.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_CANDIDATES_PER_SHARE = 64


def partition_labels(shares: NDArray[np.integer], n_partitions: int) -> NDArray[np.int32]:
    """Give each share number a label of its own, which `repartition` sends to `share % n_partitions`."""
    candidates = np.arange(_CANDIDATES_PER_SHARE * (int(shares.max()) + n_partitions), dtype=np.int32)
    partitions = _murmur3(candidates) % n_partitions
    order = np.argsort(partitions, kind="stable")
    first = np.searchsorted(partitions[order], shares % n_partitions)
    return candidates[order[first + shares // n_partitions]]


def _murmur3(values: NDArray[np.int32]) -> NDArray[np.int32]:
    """Spark's `hash` of an INT: 32-bit MurmurHash3 with the seed 42."""
    state: NDArray[Any] = values.view(np.uint32) * 0xCC9E2D51
    state = ((state << 15 | state >> 17) * 0x1B873593) ^ 42
    state = ((state << 13 | state >> 19) * 5 + 0xE6546B64) ^ 4
    state = (state ^ state >> 16) * 0x85EBCA6B
    state = (state ^ state >> 13) * 0xC2B2AE35
    return np.asarray(state ^ state >> 16).astype(np.int32)
