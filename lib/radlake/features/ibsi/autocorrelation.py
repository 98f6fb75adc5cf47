"""Moran's I and Geary's C with inverse-distance weights, over all pairs, by Fourier transforms.

Both are sums over all pairs of voxels of a(i) b(j) / distance(i, j). Within a pair of slices such a sum is a
convolution, so by Parseval's theorem it is a weighted product of the two slices' spectra. Those are held in
single precision, which leaves an error of about 1e-7. A few voxels in a large box are paired directly.
"""

import math

import numpy as np
from scipy import fft
from scipy.spatial.distance import cdist

from radlake.errors import Refusal
from radlake.features.memo import remembered
from radlake.features.preparation import Prepared
from radlake.features.region import Region
from radlake.imaging.field import SLAB_VOXELS, Array, Floats
from radlake.jit import vector_kernel

MAX_BOX_VOXELS = 2**24
PAIRS_PER_BOX_VOXEL = 20
"""About this many pairs take as long as the transforms spend on one voxel of the box."""


@remembered
def moran_and_geary(scan: Prepared) -> tuple[float, float]:
    """Return both indices, which are NaN for a flat region.

    Raises:
        Refusal: If the region's bounding box is too large.
    """
    values, region = scan.values, scan.region
    is_sparse = len(values) ** 2 < PAIRS_PER_BOX_VOXEL * min(region.inside.size, MAX_BOX_VOXELS)
    if region.inside.size > MAX_BOX_VOXELS and not is_sparse:
        raise Refusal(
            f"Moran's I and Geary's C are limited to a bounding box of {MAX_BOX_VOXELS:,} voxels, and "
            f"this one has {region.inside.size:,}; use a coarser spacing_mm, or list morph's features "
            "without them"
        )
    if values.min() == values.max():
        return math.nan, math.nan
    scores = (values - values.mean()) / values.std()
    weights, products, squares = (_direct_sums if is_sparse else _spectral_sums)(region, scores)
    return products / weights, (1 - 1 / len(values)) * (squares - products) / weights


def _direct_sums(region: Region, scores: Floats) -> list[float]:
    """Return the sums of `_pair_sums` from the distances themselves, a few rows at a time."""
    points = (
        np.column_stack(np.unravel_index(np.flatnonzero(region.inside), region.inside.shape))
        * region.spacing_mm
    )
    sums, step = np.zeros(3), SLAB_VOXELS // len(points) + 1
    for start in range(0, len(points), step):
        own, distances = scores[start : start + step], cdist(points[start : start + step], points)
        np.fill_diagonal(distances[:, start:], np.inf)
        weights = np.reciprocal(distances, out=distances)
        totals = weights.sum(axis=1)
        sums += totals.sum(), own @ weights @ scores, own**2 @ totals
    found: list[float] = sums.tolist()
    return found


def _spectral_sums(region: Region, scores: Floats) -> list[float]:
    field = np.zeros(region.inside.shape, np.float32)
    field[region.inside] = scores
    # The work grows with the square of the number of slices, so they are taken across the shortest axis.
    order = np.argsort(field.shape, kind="stable")
    return _pair_sums(
        region.inside.transpose(order), field.transpose(order), np.take(region.spacing_mm, order)
    )


def _pair_sums(inside: Array, scores: Array, spacing_mm: Floats) -> list[float]:
    """Return the weighted sums of 1 × 1, score × score and score² × 1, up to a common factor."""
    depth = len(scores)
    rows, columns = (fft.next_fast_len(max(size - 1, 1)) for size in scores.shape[1:])
    z, y, x = (
        (np.arange(size) * side) ** 2
        for size, side in zip((depth, rows + 1, columns + 1), spacing_mm, strict=True)
    )
    distances = np.sqrt(x[:, None, None] + z[:, None] + y, dtype=np.float32)
    distances[0, 0, 0] = np.inf
    spectrum = fft.dctn(np.reciprocal(distances, out=distances), type=1, axes=(0, 2), overwrite_x=True)
    spectrum[1:-1] *= 2  # These stand for the negative frequencies along x too.
    along_x = np.empty((columns + 1, 3, *scores.shape[:2]), np.complex64)
    for index, field in enumerate((inside.astype(np.float32), scores, scores * scores)):
        np.fft.rfft(field, 2 * columns, out=along_x[:, index].transpose(1, 2, 0))
    # Each frequency along y has a real and an imaginary part, and the weights of its negative.
    folds = (rows - np.abs(rows - np.arange(2 * rows))).repeat(2)
    sums, terms = np.zeros(3), np.empty((3, depth, 2 * rows), np.complex64)
    for plane, weights in zip(along_x, spectrum, strict=True):
        np.fft.fft(plane, 2 * rows, out=terms)
        _add_slice_pairs(terms.view(np.float32), weights.take(folds, axis=1), sums)
    found: list[float] = sums.tolist()
    return found


@vector_kernel
def _add_slice_pairs(terms: Array, weights: Array, sums: Floats) -> None:
    """Add up every pair of slices' products of spectra, with the weights of their distance."""
    for one in range(terms.shape[1]):
        for other in range(one + 1):
            ones = products = squares = np.float32(0)
            for term in range(terms.shape[2]):
                weight = weights[one - other, term]
                first, second = weight * terms[0, one, term], terms[0, other, term]
                ones += first * second
                products += weight * terms[1, one, term] * terms[1, other, term]
                squares += first * terms[2, other, term] + weight * second * terms[2, one, term]
            orders = 1 if one == other else 2
            sums[0] += orders * ones
            sums[1] += orders * products
            sums[2] += orders * squares / 2
