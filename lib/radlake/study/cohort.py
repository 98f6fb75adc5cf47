"""The cohort: one row per scan, with everything known about it apart from its features."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from radlake.errors import StudyError, suggestion
from radlake.keys import NONE
from radlake.models.kinds.survival import Survival
from radlake.models.outcome_options import Duration, EventColumn
from radlake.readers.centres import centre_key
from radlake.readers.kinds import Hint
from radlake.readers.table_options import IDENTITY
from radlake.readers.values import as_text, fits, without_missing
from radlake.readers.variables import derive, typed
from radlake.study.study import Study

Spellings = Mapping[str, Collection[str]]
"""The levels of each batch and protected variable, as the frozen harmonizations spell them."""


@dataclass(frozen=True)
class CohortSteps:
    """The cohort and the steps to it. All but `table` are indexed by the scan's place in order of scan_id.

    Attributes:
        stated: Each clinical column and attribute as text, without its missing values.
        given: Every scan, with those columns in their types.
        derived: The same with the study's `variables`, and with spellings merged.
        table: The scans that `cohort` keeps, indexed by scan_id.
    """

    stated: list[pd.Series]
    given: pd.DataFrame
    derived: pd.DataFrame
    table: pd.DataFrame


def build_cohort(study: Study, scans: pa.Table, clinical: pa.Table, frozen: Spellings) -> CohortSteps:
    """Give each scan its subject's clinical values and its own attributes; rows are never multiplied.

    Args:
        scans: Rows of `scans`.
        clinical: The clinical values in use, with person_id, visit, name and value.
    """
    scans = scans.sort_by("scan_id")
    columns = {
        name: _column(scans[name]) for name in scans.column_names if name not in ("attributes", "stage")
    }
    stated, kinds = list(_stated(study, scans, columns, clinical)), declared_kinds(study)
    for text in stated:
        kind = kinds.get(str(text.name))
        parts = [own for _, own in text.groupby(columns["centre"])] if kind == "date" else []
        columns[str(text.name)] = pd.concat([typed(part, kind) for part in parts or [text]])
    given = pd.DataFrame(columns, index=pd.RangeIndex(len(scans)))
    derived = _with_variables(study, given, frozen)
    return CohortSteps(stated, given, derived, _selected(study, derived).set_index("scan_id"))


def declared_kinds(study: Study) -> dict[str, Hint]:
    """Return the column types that the study file states or implies."""
    kinds: dict[str, Hint] = {}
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
    for name in (*study.harmonization.batch, *(each.cohorts for each in study.experiments if each.cohorts)):
        kinds.setdefault(name, "labels")
    return kinds


def survival_outcomes(study: Study) -> list[tuple[str, Duration, EventColumn]]:
    """Return the name, time and event of each survival experiment."""
    return [(each.name, each.time, each.event) for each in study.experiments if isinstance(each, Survival)]


def exclusions(study: Study, table: pd.DataFrame) -> list[list[int]]:
    """For each entry of `cohort.exclude`, return the places of the rows that it names."""
    if not study.cohort.exclude:
        return []
    centres = table["centre"].map({centre: centre_key(centre) for centre in table["centre"].unique()})
    short, full = pd.Index(table["subject"]), pd.Index(centres.astype(object) + "/" + table["subject"])
    found = []
    for entry in study.cohort.exclude:
        splits = [centre_key(entry[:at]) + entry[at:] for at, letter in enumerate(entry) if letter == "/"]
        places = [*short.get_indexer_for([entry]), *full.get_indexer_for(splits)]
        found.append([place for place in places if place >= 0])
    return found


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


def _column(values: pa.ChunkedArray) -> pd.Series:
    if values.null_count == len(values):
        return pd.Series(np.full(len(values), np.nan), dtype=object if values.type == pa.string() else float)
    column: pd.Series = values.to_pandas()
    return column.where(np.asarray(values.is_valid()), np.nan) if values.null_count else column


def _stated(
    study: Study, scans: pa.Table, headers: Mapping[str, pd.Series], clinical: pa.Table
) -> Iterator[pd.Series]:
    """Yield each column, taking a scan's value from its attributes, else a sheet, else its headers."""
    places, texts = pd.factorize(scans["attributes"].fill_null("{}").to_pandas())
    attributes = pd.DataFrame(list(map(json.loads, texts)), dtype=object).take(places).reset_index(drop=True)
    own = [name for name in attributes if name not in IDENTITY]
    for name, text in _clinical_columns(scans, clinical, dict.fromkeys([*study.imported_columns(), *own])):
        if name in attributes:
            text = without_missing(as_text(attributes[name])).combine_first(text)
        if name in headers:
            text = text.combine_first(without_missing(as_text(headers[name])))
        yield text.astype(object).rename(name)


