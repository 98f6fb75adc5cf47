"""Estimate what extracting a region will hold in memory, before any of it is allocated."""

import math

import numpy as np

from radlake.errors import Refusal
from radlake.features.params import Params
from radlake.features.region import Region
from radlake.imaging.volume import Volume

# Bytes for each voxel, rounded up from the peaks that tests/features/test_resources.py measures.
RESAMPLED_BYTES = 16
FILTERED_BYTES = 64
WHOLE_FILTERED_BYTES = 24
BOX_BYTES = 24
SPECTRA_BYTES = 80
REGION_BYTES = 48
BY_SLICE_BYTES = 64


def needed_bytes(image: Volume, region: Region, params: Params) -> tuple[float, float]:
    """Return the voxels read on the extraction grid and the bytes held, for a region on the image's own."""
    own = np.array(region.spacing_mm)
    asked = np.array((*(params.region.spacing_mm or ()), 0.0, 0.0, 0.0)[2::-1])
    spacing = np.where(asked > 0, asked, own)
    box, whole = (
        np.ceil(np.multiply(shape, own / spacing)) for shape in (region.inside.shape, image.array.shape)
    )
    margin = params.region.pad_distance if params.ibsi is None else params.reach(tuple(spacing.tolist()))
    read = float((whole if margin is None else np.minimum(box + np.multiply(margin, 2), whole)).prod())
    filtered = any(image_type.kind != "Original" for image_type in params.image_types)
    spectra = any({"moran_i", "geary_c"}.intersection(family.wanted) for family in params.measured)
    by_slice = params.ibsi is not None and any(each[0] == "2" for each in params.ibsi.chosen_aggregations)
    return read, (
        read * (RESAMPLED_BYTES + (WHOLE_FILTERED_BYTES if margin is None else FILTERED_BYTES) * filtered)
        + float(box.prod()) * (SPECTRA_BYTES if spectra else BOX_BYTES)
        + region.count * math.prod((own / spacing).tolist()) * (REGION_BYTES + BY_SLICE_BYTES * by_slice)
    )


def check_memory(image: Volume, mask: Volume, region: Region, params: Params, budget: int | None) -> None:
    """Refuse a region whose extraction, with the scan and mask themselves, needs more than `budget` bytes."""
    if budget is None:
        return
    voxels, needed = needed_bytes(image, region, params)
    needed += image.array.nbytes + mask.array.nbytes
    if needed > budget:
        raise Refusal(
            f"the region and its margin have {voxels / 1e6:,.1f} million voxels on the extraction grid and "
            f"need about {needed / 1e9:.2f} GB, above the worker's {budget / 1e9:.2f} GB; use a coarser "
            "spacing, or raise worker_memory_gb"
        )
