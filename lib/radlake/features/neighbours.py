"""Who neighbours whom in a region, found once and shared by every image and discretization."""

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from radlake.errors import Refusal
from radlake.imaging.field import Array, Floats
from radlake.jit import kernel

MAX_PAIRS = 2**28


class Links(NamedTuple):
    """The neighbouring pairs of voxels that have like grey levels.

    Attributes:
        voxels: The first voxel of each pair, ascending within each direction.
        bounds: Direction d has the pairs from bounds[d] up to bounds[d + 1].
    """

    voxels: Array
    bounds: Array


@dataclass(frozen=True, eq=False)
class Neighbourhood:
    """Half of each voxel's neighbours; the other half are the same pairs seen from their other end.

    Attributes:
        inside: The region, in its bounding box.
        offsets: One z, y, x step for each direction, all leading to later voxels.
        table: By direction and voxel, the neighbour's number, or the number of voxels if it is outside.
    """

    inside: Array
    offsets: Array
    table: Array

    @cached_property
    def counts(self) -> Floats:
        """How many neighbours each voxel has in the region."""
        size = self.table.shape[1]
        counts = np.zeros(size + 1)
        for row in self.table:
            counts[:size] += row < size
            counts += np.bincount(row, minlength=size + 1)
        return counts[:size]

    @cached_property
    def has_lines(self) -> Array:
        """For each direction of unit steps, whether some line along it meets two voxels, adjacent or not."""
        size = self.table.shape[1]
        found: Array = self.table.min(axis=1) < size
        for direction in np.flatnonzero(~found):
            offset, voxels = self.offsets[direction], np.argwhere(self.inside)
            feet = voxels - voxels[:, [np.argmax(offset != 0)]] * offset
            found[direction] = len(np.unique(feet, axis=0)) < size
        return found

    def step_lengths(self, spacing_mm: tuple[float, ...], norm: str) -> Floats:
        """Measure each direction's step under one of PyRadiomics' weighting norms."""
        order = {"manhattan": 1, "euclidean": 2, "infinity": np.inf}[norm]
        lengths: Floats = np.linalg.norm(self.offsets * spacing_mm, order, axis=1)
        return lengths

    def links(self, levels: Array, tolerance: int = 0) -> Links:
        """Find the pairs whose levels differ by at most `tolerance`; `levels` is as in `Binned`."""
        voxels, bounds = np.empty(self.table.size + 1, np.uint32), np.zeros(len(self.table) + 1, np.int64)
        _link(levels, self.table, min(tolerance, 2**16), voxels, bounds)
        return Links(voxels, bounds)


def find_neighbours(inside: Array, axes: tuple[int, ...], distances: tuple[int, ...]) -> Neighbourhood:
    """Index the neighbours at the given Chebyshev distances, stepping along `axes` only.

    Raises:
        Refusal: If the table would not fit in memory.
    """
    reach = max(distances)
    steps = itertools.product(*(range(-reach, reach + 1) if axis in axes else [0] for axis in range(3)))
    offsets = np.array([step for step in steps if step > (0, 0, 0) and max(map(abs, step)) in distances])
    padded = np.pad(inside, reach)
    places = np.flatnonzero(padded)
    size = len(places)
    if size * len(offsets) > MAX_PAIRS:
        raise Refusal(
            f"{size:,} voxels in {len(offsets)} directions exceed the limit of {MAX_PAIRS:,} pairs; use a "
            "coarser resampledPixelSpacing or fewer distances"
        )
    numbers = np.full(padded.size, size, np.uint32)
    numbers[places] = np.arange(size)
    table = np.empty((len(offsets), size), np.uint32)
    for row, shift in zip(table, offsets @ (padded[0].size, padded.shape[2], 1), strict=True):
        row[:] = numbers[shift:][places]
    return Neighbourhood(inside, offsets, table)


@kernel
def _link(levels: Array, table: Array, tolerance: int, voxels: Array, bounds: Array) -> None:
    found = np.uint64(0)
    for direction in range(table.shape[0]):
        row = table[direction]
        # Writing every voxel and advancing only on a match avoids an unpredictable branch.
        if tolerance == 0:
            for voxel in range(len(row)):
                voxels[found] = voxel
                found += np.uint64(levels[row[voxel]] == levels[voxel])
        else:
            for voxel in range(len(row)):
                other = np.int64(levels[row[voxel]])
                voxels[found] = voxel
                found += np.uint64((abs(np.int64(levels[voxel]) - other) <= tolerance) & (other > 0))
        bounds[direction + 1] = found
