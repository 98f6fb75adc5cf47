"""One volume from several stacks of thick slices, by regularised least squares.

A stack's voxel is modelled as the volume's mean across the slice. The volume minimises the squared misfit to
every stack plus a first-order Tikhonov penalty, as in NiftyMIC; here a stack moves as a whole, and no slice
is rejected. A voxel that is not finite counts as not acquired.

Each slice is taken to be as thick as the slice spacing, and the stacks are brought to the main one's
intensity scale. The volume covers the main stack's field of view, with at most 2²⁶ voxels.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg.blas import saxpy
from scipy.sparse.linalg import LinearOperator, cg

from radlake.imaging.field import Array
from radlake.imaging.geometry import Grid
from radlake.imaging.resampling import Matrix, coverage, index_map, inverse, regrid, resample_linear, shrink
from radlake.imaging.series import zero_filled
from radlake.imaging.slices import LayeredSlices, Slices
from radlake.imaging.volume import Volume
from radlake.jit import kernel

SMOOTHING_MM2 = 0.03
ITERATIONS = 5
MIN_FINITE = 0.5
"""A resampled voxel is measured when more than this share of it comes from finite voxels."""

Stack = tuple[Volume, Matrix]
"""Thick slices, and the transform that takes points of the reconstruction to them."""


@dataclass(frozen=True)
class Reconstruction:
    """A reconstructed volume, and the root mean square misfit to the stacks relative to their own."""

    volume: Volume
    residual: float


class _Acquisition:
    """The linear map from the volume to one stack."""

    def __init__(self, stack: Volume, transform: Matrix, grid: Grid, double: bool) -> None:
        voxel_mm = min(grid.spacing_mm)
        stack, finite = _over_finite(stack, lambda each: shrink(each, voxel_mm, double=double))
        axis, layers = 2 - int(np.argmax(stack.spacing_mm)), max(1, round(max(stack.spacing_mm) / voxel_mm))
        shape = list(stack.array.shape)
        shape[axis] *= layers
        to_volume = index_map(grid, regrid(stack, tuple(shape)), inverse(transform))
        self._slices = (LayeredSlices if double else Slices)(stack.array.shape, axis, layers, to_volume)
        # A slice that leaves the grid holds signal that the volume cannot explain.
        self.seen = self._slices.within(grid.shape) & finite
        self.measured = stack.array * self.seen
        self.layers = layers
        self.weight = np.float32(math.prod(stack.spacing_mm) / math.prod(grid.spacing_mm) / layers)

    def simulate(self, volume: Array) -> Array:
        return np.asarray(self._slices.average(volume) * self.seen)

    def spread(self, slices: Array, into: Array) -> None:
        self._slices.spread(slices * self.weight, into)


def blend(stacks: Sequence[Stack], grid: Grid, *, double: bool) -> Volume:
    """Average the interpolated stacks, each brought to the first one's intensity scale."""
    return _blend(stacks, grid, double)[0]


def covered_by(stacks: Sequence[Stack], grid: Grid) -> Array:
    """Mark the grid's voxels that some stack has measured."""
    return np.asarray(np.logical_or.reduce([_cover(stack, transform, grid) for stack, transform in stacks]))


def reconstruct(stacks: Sequence[Stack], grid: Grid, *, double: bool = False) -> Reconstruction:
    """Find the volume on this grid that best explains the stacks, on the first one's intensity scale.

    With `double` it interpolates every layer of each slice in double precision, which is several times
    slower.
    """
    start, gains, covered = _blend(stacks, grid, double)
    models = [
        _Acquisition(stack.with_array(stack.array * np.float32(gain)), transform, grid, double)
        for (stack, transform), gain in zip(stacks, gains, strict=True)
    ]
    roughness = partial(_roughness, covered=covered, spacing_mm=grid.spacing_mm[::-1])
    solution, errors = (_solve_with_scipy if double else _solve)(models, roughness, start.array)
    misfit = sum(np.square(error).sum() for error in errors)
    signal = sum(np.square(model.measured).sum() for model in models)
    solution *= covered
    return Reconstruction(grid.filled(solution), float(np.sqrt(misfit / signal)))


