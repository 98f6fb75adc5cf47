"""Scores of held-out predictions, each as a function of the weights that resampling gives the rows.

- `c_index`: Harrell's concordance. A higher risk means an earlier event. Cox fits use Breslow's rule for
  ties.
- `c_index_pooled`, `auc_pooled`, `balanced_accuracy_pooled`: The usual figures, across centres.
- `mse`, `deviance`: The Poisson model regresses the event indicator d with offset log(time), so it expects μ
  = time · exp(xβ) events. `mse` is the held-out mean of (d − μ)², and `deviance` the mean Poisson deviance.
- `aic`: Of the fit to all subjects. It does not allow for selection.
- `logrank_p`: Compares the halves above and below the median risk. Nested, it is the log-rank test of
  out-of-fold risks stratified by centre, its statistic divided by a design effect (Rao and Scott 1981) of 1 +
  b / t (more with many predictors), at most 2. As published, it is the plain in-sample test.
- `balanced_accuracy`: The predicted class is the one whose probability most exceeds its training share.
- `brier`, `calibration_offset`, `calibration_slope`: For two classes: the mean squared error of the
  probability, the observed minus the predicted share, and the least-squares slope of outcome on probability.
- `ranking_score`: With `models: [cox, poisson]`: the mean of z(`c_index`), −z(`mse`), −z(Cox AIC) and
  −z(Poisson AIC) across methods, after averaging over discretizations. `place` does not use it, because the
  AICs are in-sample.

The glioma paper defines neither its MSE nor its ranking score, so those two are radlake's reading of it.
"""

from collections.abc import Callable
from functools import partial
from typing import Protocol

import numpy as np
from scipy import sparse, special

from radlake.models.arrays import Flags, Floats
from radlake.models.cells import CellData, Subjects
from radlake.models.concordance import Pairs
from radlake.models.kinds import Survival
from radlake.models.options import UNSEEN, CentreExperiment
from radlake.models.resampling import Statistic
from radlake.models.validation import Held

Metric = Callable[[Subjects, Held], Statistic]


class CentreMetric(Protocol):
    """A metric that compares patients of one centre, unless it is pooled."""

    def __call__(self, subjects: Subjects, held: Held, *, pooled: bool = False) -> Statistic: ...


LARGEST_LOG_RATE = 30.0
DISCRIMINATION = ("c_index", "auc", "balanced_accuracy")
"""The metrics, by the start of their names, that measure from 0 to 1 how well patients are told apart."""


def c_index(subjects: Subjects, held: Held, *, pooled: bool = False) -> Statistic:
    """Harrell's concordance over pairs from one fold and, unless `pooled`, one centre."""
    return _pairs(subjects, held, subjects.time, subjects.event, pooled=pooled)


def auc(subjects: Subjects, held: Held, *, pooled: bool = False) -> Statistic:
    """The area under the ROC curve, over the same pairs."""
    return _pairs(subjects, held, np.where(subjects.event, 0.0, 1.0), subjects.event, pooled=pooled)


def auc_at(subjects: Subjects, held: Held, *, horizon: float) -> Statistic:
    """The AUC for an event by the horizon against survival beyond it (Uno et al. 2007).

    Those censored earlier are in neither group; cases are weighted by their chance of having been followed,
    which is estimated within the centre, where the pairs are.
    """
    case = subjects.event & (subjects.time <= horizon)
    known = held.take((case | (subjects.time > horizon))[held.rows])
    statistic = _pairs(subjects, known, np.where(case, 0.0, 1.0), case, pooled=False)
    chances = chance_followed(subjects, subjects.time)
    followed = np.where(case & (chances > 0), chances, 1.0)  # At zero, its centre has nobody to pair it with.
    return lambda weights: statistic(weights / followed[:, None])


def balanced_accuracy(subjects: Subjects, held: Held, *, pooled: bool = False) -> Statistic:
    """The mean recall of the classes: unless `pooled`, within each centre that has them all, by its size."""
    k, truth = len(subjects.labels), subjects.classes[held.rows]
    centre = np.zeros(len(truth), np.int64) if pooled else subjects.centre_codes[held.rows]
    shape = ((centre.max() + 1) * k, len(subjects))
    hits, totals = (
        sparse.csr_array((counted.astype(np.float64), (centre * k + truth, held.rows)), shape)
        for counted in (held.chosen == truth, np.ones(len(truth)))
    )

    def statistic(weights: Floats) -> Floats:
        right, seen = ((matrix @ weights).reshape(-1, k, weights.shape[1]) for matrix in (hits, totals))
        size = seen.sum(axis=1) * (seen > 0).all(axis=1)
        recall = np.nan_to_num(_ratio(right, seen)).mean(axis=1)
        return _ratio((recall * size).sum(axis=0), size.sum(axis=0))

    return statistic


