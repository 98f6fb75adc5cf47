"""Rescaling to the unit interval (Campello et al., 2022)."""

from radlake.normalize.maps import Affine
from radlake.normalize.sample import Sample
from radlake.normalize.scan import Scan


def fit(sample: Sample, scan: Scan) -> Affine:
    """Take the sample's minimum to 0 and its maximum to 1. Other voxels are not clipped."""
    return Affine.standardizing(sample.minimum, sample.maximum - sample.minimum)
