"""The options that IBSI 2's filters share (Depeursinge et al., arXiv:2006.05470).

**Voxel size.** Resample to equal sides first. `mean`, `laws` and the wavelets count in voxels, so on thick
slices they reach further across slices than within them.

**Limits.** A kernel may reach 512 voxels from its centre, and a filter may read 134 million voxels.
`simoncelli`, `riesz` and any `periodic` filter need the whole resampled scan; the others read only around the
region. Wavelets are undecimated, and Riesz filters follow the image's axes: IBSI publishes no reference for
the other forms.

IBSI's reference maps sample Simoncelli's wavelet on frequencies spread evenly between the two Nyquist limits,
and radlake does the same. The response therefore depends a little on the scan's size, so do not crop scans
differently.

Of the built-in filters, `Wavelet`, `LoG` and IBSI 2's are linear, except for `gabor`, `pooling: max`, Laws'
energy and `boundary: zero`.
"""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from radlake.errors import Refusal
from radlake.features.filters.base import Filter, Spacing

Boundary = Literal["mirror", "nearest", "periodic", "zero"]
Pooling = Literal["mean", "max"]
MAX_REACH = 512
"""Voxels from a kernel's centre to its edge."""


class Convolutional(Filter):
    """A filter of IBSI 2, which makes one response map.

    Attributes:
        by_slice: Filter each slice alone. Kernels, bands and orders then have two parts. It follows the
            general `by_slice` unless given.
        boundary: What lies beyond the scan. `mirror` repeats the edge voxel.
        label: Another name for the image. Two images of one name are refused.
    """

    standard: ClassVar[str | None] = "ibsi"

    by_slice: bool = False
    boundary: Boundary = "mirror"
    label: Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9-]*$", max_length=64)] | None = None

    @property
    def axes(self) -> tuple[int, ...]:
        """The array axes that are filtered, x first as IBSI lists them."""
        return (2, 1) if self.by_slice else (2, 1, 0)

    @property
    def linear(self) -> bool:
        """Zeros beyond the image do not follow an offset."""
        return self.boundary != "zero"

    @property
    def sentence(self) -> str:
        """The filter with its dimensions and boundary condition."""
        return f"{self.description()} ({'2D' if self.by_slice else '3D'}, {self.boundary} boundary)"

    def image_names(self) -> list[str]:
        """The filter's name followed by its main options."""
        words = (f"{word:g}" if isinstance(word, float) else str(word) for word in self.words() if word)
        return [self.label or "-".join([self.name, *words]).replace(".", "p")]

    def reach(self, spacing_mm: Spacing) -> tuple[int, ...] | None:
        """A periodic boundary may read the image's far side."""
        return None if self.boundary == "periodic" else self.margins(spacing_mm)

    def margins(self, spacing_mm: Spacing) -> tuple[int, ...]:
        """Give the kernel's radius along z, y and x.

        Raises:
            Refusal: If it is above `MAX_REACH`.
        """
        margins = tuple(self.radius(spacing_mm[axis]) if axis in self.axes else 0 for axis in range(3))
        if max(margins) > MAX_REACH:
            raise Refusal(
                f"the {self.image_names()[0]} kernel reaches {max(margins):,} voxels, above the limit of "
                f"{MAX_REACH}; use a smaller scale or a coarser spacing"
            )
        return margins

    def radius(self, spacing_mm: float) -> int:
        """Count the voxels from the kernel's centre to its edge, along an axis of this spacing."""
        raise NotImplementedError

    def words(self) -> list[object]:
        """List the options that go into the image's name."""
        raise NotImplementedError

    def description(self) -> str:
        """Describe the response map for the methods paragraph."""
        raise NotImplementedError