def brier(subjects: Subjects, held: Held) -> Statistic:
    """The mean squared error of the positive class's probability."""
    return mean_of(subjects, held, (subjects.event[held.rows] - held.values[:, -1]) ** 2)


def calibration_offset(subjects: Subjects, held: Held) -> Statistic:
    """The observed share of the positive class minus the predicted share; ideally 0."""
    return mean_of(subjects, held, subjects.event[held.rows] - held.values[:, -1])


def calibration_slope(subjects: Subjects, held: Held) -> Statistic:
    """The least-squares slope of the outcome on its predicted probability; ideally 1."""
    p, y = held.values[:, -1], subjects.event[held.rows].astype(np.float64)
    means = [mean_of(subjects, held, values) for values in (p, y, p * y, p * p)]

    def statistic(weights: Floats) -> Floats:
        predicted, observed, product, square = (mean(weights) for mean in means)
        return _ratio(product - predicted * observed, (square - predicted**2).round(12))

    return statistic


def expected_events(log_rate: Floats, time: Floats) -> Floats:
    """Return the Poisson model's expected number of events over each follow-up."""
    return np.asarray(time * np.exp(np.clip(log_rate, -LARGEST_LOG_RATE, LARGEST_LOG_RATE)))


def mse(subjects: Subjects, held: Held) -> Statistic:
    """The mean squared difference between the event indicator and its Poisson expectation."""
    expected = expected_events(held.values[:, 0], subjects.time[held.rows])
    return mean_of(subjects, held, (subjects.event[held.rows] - expected) ** 2)


def deviance(subjects: Subjects, held: Held) -> Statistic:
    """The mean Poisson deviance."""
    expected = expected_events(held.values[:, 0], subjects.time[held.rows])
    return mean_of(subjects, held, 2 * special.kl_div(subjects.event[held.rows].astype(np.float64), expected))


def metrics_of(cell: CellData, model: str, *, pooled: bool = False) -> dict[str, Metric]:
    """List a model's metrics by name, with or without the pooled ones. Folds report the first."""
    experiment, subjects = cell.setup.experiment, cell.subjects
    if isinstance(experiment, CentreExperiment):
        return {"balanced_accuracy": partial(balanced_accuracy, pooled=True)}
    by_centre: dict[str, CentreMetric]
    others: dict[str, Metric] = {}
    if isinstance(experiment, Survival):
        by_centre = {"c_index": c_index}
        followed = [days for days in experiment.horizons if days < subjects.time.max()]
        others = {f"auc_at_{days:g}": partial(auc_at, horizon=days) for days in followed}
        others |= {"mse": mse, "deviance": deviance} if experiment.learners()[model].predicts_rate else {}
    elif len(subjects.labels) == 2:
        by_centre = {"auc": auc, "balanced_accuracy": balanced_accuracy}
        others = {
            "brier": brier,
            "calibration_offset": calibration_offset,
            "calibration_slope": calibration_slope,
        }
    else:
        by_centre = {"balanced_accuracy": balanced_accuracy}
    if pooled and len(set(subjects.centres[cell.training_rows()])) > 1:
        others |= {f"{name}_pooled": partial(metric, pooled=True) for name, metric in by_centre.items()}
    first = cell.setup.metric.removesuffix(UNSEEN)
    return {first: by_centre[first], **by_centre, **others}


def _pairs(subjects: Subjects, held: Held, time: Floats, event: Flags, *, pooled: bool) -> Statistic:
    strata = held.groups if pooled else held.groups * len(subjects) + subjects.centre_codes[held.rows]
    pairs = Pairs.of(time[held.rows], event[held.rows], np.ascontiguousarray(held.values[:, -1]), strata)
    return lambda weights: pairs.concordance(weights, held.rows)


def mean_of(subjects: Subjects, held: Held, losses: Floats) -> Statistic:
    """The mean of a value of each prediction."""
    sums, counts = np.bincount(held.rows, losses, len(subjects)), np.bincount(held.rows, None, len(subjects))
    return lambda weights: _ratio(sums @ weights, counts @ weights)


def _ratio(numerator: Floats, denominator: Floats) -> Floats:
    return np.asarray(numerator / np.where(denominator > 0, denominator, np.nan))


def chance_followed(subjects: Subjects, days: Floats) -> Floats:
    """Return each row's Kaplan-Meier chance, within its centre, of being uncensored after its own day."""
    chances = np.ones(len(subjects))
    for rows, times, followed in subjects.censoring:
        chances[rows] = np.append(1.0, followed)[np.searchsorted(times, days[rows], side="right")]
    return chances
