"""The texture of one discretized image. Each matrix is counted once for all the features that read it."""

import numpy as np

from radlake.errors import Refusal
from radlake.features.binning import Binned
from radlake.features.families.base import Aggregation
from radlake.features.glcm import MCC, glcm_features
from radlake.features.glcm import NAMES as GLCM_NAMES
from radlake.features.gldm import dependences
from radlake.features.gldzm import edge_distances, zone_distances
from radlake.features.glrlm import count_runs
from radlake.features.glszm import Zones, find_zones
from radlake.features.matrices import Matrices, tally
from radlake.features.memo import remembered, sharing_copy
from radlake.features.neighbours import Lattice, Neighbourhood
from radlake.features.ngtdm import ngtdm_features, tone_differences
from radlake.features.region import Region
from radlake.features.sizes import size_features
from radlake.imaging.field import Array, Floats

MAX_GREY_LEVELS = 4096
ADJACENT = (1,)


def check_grey_levels(binned: Binned) -> None:
    """Refuse so many grey levels that the texture matrices would exhaust memory."""
    if binned.occupied > MAX_GREY_LEVELS:
        raise Refusal(
            f"the region has {binned.occupied:,} grey levels, above the limit of {MAX_GREY_LEVELS:,} for "
            "texture; use a larger bin width, a smaller bin count or a normalization"
        )


