"""The cohort: one row per scan, with everything known about it apart from its features."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

import numpy as np
import pandas as pd

from radlake.errors import StudyError, suggestion
from radlake.keys import NONE
from radlake.lake.reader import Lake
from radlake.models.outcome_options import Duration, EventColumn
from radlake.readers.source_options import matches
from radlake.readers.table_options import IDENTITY, Kind
from radlake.readers.values import as_text, category, without_missing
from radlake.readers.variables import derive, typed
from radlake.study.study import Study

_BOOKKEEPING = ["attributes", "stage"]
_FROZEN = """
SELECT details FROM fits SEMI JOIN (FROM frozen_fits WHERE stage = 'harmonize') USING (key)
WHERE details IS NOT NULL
"""

Spellings = Mapping[str, Collection[str]]


def cohort_table(study: Study, lake: Lake) -> pd.DataFrame:
    """Return the scans that `cohort` keeps, indexed by scan_id and sorted by it.

    The columns are those of `scans`, the declared clinical columns, the other columns of manifests and
    feature tables, and `variables`; of two with one name, the later wins wherever it has a value. Numeric
    columns are float and all others are text, dates as 2024-01-31. Missing is NaN.
    """
    given = joined(study, lake.sql("SELECT * FROM scans"), lake.sql("SELECT * FROM clinical"))
    return selected(study, with_variables(study, given, frozen_spellings(lake)))


def frozen_spellings(lake: Lake) -> Spellings:
    """Return the levels of each batch and protected variable, as the frozen harmonizations spell them."""
    spellings: dict[str, set[str]] = defaultdict(set)
    for row in lake.rows(_FROZEN):
        for name, levels in json.loads(row["details"])["spellings"].items():
            spellings[name].update(levels)
    return spellings


def declared_kinds(study: Study) -> dict[str, Kind]:
    """Return the column types that the study file states or implies."""
    kinds: dict[str, Kind] = {}
    for _, time, event in survival_outcomes(study):
        kinds |= dict.fromkeys(time.names(), "date" if time.start else "numeric")
        kinds |= {event.column: "categorical"} if event.map else {}
    for name, variable in study.variables.items():
        if variable.map or variable.groups:
            kinds[variable.source or name] = "categorical" if variable.map else "numeric"
    for name, variable in study.variables.items():
        if variable.type and not (variable.map or variable.groups):
            kinds.setdefault(variable.source or name, variable.type)
            kinds[name] = variable.type
    return kinds


def survival_outcomes(study: Study) -> list[tuple[str, Duration, EventColumn]]:
    """Return the name, time and event of each survival experiment."""
    return [(each.name, each.time, each.event) for each in study.experiments if each.kind == "survival"]


def joined(study: Study, scans: pd.DataFrame, clinical: pd.DataFrame) -> pd.DataFrame:
    """Give each scan its subject's clinical values and its own attributes; rows are never multiplied."""
    table = scans.set_index("scan_id").sort_index().drop(columns=_BOOKKEEPING)
    kinds = declared_kinds(study)
    columns = {}
    for text in stated(study, scans, clinical):
        kind = kinds.get(str(text.name))
        parts = [own for _, own in text.groupby(table["centre"])] if kind == "date" else []
        columns[text.name] = pd.concat([typed(part, kind) for part in parts or [text]])
    return pd.DataFrame(dict(table.where(table.notna(), np.nan).items()) | columns, index=table.index)


def stated(study: Study, scans: pd.DataFrame, clinical: pd.DataFrame) -> Iterator[pd.Series]:
    """Yield each clinical column and attribute as text, by scan_id, without its missing values."""
    scans = scans.set_index("scan_id").sort_index()
    table = scans.drop(columns=_BOOKKEEPING)
    wide = clinical.pivot(index=["person_id", "visit"], columns="name", values="value")
    attributes: list[dict[str, str]] = [
        json.loads(text) if isinstance(text, str) else {} for text in scans["attributes"]
    ]
    layers = [
        wide.reindex(pd.MultiIndex.from_arrays([scans["person_id"], [NONE] * len(scans)])),
        wide.reindex(pd.MultiIndex.from_frame(scans[["person_id", "visit"]])),
        pd.DataFrame(attributes, dtype=object),
    ]
    declared = study.imported_columns()
    for name in dict.fromkeys([*declared, *(name for name in layers[-1] if name not in IDENTITY)]):
        known = [table[name]] if name in table else []
        known += [layer[name].set_axis(table.index) for layer in layers if name in layer]
        text = pd.concat([pd.Series(dtype=object), *(without_missing(as_text(column)) for column in known)])
        yield text[~text.index.duplicated(keep="last")].rename(name)


def with_variables(study: Study, table: pd.DataFrame, frozen: Spellings) -> pd.DataFrame:
    """Add the study's `variables`, in order, so one may build on another, and merge spellings by case.

    A `frozen` spelling wins, so that a later delivery cannot rename a level that a fit knows.
    """
    table = table.copy()
    for name, variable in study.variables.items():
        if name in IDENTITY:
            raise StudyError(f"variables.{name}: that name identifies a scan; give the variable another")
        table[name] = derive(variable, column_of(table, variable.source or name, f"variables.{name}"))
    exact = {*IDENTITY, *(name for name, variable in study.variables.items() if variable.keep_case)}
    for name in table.select_dtypes(object).columns.difference(list(exact)):
        spellings = list(
            dict.fromkeys([*sorted(frozen.get(name, ())), *sorted(table[name].dropna().unique())])
        )
        first = {spelling.casefold(): spelling for spelling in reversed(spellings)}
        if len(first) < len(spellings):
            table[name] = table[name].map({each: first[each.casefold()] for each in spellings})
    return table


def selected(study: Study, table: pd.DataFrame) -> pd.DataFrame:
    """Apply `cohort.exclude` and `cohort.where`."""
    kept = ~names_of(table).isin(study.cohort.exclude).any(axis="columns")
    for name, patterns in study.cohort.where.items():
        text = as_text(column_of(table, name, "cohort.where"))
        wanted = [value for value in text.unique() if matches(value, tuple(map(category, patterns)))]
        kept &= text.isin(wanted).reindex(table.index, fill_value=False)
    return table[kept]


def names_of(table: pd.DataFrame) -> pd.DataFrame:
    """Return the two ways in which `cohort.exclude` may name each row's subject."""
    return pd.DataFrame({"short": table["subject"], "full": table["centre"] + "/" + table["subject"]})


def column_of(table: pd.DataFrame, name: str, key: str) -> pd.Series:
    """Return the column that a key of the study file names."""
    if name in table.columns:
        return table[name]
    if table.empty:  # A manifest's columns are unknown until it has been read.
        return pd.Series(index=table.index, dtype=object)
    raise StudyError(
        f"{key}: there is no column '{name}'; {suggestion(name, table.columns)} "
        "(A sheet's column must be listed under its `columns`.)"
    )
