"""Ranks methods that were scored on the same subjects, folds and resamples, and says how sure that is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import erfc, sqrt
from typing import Any

import numpy as np
import pandas as pd

from radlake.keys import NONE
from radlake.models.arrays import Floats
from radlake.models.choice import CHANCE_SIGNAL, SIGNAL_WEIGHT, STEP_SIGNAL, TIE_BREAKER, Rule
from radlake.models.resampling import Score, Z

OUTCOME, CENTRE_SIGNAL, ROBUSTNESS = "outcome", "centre signal", "robustness"
"""The bases of a recommendation."""
SCORE_SIGNS = {"value": 1, "mse": -1, "cox_aic": -1, "poisson_aic": -1}
"""The parts of the glioma paper's ranking score, and whether more of each is better."""

SENTENCE = (
    f"The recommended method had the highest score after subtracting {SIGNAL_WEIGHT} times the share of "
    "features that still differed between batches beyond chance, in held-out patients and after the "
    "protected covariates. That share only broke ties where centre predicted outcome, and decided alone "
    "where no method beat chance. The whole rule was replayed in every resample to correct the score for "
    "having been picked. Intervals came from the jackknife over patients, its variance raised by "
    "how much the predictions depended on the training sample."
)
CITATIONS = (
    "Tsamardinos I, Greasidou E, Borboudakis G. Bootstrapping the out-of-sample predictions for efficient "
    "and accurate cross-validation. Mach Learn 2018;107:1895-1922.",
    "Efron B, Stein C. The jackknife estimate of variance. Ann Stat 1981;9:586-596.",
    "Shao J, Wu CFJ. A general theory for jackknife variance estimation. Ann Stat 1989;17:1176-1197.",
    "Efron B. Estimation and accuracy after model selection. J Am Stat Assoc 2014;109:991-1007.",
)

Method = tuple[str, str]
"""A normalization and a harmonization."""


@dataclass(frozen=True)
class Candidate:
    """One cell.

    Attributes:
        details: Columns of `ranking` that the method takes from its best cell.
        extras: Columns that it averages over its cells.
        informative: False if the score may not win.
        signal: The share of features with centre signal; None if it was not measured.
        robust: The share of features that are repeatable; likewise.
    """

    normalization: str
    harmonization: str
    score: Score
    details: dict[str, Any] = field(default_factory=dict)
    extras: dict[str, float] = field(default_factory=dict)
    informative: bool = True
    signal: float | None = None
    robust: float | None = None

    @property
    def method(self) -> Method:
        """Its normalization and harmonization."""
        return self.normalization, self.harmonization


def rank_methods(
    candidates: Sequence[Candidate],
    *,
    sign: int = 1,
    chance: float | None = None,
    clinical: Score | None = None,
    volume: Score | None = None,
    linked: bool = False,
    scored: bool = True,
) -> list[dict[str, Any]]:
    """Return rows of `ranking`, the recommended method first. A method's figures are means over its cells.

    Args:
        candidates: At least one cell.
        sign: 1 if a higher score is better, -1 if a lower one is.
        chance: What a useless model scores. None if the scores are not of an outcome, and so rank alone.
        clinical: The score of the clinical variables alone.
        volume: The score of the region's volume alone.
        linked: Whether centre predicts outcome. Centre signal may then be the patients' own, and removing it
            does harm, so it only breaks ties.
        scored: False if the scores are absent or meaningless, so that centre signal must decide.
    """
    methods = sorted({each.method for each in candidates}, key=lambda method: (-method.count(NONE), method))
    cells = {method: [each for each in candidates if each.method == method] for method in methods}
    unsound = np.array([not all(each.informative for each in own) for own in cells.values()])
    weighed = chance is not None or not scored
    plain = Rule(
        scores=[each.score for each in candidates],
        methods=np.array([methods.index(each.method) for each in candidates]),
        barred=unsound & ~unsound.all(),
        signals=_excess_signals(candidates) if weighed else None,
        weight=TIE_BREAKER if linked else SIGNAL_WEIGHT,
        chance=chance,
        sign=sign,
        scored=scored,
    )
    rule, by_robustness = _weighing_robustness(plain, candidates) if weighed else (plain, False)
    merits = rule.merits(rule.observed)[:, 0]
    means = rule.by_method(merits)
    order = np.lexsort((-means.round(12), rule.barred))
    scores = {method: Score.mean([each.score for each in own]) for method, own in cells.items()}
    references = {"gain": scores.get((NONE, NONE)), "clinical_gain": clinical}
    basis = CENTRE_SIGNAL if rule.by_signal or chance is None else OUTCOME
    basis = ROBUSTNESS if by_robustness and rule.by_signal else basis
    rows = []
    for place, number in enumerate(order, 1):
        method = methods[number]
        best = candidates[int(np.where(rule.methods == number, merits, -np.inf).argmax())]
        row = best.details | _figures(cells[method], scores[method], references)
        row |= {"normalization": method[0], "harmonization": method[1], "place": place, "basis": basis}
        row |= {"n_methods": len(methods), "merit": means[number]}
        row["told_apart"] = None if place == 1 else rule.told_apart(order[0], number)
        rows.append(row)
    if scored:
        rows[0] |= _corrected(rule, scores[methods[order[0]]], rows, {"clinical": clinical, "volume": volume})
    rows[0] |= _certainty(rows) | {"by_robustness": by_robustness}
    return _with_ranking_scores(rows)


