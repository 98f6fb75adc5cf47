"""Joins the listing with the stored descriptions: which files must be read, and whose each file is."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import astuple
from itertools import chain
from typing import Any

import pyarrow as pa

from radlake.ingest.assignments import PersonIds
from radlake.ingest.headers import BATCH_BYTES, BATCH_FILES, Describer
from radlake.ingest.inventory import ROWS_AT_ONCE, Inventory, file_of, keyed_sources, table_of
from radlake.ingest.listing import UNREADABLE, changed_since
from radlake.ingest.paths import Paths
from radlake.ingest.rows import VERSION, Verdict
from radlake.keys import NONE
from radlake.study.study import Study

FORGOTTEN = "forgotten"
"""Owns the files of forgotten people, whose descriptions hold no `person_id`."""

DESCRIPTIONS = "(FROM files UNION ALL BY NAME FROM unsaved)"
_CURRENT = f"version = {VERSION} AND coalesce(vocabulary = $vocabulary, true)"
_LISTED = """(
  FROM listed
  ANTI JOIN (SELECT source, partner AS name FROM listed WHERE partner IS NOT NULL) USING (source, name)
)"""
_UNREAD = f"""
WITH unread AS (
  SELECT DISTINCT ON (key) source, key, name, size, modified_ns, file, person_id,
    assignment ->> 'role' = 'transform' AS is_transform
  FROM {_LISTED} l ANTI JOIN (SELECT key FROM files WHERE {_CURRENT}) f USING (key)
  WHERE key IS NOT NULL AND NOT list_contains($forgotten, coalesce(person_id, ''))
), batched AS (
  SELECT *, (row_number() OVER so_far - 1) // {BATCH_FILES} + sum(size) OVER so_far // {BATCH_BYTES} AS batch
  FROM unread WINDOW so_far AS (PARTITION BY source ORDER BY name, key ROWS UNBOUNDED PRECEDING)
)
SELECT source, CAST(
  to_json(list(struct_pack(name, key, size, modified_ns, file, person_id, is_transform))) AS VARCHAR
) AS files
FROM batched GROUP BY source, batch ORDER BY source, batch
"""
_FOUND = f"""
SELECT l.source, l.key, coalesce(f.member, -1) AS member, l.name, l.size, l.modified_ns, l.file, l.anchor,
  CASE WHEN f.kind = 'forgotten' THEN '{FORGOTTEN}' ELSE coalesce(f.person_id, l.person_id) END AS person_id,
  coalesce(l.assignment, f.assignment) AS assignment, f.member_name, f.personal,
  coalesce(f.kind = 'image' AND NOT contains(coalesce(l.assignment, ''), '"strict":true'), false) AS is_slice,
  CASE WHEN f.key IS NULL THEN coalesce(l.status, 'waiting') WHEN f.problem IS NULL THEN NULL
    WHEN f.kind = 'damaged' THEN 'refused' ELSE 'ignored' END AS status,
  CASE WHEN f.key IS NULL THEN coalesce(l.reason, $unreadable) ELSE f.problem END AS reason
