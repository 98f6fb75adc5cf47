"""Grey level distance zone features (Thibault et al. 2014)."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from radlake.features.families.base import Aggregation, IbsiTexture, Table

if TYPE_CHECKING:
    from radlake.features.measure import Sample

TABLE = Table("""
    sde        0GBI  -  small
    lde        MB4I  -  large
    lgze       S1RA  -  low_grey
    hgze       K26C  -  high_grey
    sdlge      RUVG  -  small_low_grey
    sdhge      DKNJ  -  small_high_grey
    ldlge      A7WM  -  large_low_grey
    ldhge      KLTH  -  large_high_grey
    glnu       VFT7  -  grey_non_uniformity
    glnu_norm  7HP3  -  grey_non_uniformity_normalized
    zdnu       V294  -  size_non_uniformity
    zdnu_norm  IATH  -  size_non_uniformity_normalized
    z_perc     VIWW  -  percentage
    gl_var     QK93  -  grey_variance
    zd_var     7WT1  -  size_variance
    zd_entr    GBDU  -  entropy
""")


class DistanceZone(IbsiTexture):
    """IBSI's family."""

    name = "dzm"
    sentence = "GLDZM"
    table = TABLE

    def compute(self, sample: Sample, how: Aggregation) -> Mapping[str, float]:
        """Describe the zones by their distance from the morphological mask's edge."""
        return sample.texture.gldzm(how)
