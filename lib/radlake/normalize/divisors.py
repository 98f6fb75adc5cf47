"""The guard on dividing an image by one of its own statistics."""

from dataclasses import replace

from radlake.errors import Refusal
from radlake.normalize.maps import Affine
from radlake.normalize.sample import Sample

REFUSED_BELOW_SD = 1e-6
FLAGGED_BELOW_SD = 0.1


def divide_by(divisor: float, what: str, sample: Sample, *, location: float = 0.0) -> Affine:
    """Return `(I − location) / divisor`, flagged if the divisor is small or negative.

    Args:
        divisor: An intensity, or a difference of two.
        what: Its name in messages.
        sample: Gives the standard deviation that the divisor is measured against.
        location: The intensity that becomes zero.

    Raises:
        Refusal: If the divisor is practically zero.
    """
    size = abs(divisor) / sample.std
    if size < REFUSED_BELOW_SD:
        raise Refusal(f"{what} is {size:.2g} SD, too near zero to divide by; use another normalization")
    flags = []
    if size < FLAGGED_BELOW_SD:
        flags.append(f"{what} is only {size:.2g} SD, so the scale is unstable")
    if divisor < 0:
        flags.append("the slope is negative, so the contrast is reversed")
    return replace(Affine.standardizing(location, divisor), flag="; ".join(flags) or None)
