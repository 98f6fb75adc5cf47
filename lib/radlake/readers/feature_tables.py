"""Reads a wide table of features from PyRadiomics, CaPTk or elsewhere."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from radlake.errors import Refusal, listing
from radlake.features.names import FEATURES
from radlake.keys import NONE
from radlake.readers.source_options import matches
from radlake.readers.subjects import Problem, SubjectRows, quoted, read_subjects
from radlake.readers.table_options import EVERY_COLUMN, Kind, TableSource
from radlake.readers.tables import fold
from radlake.readers.values import is_missing, read_numbers, why_not_a_number

LABELS = ("centre", "visit", "sequence", "phase", "region", "normalization", "discretization")
MAX_FEATURES = 20_000

_NEVER_FEATURES = re.compile(r"(^|_)(diagnostics|general_info)[_ ]|^Unnamed: \d+$|^(scan|person)_id$", re.I)
_CLINICAL_HEADERS = re.compile(
    r"index|row|id|mrn|(patient|subject|case)(id|number|name)?|label|class|target|outcome|group|y|age|sex|gender"
    r"|dob|.*birth.*|.*date|grade|stage|event|status|dead|death|censored|time|days|months|os|pfs|.*survival.*"
    r"|center|site|batch|scanner|fold"
)
"""Numeric columns that would leak an outcome or a personal detail if they were taken for features."""
_PYRADIOMICS = re.compile(
    r"(?:^|_)(original|wavelet[^_]*|log[-.]sigma[^_]*|square|squareroot|logarithm|exponential|gradient|lbp[^_]*)"
    rf"_({'|'.join(FEATURES)})_(\w+)",
    re.I,
)
_SPELLINGS = {
    f"{family}_{name}".lower(): f"{family}_{name}" for family in FEATURES for name in FEATURES[family]
}


@dataclass(frozen=True)
class FeatureTable:
    """What a feature table says.

    Attributes:
        labels: person_id, subject and `LABELS`, indexed by row number.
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


def read_features(
    data: bytes,
    source: TableSource,
    *,
    kinds: Mapping[str, Kind] | None = None,
    clinical: Collection[str] = (),
    forgotten: Collection[str] = (),
) -> FeatureTable:
    """Read the features and the declared columns.

    Args:
        data: The file.
        source: Its entry in the study file.
        kinds: The declared types of columns; the others are inferred.
        clinical: Headers that the study imports as clinical data, which must not become features too.
        forgotten: People to leave out.

    Raises:
        Refusal: The table as a whole cannot be used.
    """
    table = read_subjects(
        data,
        source,
        labels={name: getattr(source, name) for name in LABELS},
        defaults=dict.fromkeys(LABELS, NONE),
        kinds=kinds or {},
        forgotten=forgotten,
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
        table.labels, table.values, names, values, table.problems + problems, (*table.repairs, *repairs)
    )


def _refuse_harmonized(cells: pd.DataFrame, headers: list[str], source: TableSource) -> None:
    """An export of harmonized rows has learned from every patient, so no fold could hold any of them out."""
    for header in [each for each in headers if fold(each) == "harmonization"]:
        stated = {text.lower() for text in cells[header].to_numpy().ravel()}
        if stated - {"", NONE} and not matches(header, source.ignore):
            raise Refusal(
                f"its column '{header}' says that the features are harmonized already, which would flatter "
                "every score; deliver the unharmonized rows, or list that column under `ignore`"
            )


def _candidates(headers: list[str], source: TableSource, clinical: Collection[str]) -> tuple[list[str], bool]:
    """Return the headers that may be features, and whether their names alone show that they are."""
    reserved, prefix = set(map(fold, clinical)), source.prefix.lower()
    kept = [
        header
        for header in headers
        if header.lower().startswith(prefix)
        and not _NEVER_FEATURES.search(header)
        and fold(header) not in reserved
        and not matches(header, source.ignore)
    ]
    if source.select:
        named = kept = [header for header in kept if matches(header, source.select)]
    else:
        named = [header for header in kept if _PYRADIOMICS.search(header)]
    chosen = named or [header for header in kept if not _CLINICAL_HEADERS.fullmatch(fold(header))]
    if len(chosen) > MAX_FEATURES:
        raise Refusal(f"it has {len(chosen):,} features and the limit is {MAX_FEATURES:,}; `select` fewer")
    names = {header: _name(header, source) for header in chosen}
    if repeated := [name for name, count in Counter(names[each] for each in chosen).items() if count > 1]:
        raise Refusal(f"several columns are named {listing(repeated)}; rename them, or list them in `ignore`")
    return sorted(chosen, key=names.__getitem__), bool(named)


def _name(header: str, source: TableSource) -> str:
    """Strip the prefix, and restore a PyRadiomics name that changed case or whose hyphens R made points."""
    name = header[len(source.prefix) :] or header
    match = _PYRADIOMICS.fullmatch(name)
    if not match or not (feature := _SPELLINGS.get(f"{match[2]}_{match[3]}".lower())):
        return name
    image = re.sub(r"(?<=-)([hl]+|[23]d)\b", lambda part: part[0].upper(), match[1].lower().replace(".", "-"))
    return f"{image}_{feature}"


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
