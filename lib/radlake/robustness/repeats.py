"""The repeats of one cell under one source of variation, and the ICCs that they give."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from radlake.imaging.field import Array, Floats
from radlake.packed import unpack
from radlake.robustness.icc import Iccs, one_way, two_way
from radlake.robustness.options import PERTURBATIONS

ALGORITHM = 1
"""Raise it when a change moves any ICC."""
Names = Mapping[str, Sequence[str]]
"""The feature names behind each `names_key`."""


@dataclass(frozen=True)
class Group:
    """A task: a row of `repeat_groups`, whose lists run over its people.

    Attributes:
        counts: How many repeats each has.
        vector_keys: Each one's vectors in turn: one a repeat, or the perturbations' mean and then their SD.
        names_keys: The lists of names that those vectors have.
        n_skipped: The perturbations that gave no features.
    """

    key: str
    sequence: str
    phase: str
    region: str
    normalization: str
    discretization: str
    harmonization: str
    source: str
    person_ids: list[str]
    centres: list[str]
    counts: list[int]
    vector_keys: list[str]
    names_keys: list[str]
    n_skipped: int

    def keys_by_person(self) -> dict[str, list[str]]:
        """Return each person's part of `vector_keys`."""
        size = len(self.vector_keys) // max(len(self.person_ids), 1)
        return {each: self.vector_keys[n * size : (n + 1) * size] for n, each in enumerate(self.person_ids)}


@dataclass(frozen=True, eq=False)
class Repeats:
    """A group with its values, indexed by person, vector and feature."""

    group: Group
    features: Sequence[str]
    values: Floats

    @classmethod
    def of(cls, group: Group, vectors: pd.DataFrame, names: Names, features: Sequence[str]) -> Self:
        """Take some features from rows of `vectors`; any that a vector lacks are missing."""
        if not group.vector_keys:
            return cls(group, features, np.empty((0, 2, len(features))))
        table = unpack(vectors, pd.Series(group.vector_keys), names).reindex(columns=features)
        return cls(group, features, table.to_numpy().reshape(len(group.person_ids), -1, len(features)))

    def iccs(self, people: Collection[str] | None = None) -> Iccs:
        """Compute the ICCs from all its people, or only from those who are among these."""
        chosen: Array = np.array([people is None or each in people for each in self.group.person_ids], bool)
        values, centres = self.values[chosen], np.array(self.group.centres)[chosen]
        if self.group.source == PERTURBATIONS:
            return one_way(values[:, 0], values[:, 1], np.array(self.group.counts)[chosen], centres)
        return two_way(values, centres)


@dataclass(frozen=True, kw_only=True)
class IccRow:
    """A row of `iccs`."""

    table: ClassVar[str] = "iccs"

    task: str
    sequence: str
    phase: str
    region: str
    normalization: str
    discretization: str
    harmonization: str
    source: str
    names_key: str
    n_skipped: int
    icc: Any
    ci_low: Any
    ci_high: Any
    n_people: Any
    reason: Any


def measure(names: Names, group: Group, vectors: pd.DataFrame) -> Iterator[IccRow]:
    """Give a group's ICCs. Of imported tables that differ, the one with the most features lends its names."""
    names_key = max(group.names_keys, key=lambda key: len(names[key]))
    found = Repeats.of(group, vectors, names, names[names_key]).iccs()
    about = {name: value for name, value in vars(group).items() if name in IccRow.__dataclass_fields__}
    yield IccRow(task=group.key, names_key=names_key, **about, **vars(found))
