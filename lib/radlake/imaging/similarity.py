"""Mutual information between sampled points of one image and another image, with its gradient."""

from dataclasses import dataclass

import numpy as np

from radlake.imaging.field import Array
from radlake.imaging.geometry import Floats, Grid, moved
from radlake.imaging.interpolation import inside, neighbours, project
from radlake.imaging.resampling import Matrix
from radlake.imaging.volume import Volume
from radlake.jit import vector_kernel

BINS = 32
_FLOOR = 1e-9


@vector_kernel
def _sample(source: Array, matrix: Array, points: Array) -> Array:
    """Interpolate at points: the value (-1 outside), then its slope along x, y and z."""
    out = np.zeros((len(points), 4))
    for n in range(len(points)):
        x, y, z = project(matrix, points[n, 0], points[n, 1], points[n, 2])
        if not inside(source.shape, x, y, z):
            out[n, 0] = -1
            continue
        x0, x1, u = neighbours(x, source.shape[2])
        y0, y1, v = neighbours(y, source.shape[1])
        z0, z1, w = neighbours(z, source.shape[0])
        for plane, depth, rise in ((z0, 1 - w, -1.0), (z1, w, 1.0)):
            for row, height, climb in ((y0, 1 - v, -1.0), (y1, v, 1.0)):
                step = source[plane, row, x1] - source[plane, row, x0]
                value = source[plane, row, x0] + u * step
                out[n, 0] += value * depth * height
                out[n, 1] += step * depth * height * (x > 0)
                out[n, 2] += value * depth * climb * (y > 0)
                out[n, 3] += value * rise * height * (z > 0)
    return out


@vector_kernel
def _information(levels: Array, samples: Array, points: Array) -> tuple[float, float, Array]:
    """Return the information per point, the share of points inside, and the gradient by the index map.

    Each moving value is spread over three bins by a quadratic B-spline, which makes the measure smooth.
    """
    joint = np.full((BINS, BINS + 2), _FLOOR)
    for n in range(len(levels)):
        if samples[n, 0] >= 0:
            below = int(samples[n, 0])
            t = samples[n, 0] - below
            joint[levels[n], below] += (1 - t) ** 2 / 2
            joint[levels[n], below + 1] += 0.5 + t - t * t
            joint[levels[n], below + 2] += t * t / 2
    count = joint.sum()
    ratio = np.log(joint * count / np.outer(joint.sum(axis=1), joint.sum(axis=0)))
    gradient = np.zeros((3, 4))
    for n in range(len(levels)):
        if samples[n, 0] >= 0:
            below = int(samples[n, 0])
            t = samples[n, 0] - below
            row = ratio[levels[n]]
            slope = row[below] * (t - 1) + row[below + 1] * (1 - 2 * t) + row[below + 2] * t
            for axis in range(3):
                pull = slope * samples[n, axis + 1]
                gradient[axis, 3] += pull
                for column in range(3):
                    gradient[axis, column] += pull * points[n, column]
    return (joint * ratio).sum() / count, count / len(levels), gradient / count


@dataclass(frozen=True)
class Agreement:
    """How well two images match under one transform.

    Attributes:
        information: Mutual information over the overlap, in nats.
        overlap: The share of the fixed image's points that lie in the moving image.
        gradient: Derivative of the information by the transform's first three rows.
    """

    information: float
    overlap: float
    gradient: Floats


class Similarity:
    """Mutual information (after Mattes et al., 2003) at random points of the fixed image.

    Args:
        fixed: Intensities from 0 to 1.
        moving: Likewise.
        where: The voxels of the fixed image in which to draw points.
        count: How many points to draw.
        seed: Chooses them.
    """

    def __init__(self, fixed: Volume, moving: Volume, where: Array, *, count: int, seed: int) -> None:
        random = np.random.default_rng(seed)
        voxels = np.sort(random.choice(np.flatnonzero(where), count))
        index = np.column_stack(np.unravel_index(voxels, where.shape)[::-1]).astype(float)
        # Points off the voxel centres keep interpolation from favouring transforms that align the grids.
        index += random.uniform(-0.5, 0.5, index.shape)
        self.points = moved(index, Grid.of(fixed).affine)
        values = _sample(fixed.array, np.eye(4), index)[:, 0]
        self._levels = np.clip(values * BINS, 0, BINS - 1).astype(np.intp)
        self._moving = np.clip(moving.array, 0, 1) * np.float32(BINS - 1)
        self._to_index = np.linalg.inv(Grid.of(moving).affine)

    def __call__(self, transform: Matrix) -> Agreement:
        """Measure the match when the transform takes fixed points to moving ones."""
        samples = _sample(self._moving, self._to_index @ transform, self.points)
        information, overlap, gradient = _information(self._levels, samples, self.points)
        return Agreement(information, overlap, self._to_index[:3, :3].T @ gradient)
