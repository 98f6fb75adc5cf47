"""Measures whether two volumes on one grid line up, however they came to be there."""

import numpy as np

from radlake.imaging.field import Array
from radlake.imaging.volume import Volume

PROBE_MM = 5.0
_POINTS = 20_000
_BINS = 16


def agreement_figure(first: Volume, second: Volume) -> dict[str, float]:
    """Give as `agreement` the share of their mutual information that even the best shift of 5 mm loses.

    Images of one head that line up lose a tenth or more; a head and its brain mask, a few hundredths. At zero
    or below, some shift fits as well as no shift. There is no figure if either volume is blank.
    """
    shape = np.array(first.array.shape)
    steps = np.maximum(np.round(PROBE_MM / np.array(first.spacing_mm[::-1])), 1).astype(int)
    steps[shape <= 2 * steps] = 0
    points = np.random.default_rng(0).integers(steps, shape - steps, (_POINTS, 3))
    shifts = [sign * step for step in np.diag(steps) if step.any() for sign in (-1, 1)]
    fixed = _binned(first.array[tuple(points.T)])
    moved = _binned(np.stack([second.array[tuple((points + shift).T)] for shift in [0, *shifts]]))
    still, *shifted = (_information(fixed, each) for each in moved)
    return {"agreement": 1 - max(shifted) / still} if shifted and still > 1e-9 else {}


def _binned(values: Array) -> Array:
    values = np.nan_to_num(values.astype(np.float64))
    low, high = np.percentile(values, [0.1, 99.9])
    return np.asarray(np.searchsorted(np.linspace(low, high, _BINS + 1)[1:-1], values))


def _information(first: Array, second: Array) -> float:
    joint = np.bincount(first * _BINS + second, minlength=_BINS**2).reshape(_BINS, _BINS) / len(first)
    expected = np.outer(joint.sum(axis=1), joint.sum(axis=0))
    seen = joint > 0
    return float((joint[seen] * np.log(joint[seen] / expected[seen])).sum())