def _clinical_columns(
    scans: pa.Table, clinical: pa.Table, names: Iterable[str]
) -> Iterator[tuple[str, pd.Series]]:
    """Give each scan the value for its visit, else its person's. Values that sheets dispute are left out."""
    clinical = clinical.filter(pc.is_valid(clinical["value"]))
    keys = [_who(scans, scans["visit"]), _who(scans, NONE), _who(clinical, clinical["visit"])]
    numbered, visits = _numbered(
        pa.chunked_array([chunk for key in keys for chunk in key.chunks], pa.string())
    )
    of_visit, of_person, of_value = np.split(numbered, [len(scans), 2 * len(scans)])
    values, texts = _numbered(clinical["value"])
    spelled = texts.to_numpy(zero_copy_only=False)
    for name in names:
        own = np.asarray(pc.equal(clinical["name"], name), bool)
        said = np.full(len(visits), -1)
        said[of_value[own]] = values[own]
        said[of_value[own][said[of_value[own]] != values[own]]] = -1
        found = np.where(said[of_visit] >= 0, said[of_visit], said[of_person])
        yield name, pd.Series(spelled[found[found >= 0]], np.flatnonzero(found >= 0), object)


def _numbered(texts: pa.ChunkedArray) -> tuple[NDArray[np.int32], pa.Array]:
    """Return each text's place among the different ones, and those."""
    encoded = texts.combine_chunks().dictionary_encode()
    return np.asarray(encoded.indices), encoded.dictionary


def _who(rows: pa.Table, visit: pa.ChunkedArray | str) -> pa.ChunkedArray:
    return pc.binary_join_element_wise(rows["person_id"], visit, "/")


def _with_variables(study: Study, table: pd.DataFrame, frozen: Spellings) -> pd.DataFrame:
    """Add the study's `variables`, in order, so one may build on another, and merge spellings."""
    table = table.copy(deep=False)
    for name, variable in study.variables.items():
        if name in IDENTITY:
            raise StudyError(f"variables.{name}: that name identifies a scan; give the variable another")
        table[name] = derive(variable, column_of(table, variable.source or name, f"variables.{name}"))
    exact = {*IDENTITY, "image_key", "image_digest"}
    exact |= {name for name, variable in study.variables.items() if variable.keep_case}
    for name in table.select_dtypes(object).columns.difference(list(exact)):
        merged = _merged(sorted(pd.Series(table[name].unique()).dropna()), sorted(frozen.get(name, ())))
        if any(spelling != level for spelling, level in merged.items()):
            table[name] = table[name].map(merged)
    return table


def _merged(spellings: list[str], frozen: list[str]) -> dict[str, str]:
    """Map spellings that differ in case to the first of them.

    A frozen level wins, so that no delivery renames it, even where the fit took the code 02 for the number 2.
    """
    first = {spelling.casefold(): spelling for spelling in reversed([*frozen, *spellings])}
    padded = {each: each.lstrip("0") or "0" for each in spellings if each.isdigit() and each not in frozen}
    return {
        each: padded[each] if padded.get(each) in frozen else first[each.casefold()] for each in spellings
    }


def _selected(study: Study, table: pd.DataFrame) -> pd.DataFrame:
    """Apply `cohort.exclude` and `cohort.where`."""
    kept = pd.Series(True, table.index)
    kept.iloc[[place for places in exclusions(study, table) for place in places]] = False
    for name, patterns in study.cohort.where.items():
        text = as_text(column_of(table, name, "cohort.where"))
        wanted = [value for value in text.unique() if fits(value, patterns)]
        kept &= text.isin(wanted).reindex(table.index, fill_value=False)
    return table[kept]
