"""Local binary patterns at a region's voxels: how the points around each compare with it.

Local binary patterns take few distinct values, so give them a small `binWidth` of their own. They need
neither scikit-image nor trimesh, and differ from PyRadiomics 3.0.1 only in flat or tied neighbourhoods:

- In a float64 image, an `LBP3D` sample that equals its centre counts as "at least as bright". PyRadiomics
  lets rounding decide.
- A flat neighbourhood has a kurtosis of −3, and under `lbp2DMethod: var` a variance of 0. PyRadiomics gives
  NaN.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np
from scipy import ndimage, special

from radlake.errors import Refusal
from radlake.features.convolution import convolve_sum
from radlake.features.region import Region
from radlake.imaging.field import Array, Field, Floats, grow, relative_to

SPLINE_MARGIN = 30
"""A voxel this far away moves a cubic spline by under 1e-17 of its value."""
TIE = 1e-12
"""A sample within this share of the image's largest magnitude of the centre equals it."""
MAX_COMPARISONS = 2**30
CHUNK = 2**14


def circle_patterns(
    image: Field, region: Region, plane: tuple[int, int], radius: float, count: int, method: str
) -> Floats:
    """Describe each voxel by `count` points on a circle, in the way of scikit-image's `method`."""
    samples = _circle_samples(image, region, plane, radius, count)
    if method == "var":
        total, squares = np.zeros((2, region.count))
        for sample in samples:
            total += sample
            squares += sample * sample
        variance: Floats = (squares - total * total / count) / count
        return variance
    centre = region.values(image)
    bits = (sample >= centre for sample in samples)
    if method == "uniform":
        previous = next(bits)
        ones, changes = previous.astype(np.int16), np.zeros(region.count, np.int16)
        for bit in bits:
            ones += bit
            changes += bit != previous
            previous = bit
        return np.where(changes <= 2, ones, count + 1).astype(np.float64)
    code = np.zeros(region.count, np.int64)
    for place, bit in enumerate(bits):
        code |= bit.astype(np.int64) << place
    least = code
    for _ in range(count - 1 if method == "ror" else 0):
        code = code >> 1 | (code & 1) << (count - 1)
        least = np.minimum(least, code)
    return least.astype(np.float64)


def _circle_samples(
    image: Field, region: Region, plane: tuple[int, int], radius: float, count: int
) -> Iterator[Floats]:
    """Interpolate linearly, with zeros beyond the image, in scikit-image's arithmetic, which decides ties."""
    window = grow(region.box, [math.ceil(radius) * (axis in plane) for axis in range(3)], image.shape)
    voxels = np.pad(image.read(window).astype(np.float64), [(int(axis in plane),) * 2 for axis in range(3)])
    for angle in 2 * np.pi * np.arange(count) / count:
        values = voxels
        for axis, shift in ((plane[1], np.cos(angle)), (plane[0], -np.sin(angle))):
            places = np.arange(region.box[axis].start, region.box[axis].stop) + np.round(radius * shift, 5)
            share = (places % 1).reshape([-1 if other == axis else 1 for other in range(3)])
            below, above = (
                values.take(each.astype(np.int64) - window[axis].start + 1, axis, mode="clip")
                for each in (np.floor(places), np.ceil(places))
            )
            values = (1 - share) * below + share * above
        yield values[region.inside]


def icosphere(subdivisions: int) -> Floats:
    """Return the unit vectors to an icosahedron's corners, after halving its edges so many times."""
    golden = (1 + math.sqrt(5)) / 2
    corners = [np.roll((a, b, 0), shift) for shift in range(3) for a in (-1, 1) for b in (-golden, golden)]
    points: Floats = np.array(corners) / math.hypot(1, golden)
    for _ in range(subdivisions):
        distances = np.linalg.norm(points[:, None] - points, axis=2)
        # Edges differ in length by a fifth at most, and other pairs are over half as far apart again.
        first, second = np.nonzero(np.triu(distances < 1.4 * distances[distances > 0].min(), 1))
        middles = points[first] + points[second]
        points = np.concatenate([points, middles / np.linalg.norm(middles, axis=1, keepdims=True)])
    return points


