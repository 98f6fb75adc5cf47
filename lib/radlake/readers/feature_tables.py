"""Reads a wide table of features from PyRadiomics, CaPTk or elsewhere.

A column is a feature only if it has a name from PyRadiomics (`original_glcm_Contrast`), the IBSI
(`cm_contrast_3D_avg`) or CaPTk (`T1_ET_Intensity_Mean`), so an outcome or an accession number never becomes
one. For other names, give `select` or `prefix`; a table with no known name is refused, with the line to add.
Identifiers, labels, PyRadiomics' `diagnostics_*` and anything that the study lists under `columns` are never
features. PyRadiomics' spelling is restored if the case changed or R turned hyphens into points.

`deliveries` names the columns that were left out, and any features that only some of the pooled tables have.
Features are stored in order of name. Rows that repeat count once; rows for one scan and region that differ
are refused. A table whose `harmonization` column says anything but `none` is refused, unless `ignore` lists
that column: features that were harmonized on everyone flatter every score.

Each run hashes a file, and parses it only if the content or its settings are new; a corrected row adds one
vector. Tables are parsed one at a time in the driver, which needs about 1.8 GB for a CSV of 20,000 × 1,130
(430 MB).
"""

import json
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from radlake.errors import Refusal, listing
from radlake.keys import NONE
from radlake.readers.endings import Ending
from radlake.readers.feature_names import common_patterns, is_feature, restored
from radlake.readers.labels import LABELS, Problem
from radlake.readers.subjects import Known, SubjectRows, quoted, read_subjects
from radlake.readers.table_options import EVERY_COLUMN, TableSource
from radlake.readers.tables import fold
from radlake.readers.values import category, fits, is_missing, read_numbers, why_not_a_number

MAX_FEATURES = 20_000

_NEVER_FEATURES = re.compile(r"(^|_)(diagnostics|general_info)[_ ]|^Unnamed: \d+$|^(scan|person)_id$", re.I)


@dataclass(frozen=True)
class FeatureTable:
    """What a feature table says.

    Attributes:
        labels: subject, `LABELS` and person_id, indexed by row number.
        attributes: The declared columns, as text.
        names: The features, sorted, so that tables with another column order agree.
        values: Rows × features, NaN where missing or unreadable.
    """

    labels: pd.DataFrame
    attributes: pd.DataFrame
    names: list[str]
    values: NDArray[np.float64]
    problems: list[Problem]
    repairs: tuple[str, ...]
    ending: Ending


def read_features(
    data: bytes, source: TableSource, known: Known, *, clinical: Collection[str] = ()
) -> FeatureTable:
    """Read the features and the declared columns.

    Args:
        data: The file.
        source: Its entry in the study file.
        clinical: Headers that the study imports as clinical data, which must not become features too.

    Raises:
        Refusal: The table as a whole cannot be used.
    """
    table = read_subjects(
        data,
        source,
        known,
        labels={name: getattr(source, name) for name in LABELS},
        defaults=dict.fromkeys(LABELS, NONE),
    )
    headers = [header for header in table.cells.columns if header not in table.used]
    _refuse_harmonized(table.cells, headers, source)
    candidates, certain = _candidates(headers, source, clinical)
    features, values, problems = _numbers(table, candidates, source, certain=certain)
    if not features:
        raise Refusal("no column holds features; check `prefix`, `select` and `ignore`, and the header row")
    taken = set(features)
    aside = [header for header in headers if header not in taken and not _NEVER_FEATURES.search(header)]
    repairs = [f"not features, so left out: {listing(aside)}"] if aside else []
    if diagnostics := sum("diagnostics" in header.lower() for header in headers):
        repairs.append(f"diagnostics columns set aside: {diagnostics}")
    names = [_name(header, source) for header in features]
    return FeatureTable(
        table.labels,
        table.values,
        names,
        values,
        table.problems + problems,
        (*table.repairs, *repairs),
        table.ending,
    )


def _refuse_harmonized(cells: pd.DataFrame, headers: list[str], source: TableSource) -> None:
    """An export of harmonized rows has learned from every patient, so no fold could hold any of them out."""
    for header in [each for each in headers if fold(each) == "harmonization"]:
        stated = {text.lower() for text in cells[header].to_numpy().ravel()}
        if stated - {"", NONE} and not _fits(header, source.ignore):
            raise Refusal(
                f"its column '{header}' says that the features are harmonized already, which would flatter "
                "every score; deliver the unharmonized rows, or list that column under `ignore`"
            )


def _fits(header: str, patterns: tuple[str, ...]) -> bool:
    return fits(category(header), patterns)


def _candidates(headers: list[str], source: TableSource, clinical: Collection[str]) -> tuple[list[str], bool]:
    """Return the headers of the features, and whether they were chosen by name and not by `prefix` alone."""
    reserved, prefix = set(map(fold, clinical)), source.prefix.lower()
    kept = [
        header
        for header in headers
        if header.lower().startswith(prefix)
        and not _NEVER_FEATURES.search(header)
        and fold(header) not in reserved
        and not _fits(header, source.ignore)
    ]
    named = [
        header for header in kept if (_fits(header, source.select) if source.select else is_feature(header))
    ]
    if kept and not (named or source.select or source.prefix):
        line = json.dumps(common_patterns(kept) or ["<pattern>"], ensure_ascii=False)
        raise Refusal(
            "no column has a feature name of PyRadiomics, the IBSI or CaPTk, and others may be outcomes; "
            f"name the features by adding to its source a line such as `select: {line}`"
        )
    chosen = named if named or source.select else kept
    if len(chosen) > MAX_FEATURES:
        raise Refusal(f"it has {len(chosen):,} features and the limit is {MAX_FEATURES:,}; `select` fewer")
    names = {header: _name(header, source) for header in chosen}
    if repeated := [name for name, count in Counter(names[each] for each in chosen).items() if count > 1]:
        raise Refusal(f"several columns are named {listing(repeated)}; rename them, or list them in `ignore`")
    return sorted(chosen, key=names.__getitem__), bool(named)


def _name(header: str, source: TableSource) -> str:
    return restored(header[len(source.prefix) :] or header)


def _numbers(
    table: SubjectRows, headers: list[str], source: TableSource, *, certain: bool
) -> tuple[list[str], NDArray[np.float64], list[Problem]]:
    """Read the columns, passing over those that are mostly text unless they are `certain` to be features."""
    values = np.empty((len(headers), len(table.cells)))
    codes = source.missing.get(EVERY_COLUMN, ())
    coded = read_numbers(pd.Series(codes, dtype=object), table.notation)[0]
    features: list[str] = []
    faults: dict[int, list[str]] = {}
    for header in headers:
        cells = table.cells[header]
        numbers, unreadable = read_numbers(cells, table.notation)
        if not certain and unreadable.sum() > np.isfinite(numbers).sum():
            continue
        values[len(features)] = np.where(np.isin(numbers, coded), np.nan, numbers)
        features.append(header)
        for row, text in cells[unreadable].items():
            if not is_missing(text, codes):
                faults.setdefault(row, []).append(header)
    problems = [_problem(table, row, columns) for row, columns in faults.items()]
    return features, values[: len(features)].T, problems


def _problem(table: SubjectRows, row: int, columns: list[str]) -> Problem:
    text = table.cells.at[row, columns[0]]
    others = f". Likewise: {listing(columns[1:])}" if columns[1:] else ""
    reason = f"{quoted(text)} in column '{columns[0]}' {why_not_a_number(text)}{others}"
    return Problem(row, reason, table.labels.centre[row], table.labels.person_id[row])
