"""A synthetic multi-centre cohort of short-axis cardiac cine MR, healthy or hypertrophic.

Hypertrophic cardiomyopathy (HCM) shows in shape, as a thicker wall that is thickest at the septum, and in
texture, as a patchier myocardium. The two groups overlap in both.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from radlake.demo.scanners import Field, Grid, blend, first_centres, inside

EXTENT_MM = (80.0, 160.0, 160.0)
FRAMES = 4
PHASES = {"ED": 0, "ES": 2}
"""The frames, counted from 0, of end-diastole and end-systole."""
LABELS = {"LV": 1, "MYO": 2, "RV": 3}
CLINICAL = ["centre", "subject", "age", "sex", "diagnosis", "scanner"]

_BLOOD, _MUSCLE, _LUNG, _BODY = 1.6, 0.5, 0.1, 0.85


def write_cohort(
    folder: str | Path,
    *,
    subjects_per_centre: int = 12,
    centres: int = 5,
    shape: tuple[int, int, int] = (10, 72, 72),
    seed: int = 0,
) -> pd.DataFrame:
    """Write `clinical.csv`, and each subject's scan under `incoming/{centre}/{subject}/`.

    `cine.nii.gz` has `FRAMES` frames. `seg.nii.gz` has as many, and holds `LABELS` at the two `PHASES`.
    Every second subject has the diagnosis HCM, and the others are healthy.

    Args:
        folder: Where to write.
        subjects_per_centre: How many people each centre delivers.
        centres: How many of `scanners.CENTRES` take part.
        shape: Voxels along z, y, x at the first centre; the others have thicker slices.
        seed: Decides everything that is drawn.

    Returns:
        The columns of `CLINICAL`.
    """
    people = []
    for site, centre in enumerate(first_centres(centres)):
        grid = centre.grid(shape, EXTENT_MM)
        for number in range(1, subjects_per_centre + 1):
            rng = np.random.default_rng([seed, site, number])
            subject, ill = f"{centre.name[0].upper()}{number:03}", number % 2 == 0
            age, sex = int(rng.integers(25, 76)), "F" if rng.random() < 0.45 else "M"
            people.append([centre.name, subject, age, sex, "HCM" if ill else "healthy", centre.scanner])
            signal, labels = _cine(grid, rng, ill=ill)
            place = Path(folder, "incoming", centre.name, subject)
            grid.save(centre.acquire(signal, grid, rng), place / "cine.nii.gz")
            grid.save(labels, place / "seg.nii.gz")
    cohort = pd.DataFrame(people, columns=CLINICAL)
    cohort.to_csv(Path(folder, "clinical.csv"), index=False)
    return cohort


def _cine(grid: Grid, rng: np.random.Generator, *, ill: bool) -> tuple[Field, NDArray[np.uint8]]:
    """Return the signal and the labels, indexed time, z, y, x."""
    hypertrophy, fibrosis = (float(trait) for trait in 0.4 * rng.standard_normal(2) + ill)
    left, wall, right = _chambers(grid, hypertrophy, rng)
    _, y, x = grid.axes()
    lung = inside(0.8 * x + 0.6 * y - 52 + 5 * grid.pattern(rng, 25), 2)
    chest = blend(_BODY * (1 + 0.15 * grid.pattern(rng, 9)), _LUNG, lung)
    patches = 0.05 * grid.pattern(rng, 2) + 0.07 * 2.2**fibrosis * grid.pattern(rng, 5)
    muscle, blood = _MUSCLE * (1 + patches), _BLOOD * (1 + 0.06 * grid.pattern(rng, 5))
    signal = blend(chest, muscle, inside(np.maximum(wall, right + 3) + 0.5))
    signal = blend(signal, blood, inside(np.maximum(left, right) + 0.5, 0.5))
    labels = np.select([left > 0, wall > 0, right > 0], list(LABELS.values())).astype(np.uint8)
    labels[~np.isin(np.arange(FRAMES), list(PHASES.values()))] = 0
    labels[:, [0, -1]] = 0  # The outermost slices are not outlined, so no region touches the border.
    return signal * (1 + 0.04 * grid.pattern(rng, 50)), labels


def _chambers(grid: Grid, hypertrophy: float, rng: np.random.Generator) -> tuple[Field, Field, Field]:
    """Return the distances in mm inside the left cavity, the left wall's outer edge and the right cavity."""
    z, y, x = grid.axes()
    y, x = y - rng.uniform(-5, 5), x - rng.uniform(10, 18)
    squeeze = np.sin(np.pi * np.arange(FRAMES, dtype=np.float32) / FRAMES).reshape(-1, 1, 1, 1) ** 2
    taper = np.sqrt(1 - ((z - 25) / 72) ** 2)
    radius = np.hypot(y, x) + 0.6 * grid.pattern(rng, 12)
    relaxed = (rng.uniform(24, 29) - 2 * hypertrophy) * taper
    septum = np.maximum(-x / np.maximum(radius, 1), 0)
    thickness = 8 + hypertrophy * (2 + 4 * septum)
    cavity = relaxed * (1 - rng.uniform(0.3, 0.38) * squeeze)
    outer = np.sqrt(cavity**2 + (relaxed + thickness) ** 2 - relaxed**2)  # The wall keeps its area.
    reach = rng.uniform(37, 42) * taper * (1 - 0.22 * squeeze)
    right = np.minimum(reach - np.hypot((x + outer.mean(axis=(2, 3), keepdims=True) - 8), y), radius - outer)
    return cavity - radius, outer - radius, right
