"""The keys of a PyRadiomics parameter file's `setting` block, with its defaults and ranges.

These are refused by name:

| Setting | Remedy |
|---|---|
| A key or family of IBSI's convention | Add `standard: ibsi`, and use only its keys. |
| A key such as `normalize` under an image type | Move it under `setting`. PyRadiomics ignores it there. |
| `LoG` without `sigma` | Give the widths in millimetres. |
| A feature that PyRadiomics 3 removed, such as `Homogeneity1` | The message names its equivalent. |
| Any unknown key, class or feature | The message suggests the nearest. |
"""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
)

from radlake.errors import suggestion
from radlake.features.blocks import Block, ParamsError
from radlake.features.filters.gradient import GradientOptions
from radlake.features.filters.lbp2d import LBP2DOptions
from radlake.features.filters.lbp3d import LBP3DOptions
from radlake.features.filters.log import LoGOptions
from radlake.features.filters.pyradiomics import PlaneOptions
from radlake.features.filters.wavelet import WaveletOptions

__all__ = ["Discretization", "ImageSettings", "ParamsError", "RegionSettings", "VoxelSettings"]

MAX_BINS = 65_535
MAX_DISTANCE = 16
INTERPOLATORS = (
    "sitkNearestNeighbor",
    "sitkLinear",
    "sitkBSpline",
    "sitkGaussian",
    "sitkLabelGaussian",
    "sitkHammingWindowedSinc",
    "sitkCosineWindowedSinc",
    "sitkWelchWindowedSinc",
    "sitkLanczosWindowedSinc",
    "sitkBlackmanWindowedSinc",
)
"""In the order of PyRadiomics' numbers for them, 1 to 10."""


@dataclass(frozen=True, kw_only=True)
class Discretization:
    """A fixed number of bins, or bins of a fixed width."""

    count: int | None = None
    width: float | None = None

    def __post_init__(self) -> None:
        if (self.count is None) == (self.width is None):
            raise ParamsError("a discretization needs either a bin count or a bin width")
        if self.count is not None and not 1 <= self.count <= MAX_BINS:
            raise ParamsError(f"the bin count is {self.count}; use 1 to {MAX_BINS}")
        if self.width is not None:
            if not 0 < self.width < float("inf"):
                raise ParamsError(f"the bin width is {self.width}; use a positive number")
            object.__setattr__(self, "width", float(self.width))

    @property
    def label(self) -> str:
        """The name shown in tables, such as `count:32` or `width:25`."""
        return f"count:{self.count}" if self.width is None else f"width:{self.width:.12g}"


