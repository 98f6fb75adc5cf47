"""A synthetic multi-centre cohort of skull-stripped brain MR with one tumour each.

Each subject has two hidden traits: the tumour's contrast against white matter and its texture. Together with
age they set the hazard. The centres differ in scanner only, so every centre effect is an artefact.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from radlake.demo.scanners import Centre, Field, Grid, blend, first_centres, inside

EXTENT_MM = (182.0, 218.0, 182.0)
FULL_SIZE = (182, 218, 182)
BRAIN_RADII_MM = (64.0, 86.0, 68.0)
LOG_HAZARD = {"contrast": 1.2, "texture": 0.8, "age": 0.3}
"""Per standard deviation of each trait."""
MEDIAN_DAYS = 480


@dataclass(frozen=True)
class Weighting:
    """A sequence's signal in each tissue, and the tumour's change in it per unit of `contrast`."""

    csf: float
    gm: float
    wm: float
    oedema: float
    tumour: float
    per_contrast: float


SEQUENCES = {
    "T1w": Weighting(csf=0.22, gm=0.66, wm=1.0, oedema=0.80, tumour=0.60, per_contrast=-0.03),
    "T1wce": Weighting(csf=0.24, gm=0.70, wm=1.0, oedema=0.82, tumour=1.70, per_contrast=0.22),
    "T2w": Weighting(csf=2.0, gm=1.05, wm=0.70, oedema=1.30, tumour=1.45, per_contrast=0.06),
    "FLAIR": Weighting(csf=0.22, gm=1.10, wm=0.85, oedema=1.40, tumour=1.55, per_contrast=0.14),
}
CLINICAL = ["centre", "subject", "age", "sex", "grade", "scanner", "days", "event"]


def write_cohort(
    folder: str | Path,
    *,
    subjects_per_centre: int = 20,
    centres: int = 3,
    shape: tuple[int, int, int] = (52, 62, 52),
    same_grid: bool = False,
    seed: int = 0,
) -> pd.DataFrame:
    """Write `clinical.csv`, and each subject's scans under `incoming/{centre}/{subject}/`.

    The scans are `{sequence}.nii.gz` for each of `SEQUENCES`, with the tumour in `seg.nii.gz` (label 1) and
    the brain in `brain.nii.gz`. Asking for more subjects or centres leaves the earlier ones as they were.

    Args:
        folder: Where to write.
        subjects_per_centre: How many people each centre delivers.
        centres: How many of `scanners.CENTRES` take part.
        shape: Voxels along z, y, x. The field of view is fixed, and `FULL_SIZE` gives 1 mm.
        same_grid: Give every centre this shape, in place of its own slice thickness.
        seed: Decides everything that is drawn.

    Returns:
        The columns of `CLINICAL`, and the hidden `contrast`, `texture` and `risk`.
    """
    people = []
    for site, centre in enumerate(first_centres(centres)):
        grid = (replace(centre, slice_factor=1) if same_grid else centre).grid(shape, EXTENT_MM)
        for number in range(1, subjects_per_centre + 1):
            rng = np.random.default_rng([seed, site, number])
            person = {
                "centre": centre.name,
                "subject": f"{centre.name[0].upper()}{number:03}",
                **_person(rng),
            }
            _write_scans(Path(folder, "incoming", centre.name, person["subject"]), person, centre, grid, rng)
            people.append(person | {"scanner": centre.scanner})
    cohort = pd.DataFrame(people)
    cohort[CLINICAL].to_csv(Path(folder, "clinical.csv"), index=False)
    return cohort


def _person(rng: np.random.Generator) -> dict[str, Any]:
    traits = dict(zip(LOG_HAZARD, np.clip(rng.standard_normal(3), -2.5, 2.5), strict=True))
    risk = sum(LOG_HAZARD[name] * value for name, value in traits.items())
    death = MEDIAN_DAYS * (rng.exponential() / np.log(2) / np.exp(risk)) ** (1 / 2)  # Weibull, shape 2.
    last_seen = rng.uniform(500, 2500)
    return traits | {
        "age": round(58 + 11 * traits["age"]),
        "sex": "F" if rng.random() < 0.45 else "M",
        "grade": 4 if 0.5 * traits["contrast"] + rng.standard_normal() > -0.5 else 3,
        "days": int(np.ceil(min(death, last_seen))),
        "event": int(death <= last_seen),
        "risk": risk,
    }


def _write_scans(
    folder: Path, person: dict[str, Any], centre: Centre, grid: Grid, rng: np.random.Generator
) -> None:
    depth, grey, white = _anatomy(grid, rng)
    within = _tumour_depth(grid, rng)
    brain, oedema, tumour = depth > 0, inside(within + 5, 3) * white, inside(within + 1)
    mottling = _mottling(grid, person["texture"], rng)
    shading = 1 + 0.015 * grid.pattern(rng, 60)
    grid.save(brain.astype(np.uint8), folder / "brain.nii.gz")
    grid.save(((within > 0) & brain).astype(np.uint8), folder / "seg.nii.gz")
    for sequence, of in SEQUENCES.items():
        signal = blend(blend(blend(of.csf, of.gm, grey), of.wm, white), of.oedema, oedema)
        signal = blend(signal, (of.tumour + of.per_contrast * person["contrast"]) * mottling, tumour)
        grid.save(centre.acquire(signal * shading, grid, rng) * brain, folder / f"{sequence}.nii.gz")


def _anatomy(grid: Grid, rng: np.random.Generator) -> tuple[Field, Field, Field]:
    """Return the depth below the brain's surface in mm, and the shares of tissue and of white matter."""
    z, y, x = grid.axes()
    radii = [radius * rng.uniform(0.95, 1.05) for radius in BRAIN_RADII_MM]
    depth = 70 * (1 - np.sqrt((z / radii[0]) ** 2 + (y / radii[1]) ** 2 + (x / radii[2]) ** 2))
    sulci = 11 * np.abs(grid.pattern(rng, 15)) - 1.2 + np.maximum(depth - 16, 0)
    fissure = np.abs(x) - 1.5 + np.maximum(depth - 32, 0)
    cortex = np.minimum(np.minimum(depth - 2.5, sulci), fissure)
    side = np.abs(x) - 9 - 0.008 * y**2
    ventricles = 7 * (
        np.sqrt((side / 7) ** 2 + (y / 34) ** 2 + ((z - 5) / 13) ** 2) - rng.uniform(0.85, 1.15)
    )
    nuclei = 9 * (np.sqrt(((np.abs(x) - 25) / 9) ** 2 + ((y + 4) / 18) ** 2 + ((z + 3) / 12) ** 2) - 1)
    tissue = inside(np.minimum(cortex, ventricles), 0.6)
    return depth, tissue, tissue * inside(np.minimum(cortex - 4, nuclei), 0.6)


def _tumour_depth(grid: Grid, rng: np.random.Generator) -> Field:
    """Return the distance inside a lobulated tumour's edge in mm, negative outside."""
    middle = (rng.uniform(-8, 14), rng.uniform(-32, 32), rng.uniform(27, 32) * float(rng.choice([-1, 1])))
    z, y, x = (
        (axis - place) / rng.uniform(0.88, 1.12) for axis, place in zip(grid.axes(), middle, strict=True)
    )
    depth: Field = rng.uniform(17, 21) - np.sqrt(z**2 + y**2 + x**2) + 1.8 * grid.pattern(rng, 10)
    return depth


def _mottling(grid: Grid, texture: float, rng: np.random.Generator) -> Field:
    """Return a factor around 1 that is stronger and finer-grained the higher the `texture`."""
    fine = float(1 / (1 + np.exp(-1.5 * texture)))
    pattern = fine**0.5 * grid.pattern(rng, 3) + (1 - fine) ** 0.5 * grid.pattern(rng, 8)
    factor: Field = 1 + float(0.11 * np.exp(0.3 * texture)) * pattern
    return factor
