"""Ranks methods that were scored on the same subjects, folds and resamples."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from radlake.keys import NONE
from radlake.models.arrays import Floats
from radlake.models.resampling import interval

SCORE_SIGNS = {"value": 1, "mse": -1, "cox_aic": -1, "poisson_aic": -1}
"""The parts of the glioma paper's ranking score, and whether more of each is better."""


@dataclass(frozen=True)
class Score:
    """A metric on all subjects, and in and out of the bag of each resample."""

    value: float
    in_bag: Floats
    out_of_bag: Floats

    @classmethod
    def mean(cls, scores: Sequence["Score"]) -> "Score":
        """Average scores, resample by resample."""
        bags = np.mean([(score.in_bag, score.out_of_bag) for score in scores], axis=0)
        return cls(float(np.mean([score.value for score in scores])), bags[0], bags[1])


@dataclass(frozen=True)
class Candidate:
    """One cell.

    Attributes:
        details: Columns of `ranking` that the method takes from its best cell.
        extras: Columns that it averages over its cells.
        informative: False if the score may not win.
    """

    normalization: str
    harmonization: str
    score: Score
    details: dict[str, Any] = field(default_factory=dict)
    extras: dict[str, float] = field(default_factory=dict)
    informative: bool = True


def rank_methods(
    candidates: Sequence[Candidate], *, sign: int = 1, clinical: Score | None = None
) -> list[dict[str, Any]]:
    """Return rows of `ranking`, best first. A method's score is the mean over its cells.

    Args:
        candidates: At least one cell.
        sign: 1 if a higher score is better, -1 if a lower one is.
        clinical: The clinical-only baseline.
    """
    cells: dict[tuple[str, str], list[Candidate]] = {}
    for candidate in candidates:
        cells.setdefault((candidate.normalization, candidate.harmonization), []).append(candidate)
    scores = {method: Score.mean([cell.score for cell in own]) for method, own in cells.items()}
    sound = {method: all(cell.informative for cell in own) for method, own in cells.items()}
    # Among equal scores, the method that does least wins.
    order = sorted(cells, key=lambda m: (not sound[m], -sign * round(scores[m].value, 12), -m.count(NONE), m))
    references = {"gain": scores.get((NONE, NONE)), "clinical_gain": clinical}
    rows = []
    for place, method in enumerate(order, 1):
        score, best = scores[method], max(cells[method], key=lambda cell: sign * cell.score.value)
        row = {
            "normalization": method[0],
            "harmonization": method[1],
            "place": place,
            "n_methods": len(order),
        }
        row |= best.details | _with_interval("", score.value, score.in_bag) | _averages(cells[method])
        for name, other in references.items():
            row |= (
                _with_interval(name, score.value - other.value, score.in_bag - other.in_bag) if other else {}
            )
        if none := references["gain"]:
            row["gain_p"] = _p_value(score.in_bag - none.in_bag)
        if place > 1:
            lead = interval(sign * (scores[order[0]].in_bag - score.in_bag))[0]
            row["told_apart"] = bool(lead > 0) and sound[method]
        rows.append(row)
    contenders = [cells[method] for method in order if sound[method] == sound[order[0]]]
    rows[0] |= _corrected(rows[0], contenders, references, sign)
    return _with_ranking_scores(rows)


def picked_scores(methods: Sequence[Sequence[Score]], *, sign: int = 1) -> Floats:
    """Choose a method and then its cell in each bag, and return that cell's score outside the bag.

    This is the bootstrap bias correction of Tsamardinos et al. (2018).
    """
    means, outside = [], []
    for cells in methods:
        inside = sign * np.array([cell.in_bag for cell in cells])
        means.append(inside.mean(axis=0))
        outside.append(_at(np.array([cell.out_of_bag for cell in cells]), best_of=inside))
    return _at(np.array(outside), best_of=np.array(means))


def _at(values: Floats, *, best_of: Floats) -> Floats:
    return np.asarray(values[np.nan_to_num(best_of, nan=-np.inf).argmax(axis=0), np.arange(values.shape[1])])


def _corrected(
    winner: dict[str, Any], methods: list[list[Candidate]], references: dict[str, Score | None], sign: int
) -> dict[str, float]:
    """Take the optimism of picking off the winner's score, interval and gains. It is never negative."""
    picked = picked_scores([[cell.score for cell in cells] for cells in methods], sign=sign)
    picked = picked[np.isfinite(picked)]
    alone = sum(map(len, methods)) == 1 or not len(picked)
    shift = 0.0 if alone else sign * min(0.0, sign * (picked.mean() - winner["value"]))
    value = winner["value"] + shift
    low, high = (winner["ci_low"], winner["ci_high"]) if alone else interval(picked)
    # The picked cell may be far better than its method's mean, which caps the value.
    corrected = {
        "corrected_value": value,
        "corrected_ci_low": min(low, value),
        "corrected_ci_high": max(high, value),
    }
    corrected |= {f"corrected_{name}": winner[name] + shift for name, other in references.items() if other}
    if (winner["normalization"], winner["harmonization"]) == (NONE, NONE):
        corrected["corrected_gain"] = 0.0
    return corrected


def _with_interval(name: str, value: float, samples: Floats) -> dict[str, Any]:
    prefix, (low, high) = f"{name}_" if name else "", interval(samples)
    return {name or "value": value, f"{prefix}ci_low": low, f"{prefix}ci_high": high}


def _averages(cells: list[Candidate]) -> dict[str, Any]:
    return {name: float(np.mean([cell.extras[name] for cell in cells])) for name in cells[0].extras}


def _p_value(differences: Floats) -> float:
    known = differences[np.isfinite(differences)]
    return min(1.0, 2 * (1 + int(min((known <= 0).sum(), (known >= 0).sum()))) / (1 + len(known)))


def _with_ranking_scores(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    if len(rows) < 2 or not SCORE_SIGNS.keys() <= rows[0].keys():
        return rows
    parts = pd.DataFrame(rows)[list(SCORE_SIGNS)].astype(float).round(9) * pd.Series(SCORE_SIGNS)
    spread = parts.std()
    scores = ((parts - parts.mean()) / spread.where(spread > 1e-9, np.inf)).mean(axis=1, skipna=False)
    return [row | {"ranking_score": score} for row, score in zip(rows, scores, strict=True)]
