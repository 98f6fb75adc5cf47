"""What another acquisition might do to a scan's intensities: noise, and for MR gain, contrast and bias."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pywt

from radlake.imaging.field import Array, Floats

NOISE_SLICES = 8
NORMAL_MAD = 0.6745


def noise_level(slices: Array) -> float:
    """Estimate the noise's standard deviation from the finest diagonal wavelet details (Chang et al. 2000).

    Flat padding, whose details are zero, is left out.
    """
    some = slices[:: max(len(slices) // NOISE_SLICES, 1)].astype(np.float64)
    details = np.abs(pywt.dwt2(some, "coif1")[1][2])
    details = details[details > 1e-9 * np.abs(some).max()]
    return float(np.median(details) / NORMAL_MAD) if details.size else 0.0


class Noise:
    """One field of noise that gives many, by being read from other starting points."""

    def __init__(self, field: Array) -> None:
        self._shape, self._size = field.shape, field.size
        self._twice = np.tile(field.ravel(), 2)

    def at(self, start: float) -> Array:
        """Return the field, shifted by a share of its length."""
        first = int(start * self._size)
        return self._twice[first : first + self._size].reshape(self._shape)


@dataclass(frozen=True)
class Scanner:
    """A change of MR intensities: `gain · field · pivot · (I / pivot) ** power`.

    Attributes:
        log_field: For each axis, the linear and the quadratic coefficient of the bias field's logarithm.
    """

    gain: float
    power: float
    log_field: Floats

    @classmethod
    def drawn(cls, rng: np.random.Generator, *, gain: float, contrast: float, bias: float) -> Self:
        """Draw a gain and a power within a factor of 1 + these, and a field's coefficients within ±`bias`."""
        factor, power = np.power([1 + gain, 1 + contrast], rng.uniform(-1, 1, 2)).tolist()
        return cls(factor, power, bias * rng.uniform(-1, 1, (3, 2)))

    def apply(self, voxels: Array, places: Sequence[Floats], pivot: float) -> Array:
        """Return changed float32 voxels.

        Args:
            voxels: float32. Negative ones keep their sign, and zeros stay zero.
            places: Where the voxels lie along each axis, from -1 to 1 over the whole image.
            pivot: The intensity that the contrast curve leaves as it is.
        """
        z, y, x = (
            np.exp(tilt * place + bow * (place**2 - 1 / 3))
            for (tilt, bow), place in zip(self.log_field, places, strict=True)
        )
        # These are several times faster than np.power.
        changed = np.log(np.abs(voxels) + np.finfo(np.float32).tiny)
        changed *= self.power - 1
        np.exp(changed, out=changed)
        changed *= voxels
        changed *= (z * self.gain * pivot ** (1 - self.power)).astype(np.float32)[:, None, None]
        changed *= np.outer(y, x).astype(np.float32)
        return np.asarray(changed)
