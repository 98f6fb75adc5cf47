"""Who neighbours whom in a region, found once and shared by every image and discretization.

The region's box gets an empty border and is flattened. A step in any direction is then a constant shift of
the flat index, so that loops over neighbours use vector instructions.
"""

import itertools
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from radlake.errors import Refusal
from radlake.imaging.field import Array, Floats
from radlake.jit import kernel

MAX_PAIRS = 2**28
BRIDGED_GAP = 48
"""Passing over this many voxels outside the region costs less than starting another loop."""
STRETCH_VOXELS = 4096
"""About as many as stay in the processor's first cache."""


class Spans(NamedTuple):
    """A region as unbroken rows of voxels along x.

    Attributes:
        starts: The z, y and x indices of each span's first voxel in the box, with shape (3, spans).
        lengths: Each span's number of voxels.
    """

    starts: Array
    lengths: Array


class Lattice:
    """A region in its flattened box, with a border of `reach` empty voxels.

    Attributes:
        padded: Which voxels of the enlarged box belong.
        count: Their number.
    """

    def __init__(self, inside: Array, reach: int) -> None:
        self.padded = np.zeros([size + 2 * reach for size in inside.shape], bool)
        self.padded[reach:-reach, reach:-reach, reach:-reach] = inside
        self._reach = reach
        flat = self.padded.ravel()
        self._starts, self._stops = np.flatnonzero(flat[1:] != flat[:-1]).reshape(-1, 2).T.copy() + 1
        self.count = int((self._stops - self._starts).sum())

    @cached_property
    def spans(self) -> Spans:
        """The region's unbroken rows."""
        starts = np.array(np.unravel_index(self._starts, self.padded.shape))
        return Spans(starts - self._reach, self._stops - self._starts)

    @cached_property
    def places(self) -> Array:
        """Each voxel's flat index."""
        places = np.empty(self.count, np.uint32)
        _list_places(self._starts, self._stops, places)
        return places

    @cached_property
    def stretches(self) -> Array:
        """The start and stop of a few ranges of flat indices that together cover the region.

        The spans of each start within `STRETCH_VOXELS` of one another.
        """
        starts, stops = self._starts, self._stops
        apart = (starts[1:] - stops[:-1] > BRIDGED_GAP) | (np.diff(starts // STRETCH_VOXELS) > 0)
        breaks = np.concatenate([[True], apart, [True]])
        return np.column_stack([starts[breaks[:-1]], stops[breaks[1:]]])

    @cached_property
    def slices(self) -> Array:
        """The number of the first voxel of each slice that has any, followed by the number of voxels."""
        firsts = np.arange(0, self.padded.size, self.padded[0].size, dtype=np.uint32)
        return np.unique(self.places.searchsorted(firsts))

    def spread(self, values: Array) -> Array:
        """Lay out one 16-bit value for each voxel by flat index, with 0 outside the region."""
        grid = np.zeros(self.padded.size, np.uint16)
        _spread(values, self._starts, self._stops, grid)
        return grid


@dataclass(frozen=True, eq=False)
class Neighbourhood:
    """Half of each voxel's neighbours; the other half are the same pairs seen from their other end.

    Attributes:
        lattice: The region.
        offsets: One z, y, x step for each direction, all leading to later voxels.

    Raises:
        Refusal: If there are too many pairs of neighbours.
    """

    lattice: Lattice
    offsets: Array

    def __post_init__(self) -> None:
        size = self.lattice.count
        if size * len(self.offsets) > MAX_PAIRS:
            raise Refusal(
                f"{size:,} voxels in {len(self.offsets)} directions exceed the limit of {MAX_PAIRS:,} pairs; "
                "use a coarser spacing or fewer distances"
            )

    @cached_property
    def shifts(self) -> Array:
        """What each direction adds to a flat index."""
        shifts: Array = self.offsets @ self.lattice.padded.strides
        return shifts

    @cached_property
    def counts(self) -> Array:
        """How many neighbours each voxel has in the region, by flat index."""
        return self.sums(self.lattice.padded.ravel().astype(np.uint16), 1)

    @cached_property
    def has_lines(self) -> Array:
        """For each direction of unit steps, whether some line along it meets two voxels, adjacent or not."""
        flat = self.lattice.padded.ravel()
        found = np.array([(flat[shift:] & flat[:-shift]).any() for shift in self.shifts])
        for direction in np.flatnonzero(~found):
            offset, voxels = self.offsets[direction], np.argwhere(self.lattice.padded)
            feet = voxels - voxels[:, [np.argmax(offset != 0)]] * offset
            found[direction] = len(np.unique(feet, axis=0)) < len(voxels)
        return found

    def step_lengths(self, spacing_mm: tuple[float, ...], norm: str) -> Floats:
        """Measure each direction's step under one of PyRadiomics' weighting norms."""
        order = {"manhattan": 1, "euclidean": 2, "infinity": np.inf}[norm]
        lengths: Floats = np.linalg.norm(self.offsets * spacing_mm, order, axis=1)
        return lengths

    def sums(self, grid: Array, top: int) -> Array:
        """Add up the neighbours of each voxel of the region, by flat index, in a grid of at most `top`."""
        totals = np.zeros(len(grid), np.uint16 if 2 * len(self.offsets) * top < 2**16 else np.uint32)
        _add_neighbours(grid, self.lattice.stretches, self.shifts, totals)
        return totals


@cache
def directions(axes: tuple[int, ...], distances: tuple[int, ...]) -> Array:
    """List half of the z, y, x steps that have the given Chebyshev lengths and move along `axes` only."""
    reach = max(distances)
    steps = itertools.product(*(range(-reach, reach + 1) if axis in axes else [0] for axis in range(3)))
    return np.array([step for step in steps if step > (0, 0, 0) and max(map(abs, step)) in distances])


@kernel
def _list_places(starts: Array, stops: Array, places: Array) -> None:
    done = 0
    for span in range(len(starts)):
        own, start = places[done : done + stops[span] - starts[span]], starts[span]
        for index in range(len(own)):
            own[index] = start + index
        done += len(own)


@kernel
def _spread(values: Array, starts: Array, stops: Array, grid: Array) -> None:
    done = 0
    for span in range(len(starts)):
        own, given = grid[starts[span] : stops[span]], values[done:]
        for index in range(len(own)):
            own[index] = given[index]
        done += len(own)


@kernel
def _add_neighbours(grid: Array, stretches: Array, shifts: Array, totals: Array) -> None:
    for stretch in range(len(stretches)):
        start, stop = stretches[stretch, 0], stretches[stretch, 1]
        own = totals[start:stop]
        for shift in shifts:
            before, after = grid[start - shift :], grid[start + shift :]
            for index in range(len(own)):
                own[index] += np.uint32(before[index]) + np.uint32(after[index])
