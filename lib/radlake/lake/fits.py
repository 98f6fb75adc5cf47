"""The rows of `fits`, which hold whatever was learned from a population."""

from dataclasses import dataclass
from typing import ClassVar

from radlake.lake.reader import Lake, Values


@dataclass(frozen=True)
class FitRow:
    """A row of `fits`."""

    table: ClassVar[str] = "fits"

    key: str
    estimates: str | None = None
    details: str | None = None
    person_ids: list[str] | None = None
    person_id: str | None = None
    reason: str | None = None


def stored_fits(lake: Lake, keys: Values, *columns: str) -> dict[str, FitRow]:
    """Read some columns of these rows, by key. The estimates can be large."""
    return {row["key"]: FitRow(**row) for row in lake.select("fits", keys, ["key", *columns]).to_pylist()}


def pinned_fits(lake: Lake, stage: str) -> dict[str, str]:
    """Return the key that is frozen in each of a stage's slots, unless `forget` deleted that fit."""
    query = "SELECT slot, key FROM frozen_fits SEMI JOIN (SELECT key FROM fits) USING (key) WHERE stage = ?"
    return {row["slot"]: row["key"] for row in lake.rows(query, [stage])}
