"""Held-out probabilities against outcomes: over time, and as ROC, calibration and decision curves.

Survival is judged at a day, as an event by then against survival beyond it. People who were censored earlier
are in neither group, and the others are weighted by the inverse of their chance of having been followed,
estimated within their centre (Graf et al. 1999). A centre that followed nobody that long is left out.

| Curve | x | y |
|---|---|---|
| `auc` | day | Time-dependent AUC, over pairs from one centre and fold |
| `brier` | day | Brier score. The series `no model` gives everyone the observed share of events |
| `roc` | False positive rate | True positive rate, averaged over centres by their pairs |
| `calibration` | Mean predicted probability in a group | Observed share; for survival, by Kaplan-Meier |
| `decision` | Threshold probability | Net benefit of the `model` and of treating `everyone` (Vickers 2006) |

The last three are drawn at each horizon, or without horizons at a round day near the median training time.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from radlake.models.arrays import Flags, Floats
from radlake.models.baseline import fit_baseline
from radlake.models.cells import CellData
from radlake.models.metrics import auc_at, chance_followed, mean_of
from radlake.models.recipe import Baseline
from radlake.models.resampling import Statistic, Z, bootstrap_interval, jackknife
from radlake.models.rows import CurveRow
from radlake.models.splits import cross_validation
from radlake.models.validation import Held, Validator

RATES = np.linspace(0, 1, 101)
THRESHOLDS = np.arange(1, 50) / 50
MOST_GROUPS, SMALLEST_GROUP = 5, 10
"""Calibration divides people into up to so many groups of at least this size."""


@dataclass(frozen=True)
class Judged:
    """Held-out probabilities of a class, or of an event by a day, beside what happened.

    Attributes:
        case: Whether it happened. This and `weight` have an entry per prediction.
        weight: One over the chance of having been followed; zero where the outcome is unknown.
    """

    cell: CellData
    held: Held
    day: float | None
    probability: Floats
    case: Flags
    weight: Floats

    @classmethod
    def of(cls, cell: CellData, held: Held, probability: Floats, day: float | None = None) -> "Judged":
        """Look up the outcomes, for a class or at a day."""
        subjects = cell.subjects
        if day is None:
            return cls(cell, held, day, probability, subjects.event[held.rows], np.ones(len(probability)))
        case = subjects.event & (subjects.time <= day)
        kept = chance_followed(subjects, np.full(len(subjects), day))[held.rows] > 0
        kept &= day < subjects.time.max()
        chance, rows = chance_followed(subjects, np.minimum(subjects.time, day)), held.rows[kept]
        weight = (case | (subjects.time > day))[rows] / chance[rows]
        return cls(cell, held.take(kept), day, probability[kept], case[rows], weight)

    @property
    def is_informative(self) -> bool:
        """Whether both outcomes were seen."""
        return len(np.unique(self.case[self.weight > 0])) == 2

    def mean(self, values: Floats) -> Statistic:
        """Average a value of each prediction."""
        return mean_of(self.cell.subjects, self.held, values)

    def value(self, values: Floats) -> float:
        """Do so with every person counting once."""
        return float(self.mean(values)(self.cell.subjects.weights)[0])

    def brier(self) -> Statistic:
        """The mean squared error of the probabilities."""
        return self.mean(self.weight * (self.case - self.probability) ** 2)

    def calibration_offset(self) -> Statistic:
        """The observed share minus the predicted one."""
        return self.mean(self.weight * self.case - self.probability)


def cross_validated_curves(validator: Validator) -> Iterator[CurveRow]:
    """Yield the curves of the first repeat of a cell's cross-validation. Each fold has its own baseline."""
    cell, pieces, survival = validator.cell, [], []
    for group, split in enumerate(cross_validation(cell, repeats=1)):
        trained = validator.train(split)
        label, learned = next(iter(trained.models.items()))
        baseline = fit_baseline(cell, split.train, learned.model.predict(trained.x)[:, -1])
        pieces.append(validator.score(split, trained, group=group).held[label])
        survival.append(baseline.survival(pieces[-1].values[:, -1], baseline.days))
    # One repeat cannot measure how much the folds' models differ, so the intervals allow for the most.
    yield from curve_rows(cell, Held.join(pieces), baseline, np.concatenate(survival), instability=1.0)


def curve_rows(
    cell: CellData, held: Held, baseline: Baseline, survival: Floats, *, instability: float = 0.0
) -> Iterator[CurveRow]:
    """Yield every curve of one prediction per row. `survival` is predictions by the baseline's days."""
    if not baseline.days and (judged := Judged.of(cell, held, held.values[:, -1])).is_informative:
        yield from (*_roc(judged), *_calibration(judged), *_decision(judged))
    for day, surviving in zip(baseline.days, survival.T, strict=True):
        if (judged := Judged.of(cell, held, 1 - surviving, day)).is_informative:
            is_horizon = day in (baseline.horizons or (baseline.typical_day,))
            yield from _over_time(judged, held, day, instability if is_horizon else None)
            yield from (*_roc(judged), *_calibration(judged), *_decision(judged)) if is_horizon else ()


