"""The image as it is."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from radlake.features.filters.base import Derived, Filter, Spacing

if TYPE_CHECKING:
    from radlake.features.region import Region
    from radlake.imaging.field import Field


class Original(Filter):
    """No filter."""

    @property
    def linear(self) -> bool:
        """Always."""
        return True

    def reach(self, spacing_mm: Spacing) -> tuple[int, ...]:
        """Nothing beyond the region is read."""
        return (0, 0, 0)

    def derive(self, image: Field, region: Region) -> Iterator[Derived]:
        """Yield the region's intensities."""
        yield Derived(region.values(image), 1.0)
