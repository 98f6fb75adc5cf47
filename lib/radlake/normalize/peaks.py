"""Peaks of a sample's smoothed histogram: the mode, and white matter."""

import numpy as np
from numpy.typing import NDArray

from radlake.normalize.sample import Sample
from radlake.normalize.sequences import known_weighting

SMOOTHED_VALUES = 16_384
GRID_POINTS = 1024
SCOTT_VOXELS = 50_000
"""Scott's bandwidth shrinks with the voxel count only up to here, so a finer scan is not smoothed less."""
BRIGHT_TAIL = 0.96
"""Vessels, fat and enhancing lesions lie above this quantile."""
LOWEST_PEAK = 0.2
"""A peak under this share of the highest is not a tissue."""


def mode(sample: Sample) -> float:
    """Return the most common intensity."""
    grid, density = _density(sample)
    return float(grid[density.argmax()])


def white_matter_peak(sample: Sample, sequence: str) -> float:
    """Return the last peak on T1 with or without contrast, the largest on T2 and FLAIR, the first on PD."""
    kind = known_weighting(sequence)
    if kind in ("t2", "flair"):
        return mode(sample)
    grid, density = _density(sample)
    padded = np.pad(density, 1)
    is_peak = (density > padded[:-2]) & (density >= padded[2:]) & (density >= LOWEST_PEAK * density.max())
    peaks = grid[is_peak]
    if kind == "pd":
        return float(peaks[0])
    return float(peaks[peaks <= sample.quantiles(BRIGHT_TAIL)].max(initial=peaks[0]))


def _density(sample: Sample) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Estimate the density with a Gaussian kernel, leaving out the extremes, which would coarsen the grid."""
    values = sample.thinned(SMOOTHED_VALUES)
    values = values[values.size // 1000 : values.size - values.size // 1000]
    gaps = np.diff(np.unique(values))
    if not gaps.size:
        return values[:1], np.ones(1)
    # A kernel narrower than the step between stored values would turn each of them into a peak.
    bandwidth = max(values.std() * min(sample.size, SCOTT_VOXELS) ** -0.2, float(np.median(gaps)))
    grid, step = np.linspace(values[0], values[-1], GRID_POINTS, retstep=True)
    counts = np.bincount(np.rint((values - values[0]) / step).astype(np.intp)).astype(np.float64)
    reach = int(np.ceil(4 * bandwidth / step))
    kernel = np.exp(-0.5 * (np.arange(-reach, reach + 1) * step / bandwidth) ** 2)
    return grid, np.convolve(counts, kernel)[reach : reach + GRID_POINTS]
