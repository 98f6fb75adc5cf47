"""Neighbouring grey level dependence features (Sun and Wee 1983)."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING

from radlake.features.families.base import Aggregation, IbsiTexture, PyRadiomicsTexture, Table

if TYPE_CHECKING:
    from radlake.features.measure import Sample

TABLE = Table("""
    lde        SODN  SmallDependenceEmphasis               small
    hde        IMOQ  LargeDependenceEmphasis               large
    lgce       TL9H  LowGrayLevelEmphasis                  low_grey
    hgce       OAE7  HighGrayLevelEmphasis                 high_grey
    ldlge      EQ3F  SmallDependenceLowGrayLevelEmphasis   small_low_grey
    ldhge      JA6D  SmallDependenceHighGrayLevelEmphasis  small_high_grey
    hdlge      NBZI  LargeDependenceLowGrayLevelEmphasis   large_low_grey
    hdhge      9QMG  LargeDependenceHighGrayLevelEmphasis  large_high_grey
    glnu       FP8K  GrayLevelNonUniformity                grey_non_uniformity
    glnu_norm  5SPA  -                                     grey_non_uniformity_normalized
    dcnu       Z87G  DependenceNonUniformity               size_non_uniformity
    dcnu_norm  OKJI  DependenceNonUniformityNormalized     size_non_uniformity_normalized
    dc_perc    6XV8  -                                     percentage
    gl_var     1PFV  GrayLevelVariance                     grey_variance
    dc_var     DNX2  DependenceVariance                    size_variance
    dc_entr    FCBV  DependenceEntropy                     entropy
    dc_energy  CAS9  -                                     energy
""")


class Gldm(PyRadiomicsTexture):
    """PyRadiomics' class."""

    name = "gldm"
    sentence = "GLDM"
    table = TABLE
    removed = MappingProxyType(
        {
            "GrayLevelNonUniformityNormalized": "PyRadiomics 3 has no GrayLevelNonUniformityNormalized, "
            "as it equals the first-order Uniformity",
            "DependencePercentage": "PyRadiomics 3 has no DependencePercentage, as it is always 1",
        }
    )

    def measure(self, sample: Sample) -> Mapping[str, float]:
        """Describe the voxels by their number of like neighbours."""
        return sample.texture.gldm(self.aggregation(sample), sample.settings.gldm_a)


class Dependence(IbsiTexture):
    """IBSI's family."""

    name = "ngl"
    sentence = "NGLDM"
    table = TABLE

    def compute(self, sample: Sample, how: Aggregation) -> Mapping[str, float]:
        """Describe the voxels by their number of like neighbours."""
        return sample.texture.gldm(how, sample.ibsi.coarseness)
