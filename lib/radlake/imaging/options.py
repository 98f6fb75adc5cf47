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
        reorient: Flip and permute the axes to the nearest of LPS, without interpolation. Slice-wise features
            then follow the axial plane.
        bias_correction: N4 on every MR scan, or on a list of sequences such as `[T1w, T1wce]`.
        n4: Whose N4 to run. `simpleitk` is several times slower, and also registers, interpolates and
            reconstructs in double precision. It gives the very voxels of release 0.2.0, so a lake that 0.2.0
            froze and a model that it stored take it by default.
        brain_extraction: `true` for the built-in method, or `hd-bet`.
        strip_skull: Zero the voxels outside the brain mask and the regions. A scan with no brain mask,
            supplied or extracted, is left whole. Without this, the mask serves only N4 and the
            normalizations.
        reconstruct: Merge a sequence's stacks from several planes into one volume.
        registration: Put the visit's MR scans on the target's grid, and share regions and masks among them.
        target: The sequence that the others are registered to: the first of these that the visit has, or else
            its MR scan with the smallest voxels.
        reconstruction_mm: The voxel size of a reconstructed volume.
        brain_volume_ml: A brain found outside this range is refused. Lower it for infants or partial
            coverage.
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
