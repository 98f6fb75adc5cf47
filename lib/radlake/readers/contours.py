"""Fills the outlines of one slice. A ring is n × 2 pixel indices, x then y."""

import numpy as np
from numpy.typing import NDArray

from radlake.imaging.geometry import Floats

ON_CENTRE = 0.02
"""A point this close to a pixel's centre, in pixels, is on it."""


def is_traced(rings: list[Floats]) -> bool:
    """Recognise outlines traced from a mask through the centres of its boundary pixels.

    OpenCV traces so, and with it rt-utils and many automatic segmentations: every corner is a centre,
    and every edge is level, upright or diagonal.
    """
    if any(np.abs(ring - np.rint(ring)).max() > ON_CENTRE for ring in rings):
        return False
    across, down = np.abs(np.concatenate([_edges(np.rint(ring)) for ring in rings])).T
    return bool(((across == 0) | (down == 0) | (across == down)).all())


def _edges(ring: Floats) -> Floats:
    return np.roll(ring, -1, axis=0) - ring


def fill_traced(rings: list[Floats], shape: tuple[int, ...], *, xor: bool) -> tuple[NDArray[np.bool_], float]:
    """Return the pixels inside or on traced rings, and their number. A hole's ring runs around the hole."""
    rings = [np.rint(ring) for ring in rings]
    inside, _ = fill_rings(rings, shape, xor=xor)
    for ring in rings:
        edges = _edges(ring)
        lengths = np.abs(edges).max(axis=1).astype(int)
        steps = np.repeat(np.sign(edges), lengths, axis=0)
        x, y = np.vstack([ring[:1], ring[0] + steps.cumsum(axis=0)]).astype(int).T
        kept = (x >= 0) & (x < shape[1]) & (y >= 0) & (y < shape[0])
        inside[y[kept], x[kept]] = True
    return inside, float(np.count_nonzero(inside))


def fill_rings(rings: list[Floats], shape: tuple[int, ...], *, xor: bool) -> tuple[NDArray[np.bool_], float]:
    """Return the pixels inside closed rings of x, y indices, and the area that the rings enclose."""
    result, total = np.zeros(shape, bool), 0.0
    outer: list[NDArray[np.bool_]] = []
    for area, ring in sorted(((_area(ring), ring) for ring in rings), key=lambda pair: -pair[0]):
        inside = _fill(ring, shape)
        hole = sum(bool(inside.any() and larger[inside].all()) for larger in outer) % 2
        result[inside] = ~result[inside] if xor else not hole
        total += -area if hole else area
        outer.append(inside)
    return result, total


def _area(ring: Floats) -> float:
    x, y = ring.T
    return abs(float(x @ np.roll(y, -1) - y @ np.roll(x, -1))) / 2


def _fill(ring: Floats, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """Even-odd scan conversion: each edge toggles the pixels to the right of where it crosses a row."""
    start = ring.round(6)
    end = np.roll(start, -1, axis=0)
    low, high = (np.ceil(bound(start[:, 1], end[:, 1])).astype(int) for bound in (np.minimum, np.maximum))
    crossings = high - low
    edge = np.repeat(np.arange(len(ring)), crossings)
    row = low[edge] + np.arange(len(edge)) - np.repeat(crossings.cumsum() - crossings, crossings)
    (x0, y0), (x1, y1) = start[edge].T, end[edge].T
    column = np.ceil(x0 + (row - y0) * (x1 - x0) / (y1 - y0)).astype(int)
    toggles = np.zeros((shape[0], shape[1] + 1), bool)
    if len(edge):
        kept = (row >= 0) & (row < shape[0])
        np.logical_xor.at(toggles, (row[kept], column[kept].clip(0, shape[1])), True)
        band = toggles[max(row.min(), 0) : row.max() + 1]
        np.logical_xor.accumulate(band, axis=1, out=band)
    return toggles[:, :-1]
