"""The mean intensity in a sphere of 1 cm³ around each voxel of a region (Wahl et al. 2009)."""

import numpy as np

from radlake.errors import Refusal
from radlake.features.families.local_intensity import RADIUS_MM, sphere_reach
from radlake.features.memo import remembered
from radlake.features.preparation import Prepared
from radlake.imaging.field import Array, Floats, grow
from radlake.jit import kernel

MAX_ROWS = 2**34
"""The most rows of spheres, over all the region's voxels, that are added up: some seconds' work."""


@remembered
def sphere_means(scan: Prepared) -> Floats:
    """Average the voxels whose centres lie in each sphere and in the image, in or outside the region.

    Raises:
        Refusal: If the voxels are so small and many that this would take too long.
    """
    image, region = scan.image, scan.region
    reach = tuple(map(min, sphere_reach(region.spacing_mm), np.subtract(image.shape, 1).tolist()))
    z, y = np.ogrid[-reach[0] : reach[0] + 1, -reach[1] : reach[1] + 1]
    left = RADIUS_MM**2 - (z * region.spacing_mm[0]) ** 2 - (y * region.spacing_mm[1]) ** 2
    rows = np.nonzero(left >= 0)
    halves = np.minimum(np.sqrt(left[rows]) // region.spacing_mm[2], reach[2]).astype(np.int64)
    if len(halves) * region.count > MAX_ROWS:
        raise Refusal(
            f"local intensity needs {len(halves):,} rows of a sphere for each of {region.count:,} voxels, "
            f"above the limit of {MAX_ROWS:,} in all; use a coarser spacing_mm, or leave out loc"
        )
    window = grow(region.box, reach, image.shape)
    shape = np.add(region.inside.shape, np.multiply(reach, 2)) + np.array([0, 0, 1])
    place = tuple(
        slice(size + outer.start - side.start, size + outer.stop - side.start)
        for size, outer, side in zip(reach, window, region.box, strict=True)
    )
    starts, lengths = region.lattice(1).spans
    strides = np.array([shape[1] * shape[2], shape[2], 1])
    centres = rows[0] * strides[0] + rows[1] * strides[1] + reach[2]

    def sums(voxels: Array | float) -> Floats:
        running, totals = np.zeros(shape), np.zeros(region.count)
        running[:, :, 1:][place] = voxels
        np.cumsum(running, axis=2, out=running)
        _add_rows(running.ravel(), strides @ starts, lengths, centres - halves, centres + halves + 1, totals)
        return totals

    whole = all(side.stop - side.start == size for side, size in zip(window, shape - [0, 0, 1], strict=True))
    return sums(image.read(window)) / ((2 * halves + 1).sum() if whole else sums(1.0))


@kernel
def _add_rows(
    running: Floats, starts: Array, lengths: Array, firsts: Array, lasts: Array, totals: Floats
) -> None:
    """Add up each row of the sphere as the difference of two running totals."""
    done = 0
    for span in range(len(starts)):
        own = totals[done : done + lengths[span]]
        done += lengths[span]
        for row in range(len(firsts)):
            first, last = running[starts[span] + firsts[row] :], running[starts[span] + lasts[row] :]
            for index in range(len(own)):
                own[index] += last[index] - first[index]
