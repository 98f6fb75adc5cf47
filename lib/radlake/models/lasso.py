"""The Cox lasso by coordinate descent (Simon et al. 2011), with Breslow's rule for tied times."""

from dataclasses import dataclass

import numpy as np

from radlake.jit import kernel, vector_kernel
from radlake.models.arrays import Flags, Floats, Ints
from radlake.models.cox import RiskSets

PATH = 0.85 ** np.arange(25)
"""The penalties that tuning tries, as shares of the smallest one that selects nothing."""
PATIENCE = 4
"""Tuning stops once this many penalties in a row have not improved the deviance."""
TUNING_FOLDS = 5
TOLERANCE = 1e-8
MAX_SWEEPS = 2_000


@dataclass(frozen=True)
class Lasso:
    """Minimises minus the mean partial log-likelihood plus `penalty` times the absolute coefficients.

    Attributes:
        columns: Standardised predictors, columns by rows, the rows in the order of `sets`.
    """

    columns: Floats
    sets: RiskSets

    @classmethod
    def of(cls, x: Floats, time: Floats, event: Flags) -> "Lasso":
        """Arrange the data once for any number of penalties."""
        sets = RiskSets.of(time, event)
        return cls(np.ascontiguousarray(x[sets.order].T), sets)

    def solve(self, penalty: float, *, start: Floats | None = None) -> Floats:
        """Return the coefficients; `start` is a nearby solution."""
        beta = np.zeros(len(self.columns)) if start is None else start.copy()
        _descend(self.columns, self.sets.event, self.sets.deaths, penalty, beta, beta @ self.columns)
        return beta

    def log_likelihood(self, beta: Floats) -> float:
        """Return the partial log-likelihood."""
        return self.sets.log_likelihood(beta @ self.columns)

    def largest_penalty(self) -> float:
        """Return the smallest penalty at which no feature is selected."""
        n = len(self.sets.order)
        residual, weight = np.zeros(n), np.zeros(n)
        _linearise(np.zeros(n), self.sets.event, self.sets.deaths, residual, weight)
        return float(np.abs(self.columns @ residual).max() / n)


def tune_penalty(x: Floats, time: Floats, event: Flags, people: Ints, rng: np.random.Generator) -> float:
    """Choose the penalty with the least cross-validated deviance (Verweij and van Houwelingen 1993).

    `people` gives the person of each row, and one person's rows share a fold.
    """
    whole = Lasso.of(x, time, event)
    _, first, person = np.unique(people, return_index=True, return_inverse=True)
    fold = np.argsort(np.lexsort((rng.random(len(first)), event[first])))[person] % TUNING_FOLDS
    parts = [Lasso.of(x[fold != k], time[fold != k], event[fold != k]) for k in range(TUNING_FOLDS)]
    betas = [np.zeros(x.shape[1])] * TUNING_FOLDS
    penalties = whole.largest_penalty() * PATH
    held_out: list[float] = []
    for step, penalty in enumerate(penalties):
        betas = [part.solve(penalty, start=beta) for part, beta in zip(parts, betas, strict=True)]
        pairs = zip(parts, betas, strict=True)
        held_out.append(sum(whole.log_likelihood(beta) - part.log_likelihood(beta) for part, beta in pairs))
        if step - np.argmax(held_out) >= PATIENCE:
            break
    return float(penalties[np.argmax(held_out)])


@kernel
def _linearise(eta: Floats, event: Flags, deaths: Floats, residual: Floats, weight: Floats) -> None:
    """Fill each row's first derivative of the log-likelihood, and its expected number of events.

    The latter bounds the curvature from above, which keeps the descent from overshooting.
    """
    total = cumulative = 0.0
    for i in range(len(eta)):
        weight[i] = np.exp(eta[i])
        total += weight[i]
        residual[i] = deaths[i] / total
    for i in range(len(eta) - 1, -1, -1):
        cumulative += residual[i]
        weight[i] *= cumulative
        residual[i] = event[i] - weight[i]


@vector_kernel
def _update(
    column: Floats, beta: float, limit: float, residual: Floats, weight: Floats, eta: Floats
) -> float:
    """Return one coefficient's best change, and apply it to `residual` and `eta`.

    The column is centred on its weighted mean, since a shift of every `eta` changes nothing.
    """
    slope = square = mean = total = 0.0
    for i in range(len(column)):
        slope += column[i] * residual[i]
    if beta == 0 and abs(slope) <= limit:
        return 0.0
    for i in range(len(column)):
        total += weight[i]
        mean += weight[i] * column[i]
        square += weight[i] * column[i] * column[i]
    mean /= total
    curvature = square - total * mean * mean
    if not curvature > TOLERANCE:
        return -beta
    pull = slope + curvature * beta
    change = (max(pull - limit, 0.0) + min(pull + limit, 0.0)) / curvature - beta
    for i in range(len(column)):
        shift = change * (column[i] - mean)
        eta[i] += shift
        residual[i] -= shift * weight[i]
    return float(change)


@kernel
def _descend(
    columns: Floats, event: Flags, deaths: Floats, penalty: float, beta: Floats, eta: Floats
) -> None:
    """Sweep the nonzero coefficients until they settle, then all of them, until none moves."""
    p, n = columns.shape
    residual, weight = np.zeros(n), np.zeros(n)
    every = True
    for _ in range(MAX_SWEEPS):
        _linearise(eta, event, deaths, residual, weight)
        largest = 0.0
        for j in range(p):
            if every or beta[j] != 0:
                change = _update(columns[j], beta[j], penalty * n, residual, weight, eta)
                beta[j] += change
                largest = max(largest, change * change)
        if every and largest < TOLERANCE:
            return
        every = largest < TOLERANCE
