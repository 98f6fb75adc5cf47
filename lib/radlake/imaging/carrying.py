"""Carries regions, brain masks and tissue maps between the scans of a visit."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from radlake.errors import Refusal
from radlake.imaging.alignment import Scan
from radlake.imaging.field import Array
from radlake.imaging.geometry import Grid, moved
from radlake.imaging.resampling import coincide, contains, inverse, positions, resample_linear, resample_mask
from radlake.imaging.volume import Volume

MIN_COVERED = 0.95
"""A region is refused when less than this share of it lies in both the scan and the target."""


class Carrier:
    """Gives each scan its own masks on the target's grid, and lends it those that it lacks.

    Args:
        lenders: The scans whose transforms are known, in order of preference.
        grid: The target's.
    """

    def __init__(self, lenders: Sequence[Scan], grid: Grid) -> None:
        self._lenders, self.grid = lenders, grid
        self._carried = cache(self._carry)

    def companions(self, scan: Scan) -> dict[str, Volume]:
        """Return the supplied brain mask and tissue maps that serve a scan."""
        owners = {role: each for each in reversed([scan, *self._lenders]) for role in each.series.companions}
        return {role: self._carried(each.series.companions[role], each) for role, each in owners.items()}

    def add_regions(self, scan: Scan, measured: Array) -> None:
        """Put every region of the visit in a scan's result, cut to the voxels that the scan measured."""
        owners = {name: each for each in reversed([scan, *self._lenders]) for name in each.series.regions}
        for name, owner in sorted(owners.items()):
            try:
                scan.result.regions[name] = self._region(name, owner, scan, measured)
            except Refusal as refusal:
                scan.result.refused_regions[name] = str(refusal)

    def _region(self, name: str, owner: Scan, scan: Scan, measured: Array) -> Volume:
        drawn = owner.series.regions[name]
        carried = self._carried(drawn, owner)
        region = limited(carried, measured)
        if region is drawn:
            return region
        points = moved(positions(drawn), inverse(owner.transform))
        count, kept = np.count_nonzero(carried.array), np.count_nonzero(region.array)
        covered = contains(self.grid, points).mean() * (kept / count if count else 1)
        ratio = kept * region.voxel_ml / (len(points) * drawn.voxel_ml)
        scan.result.note("regions", {"covered": covered, "volume_ratio": ratio}, name)
        source = f"the region drawn on {owner.series.sequence}"
        if covered < MIN_COVERED:
            raise Refusal(
                f"only {covered:.0%} of {source} lies in the field of view of both this scan and the target; "
                "choose a target that covers it, or check any supplied transform"
            )
        if not kept:
            raise Refusal(f"{source} is thinner than the target's voxels; choose a finer target")
        return region

    def _carry(self, volume: Volume, owner: Scan) -> Volume:
        if coincide(volume, self.grid, owner.transform):
            return volume if Grid.of(volume) == self.grid else self.grid.filled(volume.array)
        is_binary = volume.array.dtype == np.uint8 and volume.array.max() <= 1
        return (resample_mask if is_binary else resample_linear)(volume, self.grid, owner.transform)


def limited(volume: Volume, keep: Array) -> Volume:
    """Zero a volume beyond these voxels; it is returned itself when nothing changes."""
    return volume.with_array(volume.array * keep) if volume.array[~keep].any() else volume
