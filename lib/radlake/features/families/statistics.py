"""Statistics of the intensities."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

from radlake.features.families.base import IbsiFamily, PyRadiomicsFamily, Table

if TYPE_CHECKING:
    from radlake.features.measure import Sample

TABLE = Table("""
    mean    Q4LE  Mean
    var     ECT3  Variance
    skew    KE2A  Skewness
    kurt    IPH6  Kurtosis                     kurtosis
    median  Y12H  Median
    min     1GSF  Minimum
    p10     QG58  10Percentile
    p90     8DWT  90Percentile
    max     84IY  Maximum
    iqr     SALO  InterquartileRange
    range   2OJQ  Range
    mad     4FUA  MeanAbsoluteDeviation
    rmad    1128  RobustMeanAbsoluteDeviation
    medad   N72L  -
    cov     7TET  -
    qcod    9S40  -
    energy  N8CA  Energy
    rms     5ZWQ  RootMeanSquared
    -       -     TotalEnergy                  total_energy
    -       -     StandardDeviation            deviation
    -       -     Entropy                      entropy
    -       -     Uniformity                   uniformity
""")
NO_MIDDLE = "no voxel lies between the 10th and 90th percentiles"


class FirstOrder(PyRadiomicsFamily):
    """PyRadiomics' class, in which Entropy and Uniformity depend on the bins."""

    name = "firstorder"
    sentence = "first-order"
    table = TABLE
    on_request = ("StandardDeviation",)

    def measure(self, sample: Sample) -> Mapping[str, float]:
        """Describe the intensities and their histogram."""
        found = sample.statistics(shift=sample.settings.voxel_shift)
        found["total_energy"] = found["energy"] * math.prod(sample.region.spacing_mm)
        return found | sample.histogram.evenness

    def why_undefined(self, feature: str) -> str:
        """Only RobustMeanAbsoluteDeviation can be."""
        return f"{feature} is undefined: {NO_MIDDLE}"


class IntensityStatistics(IbsiFamily):
    """IBSI's family. Its kurtosis is the excess over 3."""

    name = "stat"
    sentence = "intensity statistics"
    table = TABLE
    reads = "intensities"

    def measure(self, sample: Sample) -> Mapping[str, float]:
        """Describe the intensities."""
        return sample.statistics()

    def why_undefined(self, feature: str) -> str:
        """Two ratios can divide by zero."""
        return f"stat_{feature} is undefined: {NO_MIDDLE if feature == 'rmad' else 'it divides by zero'}"
