"""The keys of a parameter file with `standard: ibsi`. Imports nothing heavy."""

from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from radlake.features.blocks import Block
from radlake.features.settings import MAX_BINS, MAX_DISTANCE
from radlake.options import OneOrMany

AggregationName = Literal["2D_avg", "2D_comb", "2_5D_avg", "2_5D_comb", "3D_avg", "3D_comb"]
BinCount = Annotated[int, Field(ge=1, le=MAX_BINS)]
ALTERNATIVES = (("bin_count", "bin_width"), ("ivh_bin_count", "ivh_bin_width"))
"""Pairs of keys of which only one may be given."""


class Bins(Block):
    """A fixed bin number or a fixed bin size."""

    bin_count: BinCount | None = None
    bin_width: PositiveFloat | None = None

    @model_validator(mode="after")
    def _check_alternatives(self) -> "Bins":
        for pair in ALTERNATIVES:
            if all(getattr(self, key, None) for key in pair):
                raise ValueError(f"{' and '.join(pair)} are both given; keep one")
        return self


class IbsiSettings(Bins):
    """IBSI's image processing scheme and texture parameters.

    Attributes:
        label: The mask's value in the region.
        by_slice: Whether texture and filters keep within slices.
        spacing_mm: The new voxel size along x, y and z; 0 keeps an axis as it is.
        interpolation: How the image is resampled.
        round_intensities: Whether resampled intensities are rounded, as Hounsfield units are.
        mask_interpolation: How the mask is resampled.
        mask_threshold: The least partial volume of a voxel that stays in the region.
        intensity_range: Resegments to these intensities, bounds included; the upper one may be left out.
        outlier_sigmas: Then drops the voxels further than this many standard deviations from the mean.
        ivh_bin_count: Bins of the intensity-volume histogram, for arbitrary units.
        ivh_bin_width: Likewise, for calibrated and continuous units.
        aggregations: How texture matrices are combined; by default, in every way that `by_slice` implies.
        distance: The Chebyshev distance of GLCM, NGTDM and NGLDM.
        coarseness: The largest difference of grey levels at which NGLDM takes voxels to be dependent.
        diagnostics: Whether to add the values that describe the image and masks at each step.
    """

    label: PositiveInt = 1
    by_slice: bool = False
    spacing_mm: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat] = (0, 0, 0)
    interpolation: Literal["nearest", "linear", "spline"] = "linear"
    round_intensities: bool = False
    mask_interpolation: Literal["nearest", "linear"] = "linear"
    mask_threshold: float = Field(0.5, ge=0.01, le=1)
    intensity_range: tuple[float, float | None] | None = None
    outlier_sigmas: PositiveFloat | None = None
    ivh_bin_count: BinCount | None = None
    ivh_bin_width: PositiveFloat | None = None
    aggregations: Annotated[tuple[AggregationName, ...], OneOrMany] = ()
    distance: int = Field(1, ge=1, le=MAX_DISTANCE)
    coarseness: NonNegativeInt = 0
    diagnostics: bool = False

    @model_validator(mode="before")
    @classmethod
    def _complete(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Fill in a spacing of one or two numbers, and a range without an upper bound."""
        spacing, bounds = given.get("spacing_mm", ()), given.get("intensity_range")
        if isinstance(spacing, int | float):
            spacing = [spacing] * (2 if given.get("by_slice") else 3)
        if isinstance(spacing, list | tuple) and len(spacing) > 1:
            given = given | {"spacing_mm": (*spacing, 0) if len(spacing) == 2 else spacing}
        if isinstance(bounds, list | tuple) and len(bounds) == 1:
            given = given | {"intensity_range": (*bounds, None)}
        return given

    @model_validator(mode="after")
    def _check_range(self) -> "IbsiSettings":
        low, high = self.intensity_range or (0, None)
        if high is not None and high <= low:
            raise ValueError(f"intensity_range runs from {low:g} to {high:g}; give the lower bound first")
        return self

    @property
    def chosen_aggregations(self) -> tuple[str, ...]:
        """The aggregations to compute."""
        implied = ("2D_avg", "2D_comb", "2_5D_avg", "2_5D_comb") if self.by_slice else ("3D_avg", "3D_comb")
        return tuple(dict.fromkeys(self.aggregations)) or implied
