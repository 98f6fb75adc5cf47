"""The nine tissue variants of Salome et al. (2023): one tissue, two tissues, or a tissue and the mode."""

from radlake.normalize.divisors import divide_by
from radlake.normalize.maps import Affine
from radlake.normalize.peaks import mode
from radlake.normalize.sample import Sample
from radlake.normalize.scan import Scan


def fit(sample: Sample, scan: Scan, *, variant: str) -> Affine:
    """Scale by mean tissue intensities.

    `wm` gives `I / wm`. `wm-gm` takes the lower of the two means to 0 and the higher to 1. `wm-mode` gives
    `I / (wm − mode)`, whose slope is negative when the tissue is darker than the brain's mode.
    """
    tissue, _, other = variant.partition("-")
    mean = scan.tissue_mean(tissue)
    if not other:
        return divide_by(mean, f"the {tissue} mean", sample)
    if other == "mode":
        return divide_by(mean - mode(sample), f"the {tissue} mean minus the mode", sample)
    low, high = sorted([mean, scan.tissue_mean(other)])
    return divide_by(high - low, f"the gap between the {tissue} and {other} means", sample, location=low)
