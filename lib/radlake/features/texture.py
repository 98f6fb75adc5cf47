"""All texture families of one discretized image."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from radlake.errors import Refusal
from radlake.features.binning import Binned
from radlake.features.glcm import glcm_features
from radlake.features.gldm import gldm_features
from radlake.features.glrlm import glrlm_features
from radlake.features.glszm import glszm_features
from radlake.features.neighbours import Links, Neighbourhood
from radlake.features.ngtdm import ngtdm_features
from radlake.features.region import Region
from radlake.features.settings import ImageSettings
from radlake.imaging.field import Floats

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
    texture = _Texture(binned, region, settings, with_mcc)
    return [getattr(texture, family)() for family in families]


@dataclass
class _Texture:
    """One method for each family. Runs and zones join adjacent voxels whatever `distances` says."""

    binned: Binned
    region: Region
    settings: ImageSettings
    with_mcc: bool

    @cached_property
    def adjacent(self) -> Neighbourhood:
        return self.region.neighbourhood(self.settings.axes, ADJACENT)

    @cached_property
    def near(self) -> Neighbourhood:
        return self.region.neighbourhood(self.settings.axes, self.settings.distances)

    @cached_property
    def equal_links(self) -> Links:
        return self.adjacent.links(self.binned.levels)

    def glcm(self) -> Floats:
        lengths = self._lengths(self.near)
        weights = None if lengths is None else np.exp(lengths.min() ** 2 - lengths**2)
        symmetric = self.settings.symmetrical_glcm
        return glcm_features(
            self.binned, self.near, symmetric=symmetric, weights=weights, with_mcc=self.with_mcc
        )

    def gldm(self) -> Floats:
        if self.settings.distances == ADJACENT and self.settings.gldm_a == 0:
            return gldm_features(self.binned, self.near, self.equal_links)
        return gldm_features(
            self.binned, self.near, self.near.links(self.binned.levels, self.settings.gldm_a)
        )

    def glrlm(self) -> Floats:
        return glrlm_features(
            self.binned, self.adjacent, self.equal_links, weights=self._lengths(self.adjacent)
        )

    def glszm(self) -> Floats:
        return glszm_features(self.binned, self.adjacent, self.equal_links)

    def ngtdm(self) -> list[float]:
        return ngtdm_features(self.binned, self.near)

    def _lengths(self, neighbourhood: Neighbourhood) -> Floats | None:
        """Measure the directions for `weightingNorm`; under `no_weighting` they are equal, but pooled."""
        if self.settings.weighting is None:
            return None
        if self.settings.weighting == "no_weighting":
            return np.ones(len(neighbourhood.offsets))
        return neighbourhood.step_lengths(self.region.spacing_mm, self.settings.weighting)
