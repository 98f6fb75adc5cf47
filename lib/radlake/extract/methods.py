"""Everything that decides the features of a sequence's scans: the settings, and what was learned."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from radlake.features.options import Extraction
from radlake.features.params import Discretization, Params
from radlake.features.version import ALGORITHM
from radlake.imaging import options as imaging
from radlake.keys import digest
from radlake.normalize import fitting
from radlake.normalize.matching import Standard
from radlake.normalize.options import Normalization
from radlake.normalize.registry import NORMALIZATIONS

if TYPE_CHECKING:
    from radlake.errors import Refusal
    from radlake.features.cells import Cells, Extracted
    from radlake.imaging.volume import Volume

_ENGINES = {"radlake": "radlake.features.grid", "pyradiomics": "radlake.features.reference"}

ALGORITHMS = (imaging.ALGORITHM, fitting.ALGORITHM, ALGORITHM)
"""The versions of preprocessing, normalization and features."""


class Learned(NamedTuple):
    """A standard, and its row of `fits`."""

    key: str
    standard: Standard


def slot_of(normalization: Normalization, sequence: str, region: str | None) -> str:
    """Identify a standard in `current_fits` and `frozen_fits`; the region counts only with `over: region`."""
    narrowed = (sorted(normalization.centres), normalization.subject)
    settings = (normalization.method, normalization.over, normalization.output_range, narrowed)
    return digest("standard", settings, sequence, region if normalization.over == "region" else None)


def method_key(normalization: Normalization) -> str:
    """Name a built-in normalization in keys; a user's goes by the hash of its code."""
    name = normalization.method
    return str(NORMALIZATIONS.version(name)) if normalization.is_custom else name


@dataclass(frozen=True)
class Normalizing:
    """How the scans of one sequence are normalized.

    Attributes:
        over: What `over: auto` means for them, brain or foreground. With None each scan has its own.
        unit: The unit that their voxels must have, where it is known.
        standards: The standards of the matching methods, by `slot_of`.
    """

    normalizations: Sequence[Normalization]
    over: str | None = None
    unit: str | None = None
    standards: Mapping[str, Learned] = field(default_factory=dict)

    def takes(self, unit: str | None) -> bool:
        """Tell whether a scan in this unit may share a cell with the others."""
        return None in (unit, self.unit) or unit == self.unit

    def key_fields(self) -> list[Any]:
        """Return what the key of a task holds of it."""
        entries = [
            (each.label, method_key(each), each.key_fields(without=("method", "bin_widths")))
            for each in self.normalizations
        ]
        fits = {slot: learned.key for slot, learned in self.standards.items()}
        return [fitting.ALGORITHM, entries, self.over, self.unit, fits]


@dataclass(frozen=True)
class Measuring:
    """Which features are computed, with the parameter file read.

    Attributes:
        bins: The discretizations of each normalization, by its label.
        memory_bytes: A region that would need more is refused.
    """

    params: Params
    engine: str
    bins: Mapping[str, Sequence[Discretization]]
    memory_bytes: int | None = None

    @classmethod
    def of(
        cls, extraction: Extraction, normalizations: Sequence[Normalization], memory_bytes: int | None = None
    ) -> Measuring:
        """Read an `extraction` section."""
        params = extraction.load_params()
        bins = {each.label: extraction.discretizations(each, params) for each in normalizations}
        return cls(params, extraction.engine, bins, memory_bytes)

    def extract(self, image: Volume, mask: Volume, cells: Cells) -> list[Extracted | Refusal]:
        """Compute a region's features under each pair of an intensity map and a discretization."""
        engine = import_module(_ENGINES[self.engine])
        return list(engine.extract_grid(image, mask, self.params, cells, memory_bytes=self.memory_bytes))

    @cached_property
    def settings_key(self) -> str:
        """What the key of a vector holds of it, beside the vector's own bins."""
        return digest(ALGORITHM, self.engine, self.params)

    @cached_property
    def names_key(self) -> str:
        """The key of its features' names in `feature_names`."""
        return digest("names", self.params.feature_names())

    def key_fields(self) -> list[Any]:
        """Return what the key of a task holds of it."""
        labels = {name: [each.label for each in own] for name, own in self.bins.items()}
        return [self.settings_key, labels, self.memory_bytes]
