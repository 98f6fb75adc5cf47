"""Grey level co-occurrence features (Haralick et al. 1973)."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING

from radlake.features.families.base import Aggregation, IbsiTexture, PyRadiomicsTexture, Table

if TYPE_CHECKING:
    from radlake.features.measure import Sample

TABLE = Table("""
    joint_max          GYBY  MaximumProbability
    joint_avg          60VM  JointAverage
    joint_var          UR99  SumSquares
    joint_entr         TU9B  JointEntropy
    diff_avg           TF7R  DifferenceAverage
    diff_var           D3YU  DifferenceVariance
    diff_entr          NTRS  DifferenceEntropy
    sum_avg            ZGXS  SumAverage
    sum_var            OEEB  -                   clust_tend
    sum_entr           P6QZ  SumEntropy
    energy             8ZQL  JointEnergy
    contrast           ACUI  Contrast
    dissimilarity      8S9J  -                   diff_avg
    inv_diff           IB1Z  Id
    inv_diff_norm      NDRX  Idn
    inv_diff_mom       WF0Z  Idm
    inv_diff_mom_norm  1QCO  Idmn
    inv_var            E8JP  InverseVariance
    corr               NI2N  Correlation
    auto_corr          QWB0  Autocorrelation
    clust_tend         DG8W  ClusterTendency
    clust_shade        7NFM  ClusterShade
    clust_prom         AE86  ClusterProminence
    info_corr1         R8DG  Imc1
    info_corr2         JN9H  Imc2
    -                  -     MCC                 mcc
""")


class Glcm(PyRadiomicsTexture):
    """PyRadiomics' class."""

    name = "glcm"
    sentence = "GLCM"
    table = TABLE
    removed = MappingProxyType(
        {
            "Dissimilarity": "PyRadiomics 3 has no Dissimilarity, as it equals DifferenceAverage",
            "Homogeneity1": "PyRadiomics 3 has no Homogeneity1, as it equals Id",
            "Homogeneity2": "PyRadiomics 3 has no Homogeneity2, as it equals Idm",
            "SumVariance": "PyRadiomics 3 has no SumVariance, as it equals ClusterTendency",
        }
    )

    def measure(self, sample: Sample) -> Mapping[str, float]:
        """Describe the pairs of neighbours."""
        how, symmetric = self.aggregation(sample, directional=True), sample.settings.symmetrical_glcm
        return sample.texture.glcm(how, symmetric=symmetric, with_mcc="MCC" in self.wanted)


class Cooccurrence(IbsiTexture):
    """IBSI's family."""

    name = "cm"
    sentence = "GLCM"
    table = TABLE
    directional = True

    def compute(self, sample: Sample, how: Aggregation) -> Mapping[str, float]:
        """Describe the pairs of neighbours."""
        return sample.texture.glcm(how)
