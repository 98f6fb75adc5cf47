"""What only survival cells report: AIC, the signature, and risk groups with their log-rank test."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from radlake.harmonize.associations import logrank
from radlake.models.arrays import Flags, Floats
from radlake.models.cells import AS_PUBLISHED, CellData
from radlake.models.cox import RiskSets
from radlake.models.fitting import FAILED
from radlake.models.metrics import expected_events
from radlake.models.predictors import Linear
from radlake.models.rows import FeatureRow, ResultRow, ScoreRow
from radlake.models.scoring import prediction_rows
from radlake.models.validation import Trained, Validation


def survival_rows(
    cell: CellData, validation: Validation, final: Trained, instability: Mapping[str, float]
) -> Iterator[ResultRow]:
    """Yield the predictions with their follow-up and risk group, and what the fit to all subjects shows."""
    subjects, rows = cell.subjects, cell.training_rows()
    time, event = subjects.time[rows], subjects.event[rows]
    first_visits = np.unique(subjects.people[rows], return_index=True)[1]
    for model, learned in final.models.items():
        in_sample = learned.model.predict(final.x)[:, 0]
        if isinstance(learned.model, Linear):
            learner = cell.setup.experiment.learners()[model]
            size = np.count_nonzero(learned.model.coefficients) if learner.selects else final.x.shape[1]
            value = (
                np.nan
                if learned.note == FAILED
                else aic(in_sample, time, event, int(size), rate=learner.predicts_rate)
            )
            yield ScoreRow(
                model=model, metric="aic", value=value, n_subjects=len(first_visits), note=learned.note
            )
        if cell.setup.protocol == AS_PUBLISHED:
            risk, strata, design_effect = in_sample, np.zeros(len(rows), np.int64), 1.0
        else:
            risk, strata = _held_out_risks(cell, validation, model), subjects.centre_codes[rows]
            # Risks averaged over repeats rest on everyone else, so the share is b / t, not b / (b + t).
            share = min(instability[model], 0.5)
            design_effect = 1 + share / (1 - share)
        # A constant model's risks say nothing, so its patients are in neither group.
        grouped = first_visits[np.isfinite(risk[first_visits]) & np.any(risk != risk[0])]
        medians = pd.Series(risk[grouped]).groupby(strata[grouped]).transform("median").to_numpy()
        high = risk[grouped] > medians
        test = logrank(high, time[grouped], event[grouped], strata[grouped])
        p_value = special.chdtrc(1, test.statistic / design_effect) if test else np.nan
        yield ScoreRow(model=model, metric="logrank_p", value=p_value, n_subjects=len(grouped))
        groups = dict(zip(grouped.tolist(), np.where(high, "high", "low").tolist(), strict=True))
        for place, row in enumerate(prediction_rows(cell, validation, model)):
            yield replace(row, positive=None, follow_up=time[place], predicted=groups.get(place))
    if cell.setup.experiment.selects():
        yield from _signature_rows(validation, final, n_subjects=len(first_visits))


def aic(log_hazard: Floats, time: Floats, event: Flags, n_predictors: int, *, rate: bool) -> float:
    """Return Akaike's criterion of a Cox fit, or with `rate` of a Poisson fit, from its in-sample risks."""
    if rate:
        expected = expected_events(log_hazard, time)
        return float(2 * (n_predictors + 1) - 2 * (np.log(expected[event]).sum() - expected.sum()))
    sets = RiskSets.of(time, event)
    return 2 * n_predictors - 2 * sets.log_likelihood(log_hazard[sets.order])


def _held_out_risks(cell: CellData, validation: Validation, model: str) -> Floats:
    """Average each training row's risks over the folds that had a model; NaN if none had."""
    held, size = validation.held(model), len(cell.subjects)
    held = held.take(np.array([fold.notes[model] is None for fold in validation.folds])[held.groups])
    sums, counts = np.bincount(held.rows, held.values[:, 0], size), np.bincount(held.rows, None, size)
    return np.asarray(sums / np.where(counts, counts, np.nan))[cell.training_rows()]


def _signature_rows(validation: Validation, final: Trained, *, n_subjects: int) -> Iterator[ResultRow]:
    model, learned = next(iter(final.models.items()))
    signature, coefficients = final.transform.kept_features(), {}
    if isinstance(learned.model, Linear):
        weights, axes = learned.model.coefficients[0], final.transform.reduction.axes
        weights = weights if axes is None else axes @ weights[: axes.shape[1]]
        coefficients = dict(zip(signature, weights[: len(signature)].tolist(), strict=True))
    chosen = Counter(name for fold in validation.folds for name in fold.signature or ())
    for name in sorted({*signature, *chosen}):
        yield FeatureRow(
            feature=name,
            in_signature=name in signature,
            coefficient=coefficients.get(name),
            fold_share=chosen[name] / len(validation.folds),
        )
    yield ScoreRow(model=model, metric="signature_size", value=len(signature), n_subjects=n_subjects)
