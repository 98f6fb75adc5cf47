"""Division by the white-matter peak of a kernel density estimate (Reinhold et al., 2019)."""

from radlake.normalize.divisors import divide_by
from radlake.normalize.maps import Affine
from radlake.normalize.peaks import white_matter_peak
from radlake.normalize.sample import Sample
from radlake.normalize.scan import Scan


def fit(sample: Sample, scan: Scan) -> Affine:
    """Return `I / peak`."""
    return divide_by(white_matter_peak(sample, scan.sequence), "the white-matter peak", sample)
