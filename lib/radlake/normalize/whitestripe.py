"""WhiteStripe (Shinohara et al., 2014): standard scores of normal-appearing white matter."""

import numpy as np

from radlake.errors import Refusal
from radlake.normalize.maps import Affine
from radlake.normalize.peaks import white_matter_peak
from radlake.normalize.sample import Sample
from radlake.normalize.scan import Scan

HALF_WIDTH = 0.05
"""The share of voxels on each side of the peak that the stripe takes in."""


def fit(sample: Sample, scan: Scan) -> Affine:
    """Return `(I − mean) / SD` of the voxels strictly inside the stripe around the white-matter peak."""
    centre = sample.fraction_below(white_matter_peak(sample, scan.sequence))
    low, high = sample.quantiles(np.clip([centre - HALF_WIDTH, centre + HALF_WIDTH], 0, 1))
    stripe = sample.between(low, high)
    if not stripe.size or stripe[0] == stripe[-1]:
        fault = "has no spread" if stripe.size else "is empty"
        raise Refusal(
            f"the white stripe between {low:g} and {high:g} {fault}, because too many voxels share a value; "
            "use kde or zscore for such images"
        )
    return Affine.standardizing(float(stripe.mean()), float(stripe.std()))