def _excess_signals(candidates: Sequence[Candidate]) -> Floats | None:
    """Return each cell's centre signal beyond chance. An unmeasured one gets the worst of the rest."""
    signals = np.array([each.signal for each in candidates], np.float64)
    if np.isnan(signals).all():
        return None
    excess = np.maximum(np.nan_to_num(signals, nan=np.nanmax(signals)) - CHANCE_SIGNAL, 0)
    return np.asarray(excess + _steps(candidates))


def _steps(candidates: Sequence[Candidate]) -> Floats:
    return STEP_SIGNAL * np.array([2 - each.method.count(NONE) for each in candidates], np.float64)


def _weighing_robustness(plain: Rule, candidates: Sequence[Candidate]) -> tuple[Rule, bool]:
    """Count a feature that is not repeatable like one with centre signal, and tell whether that decides.

    An unmeasured share gets the worst of the rest.
    """
    shares = np.array([each.robust for each in candidates], np.float64)
    if np.isnan(shares).all():
        return plain, False
    lost = np.nanmax(shares) - np.nan_to_num(shares, nan=np.nanmin(shares))
    rule = replace(plain, signals=lost + (_steps(candidates) if plain.signals is None else plain.signals))
    before, after = (each.methods[each.pick(each.observed)[0]] for each in (plain, rule))
    return rule, bool(before != after or (rule.by_signal and plain.signals is None))


def _figures(cells: list[Candidate], score: Score, references: Mapping[str, Score | None]) -> dict[str, Any]:
    low, high = score.interval()
    figures = {"value": score.value, "ci_low": low, "ci_high": high}
    figures |= {name: float(np.mean([each.extras[name] for each in cells])) for name in cells[0].extras}
    figures["centre_signal"] = float(np.array([each.signal for each in cells], np.float64).mean())
    figures["robust_share"] = float(np.array([each.robust for each in cells], np.float64).mean())
    for name, other in references.items():
        if other:
            gain = score.minus(other)
            reach = Z * gain.error
            figures |= {name: gain.value, f"{name}_ci_low": gain.value - reach}
            figures[f"{name}_ci_high"] = gain.value + reach
            if name == "gain":
                figures["gain_p"] = erfc(abs(gain.value) / max(gain.error, 1e-12) / sqrt(2))
    return figures


def _certainty(rows: list[dict[str, Any]]) -> dict[str, Any]:
    n_tied = sum(not row["told_apart"] for row in rows[1:])
    return {"n_tied": n_tied, "certainty": "only method" if len(rows) == 1 else "tied" if n_tied else "clear"}


def _corrected(
    rule: Rule, score: Score, rows: list[dict[str, Any]], baselines: Mapping[str, Score | None]
) -> dict[str, Any]:
    """Take the optimism of picking off the winner's score, interval and gains. It is never negative."""
    winner, picked = rows[0], rule.corrected()
    shift = rule.sign * min(0.0, round(rule.sign * (picked.value - score.value), 12))
    low, high = Score.with_errors(score.value + shift, picked.in_bag - picked.value).interval()
    found = {"corrected_value": score.value + shift, "corrected_ci_low": low, "corrected_ci_high": high}
    found |= {
        f"corrected_{name}": winner[name] + shift for name in ("gain", "clinical_gain") if name in winner
    }
    if (winner["normalization"], winner["harmonization"]) == (NONE, NONE):
        found["corrected_gain"] = 0.0
    for name, other in baselines.items():
        if other:
            gain = score.minus(other)
            found |= {f"{name}_value": other.value, f"beats_{name}": gain.value + shift > Z * gain.error}
    if rule.chance is None:
        return found | {"reason": "centre experiment"}
    top = all(row["value"] <= score.value + 1e-12 for row in rows)
    return found | {
        "reason": "chance" if rule.by_signal else "performance" if top else "balance",
        "above_chance": bool(rule.beats_chance(rule.observed)[0]) and low > rule.chance,
    }


def _with_ranking_scores(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    if len(rows) < 2 or not SCORE_SIGNS.keys() <= rows[0].keys():
        return rows
    parts = pd.DataFrame(rows)[list(SCORE_SIGNS)].astype(float).round(9) * pd.Series(SCORE_SIGNS)
    spread = parts.std()
    scores = ((parts - parts.mean()) / spread.where(spread > 1e-9, np.inf)).mean(axis=1, skipna=False)
    return [row | {"ranking_score": score} for row, score in zip(rows, scores, strict=True)]
