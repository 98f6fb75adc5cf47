"""A fitted model in full: its coefficients with their intervals, and checks of what it assumes.

Intervals are Wald's. With a ridge penalty they come from the penalised information, and where people have
several visits from the sandwich estimate over people. An elastic net, a user's model, a model of more than
two classes and one with as many predictors as rows have none.

Proportional hazards are tested by Grambsch and Therneau's (1994) approximation, against the Kaplan-Meier
transform of time. A predictor counts as volume in disguise when its Spearman correlation with the region's
volume reaches `VOLUME_IN_DISGUISE`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

import numpy as np
import pandas as pd
from scipy import special

from radlake.models.arrays import Flags, Floats, Ints
from radlake.models.cells import CellData
from radlake.models.cox import JITTER, RiskSets, fit_cox
from radlake.models.metrics import expected_events
from radlake.models.options import OutcomeExperiment
from radlake.models.predictors import Linear
from radlake.models.recipe import Baseline, Transform
from radlake.models.redundancy import unit_columns
from radlake.models.resampling import Z
from radlake.models.rows import CurveRow, RecipeRow, ResultRow, ScoreRow, TermRow
from radlake.models.validation import Trained, Validator

VOLUME_IN_DISGUISE = 0.9
MOST_INTERVALS = 2_000
"""A model with more predictors gets no intervals."""
_REGRESSIONS = ("cox", "poisson", "logistic")


@dataclass(frozen=True)
class Likelihood:
    """The derivatives of a log-likelihood at a fit.

    Attributes:
        information: Minus the second derivatives.
        scores: Each row's share of the first derivatives.
        schoenfeld: For a Cox model, each event's predictors minus their mean among those at risk.
    """

    information: Floats
    scores: Floats
    schoenfeld: Floats | None = None

    @classmethod
    def of_cox(cls, x: Floats, eta: Floats, time: Floats, event: Flags) -> "Likelihood":
        """Differentiate the partial likelihood, with Breslow's rule for ties."""
        sets, hazard = RiskSets.of(time, event), np.exp(eta - eta.max())
        totals = hazard[sets.order].cumsum()
        means = (hazard[:, None] * x)[sets.order].cumsum(axis=0) / totals[:, None]
        steps, falling = sets.deaths / totals, -time[sets.order]
        # A row is at risk at its own time and all earlier ones, which follow it in this order.
        last = np.searchsorted(falling, -time, side="right") - 1
        expected = hazard * steps[::-1].cumsum()[::-1][last]
        drift = hazard[:, None] * (steps[:, None] * means)[::-1].cumsum(axis=0)[::-1][last]
        residuals = (x - means[last]) * event[:, None]
        information = (x.T * expected) @ x - (means.T * sets.deaths) @ means
        return cls(information, residuals - expected[:, None] * x + drift, residuals[event])

    @classmethod
    def of_counts(cls, x: Floats, event: Flags, expected: Floats, variance: Floats) -> "Likelihood":
        """Differentiate a Poisson or logistic likelihood. The intercept comes last."""
        design = np.column_stack([x, np.ones(len(x))])
        return cls((design.T * variance) @ design, design * (event - expected)[:, None])

    def covariance(self, penalties: Floats | float = 0.0, people: Ints | None = None) -> Floats:
        """Return the covariance of the coefficients, given each one's ridge penalty and each row's person."""
        inverse = np.linalg.inv(self.information + np.eye(len(self.information)) * (penalties + JITTER))
        if people is None or len(np.unique(people)) == len(people):
            return np.asarray(inverse, np.float64)
        by_person = pd.DataFrame(self.scores).groupby(people).sum().to_numpy() @ inverse
        return np.asarray(by_person.T @ by_person)


def proportional_hazards(schoenfeld: Floats, covariance: Floats, time: Floats, event: Flags) -> Floats:
    """Return each predictor's p-value for a hazard ratio that changes with time."""
    from sksurv.nonparametric import kaplan_meier_estimator

    days, survival = kaplan_meier_estimator(event, time)
    elapsed = 1 - survival[np.searchsorted(days, time[event])]
    elapsed -= elapsed.mean()
    spread = np.diag(covariance) * (elapsed @ elapsed)
    statistic = len(elapsed) * (elapsed @ schoenfeld @ covariance) ** 2 / np.where(spread > 0, spread, np.nan)
    return np.asarray(special.chdtrc(1, statistic))


def risk_as_predictor(risk: Floats, time: Floats, event: Flags) -> tuple[float, Likelihood] | None:
    """Fit a Cox model to a risk score alone; None if the score is constant or the fit does not converge."""
    x = (risk - risk.mean())[:, None]
    if not np.ptp(risk) or not (fit := fit_cox(x, time, event)).converged:
        return None
    return float(fit.coefficients[0]), Likelihood.of_cox(x, x @ fit.coefficients, time, event)


