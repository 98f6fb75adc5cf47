"""A synthetic brain of three nested tissues, with known means in each sequence."""

import numpy as np

from radlake.imaging.volume import Volume
from radlake.normalize import Scan

MEANS = {
    "T1w": {"csf": 120, "gm": 300, "wm": 420},
    "T1wce": {"csf": 140, "gm": 330, "wm": 440},
    "T2w": {"csf": 900, "gm": 500, "wm": 350},
    "FLAIR": {"csf": 100, "gm": 480, "wm": 370},
}
SPACING = (2.0, 2.0, 2.0)

_z, _y, _x = np.ogrid[-1:1:32j, -1:1:36j, -1:1:34j]
_radius = np.sqrt(_z**2 + _y**2 + _x**2) / 0.9
MASKS = {
    "wm": _radius < 0.78,
    "gm": (_radius >= 0.78) & (_radius < 0.94),
    "csf": (_radius >= 0.94) & (_radius < 1),
}
BRAIN = _radius < 1
LESION = np.sqrt((_z - 0.1) ** 2 + _y**2 + (_x - 0.45) ** 2) < 0.3


def volume(array):
    return Volume(array.astype(np.uint8) if array.dtype == bool else array, SPACING)


def image(sequence="T1w", *, seed=0, gain=1.0, noise=15.0):
    """The skull-stripped brain as float32."""
    clean = sum(MASKS[tissue] * mean for tissue, mean in MEANS[sequence].items())
    noisy = clean + np.random.default_rng(seed).normal(0, noise, clean.shape)
    return volume((gain * noisy * BRAIN).astype(np.float32))


def scan(sequence="T1w", **options):
    """That brain with its mask, and with a T1 to lend tissue maps."""
    t1 = None if sequence == "T1w" else scan("T1w", seed=99)
    return Scan(image(sequence, **options), sequence, "MR", volume(BRAIN), t1=t1)
