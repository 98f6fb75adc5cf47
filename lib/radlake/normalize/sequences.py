"""What a scan's sequence name says about its intensities.

The sequence's name says where white matter is. Any other name is refused.

| Name | Peak (`kde`, `whitestripe`) | Component (`gmm`) |
|---|---|---|
| Holds `T1` or `MPRAGE`, with or without contrast | Last below percentile 96 | Brightest |
| Holds `FLAIR` | Largest | Middle |
| Holds `T2` | Largest | Darkest |
| Starts with `PD` | First | Darkest |

A peak under a fifth of the highest is never white matter, nor is a brightest or darkest mixture component
with under 15% of the brain. This keeps an enhancing tumour from being chosen.
"""

import re
from typing import Literal

from radlake.errors import Refusal

Weighting = Literal["t1", "t2", "flair", "pd"]

# In order: a T1-FLAIR is T1-weighted, and a T2-FLAIR is a FLAIR.
_PATTERNS: dict[Weighting, str] = {"t1": r"t1|mp-?rage", "flair": r"flair", "t2": r"t2", "pd": r"^pd"}


def weighting(sequence: str) -> Weighting | None:
    """Read the weighting from a name such as T1w, T1wce, t1post, T2w or FLAIR."""
    return next((kind for kind, pattern in _PATTERNS.items() if re.search(pattern, sequence.lower())), None)


def known_weighting(sequence: str) -> Weighting:
    """Like `weighting`, but refuse a name that does not tell."""
    if (kind := weighting(sequence)) is None:
        raise Refusal(
            f"white matter cannot be located in a sequence called '{sequence}'; "
            "name the sequence T1w, T1wce, T2w, FLAIR or PD"
        )
    return kind


def is_enhanced(sequence: str) -> bool:
    """Say whether a name such as T1wce, T1c, T1+C, T1GD or t1post tells of a contrast agent."""
    return bool(re.search(r"ce|gd|gad|post|contrast|c$", sequence.lower()))


def is_ct(sequence: str, modality: str | None) -> bool:
    """Say whether the intensities are Hounsfield units."""
    return "CT" in (sequence.upper(), (modality or "").upper())


def has_physical_unit(sequence: str, modality: str | None) -> bool:
    """Say whether the intensities already mean the same on every scanner, as CT's and PET's do."""
    return not {"CT", "PT", "PET"}.isdisjoint((sequence.upper(), (modality or "").upper()))
