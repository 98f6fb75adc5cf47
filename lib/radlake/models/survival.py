"""What only survival cells report: AIC, the signature, and risk groups with their log-rank test."""

from collections import Counter
from collections.abc import Iterator
from typing import cast

import numpy as np
from scipy import special

from radlake.harmonize.associations import logrank
from radlake.models.arrays import Flags, Floats, Ints
from radlake.models.cells import AS_PUBLISHED, Cell, Subjects
from radlake.models.cox import RiskSets
from radlake.models.learners import FAILED
from radlake.models.metrics import expected_events
from radlake.models.predictors import Linear
from radlake.models.resampling import MUTUAL_VARIANCE, Row
from radlake.models.validation import Trained, Validation


def survival_rows(
    cell: Cell, validation: Validation, final: Trained, predictions: dict[str, list[Row]]
) -> Iterator[Row]:
    """Yield the predictions with their follow-up and risk group, and what the fit to all subjects shows."""
    subjects, rows = cell.subjects, cell.training_rows()
    time, event = subjects.time[rows], subjects.event[rows]
    first_visits = np.unique(subjects.people[rows], return_index=True)[1]
    for model, learned in final.models.items():
        about = {"part": "score", "model": model, "n_subjects": len(first_visits)}
        in_sample = learned.model.predict(final.x)[:, 0]
        value = (
            np.nan
            if learned.note == FAILED
            else aic(model, in_sample, time, event, n_predictors=final.x.shape[1])
        )
        yield about | {"name": "aic", "value": value, "note": learned.note}
        if cell.setup.protocol == AS_PUBLISHED:
            high = in_sample > np.median(in_sample)
        else:
            high = _above_centre_median(
                subjects, rows, np.array([row["value"] for row in predictions[model]])
            )
        test = logrank(high[first_visits], time[first_visits], event[first_visits])
        chi_square = test.statistic if test else np.nan
        inflation = 1 if cell.setup.protocol == AS_PUBLISHED else MUTUAL_VARIANCE
        yield about | {"name": "logrank_p", "value": special.chdtrc(1, chi_square / inflation)}
        groups = {place: "high" if high[place] else "low" for place in first_visits.tolist()}
        for place, row in enumerate(predictions[model]):
            yield row | {"name": None, "follow_up": time[place], "predicted": groups.get(place)}
    if cell.setup.experiment.selects():
        yield from _signature_rows(validation, final, n_subjects=len(first_visits))


def aic(model: str, log_hazard: Floats, time: Floats, event: Flags, *, n_predictors: int) -> float:
    """Return Akaike's criterion of a Cox or Poisson fit, from its predictions for the training rows."""
    if model == "poisson":
        expected = expected_events(log_hazard, time)
        return float(2 * (n_predictors + 1) - 2 * (np.log(expected[event]).sum() - expected.sum()))
    sets = RiskSets.of(time, event)
    return 2 * n_predictors - 2 * sets.log_likelihood(log_hazard[sets.order])


def _above_centre_median(subjects: Subjects, rows: Ints, risk: Floats) -> Flags:
    centres, high = subjects.centre_codes[rows], np.zeros(len(rows), np.bool_)
    for centre in np.unique(centres):
        high[centres == centre] = risk[centres == centre] > np.median(risk[centres == centre])
    return high


def _signature_rows(validation: Validation, final: Trained, *, n_subjects: int) -> Iterator[Row]:
    model, learned = next(iter(final.models.items()))
    signature = final.transform.kept_features()
    coefficients = cast(Linear, learned.model).coefficients[0]
    if (axes := final.transform.reduction.axes) is not None:
        coefficients = axes @ coefficients[: axes.shape[1]]
    kept = dict(zip(signature, coefficients[: len(signature)].tolist(), strict=True))
    chosen = Counter(name for fold in validation.folds for name in fold.signature or ())
    for name in sorted({*kept, *chosen}):
        note = None if name in kept else "chosen only in folds"
        share = chosen[name] / len(validation.folds)
        yield {"part": "signature", "name": name, "value": kept.get(name), "share": share, "note": note}
    yield {
        "part": "score",
        "model": model,
        "name": "signature_size",
        "value": len(kept),
        "n_subjects": n_subjects,
    }
