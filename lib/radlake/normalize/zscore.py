"""Standard scores."""

from radlake.normalize.maps import Affine
from radlake.normalize.sample import Sample
from radlake.normalize.scan import Scan


def fit(sample: Sample, scan: Scan) -> Affine:
    """Return `(I − mean) / SD`. The SD divides by n, where Salome et al. print n − 1."""
    return Affine.standardizing(sample.mean, sample.std)