def sphere_patterns(image: Field, region: Region, points: Floats, levels: int) -> list[Floats]:
    """Return the pattern's size in each degree of spherical harmonics, and then the samples' kurtosis.

    Raises:
        Refusal: If there are more than `MAX_COMPARISONS`.
    """
    if len(points) * region.count > MAX_COMPARISONS:
        raise Refusal(
            f"LBP3D of {region.count:,} voxels with {len(points)} points each exceeds the limit of "
            f"{MAX_COMPARISONS:,} samples; lower lbp3DIcosphereSubdivision or use a coarser spacing"
        )
    centre = region.values(image).astype(np.float64)
    tie = TIE * np.abs(centre).max()
    bits, powers = np.empty((len(points), region.count), bool), np.zeros((4, region.count))
    for row, sample in zip(bits, _sphere_samples(image, region, points), strict=True):
        step = sample - centre
        step[np.abs(step) <= tie] = 0
        row[:], square = step >= 0, step * step
        for total, power in zip(powers, (step, square, square * step, square * square), strict=True):
            total += power
    mean, second, third, fourth = powers / len(points)
    variance = second - mean**2
    moment = fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4
    kurtosis = np.divide(moment, variance**2, out=np.zeros(region.count), where=variance > 0) - 3
    return [*(_harmonic_size(bits, points, degree) for degree in range(levels)), kurtosis]


def _sphere_samples(image: Field, region: Region, points: Floats) -> Iterator[Floats]:
    """Interpolate a cubic spline at each offset, in the image's pixel type; beyond the image it is zero."""
    reach = math.floor(np.abs(points).max()) + 2
    window = grow(region.box, reach + SPLINE_MARGIN, image.shape)
    voxels = image.read(window)
    spline = np.pad(ndimage.spline_filter(voxels, mode="mirror"), reach, "reflect")
    spline = spline[
        tuple(slice(side.start, side.stop + 2 * reach) for side in relative_to(region.box, window))
    ]
    spline = np.ascontiguousarray(spline)
    for point in points:
        distances = np.abs(np.arange(reach, -reach - 1, -1) - point[:, None])
        taps = ((2 - distances).clip(0) ** 3 - 4 * (1 - distances).clip(0) ** 3) / 6
        values = convolve_sum(spline, [dict(enumerate(taps))])
        for axis, (side, shift, size) in enumerate(zip(region.box, point, image.shape, strict=True)):
            places = np.arange(side.start, side.stop) + shift
            np.moveaxis(values, axis, 0)[(places < 0) | (places > size - 1)] = 0
        sample = values[region.inside]
        if voxels.dtype.kind == "f":
            yield sample.astype(voxels.dtype, copy=False)
        else:
            limits = np.iinfo(voxels.dtype)
            yield np.trunc(sample + np.copysign(0.5, sample)).clip(limits.min, limits.max)


def _harmonic_size(bits: Array, points: Floats, degree: int) -> Floats:
    """Measure the patterns' part of one degree as PyRadiomics does.

    It exchanges the harmonics' polar and azimuthal angles, and squares without taking conjugates, so only
    degree 0 is the same under rotation.
    """
    polar = np.arccos(points[:, 2] / np.linalg.norm(points, axis=1))
    azimuth = np.abs(np.arctan2(points[:, 1], points[:, 0]))
    harmonics = special.sph_harm_y(degree, np.arange(-degree, degree + 1)[:, None], azimuth, polar)
    products = harmonics @ harmonics.T
    sizes = np.empty(bits.shape[1])
    for start, stop in itertools.pairwise([*range(0, len(sizes), CHUNK), len(sizes)]):
        weights = harmonics @ bits[:, start:stop]
        sizes[start:stop] = np.sqrt((weights * (products @ weights)).sum(axis=0)).real
    return sizes.round(10)  # Equal sizes must stay equal, since percentiles fall on them.
