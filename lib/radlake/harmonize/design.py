"""Protected covariates as design columns, and the check that they can be told from the batches."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from radlake.errors import Refusal
from radlake.harmonize.batches import column, labels_of
from radlake.harmonize.options import Harmonization
from radlake.harmonize.rows import Floats, Rows

COLLINEAR = 1e-9
"""Singular values below this count as zero. Design columns have a spread near one."""

MOST_TABULATED = 20

KNOTS = ((500, 7, 0.025), (100, 5, 0.05), (30, 4, 0.05), (0, 3, 0.1))
"""From so many rows, a spline has so many knots, evenly spaced in rank from this quantile to its mirror."""


@dataclass(frozen=True)
class Term:
    """One protected covariate, centred so that a row of zeros stands for the average training row.

    Attributes:
        levels: A category's levels, among which "" stands for missing; None for a number.
        means: The share of each level, or the means of the number and of its spline's other columns.
        spread: The number's standard deviation.
        knots: Those of a restricted cubic spline, which is straight beyond the outer ones; none for a line.
    """

    name: str
    levels: tuple[str, ...] | None
    means: tuple[float, ...]
    spread: float = 1.0
    knots: tuple[float, ...] = ()

    @classmethod
    def fit(cls, values: pd.Series, *, smooth: bool = False) -> "Term":
        """Treat a numeric column as continuous, curved if `smooth`, and any other as categorical."""
        name = str(values.name)
        if values.dtype.kind in "iuf":
            numbers = _numbers(values)
            known = numbers[np.isfinite(numbers)]
            if known.size == 0 or known.min() == known.max():
                return cls(name, None, ())
            knots = _knots(known) if smooth else ()
            return cls(
                name, None, tuple(_spline(known, knots).mean(axis=0).tolist()), float(known.std()), knots
            )
        if smooth:
            raise Refusal(f"{name} is listed under `smooth` but is not a number; take it off that list")
        levels, counts = np.unique(labels_of(values), return_counts=True)
        return cls(name, tuple(levels), tuple((counts / len(values)).tolist()))

    def encode(self, values: pd.Series) -> Floats:
        """Return rows × columns. A missing number or an unseen level gets zeros: no covariate effect."""
        if self.levels is None:
            centred = (_spline(_numbers(values), self.knots) - self.means) / self.spread
            return np.where(np.isfinite(centred), centred, 0.0)
        indicators = labels_of(values)[:, None] == np.array(self.levels, dtype=object)
        return np.where(indicators.any(axis=1, keepdims=True), indicators - np.array(self.means), 0.0)[:, 1:]

    def uncovered(self, values: pd.Series) -> list[bool]:
        """Mark the rows that get no effect of this covariate."""
        if self.levels is None:
            return list(~np.isfinite(_numbers(values)))
        return [label not in self.levels for label in labels_of(values)]


def _numbers(values: pd.Series) -> Floats:
    try:
        return np.asarray(values.to_numpy(dtype=np.float64, na_value=np.nan))
    except (TypeError, ValueError) as error:
        raise Refusal(f"{values.name} was fitted as a number but holds text; supply numbers") from error


def _knots(numbers: Floats) -> tuple[float, ...]:
    """Place knots at quantiles. A number with too few distinct values for a spline gets none."""
    count, outer = next((count, outer) for fewest, count, outer in KNOTS if len(numbers) >= fewest)
    knots = np.unique(np.quantile(numbers, np.linspace(outer, 1 - outer, count), method="nearest"))
    return tuple(knots.tolist()) if len(knots) > 2 else ()


def _spline(numbers: Floats, knots: tuple[float, ...]) -> Floats:
    """Return the numbers, and beside them one cubic column for each knot but the last two."""
    if not knots:
        return numbers[:, None]
    places = np.array(knots)
    with np.errstate(invalid="ignore"):  # An infinite number counts as missing.
        cubes = np.maximum(numbers[:, None] - places, 0.0) ** 3
        slopes = (cubes[:, :-1] - cubes[:, -1:]) / (places[-1] - places[:-1])
        return np.column_stack([numbers, (slopes[:, :-1] - slopes[:, -1:]) / (places[-1] - places[0])])


def protected_terms(settings: Harmonization, covariates: pd.DataFrame) -> tuple[Term, ...]:
    """Learn the coding of the protected covariates from some rows."""
    return tuple(
        Term.fit(column(covariates, name), smooth=name in settings.smooth) for name in settings.protect
    )


def design_matrix(terms: Sequence[Term], covariates: pd.DataFrame) -> Floats:
    """Return the terms' columns side by side."""
    columns = [term.encode(column(covariates, term.name)) for term in terms]
    return np.hstack([np.empty((len(covariates), 0)), *columns])


def residuals(values: Floats, design: Floats) -> Floats:
    """Return what least squares on the design leaves of each column."""
    return values - design @ (np.linalg.pinv(design, COLLINEAR) @ values)


def _lost_columns(design: Floats, batches: Floats) -> int:
    """Count the design's dimensions that the batch indicators also span."""
    if design.size == 0:
        return 0
    before, after = np.linalg.matrix_rank(np.stack([design, residuals(design, batches)]), COLLINEAR)
    return int(before - after)


def require_separable(
    variables: Sequence[str], rows: Rows, terms: Sequence[Term], covariates: pd.DataFrame
) -> None:
    """Refuse, with the cross-tabulation, when these batch variables together determine a protected one."""
    batches = np.hstack([rows.indicators(variable) for variable in variables])
    lost = _lost_columns(rows.design, batches)
    if not lost:
        return
    culprits = [
        term
        for term in terms
        if _lost_columns(design_matrix([other for other in terms if other != term], covariates), batches)
        < lost
    ] or list(terms)
    levels = [pd.Series(np.array(rows.levels[name])[rows.codes[name]], name=name) for name in variables]
    tables = [
        pd.crosstab(levels, labels_of(covariates[term.name]), colnames=[term.name])
        .rename(columns={"": "missing"})
        .to_string()
        for term in culprits
        if covariates[term.name].nunique() <= MOST_TABULATED
    ]
    problem = (
        f"the effect of {' and '.join(variables)} cannot be told from that of the protected "
        f"{' and '.join(term.name for term in culprits)}; stop protecting it, or merge levels"
    )
    raise Refusal("\n".join([problem, *tables]))
