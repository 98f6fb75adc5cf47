"""The voxels that features describe: finding, checking and resegmenting them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from radlake.errors import Refusal
from radlake.features.memo import remembered
from radlake.features.neighbours import Lattice, Neighbourhood, directions
from radlake.features.settings import RegionSettings
from radlake.imaging.field import Array, Box, Field, relative_to
from radlake.imaging.geometry import bounding_box


@dataclass(frozen=True, eq=False)
class Region:
    """A set of voxels, always listed in z, y, x order.

    Attributes:
        box: Their bounding box in the image.
        inside: Which voxels of the box belong.
        spacing_mm: Voxel size along z, y, x.
    """

    box: Box
    inside: Array
    spacing_mm: tuple[float, ...]

    @classmethod
    def tight(cls, box: Box, inside: Array, spacing_mm: tuple[float, ...]) -> "Region":
        """Make a region of the voxels in a box that may be larger than they need."""
        kept = bounding_box(inside)
        sides = zip(box, kept, strict=True)
        box = tuple(slice(outer.start + side.start, outer.start + side.stop) for outer, side in sides)
        return cls(box, np.ascontiguousarray(inside[kept]), spacing_mm)

    @cached_property
    def count(self) -> int:
        """The number of voxels."""
        return int(np.count_nonzero(self.inside))

    def within(self, box: Box) -> "Region":
        """Return the same voxels in an image cropped to `box`."""
        return replace(self, box=relative_to(self.box, box))

    def clipped_to(self, box: Box) -> "Region":
        """Return the voxels that lie in a box within the region's own."""
        return (
            self if box == self.box else Region(box, self.inside[relative_to(box, self.box)], self.spacing_mm)
        )

    def values(self, image: Field) -> Array:
        """List the region's intensities."""
        return image.crop(self.box).read(self.inside)

    @remembered
    def lattice(self, reach: int) -> Lattice:
        """Lay the region out with room for neighbours up to `reach` voxels away."""
        return Lattice(self.inside, reach)

    @remembered
    def neighbourhood(
        self, axes: tuple[int, ...], distances: tuple[int, ...], *, along_directions: bool = False
    ) -> Neighbourhood:
        """Find the neighbours at some Chebyshev distances, or only the furthest along each unit step."""
        offsets = directions(axes, (1,)) * max(distances) if along_directions else directions(axes, distances)
        return Neighbourhood(self.lattice(max(distances)), offsets)

    def check(self, settings: RegionSettings) -> None:
        """Refuse a region that is too small for texture, or smaller than the settings allow."""
        dimensions = sum(size > 1 for size in self.inside.shape)
        if self.count == 1:
            raise Refusal("the region has 1 voxel on the extraction grid; enlarge it or use a finer spacing")
        if dimensions < settings.minimum_dimensions:
            raise Refusal(
                f"the region's {self.count} voxels extend along {dimensions} of the axes, fewer than "
                f"minimumROIDimensions ({settings.minimum_dimensions}); enlarge it or lower that setting"
            )
        if settings.minimum_size is not None and self.count <= settings.minimum_size:
            raise Refusal(
                f"the region has {self.count} voxels, not more than minimumROISize "
                f"({settings.minimum_size}); enlarge it or lower that setting"
            )

    def resegment(self, image: Field, settings: RegionSettings) -> "Region":
        """Keep the voxels whose intensity lies in `resegmentRange`, bounds included."""
        if settings.resegment_range is None:
            return self
        values = self.values(image)
        origin, unit = 0, 1
        if settings.resegment_mode == "relative":
            unit = values.max()
        elif settings.resegment_mode == "sigma":
            origin, unit = values.mean(), values.std()
        low, *high = (origin + unit * bound for bound in sorted(settings.resegment_range))
        region = self.keeping(
            (values >= low) & (values <= (high[0] if high else np.inf)), values, "resegmentRange"
        )
        region.check(settings)
        return region

    def keeping(self, kept: Array, values: Array, setting: str) -> "Region":
        """Return some of the voxels, or refuse the `setting` that keeps none of their intensities."""
        if not kept.any():
            raise Refusal(
                f"{setting} leaves 0 of the region's {self.count} voxels, whose intensities run from "
                f"{values.min():g} to {values.max():g}; widen it"
            )
        if kept.all():
            return self
        inside = np.zeros_like(self.inside)
        inside[self.inside] = kept
        return Region.tight(self.box, inside, self.spacing_mm)
