"""Neighbourhood grey tone difference features (Amadasun and King 1989)."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from radlake.features.families.base import Aggregation, IbsiTexture, PyRadiomicsTexture, Table

if TYPE_CHECKING:
    from radlake.features.measure import Sample

TABLE = Table("""
    coarseness  QCDE  Coarseness
    contrast    65HE  Contrast
    busyness    NQ30  Busyness
    complexity  HDEZ  Complexity
    strength    1X9X  Strength
""")


class Ngtdm(PyRadiomicsTexture):
    """PyRadiomics' class."""

    name = "ngtdm"
    sentence = "NGTDM"
    table = TABLE

    def measure(self, sample: Sample) -> Mapping[str, float]:
        """Describe how voxels differ from their neighbours."""
        return sample.texture.ngtdm(self.aggregation(sample))


class ToneDifference(IbsiTexture):
    """IBSI's family."""

    name = "ngt"
    sentence = "NGTDM"
    table = TABLE

    def compute(self, sample: Sample, how: Aggregation) -> Mapping[str, float]:
        """Describe how voxels differ from their neighbours."""
        return sample.texture.ngtdm(how)
