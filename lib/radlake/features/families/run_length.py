"""Grey level run length features (Galloway 1975)."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from radlake.features.families.base import Aggregation, IbsiTexture, PyRadiomicsTexture, Table

if TYPE_CHECKING:
    from radlake.features.measure import Sample

TABLE = Table("""
    sre        22OV  ShortRunEmphasis                  small
    lre        W4KF  LongRunEmphasis                   large
    lgre       V3SW  LowGrayLevelRunEmphasis           low_grey
    hgre       G3QZ  HighGrayLevelRunEmphasis          high_grey
    srlge      HTZT  ShortRunLowGrayLevelEmphasis      small_low_grey
    srhge      GD3A  ShortRunHighGrayLevelEmphasis     small_high_grey
    lrlge      IVPO  LongRunLowGrayLevelEmphasis       large_low_grey
    lrhge      3KUM  LongRunHighGrayLevelEmphasis      large_high_grey
    glnu       R5YN  GrayLevelNonUniformity            grey_non_uniformity
    glnu_norm  OVBL  GrayLevelNonUniformityNormalized  grey_non_uniformity_normalized
    rlnu       W92Y  RunLengthNonUniformity            size_non_uniformity
    rlnu_norm  IC23  RunLengthNonUniformityNormalized  size_non_uniformity_normalized
    r_perc     9ZK5  RunPercentage                     percentage
    gl_var     8CE5  GrayLevelVariance                 grey_variance
    rl_var     SXLW  RunVariance                       size_variance
    rl_entr    HJ9O  RunEntropy                        entropy
""")


class Glrlm(PyRadiomicsTexture):
    """PyRadiomics' class."""

    name = "glrlm"
    sentence = "GLRLM"
    table = TABLE

    def measure(self, sample: Sample) -> Mapping[str, float]:
        """Describe the runs."""
        return sample.texture.glrlm(self.aggregation(sample, directional=True))


class RunLength(IbsiTexture):
    """IBSI's family."""

    name = "rlm"
    sentence = "GLRLM"
    table = TABLE
    directional = True

    def compute(self, sample: Sample, how: Aggregation) -> Mapping[str, float]:
        """Describe the runs."""
        return sample.texture.glrlm(how)