def _over_time(judged: Judged, held: Held, day: float, instability: float | None) -> Iterator[CurveRow]:
    """Yield a day's AUC and Brier scores; without `instability`, they get no intervals."""
    cell, subjects = judged.cell, judged.cell.subjects
    n_people = subjects.count(judged.held.rows)
    row = partial(CurveRow, series="model", day=day, x=day, n_subjects=n_people)
    area, error = auc_at(subjects, held, horizon=day), judged.brier()
    auc, brier = (
        row(curve="auc", y=area(subjects.weights)[0]),
        row(curve="brier", y=error(subjects.weights)[0]),
    )
    if instability is not None:
        low, high = jackknife(cell, area, n_scored=n_people, instability=instability).interval()
        auc = replace(auc, ci_low=low, ci_high=high)
        low, high = bootstrap_interval(cell, error)
        brier = replace(brier, ci_low=low, ci_high=high)
    share = judged.value(judged.weight * judged.case)
    yield from (
        auc,
        brier,
        row(curve="brier", series="no model", y=judged.value(judged.weight * (judged.case - share) ** 2)),
    )


def _roc(judged: Judged) -> Iterator[CurveRow]:
    """Average the centres' curves by their pairs, so that recognising the centre earns nothing.

    Folds are pooled: with the two or three controls of one fold, even noise would start far above zero.
    """
    from sklearn.metrics import roc_curve

    subjects, held = judged.cell.subjects, judged.held
    weight, curves, pairs = judged.weight * subjects.weights[held.rows, 0], [], []
    strata = subjects.centre_codes[held.rows]
    for own in (strata == stratum for stratum in np.unique(strata)):
        # As in the AUC, only cases are weighted: everyone beyond the day had the same chance of that.
        sizes = (
            weight[own & judged.case].sum()
            * ((weight > 0) * subjects.weights[held.rows, 0])[own & ~judged.case].sum()
        )
        if sizes:
            false, true, _ = roc_curve(judged.case[own], held.values[own, -1], sample_weight=weight[own])
            curves.append(np.interp(RATES + 1e-12, false, true))
            pairs.append(sizes)
    if curves:
        yield from _points(judged, "roc", "model", RATES, np.average(curves, axis=0, weights=pairs))


def _decision(judged: Judged) -> Iterator[CurveRow]:
    gains = [judged.weight * np.where(judged.case, 1.0, -odds) for odds in THRESHOLDS / (1 - THRESHOLDS)]
    treated = (gain * (judged.probability >= at) for gain, at in zip(gains, THRESHOLDS, strict=True))
    for series, each in (("model", treated), ("everyone", gains)):
        yield from _points(judged, "decision", series, THRESHOLDS, np.array(list(map(judged.value, each))))


def _points(judged: Judged, curve: str, series: str, x: Floats, y: Floats) -> Iterator[CurveRow]:
    n_people = judged.cell.subjects.count(judged.held.rows)
    for across, up in zip(x.tolist(), y.tolist(), strict=True):
        yield CurveRow(curve=curve, series=series, day=judged.day, x=across, y=up, n_subjects=n_people)


def _calibration(judged: Judged) -> Iterator[CurveRow]:
    """Group people, each by their first visit, at quantiles of the predicted probability."""
    subjects = judged.cell.subjects
    first = np.unique(subjects.people[judged.held.rows], return_index=True)[1]
    rows, probability = judged.held.rows[first], judged.probability[first]
    count = min(MOST_GROUPS, len(rows) // SMALLEST_GROUP)
    groups = ((pd.Series(probability).rank().to_numpy() - 0.5) * count // len(rows)).astype(np.int64)
    for own in (groups == group for group in np.unique(groups)):
        if own.sum() >= SMALLEST_GROUP:
            event = subjects.event[rows[own]]
            share, low, high = (
                _wilson(event) if judged.day is None else _by_day(event, subjects.time[rows[own]], judged.day)
            )
            yield CurveRow(
                curve="calibration",
                series="model",
                day=judged.day,
                x=probability[own].mean(),
                y=share,
                ci_low=low,
                ci_high=high,
                n_subjects=int(own.sum()),
            )


def _wilson(event: Flags) -> tuple[float, float, float]:
    share, n = float(event.mean()), len(event)
    middle, reach = share + Z**2 / (2 * n), Z * np.sqrt(share * (1 - share) / n + Z**2 / (4 * n**2))
    return share, (middle - reach) / (1 + Z**2 / n), (middle + reach) / (1 + Z**2 / n)


def _by_day(event: Flags, time: Floats, day: float) -> tuple[float, float, float]:
    """Return the Kaplan-Meier share of events by a day. Shares of 0 and 1 have no log-log interval."""
    from sksurv.nonparametric import kaplan_meier_estimator

    if not (event & (time <= day)).any():
        return 0.0, np.nan, np.nan
    days, survival, bounds = kaplan_meier_estimator(event, time, conf_type="log-log")
    at = np.searchsorted(days, day, side="right") - 1
    return (1 - survival[at], 1 - bounds[1, at], 1 - bounds[0, at]) if survival[at] else (1.0, np.nan, np.nan)
