"""All texture families of one discretized image."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from radlake.errors import Refusal
from radlake.features.binning import Binned
from radlake.features.field import Floats
from radlake.features.glcm import glcm_features
from radlake.features.gldm import gldm_features
from radlake.features.glrlm import glrlm_features
from radlake.features.glszm import glszm_features
from radlake.features.neighbours import Neighbourhood
from radlake.features.ngtdm import ngtdm_features
from radlake.features.region import Region
from radlake.features.settings import ImageSettings

MAX_GREY_LEVELS = 4096
ADJACENT = (1,)


def check_grey_levels(binned: Binned) -> None:
    """Refuse so many grey levels that the texture matrices would exhaust memory."""
    if binned.occupied > MAX_GREY_LEVELS:
        raise Refusal(
            f"the region has {binned.occupied:,} grey levels, above the limit of {MAX_GREY_LEVELS:,} for "
            "texture; use a larger bin width, a smaller bin count or a normalization"
        )


def texture_features(
    binned: Binned, region: Region, settings: ImageSettings, families: Sequence[str], *, with_mcc: bool
) -> list[Floats | list[float]]:
    """Compute each of `families`, with its features in the order of `FEATURES`."""
    if families:
        check_grey_levels(binned)

    def around(distances: tuple[int, ...]) -> Neighbourhood:
        return region.neighbourhood(settings.axes, distances)

    links = cache(lambda distances, tolerance: around(distances).links(binned.levels, tolerance))
    distances = settings.distances

    def glcm() -> Floats:
        lengths = _lengths(around(distances), region, settings)
        weights = None if lengths is None else np.exp(-(lengths**2))
        symmetric = settings.symmetrical_glcm
        return glcm_features(binned, around(distances), symmetric=symmetric, weights=weights, with_mcc=with_mcc)

    def glrlm() -> Floats:
        weights = _lengths(around(ADJACENT), region, settings)
        return glrlm_features(binned, around(ADJACENT), links(ADJACENT, 0), weights=weights)

    compute = {
        "glcm": glcm,
        "gldm": lambda: gldm_features(binned, around(distances), links(distances, settings.gldm_a)),
        "glrlm": glrlm,
        "glszm": lambda: glszm_features(binned, around(ADJACENT), links(ADJACENT, 0)),
        "ngtdm": lambda: ngtdm_features(binned, around(distances)),
    }
    return [compute[family]() for family in families]


def _lengths(neighbourhood: Neighbourhood, region: Region, settings: ImageSettings) -> Floats | None:
    """Measure the directions for `weightingNorm`; under `no_weighting` they are equal, but still pooled."""
    if settings.weighting is None:
        return None
    if settings.weighting == "no_weighting":
        return np.ones(len(neighbourhood.offsets))
    return neighbourhood.step_lengths(region.spacing_mm, settings.weighting)
