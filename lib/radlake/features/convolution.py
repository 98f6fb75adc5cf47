"""Separable convolution around a region, with IBSI 2's boundary conditions and rotation invariance."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from radlake.errors import Refusal
from radlake.features.filters.convolutional import Boundary, Pooling
from radlake.imaging.field import Array, Box, Floats, grow
from radlake.jit import kernel

Term = dict[int, Floats]
"""A separable kernel: an odd number of taps for each array axis that it filters."""

MAX_VOXELS = 2**27
PAD_MODES = {"mirror": "symmetric", "nearest": "edge", "periodic": "wrap", "zero": "constant"}
SLAB_VOXELS = 2**15
"""Voxels taken through all passes at a time, so that they stay in the processor's second cache."""
BLOCK = 1024
"""Outputs summed at a time, so that they stay in the processor's first cache."""


def check_voxels(shape: Sequence[int], margins: tuple[int, ...]) -> None:
    """Refuse to filter a box that has more than `MAX_VOXELS` with its margins."""
    count = math.prod(size + 2 * margin for size, margin in zip(shape, margins, strict=True))
    if count > MAX_VOXELS:
        raise Refusal(
            f"a filter would read {count:,} voxels, above the limit of {MAX_VOXELS:,}; use a smaller scale "
            "or a coarser spacing"
        )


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
    check_voxels([side.stop - side.start for side in box], margins)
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
    means = convolve_sum(voxels, [term])
    means /= gain_of([term])  # Dividing last keeps equal sums of whole numbers equal.
    return means


def convolve_sum(voxels: Array, terms: Sequence[Term]) -> Floats:
    """Convolve with a sum of separable kernels of one size, keeping the voxels whose kernel lies inside."""
    return _combined(voxels, [(term, np.positive) for term in _merged(terms)], np.add)


def pooled(voxels: Array, term: Term, pooling: Pooling | None) -> Floats:
    """Convolve as `convolve_sum` does, pooling the responses to the kernel's right-angle rotations."""
    if pooling is None:
        return convolve_sum(voxels, [term])
    rotations = list(_rotations(term))
    if pooling == "mean":
        return convolve_sum(voxels, [each | {2: each[2] / len(rotations)} for each in rotations])
    # Rotations that differ only in sign share one convolution.
    signs: dict[bytes, set[int]] = defaultdict(set)
    distinct = {}
    for rotation in rotations:
        leading = {axis: int(np.sign(taps[taps != 0][0])) for axis, taps in rotation.items()}
        upright = {axis: taps * leading[axis] for axis, taps in rotation.items()}
        distinct[_identity(upright)] = upright
        signs[_identity(upright)].add(math.prod(leading.values()))
    signed = {(1,): np.positive, (-1,): np.negative, (-1, 1): np.abs}
    return _combined(
        voxels, [(each, signed[tuple(sorted(signs[key]))]) for key, each in distinct.items()], np.maximum
    )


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


class _Pass(NamedTuple):
    """One kernel along one axis, and what follows it: more passes, or what becomes of the response."""

    axis: int
    length: int
    weights: Floats
    steps: Array
    following: "list[_Pass] | np.ufunc"


def _passes(terms: list[tuple[Term, np.ufunc]], axes: list[int]) -> list[_Pass]:
    """Arrange kernels as a tree, in which those that begin alike share their passes."""
    alike = defaultdict(list)
    for term, finish in terms:
        alike[(term[axes[0]] + 0.0).tobytes()].append((term, finish))
    passes = []
    for group in alike.values():
        (term, finish), rest = group[0], axes[1:]
        weights = term[axes[0]][::-1]
        steps = np.flatnonzero(weights)
        passes.append(
            _Pass(axes[0], len(weights), weights[steps], steps, _passes(group, rest) if rest else finish)
        )
    return passes


def _combined(voxels: Array, terms: list[tuple[Term, np.ufunc]], combine: np.ufunc) -> Floats:
    """Convolve with each kernel, apply its function, and combine the results, a few slices at a time."""
    voxels, first = np.ascontiguousarray(voxels, np.float64), terms[0][0]
    spare = [len(first[axis]) - 1 if axis in first else 0 for axis in range(3)]
    passes, result = _passes(terms, sorted(first)), np.empty(np.subtract(voxels.shape, spare))
    step = SLAB_VOXELS // voxels[0].size + 1
    for start in range(0, len(result), step):
        responses, slab = (
            _responses(voxels[start : start + step + spare[0]], passes),
            result[start : start + step],
        )
        slab[:] = next(responses)
        for response in responses:
            combine(slab, response, out=slab)
    return result


def _responses(voxels: Floats, passes: list[_Pass]) -> Iterator[Floats]:
    for axis, length, weights, steps, following in passes:
        shape = list(voxels.shape)
        shape[axis] -= length - 1
        response, lines = np.empty(shape), math.prod(shape[:axis])
        offsets = steps * math.prod(shape[axis + 1 :])
        _weighted_sums(voxels.reshape(lines, -1), weights, offsets, response.reshape(lines, -1))
        if isinstance(following, list):
            yield from _responses(response, following)
        else:
            yield response if following is np.positive else following(response, out=response)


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
