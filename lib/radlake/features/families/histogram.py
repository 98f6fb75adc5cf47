"""IBSI's intensity histogram features: statistics of the grey levels."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from radlake.features.families.base import IbsiFamily, Table

if TYPE_CHECKING:
    from radlake.features.measure import Sample

TABLE = Table("""
    mean        X6K6  -
    var         CH89  -
    skew        88K1  -
    kurt        C3I7  -
    median      WIFQ  -
    min         1PR8  -
    p10         GPMT  -
    p90         OZ0C  -
    max         3NCY  -
    mode        AMMC  -
    iqr         WR0O  -
    range       5Z3W  -
    mad         D2ZX  -
    rmad        WRZB  -
    medad       4RNL  -
    cov         CWYJ  -
    qcod        SLWD  -
    entropy     TLU2  Entropy
    uniformity  BJ5W  Uniformity
    max_grad    12CE  -
    max_grad_g  8E6O  -
    min_grad    VQB3  -
    min_grad_g  RHQZ  -
""")


class IntensityHistogram(IbsiFamily):
    """Of several modes the one nearest the mean counts, and of several steepest levels the lowest."""

    name = "ih"
    sentence = "intensity histogram"
    table = TABLE
    reads = "grey levels"

    def measure(self, sample: Sample) -> Mapping[str, float]:
        """Describe the histogram."""
        import numpy as np

        from radlake.features.firstorder import Distribution, Statistics

        grey, counts = sample.histogram.grey, sample.histogram.counts
        found = Statistics(Distribution(grey.astype(np.float64), counts)).features()
        modes = grey[counts == counts.max()]
        heights = np.bincount(grey, counts, grey[-1] + 2)
        heights[0], heights[-1] = heights[1], heights[-2]
        slopes = np.subtract(heights[2:], heights[:-2], dtype=np.float64)
        slopes[1:-1] /= 2  # The two ends have a neighbour on one side only.
        return (
            found
            | sample.histogram.evenness
            | {
                "mode": modes[np.abs(modes - found["mean"]).argmin()],
                "max_grad": slopes.max(),
                "max_grad_g": float(slopes.argmax() + 1),
                "min_grad": slopes.min(),
                "min_grad_g": float(slopes.argmin() + 1),
            }
        )
