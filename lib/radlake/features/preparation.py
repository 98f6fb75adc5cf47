"""From a scan and its region to the image and masks that features are computed from, in either convention."""

from dataclasses import dataclass

import numpy as np

from radlake.errors import Refusal
from radlake.features.ibsi.processing import CentredGrid, plan_grid, resegment
from radlake.features.ibsi.settings import IbsiSettings
from radlake.features.params import Params
from radlake.features.region import Region
from radlake.features.resampling import Cropping, Resampling, plan_sampling
from radlake.features.standardize import standardize
from radlake.imaging.field import Array, Field
from radlake.imaging.volume import Volume

Sampling = Cropping | Resampling | CentredGrid


@dataclass(frozen=True, eq=False)
class Prepared:
    """A normalized, resampled and resegmented scan.

    Attributes:
        image: The voxels around the region.
        region: The voxels whose intensities are described.
        outline: The voxels whose shape is described.
        values: The region's intensities.
        source: The normalized scan on its own grid.
        sampling: How it was resampled.
        ibsi: IBSI's settings, under that standard.
    """

    image: Field
    region: Region
    outline: Region
    values: Array
    source: Field
    sampling: Sampling
    ibsi: IbsiSettings | None


def plan(image: Volume, region: Region, params: Params) -> Sampling:
    """Choose the working grid for a region given on the image's own.

    Raises:
        Refusal: If the grid is too large, or too little is left of the region on it.
    """
    sampling = (
        plan_sampling(image, region, params) if params.ibsi is None else plan_grid(image, region, params)
    )
    sampling.region.check(params.region)
    return sampling


def prepare(source: Field, sampling: Sampling, params: Params) -> Prepared:
    """Resample a scan and resegment its region."""
    settings, drawn = params.region, sampling.region
    image = sampling.apply(standardize(source, settings) if settings.normalize else source)
    values = require_finite(drawn.values(image), "normalized and resampled")
    if params.ibsi is None:
        region = drawn.resegment(image, settings)
        # PyRadiomics cuts the drawn mask to the resegmented region's box, even when told to leave it alone.
        outline = region if settings.resegment_shape else drawn.clipped_to(region.box)
    else:
        region, outline = resegment(drawn, values, params.ibsi), drawn
        region.check(settings)
    values = values if region is drawn else region.values(image)
    return Prepared(image, region, outline, values, source, sampling, params.ibsi)


def require_finite(values: Array, name: str) -> Array:
    """Refuse a derived image that voxels around the region have made infinite or undefined."""
    if not np.isfinite(values).all():
        raise Refusal(
            f"the {name} image is not finite in the region: the scan has NaN or infinite voxels around it, "
            "or no contrast to scale by; replace such voxels with a background value"
        )
    return values
