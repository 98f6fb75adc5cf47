"""What every image filter declares. Imports nothing heavy, so that a study is checked quickly."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from pydantic import PrivateAttr

from radlake.errors import Refusal
from radlake.features.blocks import Block

if TYPE_CHECKING:
    from radlake.features.region import Region
    from radlake.imaging.field import Array, Field

Spacing = tuple[float, ...]
"""Voxel size in millimetres along z, y and x."""


class Derived(NamedTuple):
    """One derived image.

    Attributes:
        values: The region's intensities, or None if the image is too small for the filter.
        gain: What a linear filter makes of a constant image of ones.
    """

    values: Array | None
    gain: float = 0.0


class Filter(Block):
    """An image filter. Its fields are its options.

    A filter that makes one image overrides `apply`, and `reach` if it reads only nearby voxels. One that
    makes several overrides `image_names` and `derive`.

    A `sentence` property gives its words in the methods paragraph. A `linear` property that returns True lets
    a study filter once for all normalizations of the form `a·I + b`. With PyRadiomics' resampling, a filter
    sees only `padDistance` voxels around the region.

    Attributes:
        name: What its image is called in feature names; by default the class's name in lower case.
        version: Raised whenever a change moves its values, so that stored vectors are recomputed.
        standard: The only convention that it belongs to, `pyradiomics` or `ibsi`; None for both.
    """

    name: ClassVar[str] = ""
    version: ClassVar[int] = 1
    standard: ClassVar[str | None] = None
    _code: str | None = PrivateAttr(None)

    @property
    def is_own(self) -> bool:
        """Whether it is a user's."""
        return self._code is not None

    def key_fields(self, *, without: tuple[str, ...] = ()) -> dict[str, Any]:
        """Return what keys hold: its images, the options in use, and its version or a user's code's hash."""
        options = self.model_dump(mode="json", exclude=set(without), exclude_defaults=True)
        return {"images": self.image_names(), "options": options, "version": self._code or self.version}

    @property
    def linear(self) -> bool:
        """Whether the response to a·I + b is a times that to I, plus b times a constant."""
        return False

    @property
    def sentence(self) -> str:
        """How the methods paragraph goes on after "features were computed from"."""
        return f"the {' and '.join(self.image_names())} image"

    def image_names(self) -> list[str]:
        """Name the derived images, in the order in which `derive` yields them."""
        return [self.name or type(self).__name__.lower()]

    def reach(self, spacing_mm: Spacing) -> tuple[int, ...] | None:
        """Say how many voxels beyond the region are read along z, y and x; None means the whole image."""
        return None

    def apply(self, voxels: Array, spacing_mm: Spacing) -> Array:
        """Filter a float64 array that is indexed z, y, x, and return one of the same shape."""
        raise NotImplementedError("a filter needs an `apply` or a `derive` method")

    def derive(self, image: Field, region: Region) -> Iterator[Derived]:
        """Yield each derived image's intensities in the region."""
        import numpy as np

        from radlake.imaging.field import grow, relative_to

        reach = self.reach(region.spacing_mm)
        window = grow(region.box, image.shape if reach is None else reach, image.shape)
        voxels = np.array(image.read(window), np.float64)
        box = relative_to(region.box, window)
        ones = (
            self._checked(np.ones_like(voxels), region.spacing_mm)[box][region.inside] if self.linear else [0]
        )
        if np.ptp(ones) > 1e-9:
            raise Refusal(
                f"the {self.image_names()[0]} filter says that it is linear, but does not keep a flat image "
                "flat; remove its `linear`, or repeat the image's edge instead of padding with a constant"
            )
        yield Derived(self._checked(voxels, region.spacing_mm)[box][region.inside], float(ones[0]))

    def _checked(self, voxels: Array, spacing_mm: Spacing) -> Array:
        """Call `apply`, turning a fault in a user's code into a refusal of this scan alone."""
        import numpy as np

        name = self.image_names()[0]
        try:
            response: Array = np.asarray(self.apply(voxels, spacing_mm), np.float64)
        except Refusal:
            raise
        except Exception as error:
            raise Refusal(f"the {name} filter failed ({type(error).__name__}: {error}); mend it") from error
        if response.shape != voxels.shape:
            raise Refusal(
                f"the {name} filter turned an array of shape {voxels.shape} into one of {response.shape}; "
                "return the shape that it is given"
            )
        return response
