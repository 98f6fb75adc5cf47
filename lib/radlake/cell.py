"""The cell: what a feature vector was measured on, and by which methods."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from radlake.keys import NONE


@dataclass(frozen=True, order=True)
class Cell:
    """One sequence, phase and region, under one normalization, discretization and harmonization."""

    sequence: str
    phase: str
    region: str
    normalization: str
    discretization: str
    harmonization: str = NONE

    @classmethod
    def columns(cls, *, without: tuple[str, ...] = ()) -> list[str]:
        """Name its parts, as every table spells them."""
        return [part.name for part in fields(Cell) if part.name not in without]

    @classmethod
    def of(cls, row: Mapping[Any, Any]) -> Self:
        """Take the cell from a row that has its columns."""
        return cls(**{name: row[name] for name in cls.columns() if name in row})

    def as_dict(self) -> dict[str, Any]:
        """Give its parts by column."""
        return {name: getattr(self, name) for name in self.columns()}

    def __str__(self) -> str:
        return "/".join(part for part in self.as_dict().values() if part != NONE)
