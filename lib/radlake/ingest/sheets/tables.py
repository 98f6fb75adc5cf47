"""Reads a study's feature tables, holding the last accepted version of any that cannot be read."""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import repeat

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from radlake.errors import Refusal, listing
from radlake.ingest.sheets.account import gathered
from radlake.ingest.sheets.files import FEATURES, VERSION, TableFile, content_hash, item_names, last_ending
from radlake.keys import digest, digests, scan_ids
from radlake.readers.feature_tables import FeatureTable, read_features
from radlake.readers.labels import LABELS, People
from radlake.readers.subjects import Known
from radlake.readers.table_options import TableSource
from radlake.readers.tables import checksum, read_file
from radlake.study.cohort import declared_kinds
from radlake.study.study import Study

SCAN = ["centre", "subject", "visit", "sequence", "phase"]
_TEXTS = ("item", "scan_id", "person_id", "subject", *LABELS, "attributes", "key", "reason")
ROWS = pa.schema([("line", pa.int32()), *((name, pa.string()) for name in _TEXTS)])
"""The columns of `imported_rows`."""

Store = Callable[[Sequence[str], pa.Table], None]
"""Takes a table's feature names, and its vectors as key, person_id, vector and reason."""


@dataclass(frozen=True)
class TableInUse:
    """A feature table's rows of `imported_rows`, and why today's file was refused, if it was."""

    source: TableSource
    file: TableFile
    rows: pa.Table
    refusal: str | None = None


def read_tables(
    study: Study,
    rows: pa.Table,
    files: Mapping[str, TableFile],
    people: People,
    store: Store,
    *,
    repairs: int,
) -> Iterator[TableInUse]:
    """Parse the feature tables that changed, one at a time.

    Args:
        rows: The stored rows of `imported_rows`.
        files: The last accepted version of each table, by its item name.
        store: Is given the vectors of each table that was parsed.
        repairs: How often the lake has been repaired. Vectors may have been lost, so each time parses anew.
    """
    kinds = declared_kinds(study)
    clinical = sorted({header for sheet in study.clinical for header in sheet.columns.values()})
    rows = rows.filter(~pc.field("person_id").isin(pa.array(people.forgotten, pa.string())))
    for item, source in zip(item_names(study.table_sources), study.table_sources, strict=True):
        file = files.get(item) or TableFile(FEATURES, item)
        used = TableInUse(source, file, gathered([rows.filter(pc.field("item") == item)], ROWS))
        own = {name: kinds[name] for name in source.columns if name in kinds}
        try:
            used = _refreshed(used, Known(people, own, last_ending(file)), clinical, store, repairs)
        except Refusal as refusal:
            used = replace(used, refusal=str(refusal))
        people = people.knowing(used.rows)
        yield used


def _refreshed(
    last: TableInUse, known: Known, clinical: Sequence[str], store: Store, repairs: int
) -> TableInUse:
    source = last.source
    settings = [VERSION, source.key_fields(without=("features",)), known.kinds, clinical, repairs]
    if last.file.version == digest(checksum(source.features), settings, content_hash(last.rows)):
        return last
    data = read_file(source.features)
    table = read_features(data, source, known, clinical=clinical)
    rows = _rows(last.file.item, table)
    store(table.names, _vectors(table, rows))
    file = replace(
        last.file,
        version=digest(hashlib.sha256(data).hexdigest(), settings, content_hash(rows)),
        features=table.names,
        notes="; ".join(table.repairs) or None,
        ending=json.dumps(asdict(table.ending)),
    )
    return TableInUse(source, file, rows)


def _rows(item: str, table: FeatureTable) -> pa.Table:
    """Give a row for each row of the table, in order, and then one for each of its problems."""
    rows = table.labels.assign(item=item, key=_keys(table), attributes=_as_json(table.attributes))
    rows["scan_id"] = scan_ids(*(rows[name].tolist() for name in SCAN))
    missing = np.isnan(table.values)
    empty, gapped = missing.all(axis=1), np.flatnonzero(missing.any(axis=1))
    reasons, names = np.full(len(rows), None), np.array(table.names, object)
    reasons[gapped] = [f"the table has no value for {listing(names[missing[at]])}" for at in gapped]
    reasons[empty] = "it holds no feature value; extract the case again, or delete the row"
    rows = rows.assign(reason=reasons, key=rows["key"].mask(empty, None))
    # Only a row that a message may cite keeps its number, so that an inserted row changes no other.
    cited = rows["reason"].notna() | rows.duplicated(["scan_id", *LABELS], keep=False)
    if rows["attributes"].nunique() > 1 and rows["scan_id"].duplicated().any():
        cited |= rows.groupby("scan_id")["attributes"].transform("nunique") > 1
    rows["line"] = rows.index.to_series().where(cited)
    problems = [{"item": item, "line": each.row, **asdict(each)} for each in table.problems]
    return gathered([pa.Table.from_pandas(rows, ROWS, False), pa.Table.from_pylist(problems, ROWS)], ROWS)


def _keys(table: FeatureTable) -> list[str]:
    contents = [hashlib.sha256(values.tobytes()).hexdigest() for values in table.values]
    return digests("imported", table.labels.to_numpy().tolist(), repeat(digest(table.names)), contents)


def _as_json(attributes: pd.DataFrame) -> list[str] | str:
    names = sorted(attributes)
    if not names:
        return "{}"
    rows = attributes[names].itertuples(index=False, name=None)
    return [json.dumps({name: text for name, text in zip(names, row, strict=True) if text}) for row in rows]


def _vectors(table: FeatureTable, rows: pa.Table) -> pa.Table:
    count, width = table.values.shape
    vectors = pa.FixedSizeListArray.from_arrays(pa.array(table.values.ravel(), from_pandas=True), width)
    return rows.slice(0, count).select(["key", "person_id", "reason"]).append_column("vector", vectors)
