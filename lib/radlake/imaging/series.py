"""One scan before and after preprocessing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from radlake.imaging.geometry import Floats
from radlake.imaging.volume import Volume

BRAIN_MASK = "brain_mask"


@dataclass(frozen=True, eq=False)
class Series:
    """A scan with everything that was supplied for it.

    Attributes:
        sequence: Its name, such as T1wce or CT.
        modality: MR, CT, PT and so on. When it is unknown, any sequence but CT or PET is taken for MR.
        regions: Masks on the image's grid, by name.
        companions: Any of brain_mask, csf, gm and wm, on the image's grid.
        stacks: Further stacks of the same sequence, in other planes.
        transforms: Under "target" or "planning_ct", the matrix from that frame to this scan's.
    """

    sequence: str
    image: Volume
    modality: str | None = None
    regions: Mapping[str, Volume] = field(default_factory=dict)
    companions: Mapping[str, Volume] = field(default_factory=dict)
    stacks: Sequence[Volume] = ()
    transforms: Mapping[str, Floats] = field(default_factory=dict)

    @property
    def kind(self) -> str:
        """The modality, stated or inferred."""
        return (
            self.modality or {"CT": "CT", "PT": "PT", "PET": "PT"}.get(self.sequence.upper(), "MR")
        ).upper()


class Figure(NamedTuple):
    """A quality figure; `part` names the region or stack that it concerns, if any."""

    step: str
    part: str | None
    figure: str
    value: float


@dataclass
class Prepared:
    """A preprocessed scan, whose volumes all share one grid.

    Attributes:
        image: None when the scan was refused.
        refusal: Why it was refused.
        refused_regions: Why each of these regions could not be placed on it.
    """

    image: Volume | None = None
    regions: dict[str, Volume] = field(default_factory=dict)
    companions: dict[str, Volume] = field(default_factory=dict)
    figures: list[Figure] = field(default_factory=list)
    refusal: str | None = None
    refused_regions: dict[str, str] = field(default_factory=dict)

    def note(self, step: str, figures: Mapping[str, float], part: str | None = None) -> None:
        """Record a step's figures."""
        self.figures += [Figure(step, part, name, float(value)) for name, value in figures.items()]


def with_gaps(image: Volume, gaps: Volume) -> Volume:
    """Put back the non-finite voxels that ingestion stores as 0, so that none passes for a measurement."""
    return image.with_array(np.where(gaps.array, np.nan, image.array))


def zero_filled(image: Volume) -> Volume:
    """Set the non-finite voxels to 0; an image without any is returned itself."""
    finite = np.isfinite(image.array)
    return image if finite.all() else image.with_array(np.where(finite, image.array, 0))
