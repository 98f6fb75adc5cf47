"""The parts of IBSI's morphology that PyRadiomics lacks: enclosing bodies and the centre of mass shift."""

import math

import numpy as np

from radlake.features.ibsi.hull import hull_area_and_volume
from radlake.features.memo import remembered
from radlake.features.preparation import Prepared
from radlake.features.region import Region
from radlake.features.shape import corners, measures, surface
from radlake.imaging.field import Array, Floats
from radlake.jit import vector_kernel

CANCELLED = 1e-9
"""A sum this small beside its terms is zero but for rounding."""
LAST_TERM = 20
"""Where the manual stops the series for an ellipsoid's area."""


@remembered
def geometry(outline: Region) -> dict[str, float]:
    """Measure what depends on the morphological mask alone, by IBSI's tags."""
    found = dict(measures(outline))
    volume, area, axes = (
        found["volume"],
        found["area_mesh"],
        ("pca_maj_axis", "pca_min_axis", "pca_least_axis"),
    )
    for axis in axes:  # IBSI takes the sample covariance, and PyRadiomics the population's.
        found[axis] *= math.sqrt(outline.count / (outline.count - 1))
    a, b, c = (found[axis] / 2 for axis in axes)
    z, y, x = np.multiply(outline.inside.shape, outline.spacing_mm).tolist()
    is_solid = c > 1e-6 * a
    return found | {
        "asphericity": found["sph_dispr"] - 1,
        "vol_dens_aabb": volume / (x * y * z),
        "area_dens_aabb": area / (2 * (x * y + y * z + z * x)),
        "vol_dens_aee": volume / (4 / 3 * math.pi * a * b * c) if is_solid else math.nan,
        "area_dens_aee": area / _ellipsoid_area(a, b, c) if is_solid else math.nan,
    }


@remembered
def convexity(outline: Region) -> dict[str, float]:
    """Compare the mesh with its convex hull."""
    area, volume = hull_area_and_volume(corners(outline), np.array(outline.spacing_mm) / 2)
    mesh = surface(outline)
    return {"vol_dens_conv_hull": mesh.volume / volume, "area_dens_conv_hull": mesh.area / area}


def _ellipsoid_area(a: float, b: float, c: float) -> float:
    """Sum the manual's series. With the manual's eccentricities, it is the true area only for a sphere."""
    alpha, beta = 1 - (b / a) ** 2, 1 - (c / a) ** 2
    # Bonnet's recursion, for Legendre's polynomials times (αβ)ⁿ; `alpha` and `beta` are α² and β².
    series, term, before = 0.0, 1.0, 0.0
    for n in range(LAST_TERM + 1):
        series += term / (1 - 4 * n * n)
        term, before = ((2 * n + 1) * (alpha + beta) / 2 * term - n * alpha * beta * before) / (n + 1), term
    return 4 * math.pi * a * b * series


def mass_features(scan: Prepared, slope: float, offset: float) -> dict[str, float]:
    """Return the centre of mass shift and the integrated intensity of slope × intensity + offset."""
    (volume, place), (count, unweighted), (total, weighted) = _all_moments(scan)
    mass = slope * total + offset * count
    shift = (
        math.dist(place / volume, (slope * weighted + offset * unweighted) / mass)
        if abs(mass) > CANCELLED * abs(offset * count)
        else math.nan
    )
    return {"com": shift, "integ_int": surface(scan.outline).volume * mass / count}


@remembered
def _all_moments(scan: Prepared) -> list[tuple[float, Floats]]:
    outline = _first_moments(scan.outline)
    region = outline if scan.region is scan.outline else _first_moments(scan.region)
    return [outline, region, _first_moments(scan.region, scan.values)]


def _first_moments(region: Region, weights: Array | None = None) -> tuple[float, Floats]:
    """Return the sum of the voxels' weights, and that of weight × position in millimetres."""
    starts, lengths = region.lattice(1).spans
    if weights is None:
        totals, within = lengths, lengths @ (lengths - 1) / 2
    else:
        totals = np.empty(len(lengths))
        within = _sum_spans(weights, lengths, totals)
    total = float(totals.sum())
    z, y, x = (side.start * total for side in region.box)
    return total, (starts @ totals + (z, y, x + within)) * region.spacing_mm


@vector_kernel
def _sum_spans(weights: Floats, lengths: Array, totals: Floats) -> float:
    """Add up each span's weights, and return the sum of weight × place within the span."""
    done, moment = 0, 0.0
    for span in range(len(lengths)):
        own, total = weights[done : done + lengths[span]], 0.0
        for index in range(len(own)):
            total += own[index]
            moment += own[index] * np.int32(index)
        totals[span], done = total, done + len(own)
    return moment
