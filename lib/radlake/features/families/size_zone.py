"""Grey level size zone features (Thibault et al. 2009)."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from radlake.features.families.base import Aggregation, IbsiTexture, PyRadiomicsTexture, Table

if TYPE_CHECKING:
    from radlake.features.measure import Sample

TABLE = Table("""
    sze        5QRC  SmallAreaEmphasis                 small
    lze        48P8  LargeAreaEmphasis                 large
    lgze       XMSY  LowGrayLevelZoneEmphasis          low_grey
    hgze       5GN9  HighGrayLevelZoneEmphasis         high_grey
    szlge      5RAI  SmallAreaLowGrayLevelEmphasis     small_low_grey
    szhge      HW1V  SmallAreaHighGrayLevelEmphasis    small_high_grey
    lzlge      YH51  LargeAreaLowGrayLevelEmphasis     large_low_grey
    lzhge      J17V  LargeAreaHighGrayLevelEmphasis    large_high_grey
    glnu       JNSA  GrayLevelNonUniformity            grey_non_uniformity
    glnu_norm  Y1RO  GrayLevelNonUniformityNormalized  grey_non_uniformity_normalized
    zsnu       4JP3  SizeZoneNonUniformity             size_non_uniformity
    zsnu_norm  VB3A  SizeZoneNonUniformityNormalized   size_non_uniformity_normalized
    z_perc     P30P  ZonePercentage                    percentage
    gl_var     BYLV  GrayLevelVariance                 grey_variance
    zs_var     3NSA  ZoneVariance                      size_variance
    zs_entr    GU8N  ZoneEntropy                       entropy
""")


class Glszm(PyRadiomicsTexture):
    """PyRadiomics' class."""

    name = "glszm"
    sentence = "GLSZM"
    table = TABLE

    def measure(self, sample: Sample) -> Mapping[str, float]:
        """Describe the zones by size."""
        return sample.texture.glszm(self.aggregation(sample))


class SizeZone(IbsiTexture):
    """IBSI's family."""

    name = "szm"
    sentence = "GLSZM"
    table = TABLE

    def compute(self, sample: Sample, how: Aggregation) -> Mapping[str, float]:
        """Describe the zones by size."""
        return sample.texture.glszm(how)