class RegionSettings(Block):
    """What happens before any filter, and so holds for every image type.

    Each key means what it means in PyRadiomics.

    Attributes:
        label: The mask's value in the region. If you name none, a mask with one value besides 0 may have any.
        label_channel: The channel of a mask that has several.
        minimum_dimensions: The region must extend along this many axes.
        minimum_size: The region must have more voxels than this.
        geometry_tolerance: Accepted and not needed: masks are always aligned.
        correct_mask: Likewise. A mask that lies outside the image is always refused.
        additional_info: Accepted, but there are no `diagnostics_` values.
        normalize: Take the z-score of the whole image.
        normalize_scale: Then multiply by this.
        remove_outliers: Clip the z-scores at this many standard deviations.
        spacing_mm: Resample to this voxel size along x, y and z; 0 keeps an axis.
        interpolator: Any of PyRadiomics' ten, by name or number.
        pad_distance: The voxels that are kept around the region when resampling.
        pre_crop: Crop to the region and that margin before filtering.
        resegment_range: Keep only the region's voxels within these bounds, or above the only one.
        resegment_mode: Whether the bounds are intensities, shares of the maximum, or standard deviations from
            the mean.
        resegment_shape: Measure shape on the resegmented region too.
    """

    KEY_FIELDS = (
        "label label_channel minimum_dimensions minimum_size geometry_tolerance correct_mask "
        "additional_info normalize normalize_scale remove_outliers spacing_mm interpolator "
        "pad_distance pre_crop resegment_range resegment_mode resegment_shape"
    )

    label: PositiveInt = 1
    label_channel: NonNegativeInt = 0
    minimum_dimensions: int = Field(2, alias="minimumROIDimensions", ge=1, le=3)
    minimum_size: PositiveInt | None = Field(None, alias="minimumROISize")
    geometry_tolerance: PositiveFloat | None = Field(None, alias="geometryTolerance")
    correct_mask: bool = Field(False, alias="correctMask")
    additional_info: bool = Field(True, alias="additionalInfo")
    normalize: bool = False
    normalize_scale: PositiveFloat = Field(1.0, alias="normalizeScale")
    remove_outliers: PositiveFloat | None = Field(None, alias="removeOutliers")
    spacing_mm: tuple[NonNegativeFloat, ...] | None = Field(
        None, alias="resampledPixelSpacing", min_length=2, max_length=3
    )
    interpolator: str | None = "sitkBSpline"
    pad_distance: NonNegativeInt = Field(5, alias="padDistance")
    pre_crop: bool = Field(False, alias="preCrop")
    resegment_range: tuple[float, ...] | None = Field(
        None, alias="resegmentRange", min_length=1, max_length=2
    )
    resegment_mode: Literal["absolute", "relative", "sigma"] = Field("absolute", alias="resegmentMode")
    resegment_shape: bool = Field(False, alias="resegmentShape")

    @field_validator("interpolator", mode="before")
    @classmethod
    def _name_interpolator(cls, given: Any) -> Any:
        if isinstance(given, int) and 1 <= given <= len(INTERPOLATORS):
            return INTERPOLATORS[given - 1]
        if given is not None and given not in INTERPOLATORS:
            raise ValueError(f"unknown interpolator '{given}'; {suggestion(given, INTERPOLATORS)}")
        return given


class VoxelSettings(Block):
    """The window of voxel maps.

    Attributes:
        radius: Voxels from the window's centre to its edge.
        masked: Whether windows hold only voxels of the region.
        background: The value outside the region.
        batch: Accepted and not needed.
    """

    radius: int = Field(1, alias="kernelRadius", ge=1, le=MAX_DISTANCE)
    masked: bool = Field(True, alias="maskedKernel")
    background: float = Field(0.0, alias="initValue", allow_inf_nan=True)
    batch: int = Field(-1, alias="voxelBatch")


class ImageSettings(PlaneOptions, WaveletOptions, LoGOptions, GradientOptions, LBP2DOptions, LBP3DOptions):
    """Filter, binning and texture settings, which an image type may override.

    Attributes:
        bin_width: The width of a bin.
        bin_count: A fixed number of bins, in place of the width.
        distances: The distances between neighbours in GLCM, GLDM and NGTDM.
        symmetrical_glcm: Count each pair in both directions.
        weighting: Weigh the directions of GLCM and GLRLM by this norm of their length, and merge them.
        gldm_a: The largest difference of grey levels at which voxels are dependent.
        voxel_shift: Added to the intensities for Energy, TotalEnergy and RootMeanSquared.
    """

    KEY_FIELDS = (
        "bin_width bin_count force_2d force_2d_dimension distances symmetrical_glcm weighting "
        "gldm_a voxel_shift sigma wavelet start_level level gradient_uses_spacing lbp_2d_radius "
        "lbp_2d_samples lbp_2d_method lbp_3d_levels lbp_3d_radius lbp_3d_subdivision"
    )

    bin_width: PositiveFloat = Field(25.0, alias="binWidth")
    bin_count: int | None = Field(None, alias="binCount", ge=1, le=MAX_BINS)
    distances: tuple[Annotated[int, Field(ge=1, le=MAX_DISTANCE)], ...] = Field((1,), min_length=1)
    symmetrical_glcm: bool = Field(True, alias="symmetricalGLCM")
    weighting: Literal["euclidean", "manhattan", "infinity", "no_weighting"] | None = Field(
        None, alias="weightingNorm"
    )
    gldm_a: NonNegativeInt = 0
    voxel_shift: int = Field(0, alias="voxelArrayShift")
