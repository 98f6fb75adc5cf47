"""Compile the kernels that an extraction will need, before its first scan is ready."""

import numpy as np

from radlake.features.grid import extract_grid
from radlake.features.params import Discretization, Params
from radlake.imaging.volume import Volume

SIDE = 16


def compile_ahead(params: Params) -> None:
    """Extract a small ball of noise, which leaves the kernels in the cache that all processes share."""
    shape = (1 if params.planar else SIDE, SIDE, SIDE)
    ball = sum((index - size // 2) ** 2 for index, size in zip(np.indices(shape), shape, strict=True)) < 25
    spacing_mm = tuple(side or 1.0 for side in (*(params.region.spacing_mm or ()), 0, 0, 0)[:3])
    image = Volume(np.random.default_rng(0).uniform(1, 100, shape), spacing_mm)
    extract_grid(
        image, image.with_array(np.asarray(ball, np.uint8)), params, [(None, Discretization(count=32))]
    )
