"""Reads a clinical sheet into one value per subject, visit and imported column."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from radlake.keys import NONE
from radlake.readers.endings import Ending
from radlake.readers.labels import Problem
from radlake.readers.subjects import Known, SubjectRows, read_subjects
from radlake.readers.table_options import DAYS_PER, Sheet
from radlake.readers.values import as_text

WHO = ["person_id", "centre", "subject", "visit"]
VALUES = pa.schema([*((name, pa.string()) for name in (*WHO, "name", "value")), ("number", pa.float64())])


@dataclass(frozen=True)
class ClinicalSheet:
    """What a sheet says.

    Attributes:
        values: One row per subject, visit and column, with the columns of `VALUES`.
        centre_assumed: Neither the entry nor a column states a centre, so the default was taken.
    """

    values: pa.Table
    problems: list[Problem]
    repairs: tuple[str, ...]
    ending: Ending
    centre_assumed: bool


def read_sheet(data: bytes, sheet: Sheet, known: Known, *, centre: str | None = None) -> ClinicalSheet:
    """Read the declared columns. Repeated rows are merged, or all refused if they contradict each other.

    Args:
        data: The file.
        sheet: Its entry in the study file.
        centre: The centre, when neither the entry nor a column states one.

    Raises:
        Refusal: The sheet as a whole cannot be used.
    """
    table = read_subjects(
        data,
        sheet,
        replace(known, kinds={**known.kinds, **dict.fromkeys(sheet.units, "numeric")}),
        labels={"centre": sheet.centre, "visit": sheet.visit or NONE},
        defaults={"centre": centre} if centre else {},
    )
    rows, problems, merged = _one_row_each(table, sheet)
    who = [pa.array(table.labels[name][rows.index], pa.string()) for name in WHO]
    parts = []
    for name, kind in table.kinds.items():
        texts, numbers = rows[name], pd.Series(np.nan, rows.index)
        if kind == "numeric":
            numbers = texts.astype(float) * DAYS_PER[sheet.units.get(name, "days")]
            texts = as_text(numbers).reindex(rows.index) if name in sheet.units else texts
        said = [pa.array(texts, pa.string(), from_pandas=True), pa.array(numbers, from_pandas=True)]
        parts.append(pa.table([*who, pa.repeat(name, len(rows)), *said], schema=VALUES))
    repairs = [f"repeated rows merged: {merged}"] if merged else []
    repairs += [
        f"'{name}' converted from {unit} to days" for name, unit in sheet.units.items() if unit != "days"
    ]
    assumed = not (sheet.centre or "centre" in table.cells)
    return ClinicalSheet(
        pa.concat_tables(parts), table.problems + problems, (*table.repairs, *repairs), table.ending, assumed
    )


def _one_row_each(table: SubjectRows, sheet: Sheet) -> tuple[pd.DataFrame, list[Problem], int]:
    """Return each visit's values under its first row's number, the contradictions, and the rows merged."""
    repeated = table.labels[table.labels.duplicated(["person_id", "visit"], keep=False)]
    if repeated.empty:
        return table.values, [], 0
    first = repeated.index.to_series().groupby([repeated["person_id"], repeated["visit"]]).transform("min")
    groups = table.values.loc[repeated.index].groupby(first)
    differs = groups.nunique() > 1
    disputed, problems = differs.any(axis="columns"), []
    for row in differs.index[disputed]:
        who, numbers = repeated.loc[row], ", ".join(map(str, groups.groups[row][:10]))
        headers = ", ".join(f"'{sheet.columns[name]}'" for name in differs.columns[differs.loc[row]])
        reason = (
            f"rows {numbers} are all {who['subject']} but differ in {headers}, so none is used; "
            "keep one, or set `visit`"
        )
        problems.append(Problem(row, reason, who["centre"], who["person_id"]))
    rows = pd.concat([table.values.drop(repeated.index), groups.first()[~disputed]]).sort_index()
    return rows, problems, int((groups.size()[~disputed] - 1).sum())
