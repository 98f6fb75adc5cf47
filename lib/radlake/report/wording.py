"""How the report names methods, places and metrics, and writes numbers."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from radlake.keys import NONE
from radlake.models.options import UNSEEN
from radlake.report.facts import METHOD, PLACE

Row = Mapping[Any, Any]

AS_PUBLISHED = "as-published"
OUTCOME_KINDS = ("survival", "classification")
NO_EXPERIMENT = "batch-effects"
"""The kind of the recommendation for a sequence that no experiment ranks."""
MISSING = "–"

_METRICS = {
    "c_index": "C-index",
    "auc": "AUC",
    "balanced_accuracy": "Balanced accuracy",
    "share_similar": "Share of features alike",
    "mse": "MSE",
    "brier": "Brier score",
    "deviance": "Deviance",
    "calibration_offset": "Calibration offset",
    "calibration_slope": "Calibration slope",
    "logrank_p": "Log-rank p of the risk groups",
}


def metric_name(metric: str) -> str:
    """Spell out a metric."""
    plain = metric.removesuffix(UNSEEN)
    name, _, day = plain.removesuffix("_pooled").partition("_at_")
    pooled = ", pooled" * plain.endswith("_pooled")
    return (
        _METRICS.get(name, name)
        + f" at day {day}" * bool(day)
        + pooled
        + " at unseen centres" * (plain != metric)
    )


def chance_of(metric: str) -> float | None:
    """Return the score of guessing, where it does not depend on the number of classes."""
    return 0.5 if metric.removesuffix(UNSEEN) in ("c_index", "auc") else None


def method_name(row: Row) -> str:
    """Name a normalization and harmonization together: `zscore + combat`, `combat`, `none`."""
    return " + ".join(row[part] for part in METHOD if row[part] != NONE) or NONE


def place_name(row: Row) -> str:
    """Name a sequence, phase and region, and a cohort other than everyone."""
    place = " ".join(row[part] for part in PLACE if row.get(part, NONE) != NONE) or "All scans"
    return place if row.get("cohort", "all") == "all" else f"{place}, {row['cohort']}"


def named(frame: pd.DataFrame) -> pd.DataFrame:
    """Add the column `panel`, which names each row's place, and `method` if the rows have one."""
    rows = frame.filter(["cohort", *PLACE, *METHOD]).to_dict("records")
    frame = frame.assign(panel=[place_name(row) for row in rows])
    return frame.assign(method=[method_name(row) for row in rows]) if set(METHOD) <= set(frame) else frame


def number(value: Any, *, digits: int = 3, signed: bool = False) -> str:
    """Write a score, with a true minus sign."""
    if pd.isna(value):
        return MISSING
    return f"{value:{'+' if signed else ''}z.{digits}f}".replace("-", "−")


def span(row: Row, prefix: str = "", *, digits: int = 3, signed: bool = False) -> str:
    """Write the interval in a row's `ci_low` and `ci_high`, whose names start with `prefix`."""
    low, high = row[f"{prefix}ci_low"], row[f"{prefix}ci_high"]
    return (
        MISSING
        if pd.isna(low)
        else " to ".join(number(end, digits=digits, signed=signed) for end in (low, high))
    )


def percent(share: Any) -> str:
    """Write a share."""
    return MISSING if pd.isna(share) else f"{share:.0%}"


def p_value(value: Any) -> str:
    """Write a p-value with its relation: `= 0.04`, `< 0.001`."""
    return "undefined" if pd.isna(value) else "< 0.001" if value < 0.001 else f"= {value:.2g}"


def counted(count: int, one: str, many: str | None = None) -> str:
    """Write a count with its noun."""
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def series(words: Iterable[object]) -> str:
    """Join words as a sentence does: `a, b and c`."""
    *first, last = [str(word) for word in words]
    return f"{', '.join(first)} and {last}" if first else last
