"""Imports feature tables. Workers parse them; the driver sees checksums, labels and keys."""

import json
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from radlake.errors import Refusal, listing
from radlake.ingest.sheets.account import accepted_file, delivery, item_names, refused_file, stated_centre
from radlake.ingest.sheets.parsing import Packing, Reading, describe, pack
from radlake.keys import NONE, scan_id
from radlake.lake import schemas
from radlake.lake.reader import Lake
from radlake.lake.writer import Row
from radlake.readers.table_options import TableSource
from radlake.readers.tables import checksum
from radlake.stages.cohort import declared_kinds
from radlake.stages.context import Context
from radlake.study.study import Study

TABLE = "table_rows"
SCAN = ("centre", "subject", "visit", "sequence", "phase")
CELL = ("sequence", "phase", "region", "normalization", "discretization")
SCANNER = ("manufacturer", "model", "scanner", "kernel")
"""Declared columns with these names also fill the columns of `scans`."""

_CHANGED = "it changed during the run, or a Spark worker cannot reach it; the next run tries again"


@dataclass(frozen=True)
class Imported:
    """The rows for `current_tables`, `scans`, `current_vectors` and `deliveries`, and each table's width."""

    versions: list[Row] = field(default_factory=list)
    scans: list[Row] = field(default_factory=list)
    vectors: list[Row] = field(default_factory=list)
    account: list[Row] = field(default_factory=list)
    feature_counts: list[int] = field(default_factory=list)


@dataclass
class _File:
    """A source, and what is known of its file today: its rows of `table_rows`, or why it is not used."""

    item: str
    source: TableSource
    reading: Reading | None = None
    rows: Sequence[Row] = ()
    refusal: str | None = None

    def take(self, rows: Sequence[Row]) -> None:
        about = _about(rows)
        self.refusal = about["reason"] if about and about["features"] is None else None
        self.rows = () if self.refusal else rows

    def keys(self) -> set[str]:
        return {row["key"] for row in self.rows if row["key"]}


def import_tables(context: Context) -> Imported:
    """Store what is new in the study's feature tables, and say what is in use."""
    lake, forgotten = context.lake, context.lake.forgotten()
    files = _plan(context.study, forgotten)
    readings = {file.reading.version: file.reading for file in files if file.reading}
    unread = lake.missing(TABLE, readings, column="version")
    context.compute(
        TABLE, [readings[version] for version in sorted(unread)], describe, label="Reading tables"
    )
    _fill(files, lambda reading: _stored(lake, reading.version))
    lacking, packings = lake.missing("vectors", set().union(*(file.keys() for file in files))), []
    for file in files:
        if file.reading and (keys := file.keys() & lacking):
            lacking -= keys
            names_key = context.feature_names(_about(file.rows)["features"])
            packings.append(Packing(file.reading, names_key, frozenset(keys)))
    context.compute("vectors", packings, pack, label="Importing features")
    if packings and (lost := lake.missing("vectors", set().union(*(each.keys for each in packings)))):
        for file in files:
            file.rows = () if file.keys() & lost else file.rows
    return _in_use(files, lake, forgotten)


def preview_tables(study: Study, lake: Lake, forgotten: Collection[str]) -> Imported:
    """Say what `import_tables` would, parsing any new file in this process."""
    files = _plan(study, forgotten)
    nulls = dict.fromkeys(schemas.tables()[TABLE].schema.names)
    _fill(files, lambda it: _stored(lake, it.version) or [{**nulls, **row} for row in describe(it)])
    return _in_use(files, lake, forgotten)


def _plan(study: Study, forgotten: Collection[str]) -> list[_File]:
    kinds = declared_kinds(study)
    clinical = tuple(sorted({header for sheet in study.clinical for header in sheet.columns.values()}))
    files = list(map(_File, item_names(study.table_sources), study.table_sources))
    for file in files:
        own = {name: kinds[name] for name in file.source.columns if name in kinds}
        try:
            file.reading = Reading(
                file.source, checksum(file.source.features), own, clinical, frozenset(forgotten)
            )
        except Refusal as refusal:
            file.refusal = str(refusal)
    return files


def _fill(files: Sequence[_File], rows_of: Callable[[Reading], Sequence[Row]]) -> None:
    for file in files:
        if file.reading:
            file.take(rows_of(file.reading))


def _stored(lake: Lake, version: str) -> list[Row]:
    return list(lake.rows(f"SELECT * FROM {TABLE} WHERE version = ? ORDER BY line, key, reason", [version]))


def _about(rows: Sequence[Row]) -> Row:
    return next((row for row in rows if row["line"] is None), {})


