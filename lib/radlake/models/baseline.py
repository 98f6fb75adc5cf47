"""Summarises a model's training rows, so that it can give survival probabilities and risk groups."""

import numpy as np

from radlake.models.arrays import Floats, Ints
from radlake.models.cells import CellData
from radlake.models.cox import RiskSets
from radlake.models.kinds import Survival
from radlake.models.recipe import Baseline

SMALLEST_LOG_HAZARD = -700.0
"""Stands for no hazard at all, before the first event, since JSON has no infinity."""
MOST_DAYS = 12


def horizons_of(cell: CellData) -> list[float]:
    """List the experiment's horizons that somebody in training was followed beyond."""
    experiment = cell.setup.experiment
    if not isinstance(experiment, Survival):
        return []
    return sorted(
        {day for day in experiment.horizons if day < cell.subjects.time[cell.training_rows()].max()}
    )


def days_of(cell: CellData) -> Floats:
    """Return the horizons, and round days up to the time when a tenth of the training rows are at risk."""
    longest = np.quantile(cell.subjects.time[cell.training_rows()], 0.9)
    strides = np.array([1, 2, 2.5, 5, 10]) * 10 ** np.floor(np.log10(longest / MOST_DAYS))
    stride = strides[longest / strides <= MOST_DAYS][0]
    return np.union1d(horizons_of(cell), np.arange(1, longest // stride + 1) * stride)


def fit_baseline(cell: CellData, rows: Ints, predicted: Floats) -> Baseline:
    """Summarise some training rows, given the primary model's last output for each."""
    subjects, experiment = cell.subjects, cell.setup.experiment
    shares = tuple((np.bincount(subjects.classes[rows], minlength=len(subjects.labels)) / len(rows)).tolist())
    if not experiment.TIMED:
        return Baseline(shares)
    time, days = subjects.time[rows], days_of(cell)
    if next(iter(experiment.learners().values())).predicts_rate:
        logs = np.log(days)
    else:
        logs = RiskSets.of(time, subjects.event[rows]).log_baseline(predicted, days)
    typical = days[np.abs(days - np.median(subjects.time[cell.training_rows()])).argmin()]
    return Baseline(
        shares,
        median_risk=float(np.median(predicted)),
        days=tuple(days.tolist()),
        log_hazards=tuple(np.maximum(logs, SMALLEST_LOG_HAZARD).tolist()),
        horizons=tuple(horizons_of(cell)),
        typical_day=float(typical),
    )
