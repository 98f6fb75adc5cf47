"""Reads a clinical sheet into one value per subject, visit and declared column."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from radlake.keys import NONE
from radlake.readers.subjects import Problem, read_subjects
from radlake.readers.table_options import DAYS_PER, Kind, Sheet
from radlake.readers.values import number_text

ONLY_CENTRE = "taken to be from the study's only centre"
"""The next run looks for these words in `deliveries`: such a version is not held among several centres."""


@dataclass(frozen=True)
class ClinicalSheet:
    """What a sheet says.

    Attributes:
        values: Rows of person_id, centre, subject, visit, name, value and number.
    """

    values: list[dict[str, Any]]
    problems: list[Problem]
    repairs: tuple[str, ...]


def read_sheet(
    data: bytes,
    sheet: Sheet,
    *,
    centre: str | None = None,
    kinds: Mapping[str, Kind] | None = None,
    forgotten: Collection[str] = (),
) -> ClinicalSheet:
    """Read the declared columns. Repeated rows are merged, or all refused if they contradict each other.

    Args:
        data: The file.
        sheet: Its entry in the study file.
        centre: The centre, when neither the entry nor a column states one.
        kinds: The declared types of columns; the others are inferred.
        forgotten: People to leave out.

    Raises:
        Refusal: The sheet as a whole cannot be used.
    """
    table = read_subjects(
        data,
        sheet,
        labels={"centre": sheet.centre, "visit": sheet.visit or NONE},
        defaults={"centre": centre} if centre else {},
        kinds={**(kinds or {}), **dict.fromkeys(sheet.units, "numeric")},
        forgotten=forgotten,
    )
    labels, cells = table.labels.to_dict("index"), table.values.to_dict("index")
    groups: dict[tuple[str, str], list[int]] = {}
    for row, label in labels.items():
        groups.setdefault((label["person_id"], label["visit"]), []).append(row)
    values, problems, merged = [], list(table.problems), 0
    for rows in groups.values():
        who = labels[rows[0]]
        said = {name: {cells[row][name] for row in rows} - {None} for name in sheet.columns}
        if disputed := [f"'{sheet.columns[name]}'" for name, texts in said.items() if len(texts) > 1]:
            reason = (
                f"rows {', '.join(map(str, rows[:10]))} are all {who['subject']} but differ in "
                f"{', '.join(disputed)}, so none is used; keep one, or set `visit`"
            )
            problems.append(Problem(rows[0], reason, who["centre"], who["person_id"]))
            continue
        merged += len(rows) - 1
        for name, texts in said.items():
            value = _value(
                next(iter(texts), None), table.kinds[name], DAYS_PER[sheet.units.get(name, "days")]
            )
            values.append({**who, "name": name, **value})
    repairs = [] if sheet.centre or "centre" in table.cells else [ONLY_CENTRE]
    repairs += [f"repeated rows merged: {merged}"] if merged else []
    repairs += [
        f"'{name}' converted from {unit} to days" for name, unit in sheet.units.items() if unit != "days"
    ]
    return ClinicalSheet(values, problems, (*table.repairs, *repairs))


def _value(text: str | None, kind: Kind, scale: float) -> dict[str, str | float | None]:
    if text is None or kind != "numeric":
        return {"value": text, "number": None}
    return {"value": number_text(float(text) * scale), "number": float(text) * scale}