class Texture:
    """One method for each kind of matrix. Runs and zones join adjacent voxels whatever the distances."""

    def __init__(self, binned: Binned, region: Region, outline: Region) -> None:
        check_grey_levels(binned)
        self._binned, self._region, self._outline = binned, region, outline
        self._ranks, self._height = binned.ranks[:-1], len(binned.grey)
        self._whole, self._grey = np.array([0, len(self._ranks)]), binned.grey
        self._mcc: dict[tuple[Aggregation, bool], float] = {}

    def of_negative(self, negative: Binned) -> "Texture":
        """Return the texture of the negated image, whose voxels have these levels.

        If they are just this image's in reverse, it has the same matrices. A voxel on a bin's edge spoils
        that.
        """
        turn = int(self._grey[-1]) + 1
        if (np.add(negative.levels, self._binned.levels, dtype=np.uint32)[:-1] != turn).any():
            return Texture(negative, self._region, self._outline)
        mirrored = sharing_copy(self)
        mirrored._grey = np.where(self._grey, turn - self._grey, 0)
        return mirrored

    def glcm(self, how: Aggregation, *, symmetric: bool = True, with_mcc: bool = False) -> dict[str, float]:
        """Describe the pairs of neighbours."""
        near = self._region.neighbourhood(how.axes, how.distances, along_directions=how.is_ibsi)
        lengths = self._lengths(near, how)
        weights = None if lengths is None else closeness(lengths)
        matrices = _merged(self._pairs(near, how.by_slice, symmetric), how, weights)
        needs_mcc = with_mcc and (how, symmetric) not in self._mcc
        values = glcm_features(matrices, self._grey, symmetric=symmetric, with_mcc=needs_mcc)
        if with_mcc:  # It does not depend on the levels, so the negated image shares it.
            values[MCC] = self._mcc.setdefault((how, symmetric), values[MCC])
        return dict(zip(GLCM_NAMES.split(), values, strict=True))

    def glrlm(self, how: Aggregation) -> dict[str, float]:
        """Describe the runs. PyRadiomics leaves out a direction none of whose lines meets two voxels."""
        adjacent = self._region.neighbourhood(how.axes, ADJACENT)
        runs, weights = self._runs(adjacent, how.by_slice), self._lengths(adjacent, how)
        used = None if how.is_ibsi else adjacent.has_lines
        if used is not None and weights is not None:
            weights, used = weights * used, np.array([used.any()])
        return size_features(_merged(runs, how, weights), self._grey, used=used)

    def glszm(self, how: Aggregation) -> dict[str, float]:
        """Describe the zones by size."""
        matrices, sizes = self._zone_sizes(how.axes, how.by_slice)
        return size_features(_merged(matrices, how), self._grey, sizes=sizes)

    def gldzm(self, how: Aggregation) -> dict[str, float]:
        """Describe the zones by distance from the outline's edge."""
        matrices, distances = self._zone_distances(how.axes, how.by_slice)
        parts = self._parts(how.by_slice and not how.merge_slices).astype(np.uint32)
        share = np.diff(self._zones(how.axes).firsts.searchsorted(parts)) / np.diff(parts)
        features = size_features(_merged(matrices, how), self._grey, sizes=distances)
        return features | {"percentage": float(share.mean())}

    def gldm(self, how: Aggregation, tolerance: int) -> dict[str, float]:
        """Describe the voxels by their number of neighbours within `tolerance` grey levels."""
        near = self._region.neighbourhood(how.axes, how.distances)
        matrices = self._dependences(near, how.by_slice, tolerance)
        return size_features(_merged(matrices, how), self._grey) | {"percentage": 1.0}

    def ngtdm(self, how: Aggregation) -> dict[str, float]:
        """Describe how voxels differ from their neighbours. IBSI leaves out the voxels that have none."""
        voxels, differences = self._differences(
            self._region.neighbourhood(how.axes, how.distances), how.by_slice
        )
        if how.merge_slices:
            voxels, differences = voxels.sum(axis=0, keepdims=True), differences.sum(axis=0, keepdims=True)
        return ngtdm_features(
            voxels if how.is_ibsi else self._binned.histogram[None], differences, self._grey
        )

    @remembered
    def _rank_grid(self, lattice: Lattice) -> Array:
        return lattice.spread(self._ranks)

    @remembered
    def _level_grid(self, lattice: Lattice) -> Array:
        levels = self._binned.levels
        return self._rank_grid(lattice) if levels is self._binned.ranks else lattice.spread(levels[:-1])

    def _parts(self, by_slice: bool) -> Array:
        return self._region.lattice(1).slices if by_slice else self._whole

    @remembered
    def _pairs(self, near: Neighbourhood, by_slice: bool, symmetric: bool) -> Matrices:
        grid, parts, size = self._rank_grid(near.lattice), self._parts(by_slice), (self._height, self._height)
        return tally(
            self._ranks, near.lattice.places, grid, parts, size, shifts=near.shifts, symmetric=symmetric
        )

    @remembered
    def _runs(self, adjacent: Neighbourhood, by_slice: bool) -> Matrices:
        grid = self._rank_grid(adjacent.lattice)
        return count_runs(self._ranks, grid, adjacent, self._parts(by_slice), self._height)

    @remembered
    def _zones(self, axes: tuple[int, ...]) -> Zones:
        adjacent = self._region.neighbourhood(axes, ADJACENT)
        return find_zones(self._rank_grid(adjacent.lattice), adjacent)

    @remembered
    def _zone_sizes(self, axes: tuple[int, ...], by_slice: bool) -> tuple[Matrices, Floats]:
        zones = self._zones(axes)
        return zones.tally(self._ranks, zones.sizes, self._parts(by_slice), self._height)

    @remembered
    def _zone_distances(self, axes: tuple[int, ...], by_slice: bool) -> tuple[Matrices, Floats]:
        zones = self._zones(axes)
        outline = None if self._outline is self._region else self._outline
        distances = zone_distances(zones, edge_distances(self._region, outline, axes))
        return zones.tally(self._ranks, distances, self._parts(by_slice), self._height)

    @remembered
    def _dependences(self, near: Neighbourhood, by_slice: bool, tolerance: int) -> Matrices:
        grid = dependences(self._level_grid(near.lattice), near, tolerance)
        size = self._height, int(grid.max()) + 1
        return tally(self._ranks, near.lattice.places, grid, self._parts(by_slice), size)

    @remembered
    def _differences(self, near: Neighbourhood, by_slice: bool) -> tuple[Floats, Floats]:
        return tone_differences(self._binned, self._level_grid(near.lattice), near, self._parts(by_slice))

    def _lengths(self, neighbourhood: Neighbourhood, how: Aggregation) -> Floats | None:
        return (
            None
            if how.weighting is None
            else lengths_of(neighbourhood, self._region.spacing_mm, how.weighting)
        )


def lengths_of(neighbourhood: Neighbourhood, spacing_mm: tuple[float, ...], weighting: str) -> Floats:
    """Measure the directions for `weightingNorm`; under `no_weighting` they are equal, but merged."""
    if weighting == "no_weighting":
        return np.ones(len(neighbourhood.offsets))
    return neighbourhood.step_lengths(spacing_mm, weighting)


def closeness(lengths: Floats) -> Floats:
    """Weigh the directions of a GLCM as PyRadiomics does, scaled so that the largest weight is 1."""
    weights: Floats = np.exp(lengths.min() ** 2 - lengths**2)
    return weights


def _merged(matrices: Matrices, how: Aggregation, weights: Floats | None = None) -> Matrices:
    return matrices.merged(parts=how.merge_slices, directions=how.merge_directions, weights=weights)
