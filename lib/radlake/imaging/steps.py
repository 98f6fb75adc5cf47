"""The costly steps of preprocessing, as functions whose outcome depends only on their arguments.

A stored outcome's key hashes the step's name and the arguments given, so neither may change. An argument that
is added later defaults to the earlier behaviour, and is left out when it has that value.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from radlake.imaging.bias import fit_bias, remove_bias
from radlake.imaging.brain import extract_brain, stripped_brain
from radlake.imaging.geometry import Grid
from radlake.imaging.hdbet import run_hd_bet
from radlake.imaging.options import N4
from radlake.imaging.reconstruction import reconstruct
from radlake.imaging.registration import register
from radlake.imaging.resampling import Matrix, coincide, resample_cubic
from radlake.imaging.series import zero_filled
from radlake.imaging.volume import Volume


@dataclass(frozen=True)
class Outcome:
    """What a step gives: quality figures, and a volume or a transform."""

    figures: dict[str, float] = field(default_factory=dict)
    volumes: tuple[Volume, ...] = ()
    transform: Matrix = field(default_factory=lambda: np.eye(4))


Runner = Callable[..., Outcome]
"""Called with a step and its arguments. It may answer from a store instead of running the step."""


def directly(step: Callable[..., Outcome], *arguments: object) -> Outcome:
    """Run a step."""
    return step(*arguments)


def registration(
    fixed: Volume, moving: Volume, moving_is_ct: bool, seed: int, n4: N4 = "simpleitk"
) -> Outcome:
    """Find the transform from the fixed image to the moving one."""
    found = register(fixed, moving, moving_is_ct=moving_is_ct, seed=seed, double=n4 == "simpleitk")
    return Outcome(found.figures, transform=found.transform)


def brain_mask(image: Volume, hd_bet_device: str | None) -> Outcome:
    """Find the brain, by HD-BET if a device is named for it."""
    stripped = stripped_brain(image)
    mask = stripped or (run_hd_bet(image, device=hd_bet_device) if hd_bet_device else extract_brain(image))
    volume_ml = np.count_nonzero(mask.array) * mask.voxel_ml
    return Outcome({"volume_ml": volume_ml, "already_stripped": float(stripped is not None)}, (mask,))


def bias_field(image: Volume, mask: Volume | None, transform: Matrix, n4: N4 = "simpleitk") -> Outcome:
    """Fit the logarithm of the bias field."""
    log_field, spread = fit_bias(image, mask, transform, n4=n4)
    return Outcome({"field_sd": spread}, (log_field,))


def final_image(
    stacks: Sequence[Volume],
    log_fields: Sequence[Volume],
    transforms: Sequence[Matrix],
    grid: Grid,
    n4: N4 = "simpleitk",
) -> Outcome:
    """Remove any bias from a scan's stacks on their own grids, and fill the grid from them in one step."""
    if log_fields:
        stacks = list(map(remove_bias, stacks, log_fields))
    if len(stacks) > 1:
        made = reconstruct(list(zip(stacks, transforms, strict=True)), grid, double=n4 == "simpleitk")
        return Outcome({"stacks": len(stacks), "residual": made.residual}, (made.volume,))
    image = zero_filled(stacks[0])
    if coincide(image, grid, transforms[0]):
        return Outcome(volumes=(grid.filled(image.array),))
    return Outcome(volumes=(resample_cubic(image, grid, transforms[0], double=n4 == "simpleitk"),))