def model_rows(validator: Validator, volume: Floats | None) -> Iterator[ResultRow]:
    """Fit the primary model to all the training rows, and yield it with its description.

    Args:
        volume: The region's volume in every row of the cell, if a feature gives it.
    """
    cell, trained = validator.cell, validator.final()
    subjects, rows, recipe = cell.subjects, cell.training_rows(), validator.recipe(trained)
    label, learned = next(iter(trained.models.items()))
    score, n_people = learned.model.predict(trained.x)[:, -1], subjects.count(rows)
    yield RecipeRow(model=label, recipe=recipe.to_json())
    baseline = cast(Baseline, recipe.baseline)
    for day, hazard in zip(baseline.days, np.exp(baseline.log_hazards), strict=True):
        yield CurveRow(curve="baseline_hazard", series="model", day=day, x=day, y=hazard, n_subjects=n_people)
    volume = np.full(len(rows), np.nan) if volume is None else volume[rows]
    checks = {"volume_correlation": _spearman(score[:, None], volume)[0]} if len(subjects.labels) == 2 else {}
    if len(subjects.time):
        outcome = subjects.time[rows], subjects.event[rows]
        if (alone := risk_as_predictor(score, *outcome)) and (residuals := alone[1].schoenfeld) is not None:
            checks["proportional_hazards_p"] = proportional_hazards(
                residuals, alone[1].covariance(), *outcome
            )[0]
    for name, value in checks.items():
        yield ScoreRow(model=label, metric=name, value=value, n_subjects=n_people)
    if isinstance(learned.model, Linear) and not learned.note:
        yield from _terms(cell, trained, label, learned.model, _spearman(trained.x, volume))


def _terms(cell: CellData, trained: Trained, label: str, model: Linear, volume: Floats) -> Iterator[TermRow]:
    experiment, labels = cast(OutcomeExperiment, cell.setup.experiment), cell.subjects.labels
    selects = experiment.learners()[label].selects
    errors, p_values = _uncertainty(cell, trained.x, label, model)
    # Of two classes, the first is the reference, whose coefficients may or may not be zero.
    outputs = {None: (model.coefficients[0], model.intercepts[0])} if experiment.TIMED else {}
    contrasts = zip(labels, model.coefficients - model.coefficients[0], model.intercepts, strict=False)
    by_class = {name: (slopes, start - model.intercepts[0]) for name, slopes, start in list(contrasts)[1:]}
    described = list(zip(trained.transform.predictor_names(), _scales(trained.transform), strict=True))
    for name, (coefficients, intercept) in [*outputs.items(), *by_class.items()]:
        for j, (predictor, (source, mean, sd, reference)) in enumerate(described):
            if selects and not coefficients[j]:
                continue
            with np.errstate(over="ignore"):
                ratio, low, high = np.exp(coefficients[j] + np.array([0, -Z, Z]) * np.nan_to_num(errors[j]))
            yield TermRow(
                model=label,
                class_name=name,
                position=j + 1,
                predictor=predictor,
                source=source,
                reference_level=reference,
                mean=mean,
                sd=sd,
                coefficient=coefficients[j],
                intercept=intercept,
                ratio=ratio,
                ci_low=low if errors[j] > 0 else None,
                ci_high=high if errors[j] > 0 else None,
                optimistic=selects or (experiment.selects() and source != "clinical"),
                proportional_hazards_p=p_values[j],
                volume_correlation=volume[j],
                volume_in_disguise=bool(abs(volume[j]) >= VOLUME_IN_DISGUISE),
            )


def _uncertainty(cell: CellData, x: Floats, label: str, model: Linear) -> tuple[Floats, Floats]:
    """Return each coefficient's standard error and its p-value for proportional hazards, or NaN."""
    experiment, subjects = cast(OutcomeExperiment, cell.setup.experiment), cell.subjects
    rows, p, unknown = cell.training_rows(), x.shape[1], np.full(x.shape[1], np.nan)
    name, event, predicted = (
        experiment.model_addresses()[label],
        subjects.event[rows],
        model.predict(x)[:, -1],
    )
    if name not in _REGRESSIONS or len(subjects.labels) > 2 or p >= min(len(x), MOST_INTERVALS):
        return unknown, unknown
    if name == "cox":
        likelihood = Likelihood.of_cox(x, predicted, subjects.time[rows], event)
    elif name == "poisson":
        expected = expected_events(predicted, subjects.time[rows])
        likelihood = Likelihood.of_counts(x, event, expected, expected)
    else:
        likelihood = Likelihood.of_counts(x, event, predicted, predicted * (1 - predicted))
    penalties = experiment.penalty * (np.arange(len(likelihood.information)) < p).astype(np.float64)
    errors = np.sqrt(np.abs(np.diag(likelihood.covariance(penalties, subjects.people[rows]))))[:p]
    if likelihood.schoenfeld is None:
        return errors, unknown
    covariance = likelihood.covariance(penalties)
    return errors, proportional_hazards(likelihood.schoenfeld, covariance, subjects.time[rows], event)


def _scales(transform: Transform) -> Iterator[tuple[str, float, float, str | None]]:
    """Yield each predictor's source, the mean and SD that standardise it, and any reference level."""
    reduction = transform.reduction
    if reduction.axes is None:
        yield from (("feature", *own, None) for own in zip(reduction.means, reduction.scales, strict=True))
    else:
        yield from [("component", 0.0, 1.0, None)] * reduction.axes.shape[1]
    for term in transform.clinical:
        if term.levels is None:
            yield from (("clinical", mean, term.spread, None) for mean in term.means)
        else:
            yield from (("clinical", share, 1.0, term.levels[0]) for share in term.means[1:])


def _spearman(x: Floats, volume: Floats) -> Floats:
    if not (known := np.isfinite(volume)).any():
        return np.full(x.shape[1], np.nan)
    unit = unit_columns(np.column_stack([x, volume])[known], ranks=True)
    return np.where(unit[:-1].any(axis=1) & unit[-1].any(), unit[:-1] @ unit[-1], np.nan)
