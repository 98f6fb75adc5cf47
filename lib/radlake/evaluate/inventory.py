"""What the lake holds for experiments to read, summarised so that no vector becomes a Python object."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import pandas as pd
import pyarrow as pa

from radlake.cell import Cell
from radlake.keys import NONE
from radlake.models.arrays import Flags
from radlake.models.recipe import Block
from radlake.robustness.repeats import Group

PLACE = ["sequence", "phase", "region"]
METHOD = ["normalization", "discretization"]

_REGIONS = """
SELECT scan_id, sequence, phase, region,
  string_agg(normalization || chr(31) || discretization, chr(30) ORDER BY normalization, discretization)
    AS methods
FROM raw_vectors GROUP BY ALL ORDER BY scan_id, region
"""
_DIGESTS = """
SELECT normalization, discretization,
  sha256(string_agg(key, '' ORDER BY position)) AS vectors_key,
  list_sort(list(DISTINCT names_key)) AS names_keys
FROM raw_vectors JOIN members USING (scan_id, region) GROUP BY ALL
"""
_KEYS = """
SELECT normalization, discretization, list(key ORDER BY position) AS vector_keys
FROM raw_vectors JOIN members USING (scan_id, region) SEMI JOIN methods USING (normalization, discretization)
GROUP BY ALL
"""
_SIGNALS = """
SELECT sequence, phase, region, normalization, discretization, harmonization, max(n_scans) AS n_scans,
  avg(n_affected_held_out_residualised / n_features) AS signal
FROM batch_effects WHERE coalesce(n_affected_by_chance, 1) > 0 GROUP BY ALL ORDER BY ALL
"""


class Reader(Protocol):
    """The part of `radlake.lake.reader.Lake` that planning and ranking use."""

    def arrow(self, query: str, params: Any = None, **tables: pa.Table) -> pa.Table: ...

    def feature_names(self, names_key: str) -> list[str]: ...


@dataclass(frozen=True, eq=False)
class Source:
    """The vectors of one normalization and discretization in one comparison.

    Attributes:
        members: The `scan_id` and `region` of each vector, block after block. Compared sources share it.
        vectors_key: Hash of those vectors' keys.
        names: The feature names behind each `names_key`.
        repeats: Each block's repeats, by source; only for `predictors.robust`. Likewise `repeat_names`.
    """

    normalization: str
    discretization: str
    blocks: tuple[Block, ...]
    members: pa.Table
    vectors_key: str
    names: Mapping[str, list[str]]
    repeats: tuple[tuple[Group, ...], ...] = ()
    repeat_names: Mapping[str, list[str]] = field(default_factory=dict)

    def cells(self, harmonization: str = NONE) -> list[Cell]:
        """Name the cell of each block."""
        method = self.normalization, self.discretization, harmonization
        return [Cell(block.sequence, block.phase, block.region, *method) for block in self.blocks]


class Inventory:
    """Which regions of which scans have unharmonized features, and by which methods.

    Attributes:
        regions: A row for each region of each scan: `scan_id`, the `PLACE`, and its `pattern`.
        methods: A row for each `METHOD` that any region has.
        has: Patterns by methods. Regions that have the same methods share a pattern, so there are few.
    """

    def __init__(self, lake: Reader) -> None:
        self._lake = lake
        self._names: dict[str, list[str]] = {}
        found = lake.arrow(_REGIONS)
        patterns = found["methods"].combine_chunks().dictionary_encode()
        self.regions = found.drop_columns("methods").append_column("pattern", patterns.indices).to_pandas()
        held = [
            {tuple(each.split("\x1f")) for each in text.split("\x1e")}
            for text in patterns.dictionary.to_pylist()
        ]
        methods = sorted(set().union(*held))
        self.methods = pd.DataFrame(methods, columns=METHOD)
        self.has: Flags = np.array([[method in own for method in methods] for own in held], np.bool_)

    def sources(
        self, blocks: tuple[Block, ...], regions: pd.DataFrame, methods: pd.DataFrame
    ) -> list[Source]:
        """Describe the vectors of these regions, in their order, under each of these methods."""
        columns = {name: pa.array(regions[name], pa.string()) for name in ("scan_id", "region")}
        members = pa.table(columns | {"position": pa.array(np.arange(len(regions)))})
        rows = methods.merge(self._lake.arrow(_DIGESTS, members=members).to_pandas(), on=METHOD)
        return [
            Source(
                row["normalization"],
                row["discretization"],
                blocks,
                members,
                row["vectors_key"],
                {key: self._feature_names(key) for key in row["names_keys"]},
            )
            for row in rows.to_dict("records")
        ]

    def _feature_names(self, key: str) -> list[str]:
        if key not in self._names:
            self._names[key] = self._lake.feature_names(key)
        return self._names[key]


def vector_keys(lake: Reader, sources: Sequence[Source]) -> dict[Source, pa.Array]:
    """Look up the keys of each source's vectors, in the order of its members."""
    found = {}
    for members in {id(source.members): source.members for source in sources}.values():
        own = {(each.normalization, each.discretization): each for each in sources if each.members is members}
        methods = pa.table(list(zip(*own, strict=True)), names=METHOD)
        rows = lake.arrow(_KEYS, members=members, methods=methods)
        for method, keys in zip(rows.select(METHOD).to_pylist(), rows["vector_keys"], strict=True):
            found[own[method["normalization"], method["discretization"]]] = keys.values.cast(pa.string())
    return found


@dataclass(frozen=True)
class CentreSignals:
    """The share of features that differ between batches, held out and after the protected covariates."""

    lake: Reader

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each cell with several batches: its columns, `n_scans`, and its `signal` if measured."""
        return pd.DataFrame(self.lake.arrow(_SIGNALS).to_pandas())

    @cached_property
    def _by_cell(self) -> dict[Cell, float]:
        return {Cell.of(row): row["signal"] for row in self.table.to_dict("records")}

    def of(self, source: Source, harmonization: str) -> float | None:
        """Return the mean over a source's blocks and the batch variables; None if any was not measured."""
        mean = float(np.mean([self._by_cell.get(cell, np.nan) for cell in source.cells(harmonization)]))
        return None if np.isnan(mean) else mean
