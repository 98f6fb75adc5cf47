"""The window around each voxel of a region, and who neighbours whom inside a window."""

from collections.abc import Iterator

import numpy as np

from radlake.errors import Refusal
from radlake.features.neighbours import Lattice, Neighbourhood, directions
from radlake.features.settings import ImageSettings
from radlake.imaging.field import Array

MAX_CENTRES = 2**22
MAX_PAIRS = 2**36
"""Windows × their voxels × directions: some minutes of work for each class."""
CHUNK_VOXELS = 2**16


class Windows:
    """Cubes, or squares under `force2D`, in a box that is flattened with an empty border.

    Attributes:
        centres: Each window's flat index.
        shifts: What each voxel of a window adds to that.
    """

    def __init__(self, centres: Array, members: Array, radius: int, settings: ImageSettings) -> None:
        """Take two masks of the box: where windows lie, and which voxels they may hold.

        Raises:
            Refusal: If there are too many windows, or too many pairs of neighbours in them.
        """
        self._axes = settings.axes
        self._shape = tuple(2 * radius + 1 if axis in self._axes else 1 for axis in range(3))
        self._steps = np.argwhere(np.ones(self._shape, bool))
        count = np.count_nonzero(centres)
        pairs = count * len(self._steps) * len(directions(self._axes, (1, *settings.distances)))
        if count > MAX_CENTRES or pairs > MAX_PAIRS:
            raise Refusal(
                f"voxel maps of {count:,} voxels compare {pairs:,} pairs, and the limits are {MAX_CENTRES:,} "
                f"voxels and {MAX_PAIRS:,} pairs; use a smaller kernelRadius or a coarser spacing"
            )
        self._members = np.pad(members, radius)
        self.centres = np.flatnonzero(np.pad(centres, radius))
        _, height, width = self._members.shape
        self.shifts = (self._steps - self._steps[len(self._steps) // 2]) @ (height * width, width, 1)

    def spread(self, values: Array, outside: float) -> Array:
        """Lay out one value for each member by flat index."""
        grid = np.full(self._members.size, outside, values.dtype)
        grid[self._members.ravel()] = values
        return grid

    def chunks(self, grid: Array) -> Iterator[tuple[slice, Array]]:
        """Yield a few windows at a time: their numbers, and their values by window and voxel."""
        step = CHUNK_VOXELS // len(self.shifts) + 1
        for start in range(0, len(self.centres), step):
            part = slice(start, start + step)
            yield part, grid.take(self.centres[part, None] + self.shifts)

    def neighbours(self, distances: tuple[int, ...]) -> tuple[Neighbourhood, Array]:
        """Return the directions, and by direction and voxel the neighbour's number in the window.

        One that lies outside gets the number of voxels.
        """
        offsets = directions(self._axes, distances)
        reached = self._steps + offsets[:, None]
        inside = ((reached >= 0) & (reached < self._shape)).all(axis=2)
        numbers = np.ravel_multi_index(tuple(np.moveaxis(reached, 2, 0)), self._shape, mode="clip")
        near = Neighbourhood(Lattice(np.ones(self._shape, bool), max(distances)), offsets)
        return near, np.where(inside, numbers, len(self._steps)).astype(np.uint32)
