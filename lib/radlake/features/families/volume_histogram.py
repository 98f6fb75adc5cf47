"""IBSI's intensity-volume histogram features (El Naqa et al. 2009)."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING

from radlake.features.families.base import IbsiFamily, Table

if TYPE_CHECKING:
    from radlake.features.measure import Sample

TABLE = Table("""
    v10           NK6P  -
    v90           4279  -
    i10           PWN1  -
    i90           BOHI  -
    diff_v10_v90  WITY  -
    diff_i10_i90  JXJA  -
""")


class VolumeHistogram(IbsiFamily):
    """Its bins are its own, whatever those of texture."""

    name = "ivh"
    sentence = "intensity-volume histogram"
    table = TABLE
    reads = "intensities"
    removed = MappingProxyType({"auc": "IBSI has not standardised auc"})

    def measure(self, sample: Sample) -> Mapping[str, float]:
        """Describe the curve."""
        from radlake.features.ibsi.ivh import ivh_features

        distribution = sample.source.distribution.mapped(sample.setting.slope, sample.setting.offset)
        return ivh_features(distribution, sample.ibsi, is_filtered=sample.source.is_filtered)
