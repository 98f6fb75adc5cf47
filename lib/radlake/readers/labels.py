"""Finds whom each row of a table is about: the subject, the centre, and labels such as the visit.

Identifiers are text and belong to a centre: `007` is not `7`, and `P1` at one centre is not `P1` at another.
With `centre: any`, each row goes to the centre that has scans of its subject, and the sheet is refused if any
identifier occurs at two centres.

Centres that differ only in case, spacing or Unicode form are one centre, in images, tables and sheets alike.
It keeps the spelling that the lake already holds, else the study file's, else the commonest in its first
delivery. The same goes for the visits, sequences and regions in a table.
"""

import re
import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Self

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from radlake.errors import Refusal, listing
from radlake.keys import NONE, person_ids
from radlake.readers.centres import centre_spellings, is_forgotten, settled_centres
from radlake.readers.table_options import ANY_CENTRE, FromColumn, Label

LABELS = ("centre", "visit", "sequence", "phase", "region", "normalization", "discretization")


@dataclass(frozen=True)
class Problem:
    """Something refused in one row. Only a problem with a `person_id` may quote a cell."""

    row: int
    reason: str
    centre: str | None = None
    person_id: str | None = None


@dataclass(frozen=True)
class People:
    """What a lake knows about people.

    Attributes:
        spellings: For each of `LABELS`, the spellings that are settled.
        forgotten: The person_id of everyone who must stay out.
        centre_of: For `centre: any`, the centre of each subject who has a scan, indexed by subject.
    """

    spellings: Mapping[str, Collection[str]] = field(default_factory=dict)
    forgotten: Collection[str] = ()
    centre_of: pd.Series | None = None

    def knowing(self, *tables: pa.Table) -> Self:
        """Add the spellings of the labels in these tables, unless another spelling is settled."""
        spellings = {}
        for name in LABELS:
            found = [
                pc.unique(rows[name]).drop_null().to_pylist() for rows in tables if name in rows.column_names
            ]
            spellings[name] = set(settled_centres(self.spellings.get(name, ()), chain(*found)))
        return replace(self, spellings=spellings)


def read_labels(
    cells: pd.DataFrame,
    identifiers: pd.Series,
    sources: Mapping[str, Label],
    pattern: str | None,
    people: People,
) -> tuple[pd.DataFrame, list[Problem], list[str]]:
    """Label the rows that can be placed.

    Args:
        cells: The table.
        identifiers: Its column of subjects.
        sources: Where each label comes from.
        pattern: The table's `subject_pattern`.

    Returns:
        The columns subject, each label and person_id; the rows that are refused; and notes on the rest.

    Raises:
        Refusal: No row can be placed.
    """
    if sources["centre"] is None:
        raise Refusal(
            "the study has no single centre that it could belong to; set `centre`, or add that column. "
            "If no two centres share an identifier, `centre: any` will do"
        )
    rows = pd.DataFrame({"subject": _composed(identifiers)})
    faults = pd.Series("it has no subject; fill it in, or delete the row", rows.index).where(
        rows.subject == ""
    )
    for name, source in sources.items():
        rows[name] = _label(cells, rows["subject"], source)
        faults = faults.mask(
            faults.isna() & rows[name].isna(), f"the pattern finds no {name}; correct either"
        )
    faults = faults.mask(
        faults.isna() & (rows.centre == ""), "it has no centre; fill it in, or delete the row"
    )
    if pattern:
        parts = _groups(rows["subject"], pattern).rename(columns={0: "subject"})
        unmatched = faults.isna() & parts["subject"].isna()
        faults = faults.mask(unmatched, "its subject does not match subject_pattern; correct either")
        rows.update(parts)
    problems = [Problem(row, reason) for row, reason in faults.dropna().items()]
    if len(problems) == len(rows):
        raise Refusal(f"no row can be used. In row {problems[0].row}, {problems[0].reason}")
    rows, notes = rows[faults.isna()], []
    if sources["centre"] == ANY_CENTRE and people.centre_of is not None:
        rows = rows.assign(centre=rows["subject"].map(people.centre_of))
        if waiting := rows["centre"].isna().sum():
            notes.append(f"rows that wait for a scan to show their centre: {waiting}")
    return _identified(rows.dropna(subset="centre"), people, notes), problems, notes


def _identified(rows: pd.DataFrame, people: People, notes: list[str]) -> pd.DataFrame:
    """Give each label one spelling, leave out the forgotten and add person_id."""
    rows, written = rows.copy(), rows["centre"]
    for label in rows.columns.intersection(LABELS):
        spellings = centre_spellings(rows[label].tolist(), people.spellings.get(label, ()))
        if changed := sorted(f"'{name}' as '{to}'" for name, to in spellings.items() if name != to):
            rows[label] = rows[label].map(spellings)
            notes.append(f"{label} read: {listing(changed)}")
    stored = rows["centre"]
    ids = pd.Series(person_ids(stored.tolist(), rows["subject"].tolist()), rows.index, object)
    gone = ids.isin(people.forgotten)
    for row in rows.index[stored != written] if people.forgotten else ():
        gone[row] = is_forgotten(written[row], stored[row], rows["subject"][row], people.forgotten)
    rows = rows.assign(person_id=ids)[~gone].astype(object)
    return rows.mask(rows == "", NONE)


def _label(cells: pd.DataFrame, identifiers: pd.Series, source: Label) -> pd.Series | str | None:
    """Return each row's label: "" where its cell is blank, and NaN where a pattern does not match."""
    if not isinstance(source, FromColumn):
        return source and unicodedata.normalize("NFC", source)
    texts = _composed(cells[source.column]) if source.column else identifiers
    return _groups(texts, source.pattern).iloc[:, 0] if source.pattern else texts


def _groups(texts: pd.Series, pattern: str) -> pd.DataFrame:
    """Return a pattern's named groups, or else its first group as column 0; NaN where one is empty."""
    found, names = texts.str.extract(pattern), list(re.compile(pattern).groupindex)
    found = found[names] if names else found[[0]]
    return found.mask(found == "")


def _composed(cells: pd.Series) -> pd.Series:
    places, texts = pd.factorize(cells)
    return pd.Series(texts.astype(object).str.normalize("NFC").to_numpy()[places], cells.index, object)
