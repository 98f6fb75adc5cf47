"""Separable convolution around a region, with IBSI 2's boundary conditions and rotation invariance."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from radlake.errors import Refusal
from radlake.features.filters.convolutional import Boundary, Pooling
from radlake.imaging.field import Array, Box, Floats, grow
from radlake.jit import kernel

Term = dict[int, Floats]
"""A separable kernel: an odd number of taps for each array axis that it filters."""

MAX_VOXELS = 2**27
PAD_MODES = {"mirror": "symmetric", "nearest": "edge", "periodic": "wrap", "zero": "constant"}
BLOCK = 1024
"""Outputs summed at a time, so that they stay in the processor's first cache."""


def extended(
    read: Callable[[Box], Array],
    shape: tuple[int, ...],
    box: Box,
    margins: tuple[int, ...],
    boundary: Boundary,
) -> Array:
    """Read a box of an image with margins around it, which the boundary condition fills beyond the image.

    Raises:
        Refusal: If that is more than `MAX_VOXELS`.
    """
    count = math.prod(side.stop - side.start + 2 * margin for side, margin in zip(box, margins, strict=True))
    if count > MAX_VOXELS:
        raise Refusal(
            f"a filter would read {count:,} voxels, above the limit of {MAX_VOXELS:,}; use a smaller scale "
            "or a coarser spacing"
        )
    window, padding, kept = list(grow(box, margins, shape)), [], []
    for axis, (side, margin, size) in enumerate(zip(box, margins, shape, strict=True)):
        before, after = max(margin - side.start, 0), max(side.stop + margin - size, 0)
        if boundary == "periodic" and (before or after):
            window[axis] = slice(0, size)
        start = side.start - margin + before - window[axis].start
        padding.append((before, after))
        kept.append(slice(start, start + side.stop - side.start + 2 * margin))
    voxels = read(tuple(window))
    if np.any(padding):
        voxels = np.pad(voxels, padding, PAD_MODES[boundary])[tuple(kept)]  # type: ignore[call-overload]
    return voxels


def gain_of(terms: Sequence[Term]) -> float:
    """Return what a sum of kernels makes of a constant image of ones."""
    return sum(math.prod(float(taps.sum()) for taps in term.values()) for term in terms)


def local_mean(voxels: Array, margins: tuple[int, ...]) -> Floats:
    """Average over windows that reach as far as the margins, which are used up."""
    term = {axis: np.ones(2 * margin + 1) for axis, margin in enumerate(margins)}
    return convolve_sum(voxels, [term]) / gain_of([term])


def convolve_sum(voxels: Array, terms: Sequence[Term]) -> Floats:
    """Convolve with a sum of separable kernels of one size, keeping the voxels whose kernel lies inside."""
    responses = _responses(np.ascontiguousarray(voxels, np.float64), _merged(terms))
    total = next(responses)[1]
    for _, response in responses:
        total += response
    return total


def pooled(voxels: Array, term: Term, pooling: Pooling | None) -> Floats:
    """Convolve as `convolve_sum` does, pooling the responses to the kernel's right-angle rotations."""
    if pooling is None:
        return convolve_sum(voxels, [term])
    rotations = list(_rotations(term))
    if pooling == "mean":
        return convolve_sum(voxels, rotations) / len(rotations)
    # Rotations that differ only in sign share one convolution.
    signs: dict[bytes, set[float]] = defaultdict(set)
    distinct = {}
    for rotation in rotations:
        leading = {axis: float(np.sign(taps[taps != 0][0])) for axis, taps in rotation.items()}
        upright = {axis: taps * leading[axis] for axis, taps in rotation.items()}
        distinct[_identity(upright)] = upright
        signs[_identity(upright)].add(math.prod(leading.values()))
    largest = None
    for upright, response in _responses(np.ascontiguousarray(voxels, np.float64), list(distinct.values())):
        found = signs[_identity(upright)]
        if found != {1}:
            (np.negative if found == {-1} else np.abs)(response, out=response)
        largest = response if largest is None else np.maximum(largest, response, out=largest)
    assert largest is not None
    return largest


def _rotations(term: Term) -> Iterator[Term]:
    """Yield the 4 or 24 ways to exchange and reverse the axes that keep their handedness."""
    axes = sorted(term)
    for order in itertools.permutations(axes):
        exchanges = sum(first > second for first, second in itertools.combinations(order, 2))
        for steps in itertools.product((1, -1), repeat=len(axes)):
            if (exchanges + steps.count(-1)) % 2 == 0:
                yield {
                    axis: term[source][::step] for axis, source, step in zip(axes, order, steps, strict=True)
                }


def _identity(term: Term, without: int | None = None) -> bytes:
    """Give equal kernels equal bytes; adding zero turns -0.0 into 0.0."""
    return b"".join((term[axis] + 0.0).tobytes() for axis in sorted(term) if axis != without)


def _merged(terms: Sequence[Term]) -> list[Term]:
    """Add up the kernels that differ along one axis only, which saves their convolutions."""
    merged = list(terms)
    for axis in sorted(terms[0], reverse=True):
        alike = defaultdict(list)
        for term in merged:
            alike[_identity(term, without=axis)].append(term)
        merged = [
            group[0] | {axis: np.sum([term[axis] for term in group], axis=0)} for group in alike.values()
        ]
    return merged


def _responses(voxels: Floats, terms: list[Term], axis: int = 0) -> Iterator[tuple[Term, Floats]]:
    """Yield each kernel with a new array of its response; kernels that begin alike share those passes."""
    if axis == voxels.ndim:
        yield terms[0], voxels
    elif axis not in terms[0]:
        yield from _responses(voxels, terms, axis + 1)
    else:
        alike = defaultdict(list)
        for term in terms:
            alike[(term[axis] + 0.0).tobytes()].append(term)
        for group in alike.values():
            yield from _responses(_convolve(voxels, group[0][axis], axis), group, axis + 1)


def _convolve(voxels: Floats, taps: Floats, axis: int) -> Floats:
    shape = list(voxels.shape)
    shape[axis] -= len(taps) - 1
    result, lines = np.empty(shape), math.prod(shape[:axis])
    weights = taps[::-1]
    used = np.flatnonzero(weights)
    offsets = used * math.prod(shape[axis + 1 :])
    _weighted_sums(voxels.reshape(lines, -1), weights[used], offsets, result.reshape(lines, -1))
    return result


@kernel
def _weighted_sums(lines: Floats, weights: Floats, offsets: Array, sums: Floats) -> None:
    """Set sums[i, j] to the sum over taps t of weights[t] × lines[i, j + offsets[t]]."""
    taps = len(weights)
    for line in range(len(lines)):
        for start in range(0, sums.shape[1], BLOCK):
            block = sums[line, start : start + BLOCK]
            block[:] = 0.0
            for tap in range(0, taps - 3, 4):
                a, b = lines[line, start + offsets[tap] :], lines[line, start + offsets[tap + 1] :]
                c, d = lines[line, start + offsets[tap + 2] :], lines[line, start + offsets[tap + 3] :]
                p, q, r, s = weights[tap], weights[tap + 1], weights[tap + 2], weights[tap + 3]
                for index in range(len(block)):
                    block[index] += p * a[index] + q * b[index] + (r * c[index] + s * d[index])
            for tap in range(taps - taps % 4, taps):
                a, p = lines[line, start + offsets[tap] :], weights[tap]
                for index in range(len(block)):
                    block[index] += p * a[index]
