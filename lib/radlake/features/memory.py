"""Estimate what extracting a region will hold in memory, before any of it is allocated."""

import math

import numpy as np

from radlake.errors import Refusal
from radlake.features.params import Params
from radlake.features.region import Region
from radlake.imaging.volume import Volume

# Bytes for each voxel, rounded up from the peaks that tests/features/test_resources.py measures.
RESAMPLED_BYTES = 24
FILTERED_BYTES = 40
BOX_BYTES = 16
REGION_BYTES = 56


def check_memory(image: Volume, mask: Volume, region: Region, params: Params, budget: int | None) -> None:
    """Refuse a region, given on the image's own grid, whose extraction needs more than `budget` bytes."""
    if budget is None:
        return
    own = np.array(region.spacing_mm)
    asked = np.array((*(params.region.spacing_mm or ()), 0.0, 0.0, 0.0)[2::-1])
    finer = own / np.where(asked > 0, asked, own)
    box = np.ceil(region.inside.shape * finer)
    padded = np.minimum(box + 2 * params.region.pad_distance, np.ceil(image.array.shape * finer))
    filtered = any(image_type.kind != "Original" for image_type in params.image_types)
    needed = (
        image.array.nbytes
        + mask.array.nbytes
        + padded.prod() * (RESAMPLED_BYTES + FILTERED_BYTES * filtered)
        + box.prod() * BOX_BYTES
        + region.count * finer.prod() * REGION_BYTES
    )
    if needed > budget:
        raise Refusal(
            f"the region's box has {math.prod(box) / 1e6:,.1f} million voxels on the extraction grid and "
            f"needs about {needed / 1e9:.2f} GB, above the worker's {budget / 1e9:.2f} GB; use a coarser "
            "spacing, or raise worker_memory_gb"
        )