def _in_use(files: Sequence[_File], lake: Lake, forgotten: Collection[str]) -> Imported:
    last = {row["item"]: row["version"] for row in lake.rows("SELECT * FROM current_tables")}
    imported, claims = Imported(), []
    first_of_cell: dict[tuple[str, ...], tuple[str, set[str]]] = {}
    for file in files:
        rows = file.rows or (_stored(lake, last[file.item]) if file.item in last else [])
        rows = [row for row in rows if row["person_id"] not in forgotten]
        imported.account.extend(_account(file, rows, _other_features(file.item, rows, first_of_cell)))
        imported.feature_counts.append(len(_about(rows).get("features", ())))
        imported.versions.extend({"item": file.item, "version": row["version"]} for row in rows[:1])
        claims += [
            {**row, "scan_id": scan_id(*(row[part] for part in SCAN)), "file": file}
            for row in rows
            if row["key"]
        ]
    images = {row["scan_id"] for row in lake.rows("SELECT scan_id FROM scans WHERE image_key IS NOT NULL")}
    for scan, rows in _grouped(claims, ["scan_id"]).items():
        _settle(rows, imported, has_image=scan[0] in images)
    return imported


def _other_features(
    item: str, rows: Sequence[Row], first_of_cell: dict[tuple[str, ...], tuple[str, set[str]]]
) -> str | None:
    """Say if a table will be pooled with an earlier one whose features have other names."""
    names = set(_about(rows).get("features", ()))
    cells = sorted(_grouped([row for row in rows if row["key"]], CELL))
    for other, theirs in [first_of_cell.setdefault(cell, (item, names)) for cell in cells]:
        if names != theirs:
            return f"in only one of this table and {other}: {listing(sorted(names ^ theirs))}"
    return None


def _account(file: _File, rows: Sequence[Row], flag: str | None) -> list[Row]:
    centre = stated_centre(file.source)
    if file.refusal:
        return [refused_file(centre, file.item, file.refusal, held=bool(rows))]
    if not file.rows:
        return [delivery(centre, file.item, "waiting", _CHANGED)]
    about = _about(rows)
    notes = [f"features: {len(about['features'])}", *filter(None, [about["reason"], flag])]
    account = accepted_file(
        file.item, ((row["centre"], row["person_id"]) for row in rows if row["key"]), notes
    )
    for row in rows:
        if row["line"] is not None and row["reason"]:
            item, status = f"{file.item}, row {row['line']}", "accepted" if row["key"] else "refused"
            account.append(delivery(row["centre"] or centre, item, status, row["reason"], row["person_id"]))
    return account


def _grouped(rows: Sequence[Row], columns: Sequence[str]) -> dict[tuple[str, ...], list[Row]]:
    groups: dict[tuple[str, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row[column] for column in columns), []).append(row)
    return groups


def _settle(rows: Sequence[Row], imported: Imported, *, has_image: bool) -> None:
    """Add one scan. Rows that repeat each other count once; rows that contradict each other are refused."""
    scan = {column: rows[0][column] for column in ("scan_id", "person_id", *SCAN)}
    said = {pair for row in rows for pair in json.loads(row["attributes"]).items()}
    attributes = dict(sorted(said))
    if len(attributes) < len(said):
        names = sorted({name for name, text in said if attributes[name] != text})
        imported.account.append(_contradiction(rows, ", ".join(f"'{name}'" for name in names)))
        return
    before = len(imported.vectors)
    for cell, claims in _grouped(rows, CELL).items():
        if len({row["key"] for row in claims}) > 1:
            imported.account.append(_contradiction(claims, "their features"))
        else:
            owner = {"scan_id": scan["scan_id"], "person_id": scan["person_id"], "key": claims[0]["key"]}
            imported.vectors.append({**owner, **dict(zip(CELL, cell, strict=True)), "harmonization": NONE})
    if len(imported.vectors) > before and not has_image:
        scanner = {name.lower(): text for name, text in attributes.items() if name.lower() in SCANNER}
        about = {"modality": rows[0]["file"].source.modality, "attributes": json.dumps(attributes)}
        imported.scans.append(scan | scanner | about)


def _contradiction(rows: Sequence[Row], what: str) -> Row:
    places = [f"{row['file'].item}, row {row['line']}" for row in rows[:10]]
    reason = (
        f"{'; '.join(places)} are all {rows[0]['subject']} but differ in {what}, so none is used; keep one, "
        "or tell them apart with `visit`, `sequence`, `phase` or `region`"
    )
    return delivery(rows[0]["centre"], places[0], "refused", reason, rows[0]["person_id"])