def _solve(
    models: Sequence[_Acquisition], roughness: Callable[[Array], Array], volume: Array
) -> tuple[Array, list[Array]]:
    """Improve a volume in place by conjugate gradients, and return it with its misfit to each stack.

    Keeping the misfits up to date saves four of the fifteen passes over each stack.
    """
    errors, gradient = [model.simulate(volume) - model.measured for model in models], roughness(volume)
    for model, error in zip(models, errors, strict=True):
        model.spread(error, gradient)
    direction, steepness = gradient.copy(), float(np.vdot(gradient, gradient))
    for left in reversed(range(ITERATIONS if steepness else 0)):
        changes, turn = [model.simulate(direction) for model in models], roughness(direction)
        curvature = np.vdot(direction, turn) + sum(
            model.weight * model.layers * np.vdot(change, change)
            for model, change in zip(models, changes, strict=True)
        )
        step = -steepness / float(curvature)
        saxpy(direction.ravel(), volume.ravel(), a=step)
        errors = [error + step * change for error, change in zip(errors, changes, strict=True)]
        if not left:
            break
        for model, change in zip(models, changes, strict=True):
            model.spread(change, turn)
        saxpy(turn.ravel(), gradient.ravel(), a=step)
        before, steepness = steepness, float(np.vdot(gradient, gradient))
        if not steepness:
            break
        direction *= steepness / before
        direction += gradient
    return volume, errors


def _solve_with_scipy(
    models: Sequence[_Acquisition], roughness: Callable[[Array], Array], start: Array
) -> tuple[Array, list[Array]]:
    """Do the same on the normal equations; frozen studies rely on the rounding."""

    def normal(flat: Array) -> Array:
        volume = np.asarray(flat, np.float32).reshape(start.shape)
        result = roughness(volume)
        for model in models:
            model.spread(model.simulate(volume), result)
        return result.ravel()

    evidence = np.zeros(start.shape, np.float32)
    for model in models:
        model.spread(model.measured, evidence)
    operator = LinearOperator((start.size, start.size), normal, dtype=np.float32)
    solution = cg(operator, evidence.ravel(), start.ravel(), maxiter=ITERATIONS)[0].reshape(start.shape)
    return solution, [model.simulate(solution) - model.measured for model in models]


def _blend(stacks: Sequence[Stack], grid: Grid, double: bool) -> tuple[Volume, list[float], Array]:
    """Return the average, each stack's gain, and the voxels that some stack covers."""
    images = [
        _over_finite(stack, partial(resample_linear, grid=grid, transform=transform, double=double))[0].array
        for stack, transform in stacks
    ]
    covers = [_cover(stack, transform, grid) for stack, transform in stacks]

    def summed(image: Array, where: Array) -> Any:
        return image[where].sum() if double else np.einsum("zyx,zyx->zy", image, where).sum(dtype=np.float64)

    others = zip(images[1:], covers[1:], strict=True)
    gains = [1.0, *(float(summed(images[0], cover) / summed(image, covers[0])) for image, cover in others)]
    total, count = np.zeros(grid.shape, np.float32), np.zeros(grid.shape, np.uint8)
    for image, cover, gain in zip(images, covers, gains, strict=True):
        total += np.multiply(image, np.float32(gain), out=image)
        count += cover
    total /= np.maximum(count, 1)
    return grid.filled(total), gains, count > 0


def _cover(stack: Volume, transform: Matrix, grid: Grid) -> Array:
    finite = np.isfinite(stack.array)
    if finite.all():
        return coverage(stack, grid, transform)
    return np.asarray(resample_linear(stack.with_array(finite), grid, transform).array > MIN_FINITE)


def _over_finite(stack: Volume, resample: Callable[[Volume], Volume]) -> tuple[Volume, Array | bool]:
    """Resample a stack as a weighted mean of its finite voxels alone, and mark where those suffice."""
    finite = np.isfinite(stack.array)
    if finite.all():
        return resample(stack), True
    total, share = resample(zero_filled(stack)), resample(stack.with_array(finite)).array
    enough = share > MIN_FINITE
    return total.with_array(np.divide(total.array, share, out=np.zeros_like(share), where=enough)), enough


def _roughness(volume: Array, covered: Array, spacing_mm: tuple[float, ...]) -> Array:
    """Return the gradient of the penalty on differences between covered neighbours."""
    result = np.zeros(volume.shape, np.float32)
    for axis, step_mm in enumerate(spacing_mm):
        rows, stride = math.prod(volume.shape[:axis]), math.prod(volume.shape[axis + 1 :])
        values, known, out = (array.reshape(rows, -1) for array in (volume, covered, result))
        _add_pulls(values, known, out, stride, np.float32(SMOOTHING_MM2 / step_mm**2))
    return result


@kernel
def _add_pulls(volume: Array, covered: Array, out: Array, stride: int, weight: np.float32) -> None:
    """Add, in each row, the weighted differences between covered voxels that lie `stride` apart."""
    for row in range(len(volume)):
        first, second = volume[row, :-stride], volume[row, stride:]
        first_known, second_known = covered[row, :-stride], covered[row, stride:]
        for into, sign in ((out[row, stride:], weight), (out[row, :-stride], -weight)):
            for i in range(len(first)):
                into[i] += (second[i] - first[i]) * np.float32(first_known[i] & second_known[i]) * sign