FROM {_LISTED} l LEFT JOIN (
  SELECT key, member, person_id, kind, problem, assignment, member_name, personal FROM {DESCRIPTIONS}
  WHERE {_CURRENT}
) f ON l.key = f.key
"""
_FOLDER = "regexp_replace(name, '/?[^/]*$', '')"
_PATH = f"""CASE WHEN member >= 0 THEN concat_ws('/', name, CASE WHEN NOT is_slice THEN member_name END)
  WHEN is_slice THEN {_FOLDER} || '/' ELSE name END"""
"""How an item is named. A slice goes by its folder, so that there are few paths to look at in Python."""
_IS_STRAY = "(assignment IS NULL AND reason IS NOT NULL)"
_DEPARTED = """
FROM accepted_files a ANTI JOIN (
  SELECT source, coalesce(anchor, key) AS anchor FROM found WHERE status IS DISTINCT FROM 'waiting'
) l ON a.source = l.source AND coalesce(nullif(a.anchor, ''), a.key) = l.anchor
"""
_OWNED = f"""(
  SELECT * FROM (
    SELECT source, key, member, person_id, coalesce(anchor, '') AS anchor,
      coalesce(assignment, '') AS assignment, {_PATH} AS path, name, size, modified_ns, file, reason,
      false AS departed, CASE WHEN is_slice AND member < 0 THEN {_FOLDER} END AS folder
    FROM found WHERE NOT {_IS_STRAY}
    UNION ALL BY NAME SELECT *, true AS departed FROM departed
  ) ANTI JOIN kept_out USING (person_id) WHERE person_id IS NOT NULL
)"""
OWNED = f"""(
  SELECT o.* EXCLUDE (path, folder), coalesce(h.shown, o.path) AS path, b.source IS NOT NULL AS busy
  FROM {_OWNED} o LEFT JOIN hidden h USING (person_id, path) LEFT JOIN busy b USING (source, folder)
)"""
"""Every person's files, whether they are there, awaited, or accepted and departed."""
_PLACES = f"""
SELECT DISTINCT source, person_id, path, nullif(assignment, '') ->> 'centre' AS centre FROM {_OWNED}
"""
_STRAYS = f"SELECT DISTINCT source, name, member >= 0 AS inside, status, reason FROM found WHERE {_IS_STRAY}"
_PERSONAL = f"""
SELECT DISTINCT unnest([
  name[first + 1:last], split_part(path, '/', len(string_split(name[:first], '/')))
]) AS text FROM (
  SELECT name, path, personal[i] AS first, personal[i + 1] AS last FROM (
    SELECT name, {_PATH} AS path, personal, unnest(range(1, len(personal), 2)) AS i
    FROM found WHERE personal IS NOT NULL
  )
)
"""
Query = Callable[..., pa.Table]
"""Answers SQL, given its parameters, over the lake's tables and the Arrow tables that are passed by name."""
_VERDICTS = pa.schema((name, pa.string()) for name in Verdict.__dataclass_fields__ if name != "table")


def rows_of(table: pa.Table) -> Iterator[dict[str, Any]]:
    """Go through a table, converting a batch at a time."""
    return (row for batch in table.to_batches(ROWS_AT_ONCE) for row in batch.to_pylist())


