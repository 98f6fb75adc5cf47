"""Describe the image and its masks at each step of IBSI's image processing."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from radlake.features.ibsi.processing import CentredGrid
from radlake.features.preparation import Prepared
from radlake.features.resampling import check_size
from radlake.imaging.field import Array


def diagnose(scan: Prepared, mapped: Callable[[Array], Array]) -> Iterator[float]:
    """Yield the values in the order of IBSI's tables, for intensities that are `mapped` after processing."""
    grid, source = scan.sampling, scan.source
    assert isinstance(grid, CentredGrid)
    shape, drawn, outline = tuple(map(len, grid.positions)), grid.drawn, scan.outline
    check_size(shape[::-1], outline.spacing_mm[::-1], "spacing_mm, or no diagnostics")
    for size, region, slabs in (
        (source.shape, drawn, source.slabs()),
        (shape, outline, grid.slabs(source, (slice(None),) * 3)),
    ):
        yield from (*size[::-1], *region.spacing_mm[::-1], *_intensities(mapped(slab) for _, slab in slabs))
    for size, region, morphology, image in (
        (source.shape, drawn, drawn, source),
        (shape, outline, outline, scan.image),
        (shape, scan.region, outline, scan.image),
    ):
        yield from (*size[::-1], *region.inside.shape[::-1], *morphology.inside.shape[::-1])
        yield from (region.count, morphology.count, *_intensities([mapped(region.values(image))]))


def _intensities(slabs: Iterable[Array]) -> tuple[float, float, float]:
    """Return the mean, least and greatest."""
    sizes, sums, lows, highs = np.array([(slab.size, slab.sum(), slab.min(), slab.max()) for slab in slabs]).T
    return sums.sum() / sizes.sum(), lows.min(), highs.max()
