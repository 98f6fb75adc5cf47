"""Reads a study's clinical sheets, holding the last accepted version of any that cannot be read."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from radlake.errors import Refusal
from radlake.ingest.sheets.account import accepted_file, delivery, item_names, refused_file, stated_centre
from radlake.lake.reader import Lake
from radlake.lake.writer import Row
from radlake.readers.clinical import ONLY_CENTRE, read_sheet
from radlake.readers.tables import read_file
from radlake.stages.cohort import declared_kinds
from radlake.study.study import Study

TABLE = "clinical_history"
CONTENT = ("person_id", "centre", "subject", "visit", "name", "value", "number", "sheet")


@dataclass(frozen=True)
class Sheets:
    """The values in use, as rows of `CONTENT`, and the rows for `deliveries`."""

    values: list[Row] = field(default_factory=list)
    account: list[Row] = field(default_factory=list)


def read_sheets(
    study: Study, lake: Lake, scans: Sequence[Row], forgotten: Collection[str], *, stand_in: str | None = None
) -> Sheets:
    """Read every sheet of the study; `stand_in` is their centre while the study shows none at all."""
    centres = {scan["centre"] for scan in scans}
    centres |= {source.centre for source in study.sources if isinstance(source.centre, str)}
    only_centre = next(iter(centres), stand_in) if len(centres) <= 1 else None
    sheets, kinds = Sheets(), declared_kinds(study)
    for item, sheet in zip(item_names(study.clinical), study.clinical, strict=True):
        centre = stated_centre(sheet) or only_centre
        try:
            read = read_sheet(read_file(sheet.path), sheet, centre=centre, kinds=kinds, forgotten=forgotten)
        except Refusal as refusal:
            held, note = _held(lake, item, centre, forgotten)
            sheets.values.extend(row for row in held if row["name"] in sheet.columns)
            sheets.account.append(refused_file(centre, item, f"{refusal}{note}", held=bool(held)))
            continue
        sheets.values.extend({**row, "sheet": item} for row in read.values)
        people = ((row["centre"], row["person_id"]) for row in read.values)
        sheets.account.extend(accepted_file(item, people, read.repairs))
        sheets.account.extend(
            delivery(each.centre or centre, f"{item}, row {each.row}", "refused", each.reason, each.person_id)
            for each in read.problems
        )
    return sheets


def _held(lake: Lake, item: str, centre: str | None, forgotten: Collection[str]) -> tuple[list[Row], str]:
    """Return a sheet's last accepted values, unless today's centres would refuse that version too.

    The text goes into the refusal, where the next run finds it again.
    """
    query = f"SELECT {', '.join(CONTENT)} FROM {TABLE} WHERE sheet = ? AND replaced IS NULL"
    held: list[Row] = [row for row in lake.rows(query, [item]) if row["person_id"] not in forgotten]
    if not lake.rows("FROM deliveries WHERE item = ? AND contains(reason, ?)", [item, ONLY_CENTRE]):
        return held, ""
    return (held, f". It was {ONLY_CENTRE}") if {row["centre"] for row in held} == {centre} else ([], "")


def history(lake: Lake, values: Sequence[Row]) -> list[Row]:
    """Return the table's next rows: values that changed are closed, and their successors added.

    A result logs the Delta version that it read, so these rows tell its inputs even after old versions
    are vacuumed.
    """
    version = lake.versions([TABLE]).get(TABLE, 0) + 1
    wanted = {tuple(row[column] for column in CONTENT): row for row in values}
    rows: list[Row] = []
    for row in lake.rows(f"SELECT * FROM {TABLE}"):
        gone = row["replaced"] is None and not wanted.pop(tuple(row[column] for column in CONTENT), None)
        rows.append({**row, "replaced": version} if gone else row)
    return rows + [{**row, "added": version} for row in wanted.values()]
