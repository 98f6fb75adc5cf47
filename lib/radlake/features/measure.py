"""The features of one derived image under any number of affine maps and discretizations."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from radlake.errors import Refusal
from radlake.features.binning import Binned, discretize
from radlake.features.firstorder import Statistics, histogram_features
from radlake.features.names import FEATURES
from radlake.features.params import Params
from radlake.features.region import Region
from radlake.features.settings import Discretization, ImageSettings
from radlake.features.texture import texture_features
from radlake.imaging.field import Array, Floats


class Setting(NamedTuple):
    """Intensities become slope × I + offset, and are then discretized."""

    slope: float
    offset: float
    bins: Discretization

    def for_texture(self) -> "Setting":
        """Return the simplest setting with the same grey levels: a bin count cancels all but the sign."""
        return self if self.bins.count is None else Setting(math.copysign(1, self.slope), 0.0, self.bins)

    def discretize(self, values: Array) -> Binned:
        """Map and bin intensities."""
        if (self.slope, self.offset) != (1, 0):
            values = (self.slope * values.astype(np.float64) + self.offset).astype(values.dtype)
        return discretize(values, self.bins)


class Selection:
    """Which families to compute on each image, and where the wanted features lie among their values."""

    def __init__(self, params: Params) -> None:
        wanted = params.image_features
        self.textures = list(dict.fromkeys(family for family, _ in wanted if family != "firstorder"))
        self.with_mcc = ("glcm", "MCC") in wanted
        computed = [(family, name) for family in ("firstorder", *self.textures) for name in FEATURES[family]]
        self.columns = np.array([computed.index(feature) for feature in wanted], np.int64)


def require_finite(values: Array, name: str) -> Array:
    """Refuse a derived image that voxels around the region have made infinite or undefined."""
    if not np.isfinite(values).all():
        raise Refusal(
            f"the {name} image is not finite in the region: the scan has NaN or infinite voxels around it, "
            "or no contrast to scale by; replace such voxels with a background value"
        )
    return values


class Measurer:
    """Measures one derived image, computing texture once for all settings that give the same grey levels."""

    def __init__(self, values: Array, region: Region, settings: ImageSettings, selection: Selection) -> None:
        self._values, self._region, self._settings, self._selection = values, region, settings, selection
        self._textures: dict[Setting, tuple[tuple[float, float], Floats]] = {}

    @cached_property
    def _statistics(self) -> Statistics:
        return Statistics.of(self._values)

    def features(self, setting: Setting) -> Floats:
        """Return the wanted features.

        Raises:
            Refusal: If the setting gives too many grey levels.
        """
        flat = self._statistics.variance == 0
        histogram, texture = self._texture(setting if flat else setting.for_texture())
        first_order = self._statistics.features(
            setting.slope,
            setting.offset,
            histogram,
            shift=self._settings.voxel_shift,
            voxel_mm3=math.prod(self._region.spacing_mm),
        )
        return np.concatenate([first_order, texture])[self._selection.columns]

    def _texture(self, setting: Setting) -> tuple[tuple[float, float], Floats]:
        if setting not in self._textures:
            binned, selection = setting.discretize(self._values), self._selection
            families = texture_features(
                binned, self._region, self._settings, selection.textures, with_mcc=selection.with_mcc
            )
            self._textures[setting] = histogram_features(binned), np.concatenate([[], *families])
        return self._textures[setting]
