"""Makes scans and their current vectors from the rows of all feature tables together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from radlake.cell import Cell
from radlake.errors import listing
from radlake.ingest.sheets.account import accepted_file, gathered, refused_file, stated_centre
from radlake.ingest.sheets.query import query
from radlake.ingest.sheets.tables import ROWS, TableInUse
from radlake.keys import NONE
from radlake.readers.labels import People

SCANNER = ("manufacturer", "model", "scanner", "kernel")
"""Declared columns with these names also fill the columns of `scans`."""

_CELL = ", ".join(Cell.columns(without=("harmonization",)))
_FILES = pa.schema([("item", pa.string()), ("place", pa.int32()), ("modality", pa.string())])
_SAID = "SELECT DISTINCT scan_id, attributes FROM rows"
_VARIED = f"FROM ({_SAID}) QUALIFY count(*) OVER (PARTITION BY scan_id) > 1"
_PAIRS = "unnest(map_entries(attributes::JSON::MAP(VARCHAR, VARCHAR)), recursive := true)"
# A scan's rows may complete each other's declared columns, but not contradict them.
_MERGED = f"""
SELECT
  scan_id,
  to_json(map_from_entries(list_sort(list((key, value)))))::VARCHAR AS attributes,
  list_sort(list(format('''{{}}''', key)) FILTER (disputed)) AS disputed
FROM (
  SELECT scan_id, key, min(value) AS value, min(value) <> max(value) AS disputed
  FROM (SELECT scan_id, {_PAIRS} FROM ({_VARIED})) GROUP BY ALL
) GROUP BY scan_id
"""
_VECTORS = f"""
SELECT scan_id, person_id, {_CELL},
  CASE WHEN min(key) = max(key) THEN min(key) END AS key
FROM rows ANTI JOIN (FROM merged WHERE disputed IS NOT NULL) USING (scan_id) GROUP BY ALL
"""
_CONTRADICTIONS = f"""
WITH wrong AS (
  SELECT r.*, '' AS cell, array_to_string(disputed, ', ') AS what
  FROM rows r JOIN (FROM merged WHERE disputed IS NOT NULL) USING (scan_id)
  UNION ALL
  SELECT *, ({_CELL})::VARCHAR, 'their features'
  FROM rows SEMI JOIN (FROM vectors WHERE key IS NULL) USING (scan_id, {_CELL})
), cited AS (
  SELECT centre, subject, person_id, scan_id, cell, what,
    list(concat(item, ', row ' || line) ORDER BY place, line) AS places
  FROM wrong JOIN files USING (item) GROUP BY ALL
)
SELECT centre, places[1] AS item, 'refused' AS status, person_id, format(
  '{{}} are all {{}} but differ in {{}}, so none is used; keep one, or tell them apart with `visit`, '
  || '`sequence`, `phase` or `region`', array_to_string(places[:10], '; '), subject, what) AS reason
FROM cited
"""
_SCANS = """
SELECT s.* REPLACE (coalesce(m.attributes, s.attributes) AS attributes) FROM (
  SELECT scan_id, person_id, centre, subject, visit, sequence, phase,
    arg_min_null(modality, place) AS modality, min(attributes) AS attributes
  FROM rows JOIN files USING (item) GROUP BY ALL
) s
SEMI JOIN (FROM vectors WHERE key IS NOT NULL) USING (scan_id) ANTI JOIN images USING (scan_id)
LEFT JOIN merged m USING (scan_id)
"""
_NOTED_ROWS = """
SELECT coalesce(r.centre, s.centre) AS centre, concat(item, ', row ' || line) AS item, reason, person_id,
  CASE WHEN key IS NULL THEN 'refused' ELSE 'accepted' END AS status
FROM r, s WHERE reason IS NOT NULL
"""


@dataclass(frozen=True)
class Imported:
    """What the feature tables give `scans`, `imported_vectors` and `deliveries`."""

    scans: pa.Table
    vectors: pa.Table
    account: pa.Table


def imported(tables: Sequence[TableInUse], images: pa.Table, people: People) -> Imported:
    """Settle the rows. Those that repeat each other count once; those that contradict each other are refused.

    Args:
        images: The scans that have images. A table adds its features to these, and no second scan.
    """
    if not tables:
        return Imported(images.slice(0, 0), pa.table({}), gathered([]))
    rows = gathered((each.rows for each in tables), ROWS).filter(pc.field("key").is_valid())
    listed = [
        {"item": each.file.item, "place": place, "modality": each.source.modality}
        for place, each in enumerate(tables)
    ]
    given = {
        "rows": rows,
        "files": pa.Table.from_pylist(listed, _FILES),
        "images": images.select(["scan_id"]),
    }
    given["merged"] = query(_MERGED, **given)
    given["vectors"] = query(_VECTORS, **given)
    scans = query(_SCANS, **given)
    declared = sorted({name for each in tables for name in each.source.imported if name.lower() in SCANNER})
    for column in {name.lower() for name in declared}:
        found = ", ".join(f"attributes ->> '{name}'" for name in declared if name.lower() == column)
        scans = query(f"SELECT *, coalesce({found}) AS {column} FROM scans", scans=scans)
    account = gathered([*_files(tables, people), query(_CONTRADICTIONS, **given)])
    return Imported(scans, given["vectors"].filter(pc.field("key").is_valid()), account)


def _files(tables: Sequence[TableInUse], people: People) -> Iterator[pa.Table]:
    first_of_cell: dict[Cell, TableInUse] = {}
    for each in tables:
        item, centre = each.file.item, stated_centre(each.source, people)
        rows = each.rows.filter(pc.field("key").is_valid())
        cells = sorted(map(Cell.of, query(f"SELECT DISTINCT {_CELL} FROM rows", rows=rows).to_pylist()))
        pooled = [first_of_cell.setdefault(cell, each) for cell in cells]
        if each.refusal:
            yield refused_file(centre, item, each.refusal, held=len(rows) > 0)
            continue
        notes = [f"features: {len(each.file.features or ())}", each.file.notes, _other_features(each, pooled)]
        yield accepted_file(item, rows, notes)
        yield query(_NOTED_ROWS, r=each.rows, s=pa.table({"centre": [centre or NONE]}))


def _other_features(table: TableInUse, pooled: Sequence[TableInUse]) -> str | None:
    """Say if a table is pooled with an earlier one whose features have other names."""
    for other in pooled:
        if names := set(table.file.features or ()) ^ set(other.file.features or ()):
            return f"in only one of this table and {other.file.item}: {listing(sorted(names))}"
    return None
