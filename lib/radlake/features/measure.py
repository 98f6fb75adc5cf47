"""The features of one derived image under any number of affine maps and discretizations."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from radlake.errors import Refusal
from radlake.features.binning import Binned, Edges, Histogram, discretize
from radlake.features.families import Family
from radlake.features.firstorder import Distribution, Statistics
from radlake.features.ibsi.settings import IbsiSettings
from radlake.features.memo import remembered
from radlake.features.preparation import Prepared
from radlake.features.region import Region
from radlake.features.settings import Discretization, ImageSettings
from radlake.features.texture import Texture
from radlake.imaging.field import Array, Field, Floats


class Setting(NamedTuple):
    """Intensities become slope × I + offset, and are then discretized."""

    slope: float
    offset: float
    bins: Discretization

    def map(self, values: Array) -> Array:
        """Map intensities, keeping their type."""
        if (self.slope, self.offset) == (1, 0):
            return values
        return (self.slope * values.astype(np.float64) + self.offset).astype(values.dtype)


class Intensities:
    """One derived image's values in the region, and what all the cells that read it share.

    Attributes:
        values: The region's voxels, in z, y, x order.
        scan: The unfiltered image and its masks.
        is_filtered: Whether the values are a filter's response, to which no range of intensities applies.
    """

    def __init__(self, values: Array, scan: Prepared, edges: Edges, *, is_filtered: bool) -> None:
        self.values, self.scan, self.is_filtered, self._edges = values, scan, is_filtered, edges
        self._is_flat = values[0] == values[-1] and values.min() == values.max()
        self._latest: tuple[Setting, Binned] | None = None

    @cached_property
    def distribution(self) -> Distribution:
        """The values in order."""
        return Distribution.of(self.values)

    @cached_property
    def statistics(self) -> Statistics:
        """Their moments and quantiles."""
        return Statistics(self.distribution)

    def simplest(self, setting: Setting) -> Setting:
        """Return the simplest setting with the same grey levels: a bin count cancels all but the sign."""
        if self._is_flat or setting.bins.count is None:
            return setting
        return Setting(math.copysign(1, setting.slope), 0.0, setting.bins)

    def binned(self, setting: Setting) -> Binned:
        """Discretize. Only the latest result is kept, since each is as large as the region."""
        if self._latest is None or self._latest[0] != setting:
            self._latest = setting, discretize(setting.map(self.values), setting.bins, self._edges)
        return self._latest[1]

    @remembered
    def histogram(self, setting: Setting) -> Histogram:
        """Count the voxels of each grey level."""
        binned = self.binned(setting)
        return Histogram(binned.grey[1:], binned.histogram[1:])


class Textures:
    """One derived image's textures. Only the latest is kept, for the same bins under the opposite slope."""

    def __init__(self, source: Intensities) -> None:
        self._source = source
        self._latest: tuple[Setting, Texture] | None = None

    def under(self, setting: Setting) -> Texture:
        """Return the texture under a setting in its simplest form."""
        source = self._source
        if setting.slope == -1 and setting.bins.count is not None:
            return self.under(setting._replace(slope=1.0)).of_negative(source.binned(setting))
        if self._latest is None or self._latest[0] != setting:
            self._latest = None
            self._latest = setting, Texture(source.binned(setting), source.scan.region, source.scan.outline)
        return self._latest[1]


@dataclass(eq=False)
class Sample:
    """What a feature family measures: one derived image in one region, normalized and discretized.

    Attributes:
        source: The image before an affine normalization.
        setting: That normalization, and the bins.
        settings: The texture settings of the image type.
        textures: What the cells share of its texture.
    """

    source: Intensities
    setting: Setting
    settings: ImageSettings
    textures: Textures

    @property
    def region(self) -> Region:
        """The voxels whose intensities are described: IBSI's intensity mask."""
        return self.source.scan.region

    @property
    def outline(self) -> Region:
        """The voxels whose shape is described: IBSI's morphological mask."""
        return self.source.scan.outline

    @property
    def ibsi(self) -> IbsiSettings:
        """The settings that only IBSI's families have."""
        assert self.source.scan.ibsi is not None
        return self.source.scan.ibsi

    @property
    def values(self) -> Floats:
        """A copy of the region's intensities, in z, y, x order."""
        return np.array(self.setting.map(self.source.values), np.float64)

    @property
    def levels(self) -> Array:
        """A copy of their grey levels, counted from 1."""
        return self.source.binned(self.source.simplest(self.setting)).levels[:-1].astype(np.int64)

    @property
    def image(self) -> Field:
        """The unfiltered image around the region, for families that read the image."""
        return self.source.scan.image.then(self.setting.map)

    @property
    def histogram(self) -> Histogram:
        """The number of voxels of each grey level."""
        return self.source.histogram(self.source.simplest(self.setting))

    @cached_property
    def texture(self) -> Texture:
        """The texture matrices."""
        return self.textures.under(self.source.simplest(self.setting))

    def statistics(self, *, shift: float = 0.0) -> dict[str, float]:
        """Describe the intensities, by IBSI's tags."""
        return self.source.statistics.features(self.setting.slope, self.setting.offset, shift=shift)


class Measurer:
    """Measures one derived image, running each family once for all the cells that it cannot tell apart."""

    def __init__(self, source: Intensities, settings: ImageSettings, families: Sequence[Family]) -> None:
        self._source, self._settings, self._families = source, settings, families
        self._textures = Textures(source)
        self._known: dict[object, list[Floats | None]] = {}

    def features(self, setting: Setting) -> Floats:
        """Return the wanted features.

        Raises:
            Refusal: If the setting gives too many grey levels, or a family cannot measure the region.
        """
        sample = Sample(self._source, setting, self._settings, self._textures)
        unknown = [None] * len(self._families)
        by_map = self._known.setdefault(setting[:2], list(unknown))
        by_levels = self._known.setdefault(self._source.simplest(setting), list(unknown))
        kept = {"image": by_map, "intensities": by_map, "grey levels": by_levels}
        parts = [np.empty(0)]
        for index, family in enumerate(self._families):
            known = kept.get(family.reads)
            values = None if known is None else known[index]
            if values is None:
                values = _of_mask(sample, family) if family.reads == "mask" else _measure(family, sample)
            if known is not None:
                known[index] = values
            parts.append(values)
        return np.concatenate(parts)


def _of_mask(sample: Sample, family: Family) -> Floats:
    """Measure an outline once, whichever normalization led to it."""
    known = _by_family(sample.outline)
    if family not in known:
        known[family] = _measure(family, sample)
    return known[family]


@remembered
def _by_family(outline: Region) -> dict[Family, Floats]:
    return {}


def _measure(family: Family, sample: Sample) -> Floats:
    """Run a family, turning a fault in a user's code into a refusal of this scan alone."""
    try:
        values = np.array(family.values(sample), np.float64)
    except Exception as error:
        if family.code is None or isinstance(error, Refusal):
            raise
        raise Refusal(
            f"the {family.name} family failed ({type(error).__name__}: {error}); mend it, so that it returns "
            "a number for each of its features"
        ) from error
    return values if family.code is None else np.where(np.isinf(values), np.nan, values)