class Survey:
    """One look at the sources. Describe the `unread` files, then call `join`.

    Args:
        study: Names the sources.
        query: Reads the lake.
        centres: The spellings of the centres that are already known.
        forgotten: The people to keep out.
    """

    def __init__(self, study: Study, query: Query, centres: Collection[str], forgotten: set[str]) -> None:
        people = PersonIds(centres, forgotten)
        self.study, self.sources, self._query = study, keyed_sources(study, people), query
        listing = Inventory.of(self.sources, study, people, self._held)
        self.describer = Describer.of(study, self.sources, people)
        self._verdicts, self._settled_ns = listing.verdicts, listing.settled_ns
        self._kept_out = {*forgotten, FORGOTTEN}
        self._tables = {"listed": listing.table, "kept_out": pa.table({"person_id": sorted(self._kept_out)})}
        self._paths = Paths((), (), ())

    def _held(self, source: str) -> list[str]:
        found = self._query("SELECT DISTINCT person_id FROM accepted_files WHERE source = ?", [source])
        return list(found["person_id"].to_pylist())

    def query(self, query: str, params: Any = None, /, **tables: pa.Table) -> pa.Table:
        """Answer SQL over the lake and this survey's tables."""
        named = {name: table for name, table in self._tables.items() if name in query}
        return self._query(query, params, **named, **tables)

    def unread(self) -> pa.Table:
        """Return the files that have no current description, as rows of `HeaderTask`."""
        return self.query(
            _UNREAD, {"vocabulary": self.describer.vocabulary_key, "forgotten": sorted(self._kept_out)}
        )

    def join(self, unsaved: pa.Table | None = None) -> None:
        """Join the listing with `files`, and with the descriptions that a preview has not stored."""
        tables = self._tables
        tables["unsaved"] = self.query("FROM files LIMIT 0") if unsaved is None else unsaved
        tables["found"] = self.query(
            _FOUND, {"vocabulary": self.describer.vocabulary_key, "unreadable": UNREADABLE}
        )
        del tables["listed"]
        tables["departed"] = self.query(_DEPARTED)
        tables["busy"] = table_of(
            set(self._busy()), pa.schema({"source": pa.string(), "folder": pa.string()})
        )
        places = self.query(_PLACES)
        centres = [*places["centre"].unique().to_pylist(), *(one.centre for one in self.sources.values())]
        self._paths = Paths(
            {*places["person_id"].unique().to_pylist(), *self._kept_out},
            set(filter(None, centres)),
            self.query(_PERSONAL)["text"].to_pylist(),
        )
        columns = pa.schema(dict.fromkeys(("person_id", "path", "shown"), pa.string()))
        tables["hidden"] = self.query("SELECT DISTINCT * FROM h", h=table_of(self._hidden(places), columns))

    def is_settled(self) -> bool:
        """Tell whether waiting alone would change nothing: no file is being copied, and all could be read."""
        waiting = self.query("FROM found WHERE status = 'waiting' AND size IS NOT NULL LIMIT 1")
        return not (len(waiting) or len(self._tables["busy"]))

    def _busy(self) -> Iterator[tuple[str, str]]:
        """Yield the folders that hold an unfinished file, or have changed since the listing began."""
        folders = f"""
          SELECT source, {_FOLDER} AS folder, bool_or(status IS NOT NULL) AS unfinished,
            any_value(struct_pack(name, size, modified_ns, file)) AS example
          FROM found ANTI JOIN kept_out USING (person_id)
          WHERE size IS NOT NULL AND (status = 'waiting' OR (is_slice AND member < 0)) GROUP BY ALL
        """
        for row in rows_of(self.query(folders)):
            source, file = row["source"], file_of(self.sources[row["source"]], row["example"])
            assert file
            if row["unfinished"] or changed_since(file.location.rpartition("/")[0], self._settled_ns[source]):
                yield source, row["folder"]

    def _hidden(self, places: pa.Table) -> Iterator[tuple[str, str, str]]:
        for row in rows_of(places):
            if source := self.sources.get(row["source"]):
                shown = self._paths.shown(
                    row["path"], row["centre"] or source.centre or NONE, row["person_id"]
                )
                if shown != row["path"]:
                    yield row["person_id"], row["path"], shown

    def strays(self) -> pa.Table:
        """Return the verdicts on what can never become a scan: stray files, bad rows, a missing folder."""
        counts: dict[str, Counter[str]] = {key: Counter() for key in self.sources}
        verdicts = chain(self._stray_files(counts), *self._verdicts.values(), self._empty_sources(counts))
        return table_of(map(astuple, verdicts), _VERDICTS)

    def _stray_files(self, counts: dict[str, Counter[str]]) -> Iterator[Verdict]:
        strays = self.query(_STRAYS)
        holders = f"""
          SELECT DISTINCT source, CASE WHEN member < 0 THEN {_FOLDER} ELSE name END AS folder, person_id
          FROM found WHERE person_id IS NOT NULL AND NOT {_IS_STRAY}
        """
        for row in rows_of(self.query(holders)) if strays else ():
            self._paths.learn(row["source"], row["folder"], row["person_id"])
        for row in rows_of(strays):
            centre = self.sources[row["source"]].centre or NONE
            owner = self._paths.owner(row["source"], row["name"], centre)
            if owner not in self._kept_out:
                counts[row["source"]][row["status"]] += 1
                reason = "a file inside it: " * row["inside"] + row["reason"]
                yield Verdict(
                    centre, self._paths.shown(row["name"], centre, owner), row["status"], reason, owner
                )

    def _empty_sources(self, counts: dict[str, Counter[str]]) -> Iterator[Verdict]:
        fruitful = self.query(f"SELECT DISTINCT source FROM {_OWNED}")["source"].to_pylist()
        for key, source in self.sources.items():
            if key in fruitful or self._verdicts[key] or set(counts[key]) - {"ignored"}:
                continue
            if counts[key]:
                lacking = f"matches '{source.patterns[0][1]}'" if source.patterns else "is DICOM"
                reason = f"none of its files {lacking}; check the source's 'path' and 'images'"
                yield Verdict(source.centre or NONE, source.name, "refused", reason, None)
            else:
                yield Verdict(
                    source.centre or NONE, source.name, "waiting", "it has delivered nothing yet", None
                )
