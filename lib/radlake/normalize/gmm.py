"""Division by the white-matter mean of a three-component Gaussian mixture (Reinhold et al., 2019).

As in the method's original implementation, the mixture starts from k-means and stops on a loose
tolerance. The k-means here starts at fixed quantiles, so no seed is needed.
"""

import numpy as np
from numpy.typing import NDArray

from radlake.errors import Refusal
from radlake.normalize.divisors import divide_by
from radlake.normalize.maps import Thresholded
from radlake.normalize.sample import Sample
from radlake.normalize.scan import Scan
from radlake.normalize.sequences import known_weighting

SMALLEST_SHARE = 0.15
"""A component with less of the brain than this is vessels or a lesion, not white matter."""
CUTOFF = 0.1
COMPONENTS = 3
FITTED_VALUES = 4096
MAX_ITERATIONS = 100
TOLERANCE = 1e-3
"""On the mean log-likelihood."""
VARIANCE_FLOOR = 1e-6


def fit(sample: Sample, scan: Scan) -> Thresholded:
    """Return `I / white-matter mean`, with results under 0.1 set to zero.

    White matter is the brightest component on T1, the middle one on FLAIR, and the darkest on T2 and PD.
    """
    kind = known_weighting(scan.sequence)
    means, shares = _mixture((sample.thinned(FITTED_VALUES) - sample.mean) / sample.std)
    large = means[shares >= SMALLEST_SHARE]
    score = {"t1": large.max(), "flair": np.median(means)}.get(kind, large.min())
    mean = sample.mean + sample.std * float(score)
    if mean <= 0:
        raise Refusal(
            f"the white-matter mean is {mean:g}, and gmm needs positive intensities; use whitestripe"
        )
    scaling = divide_by(mean, "the white-matter mean", sample)
    return Thresholded(scaling.slope, CUTOFF, flag=scaling.flag)


def _mixture(scores: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return each component's mean and its share of the values."""
    shares = _k_means(scores)
    previous = -np.inf
    for _ in range(MAX_ITERATIONS):
        sizes = shares.sum(axis=1, keepdims=True)
        squares = (scores - shares @ scores[:, None] / sizes) ** 2
        variances = (shares * squares).sum(axis=1, keepdims=True) / sizes + VARIANCE_FLOOR
        logs = np.log(sizes) - 0.5 * (np.log(variances) + squares / variances)
        totals = np.logaddexp.reduce(logs)
        shares = np.exp(logs - totals)
        if abs(totals.mean() - previous) < TOLERANCE:
            break
        previous = totals.mean()
    return shares @ scores / shares.sum(axis=1), shares.mean(axis=1)


def _k_means(scores: NDArray[np.float64]) -> NDArray[np.float64]:
    """Split sorted scores into three clusters; return their indicators, shaped (3, n)."""
    centres = np.quantile(np.unique(scores), [0.1, 0.5, 0.9])
    for _ in range(MAX_ITERATIONS):
        clusters = np.split(scores, scores.searchsorted((centres[:-1] + centres[1:]) / 2))
        if not all(cluster.size for cluster in clusters):
            raise Refusal("the intensities do not form three classes; use kde or zscore for such images")
        previous, centres = centres, np.array([cluster.mean() for cluster in clusters])
        if np.array_equal(previous, centres):
            break
    return np.repeat(np.eye(COMPONENTS), [cluster.size for cluster in clusters], axis=1)
