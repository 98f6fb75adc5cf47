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
    """A fixed bin number or a fixed bin size.

    Attributes:
        bin_count: A fixed number of bins; 32 if neither this nor a width is given. A study's `bin_counts`
            replace it.
        bin_width: A fixed bin width. A study's `bin_widths` replace it.
    """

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

    Three more keys stand beside these. `standard` is `ibsi`, or a configuration such as `ibsi:C` whose keys
    the others override. `features` lists families, or some features of each, as in `{stat: [mean, max], cm:
    []}`; by default all. `filters` lists the images, by default `[original]`, and each may have its own
    `bin_count` or `bin_width`.

    Attributes:
        label: The mask's value in the region, unless it has only one. A study's `regions` take its place.
        by_slice: Whether texture and filters keep within slices. Always so for a 2D image.
        spacing_mm: The new voxel size: one number, or x, y and z, where 0 keeps an axis. One number leaves z
            alone when `by_slice` is set.
        interpolation: How the image is resampled; `spline` is cubic.
        round_intensities: Round after resampling, as for Hounsfield units. Refused for fractional intensities
            that span less than 100, such as SUV.
        mask_interpolation: How the mask is resampled. The study's `extraction.mask_interpolation` does not
            apply.
        mask_threshold: The least partial volume of a voxel that stays in the region.
        intensity_range: Resegment to `[low, high]` or `[low]`, bounds included, in the units of the
            normalized image.
        outlier_sigmas: Then drops the voxels further than this many standard deviations from the mean.
        ivh_bin_count: The bins of the intensity-volume histogram, for arbitrary units. By default it takes
            whole units if intensities are rounded, and else 1,000 bins.
        ivh_bin_width: Its bin width, for calibrated and continuous units.
        aggregations: How texture matrices are combined; by default, in every way that `by_slice` implies.
        distance: The Chebyshev distance of GLCM, NGTDM and NGLDM.
        coarseness: The largest difference of grey levels at which NGLDM takes voxels to be dependent.
        diagnostics: Add IBSI's 60 values on the image and masks at each step. Leave it off in a study, where
            they would become predictors.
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
