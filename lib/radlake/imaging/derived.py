"""Regions that are made from other regions: rings, unions and differences."""

from collections.abc import Collection, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import ConfigDict, Field, FiniteFloat, PositiveInt, model_validator

from radlake.errors import Refusal, suggestion
from radlake.imaging.distance import distance_to
from radlake.imaging.field import Array, grow
from radlake.imaging.geometry import bounding_box
from radlake.options import Names, Section

ALGORITHM = 1
"""Raise it when a change moves any derived region."""
LONGEST_MM = 50
ROUNDING_MM = 1e-3
"""A voxel that is this close to a ring's limit lies on it, whatever the header's last digits."""

Distance = Annotated[float, Field(ge=-LONGEST_MM, le=LONGEST_MM)]


class DerivedRegion(Section):
    """An entry of `regions` that has `from`. Its steps run in the order of these keys.

    Attributes:
        sources: The regions to unite.
        ring_mm: Keep the voxels between two distances from that union; negative ones lie inside it.
        by_slice: Measure those distances within each slice.
        minus: The regions to take out.
        within: Keep only what lies in the brain.
        intensity_range: Keep only the voxels between these intensities, before any normalization.
        min_voxels: A smaller region is refused.
    """

    model_config = ConfigDict(serialize_by_alias=True)

    sources: Annotated[Names, Field(alias="from", min_length=1)]
    ring_mm: tuple[Distance, Distance] | None
    by_slice: bool
    minus: Names
    within: Literal["brain"] | None
    intensity_range: tuple[FiniteFloat, FiniteFloat] | None
    min_voxels: PositiveInt

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        for name, example in (("ring_mm", "[0, 5] or [-3, 0]"), ("intensity_range", "[-190, -30]")):
            if (pair := getattr(self, name)) and pair[0] >= pair[1]:
                raise ValueError(f"{name} needs the lower number, then the higher, as in {example}")
        return self

    @property
    def inputs(self) -> tuple[str, ...]:
        """The regions that it is made from."""
        return (*self.sources, *self.minus)

    def make(self, masks: Mapping[str, Array], spacing_mm: Sequence[float], allowed: Array) -> Array:
        """Return its voxels as booleans.

        Args:
            masks: Its inputs, non-zero inside.
            spacing_mm: Voxel size along z, y and x.
            allowed: The voxels that its limits leave.

        Raises:
            Refusal: If an input is missing, or too few voxels are left.
        """
        for name in (name for name in self.inputs if name not in masks):
            raise Refusal(f"it is derived from '{name}', which this scan lacks; deliver that region")
        inside = np.logical_or.reduce([masks[name] != 0 for name in self.sources])
        if self.ring_mm:
            inside = ring(inside, (np.inf, *spacing_mm[1:]) if self.by_slice else spacing_mm, *self.ring_mm)
        for name in self.minus:
            inside &= masks[name] == 0
        inside &= allowed
        if (count := np.count_nonzero(inside)) < self.min_voxels:
            raise Refusal(
                f"it has {count} voxel(s) of {' × '.join(f'{side:.3g}' for side in spacing_mm[::-1])} mm, "
                f"fewer than its min_voxels ({self.min_voxels}); widen its ring or its limits"
            )
        return np.asarray(inside)


def ring(inside: Array, spacing_mm: Sequence[float], low_mm: float, high_mm: float) -> Array:
    """Mark the voxels between two distances from a region, negative within it.

    A voxel's distance is that between its centre and the nearest centre on the outline's other side. Each
    ring includes its limit that is further from the outline, so that adjoining rings share no voxel. The
    image's edge is no outline.
    """
    margins = [int(max(high_mm, 0) / side) + 1 for side in spacing_mm]
    box, found = grow(bounding_box(inside), margins, inside.shape), np.zeros_like(inside)
    for other_side, near, far in ((inside[box], low_mm, high_mm), (~inside[box], -high_mm, -low_mm)):
        if far > 0:
            distances = distance_to(other_side, spacing_mm, far + ROUNDING_MM)
            found[box] |= (distances > max(near, 0) + ROUNDING_MM) & (distances <= far + ROUNDING_MM)
    return found


def in_order(derived: Mapping[str, DerivedRegion], drawn: Collection[str]) -> dict[str, DerivedRegion]:
    """Put each derived region after those that it is made from.

    Raises:
        ValueError: If one is made from an unknown region, or from itself.
    """
    for name, region in derived.items():
        if name in drawn:
            raise ValueError(f"regions.{name} is derived, but a source delivers it too; rename one of them")
        for missing in (each for each in region.inputs if each not in drawn and each not in derived):
            others = [each for each in (*drawn, *derived) if each != name]
            remedy = suggestion(missing, others) if others else f"add it, as in `{missing}: [1]`"
            raise ValueError(f"regions.{name} is derived from '{missing}', which is no region; {remedy}")
    try:
        order = TopologicalSorter({name: region.inputs for name, region in derived.items()}).static_order()
        return {name: derived[name] for name in order if name in derived}
    except CycleError as error:
        circle = error.args[1][::-1]
        raise ValueError(
            f"regions.{circle[0]} is derived from itself ({' from '.join(circle)}); start from a drawn region"
        ) from None


def lineage(
    names: Collection[str], derived: Mapping[str, DerivedRegion]
) -> tuple[list[str], dict[str, DerivedRegion]]:
    """Return the drawn and the derived regions that it takes to have these, given derived ones in order."""
    needed = dict.fromkeys(names)
    for name, region in reversed(list(derived.items())):
        needed |= dict.fromkeys(region.inputs if name in needed else ())
    drawn = [name for name in needed if name not in derived]
    return drawn, {name: region for name, region in derived.items() if name in needed}
