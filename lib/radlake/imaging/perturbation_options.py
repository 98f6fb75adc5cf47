"""How strongly scans are perturbed."""

from typing import Annotated

from pydantic import Field

from radlake.options import Section

Share = Annotated[float, Field(ge=0, le=1)]


class Strength(Section):
    """The largest size of each change. Every perturbation makes all of them; 0 turns one off.

    Attributes:
        noise: Gaussian noise is added, at this multiple of the image's own.
        rotation_degrees: The image turns within its slices.
        shift_voxels: It moves along each axis, by voxels of the extraction grid.
        grow_mm: The whole outline moves outwards or inwards.
        contour_mm: The standard deviation of a further movement, which varies along the outline.
        gain: MR intensities are multiplied or divided by up to 1 + this.
        contrast: They are raised to a power within that factor of 1.
        bias: The logarithm of a smooth field tilts and bows by up to this along each axis.
    """

    KEY_FIELDS = "noise rotation_degrees shift_voxels grow_mm contour_mm gain contrast bias"

    noise: Annotated[float, Field(ge=0, le=10)]
    rotation_degrees: Annotated[float, Field(ge=0, le=30)]
    shift_voxels: Share
    grow_mm: Annotated[float, Field(ge=0, le=10)]
    contour_mm: Annotated[float, Field(ge=0, le=5)]
    gain: Share
    contrast: Share
    bias: Share
