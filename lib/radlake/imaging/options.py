"""The `preprocessing` section of a study file."""

from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from radlake.options import Names, Section

ALGORITHM = 1
"""Raise this whenever a change in `radlake.imaging` alters what preprocessing gives."""

N4 = Literal["radlake", "simpleitk"]


class Preprocessing(Section):
    """The steps that take a visit's raw MR series to aligned, brain-masked volumes.

    Attributes:
        reorient: Flip and permute every volume's axes to the nearest of LPS.
        bias_correction: Apply N4 to every MR scan, or to the listed sequences.
        n4: Whose N4 to run. `simpleitk` also reconstructs in double precision. It is several times slower,
            and gives the very voxels that release 0.2.0 gave.
        brain_extraction: Find a brain mask, with the built-in method or with HD-BET.
        strip_skull: Zero the voxels outside the brain mask and the regions.
        reconstruct: Merge a sequence's thick stacks into one isotropic volume.
        registration: Written `register`. Put a visit's scans and regions on the target's grid.
        target: The sequences that may serve as the target, best first.
        reconstruction_mm: Voxel size of a reconstructed volume.
        brain_volume_ml: The smallest and largest plausible brain.
        hd_bet_device: Where HD-BET runs.
    """

    model_config = ConfigDict(serialize_by_alias=True)

    KEY_FIELDS = (
        "reorient bias_correction brain_extraction strip_skull reconstruct registration target "
        "reconstruction_mm brain_volume_ml hd_bet_device"
    )

    reorient: bool
    bias_correction: bool | Names
    n4: N4
    brain_extraction: bool | Literal["hd-bet"]
    strip_skull: bool
    reconstruct: bool
    registration: Annotated[bool, Field(alias="register")]
    target: Annotated[Names, Field(min_length=1)]
    reconstruction_mm: Annotated[float, Field(ge=0.5, le=5)]
    brain_volume_ml: tuple[float, float]
    hd_bet_device: Literal["cpu", "cuda", "mps"]

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if not 0 <= self.brain_volume_ml[0] < self.brain_volume_ml[1]:
            raise ValueError("brain_volume_ml needs the smallest, then the largest, as in [700, 2200]")
        return self

    @property
    def enabled(self) -> bool:
        """Whether any step is on."""
        masking = (self.brain_extraction, self.strip_skull)
        return any((self.reorient, self.bias_correction, *masking, self.reconstruct, self.registration))

    def corrects(self, sequence: str) -> bool:
        """Say whether this sequence gets bias correction."""
        if isinstance(self.bias_correction, bool):
            return self.bias_correction
        return sequence.lower() in map(str.lower, self.bias_correction)
