"""Unpacks feature vectors into one wide table, a batch at a time.

`--out` writes one row per scan and cell, with a column per feature; it takes the unharmonized rows unless
`--harmonization` names others. Each part of the cell has such an option. `--cohort` applies the study's
exclusions and adds the scanner, clinical and derived columns. In every CSV that radlake writes, text that
starts with `=`, `+`, `-` or `@` and is not a number gets an apostrophe in front, so that a spreadsheet does
not run it. `--out` cannot name a file that the study reads.

`--images` writes float32 NIfTI files as `CENTRE/SUBJECT/VISIT,SEQUENCE,PHASE,REGION/NORMALIZATION.nii.gz`,
each beside its `mask.nii.gz`, with unusual characters percent-encoded. It follows `--cohort`'s exclusions
too. The lake stores only the fitted maps.

`radlake sql --format table` prints the first 2,000 rows; `csv` and `json` stream them all.
"""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from radlake.cell import Cell
from radlake.errors import RadlakeError, StudyError, suggestion
from radlake.lake.reader import Lake
from radlake.report.spreadsheets import write_csv

CELL = Cell.columns()
ROWS_PER_BATCH = 8192
_LABELS = ["scan_id", "centre", "subject", "visit", *CELL]


@dataclass(frozen=True)
class WideFeatures:
    """Features with a row per scan and cell.

    Attributes:
        labels: What each row is, and any further columns.
        values: Rows × `names`, NaN where a feature is undefined.
    """

    labels: pa.Table
    names: list[str]
    values: np.ndarray

    @property
    def schema(self) -> pa.Schema:
        """The labels' columns, then the features'."""
        return pa.schema([*self.labels.schema, *((name, pa.float64()) for name in self.names)])

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Yield the table in parts that fit in memory."""
        for start in range(0, len(self.labels), ROWS_PER_BATCH):
            columns = np.ascontiguousarray(self.values[start : start + ROWS_PER_BATCH].T)
            front = [column.combine_chunks() for column in self.labels.slice(start, ROWS_PER_BATCH).columns]
            features = [pa.array(column, from_pandas=True) for column in columns]
            yield pa.record_batch([*front, *features], schema=self.schema)

    def frame(self) -> pd.DataFrame:
        """Return the whole table, with the features' names in `attrs["features"]`."""
        frame = self.labels.to_pandas().join(pd.DataFrame(np.array(self.values), columns=self.names))
        frame.attrs["features"] = self.names
        return frame


def export_features(
    lake: Lake, out: Path, *, only: Mapping[str, Sequence[str]], variables: pd.DataFrame | None = None
) -> tuple[int, int]:
    """Write one row per scan and cell, with a column per feature.

    Args:
        lake: The lake to read.
        out: A `.csv` or `.parquet` file. It appears whole or not at all.
        only: For some cell columns, the values to keep.
        variables: Further columns, indexed by scan_id. Scans that it lacks are left out.

    Returns:
        The numbers of rows and of features.
    """
    kind = out.suffix.lower()
    if kind not in (".csv", ".parquet"):
        raise StudyError(f"{out}: cannot write '{out.suffix}' files; end the name in .csv or .parquet.")
    wide = wide_features(lake, only=only, variables=variables)
    partial = out.with_name(out.name + ".partial")
    out.parent.mkdir(parents=True, exist_ok=True)
    with partial.open("wb") as file:
        if kind == ".csv":
            write_csv(wide.schema, wide.batches(), file)
        else:
            with pq.ParquetWriter(file, wide.schema, use_dictionary=wide.labels.column_names) as parquet:
                for batch in wide.batches():
                    parquet.write_batch(batch)
    partial.replace(out)
    return len(wide.labels), len(wide.names)


def wide_features(
    lake: Lake, *, only: Mapping[str, Sequence[str]], variables: pd.DataFrame | None = None
) -> WideFeatures:
    """Unpack one row per scan and cell; the arguments are those of `export_features`."""
    rows = select_cells(lake, only)
    if variables is not None:
        rows = rows.join(variables.drop(columns=_LABELS, errors="ignore"), on="scan_id", how="inner")
        if rows.empty:
            raise StudyError(
                "The study's `cohort` keeps none of these scans; widen it, or leave the cohort out."
            )
    names, values = _values(lake, rows.pop("key"))
    rows = rows.rename(columns={name: f"{name} (variable)" for name in names})
    return WideFeatures(pa.Table.from_pandas(rows, preserve_index=False), names, values)


def select_cells(lake: Lake, only: Mapping[str, Sequence[str]]) -> pd.DataFrame:
    """Return the labels and vector key of the current rows with these values, in a stable order."""
    cells = lake.sql(f"SELECT DISTINCT {', '.join(CELL)} FROM current_vectors")
    if cells.empty:
        raise RadlakeError("The lake holds no features yet; use `radlake run`, then `radlake status`.")
    for column, wanted in only.items():
        known = sorted(cells[column].unique())
        for value in set(wanted).difference(known):
            raise StudyError(f"No features have the {column} '{value}'; {suggestion(value, known)}")
        cells = cells[cells[column].isin(wanted)] if wanted else cells
    columns = ", ".join(f"c.{column}" for column in CELL)
    chosen = " AND ".join(f"list_contains(?, c.{column})" for column in CELL)
    return lake.sql(
        f"SELECT c.scan_id, s.centre, s.subject, s.visit, {columns}, c.key FROM current_vectors c "
        f"JOIN scans s USING (scan_id) WHERE {chosen} ORDER BY s.centre, s.subject, s.visit, {columns}",
        [list(cells[column].unique()) for column in CELL],
    )


def _values(lake: Lake, keys: "pd.Series[str]") -> tuple[list[str], np.ndarray]:
    """Scatter stored vectors into their rows of a matrix, which is backed by a temporary file."""
    vectors = lake.dataset("vectors")
    wanted = pc.field("key").isin(pa.array(keys.unique(), pa.string()))
    lists = sorted(pc.unique(vectors.to_table(["names_key"], wanted)["names_key"]).to_pylist())
    listed = {key: lake.feature_names(key) for key in lists}
    names = pd.Index(dict.fromkeys(name for part in listed.values() for name in part))
    with tempfile.TemporaryFile() as file:
        matrix = np.memmap(file, np.float64, "w+", shape=(len(keys), len(names)))
    if len(listed) > 1:
        matrix[:] = np.nan
    places = pd.DataFrame({"key": keys.to_numpy(), "place": np.arange(len(keys))}).set_index("key")
    for batch in vectors.to_batches(
        ["key", "names_key", "vector"], wanted, batch_size=1024, fragment_readahead=1
    ):
        for names_key in pc.unique(batch["names_key"]).to_pylist():
            part = batch.filter(pc.field("names_key") == names_key)
            block = part["vector"].flatten().to_numpy(zero_copy_only=False).reshape(len(part), -1)
            found = pd.DataFrame({"key": part["key"].to_pylist()}).join(places, on="key")
            matrix[np.ix_(found["place"], names.get_indexer(listed[names_key]))] = block[found.index]
    return list(names), matrix
