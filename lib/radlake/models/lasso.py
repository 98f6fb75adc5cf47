"""The lasso and the elastic net by coordinate descent (Friedman et al. 2010, Simon et al. 2011).

Cox models use Breslow's rule for tied times.
"""

from collections.abc import Sequence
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
LEAST_WEIGHT = 0.02
"""A floor under the curvature of a logistic row, which keeps the descent from overshooting."""
ABSENT = -1e300
"""The linear predictor of a row that adds nothing to a likelihood."""


@dataclass(frozen=True)
class Lasso:
    """Minimises minus the mean log-likelihood plus `penalty` times the size of the coefficients.

    The size is `l1_ratio` times their absolute sum, plus half of the rest times their sum of squares.
    Without times the model is logistic, and its coefficients end with an unpenalised intercept.

    Attributes:
        columns: Standardised predictors, columns by rows, the rows in the order of `sets`.
        taken: Which of those rows the model is fitted to.
    """

    columns: Floats
    sets: RiskSets
    taken: Flags
    l1_ratio: float

    @classmethod
    def of(cls, x: Floats, time: Floats, event: Flags, *, l1_ratio: float = 1.0) -> "Lasso":
        """Arrange the data once for any number of penalties."""
        sets = RiskSets.of(time, event) if len(time) else RiskSets(np.arange(len(x)), time, event, time)
        return cls(np.ascontiguousarray(x[sets.order].T), sets, np.ones(len(x), np.bool_), l1_ratio)

    def on(self, rows: Flags) -> "Lasso":
        """Return the problem for some of the rows that `of` was given, without copying them."""
        taken = rows[self.sets.order]
        return Lasso(self.columns, self.sets.counting(taken), taken, self.l1_ratio)

    @property
    def _is_logistic(self) -> bool:
        return not len(self.sets.deaths)

    def _null(self) -> Floats:
        """Return the fit without predictors. Half a case on each side keeps its intercept finite."""
        event, slopes = self.sets.event, np.zeros(len(self.columns))
        odds = max(event.sum(), 0.5) / max(self.taken.sum() - event.sum(), 0.5)
        return np.append(slopes, np.log(odds)) if self._is_logistic else slopes

    def _linear(self, beta: Floats) -> Floats:
        return np.asarray(beta[:-1] @ self.columns + beta[-1] if self._is_logistic else beta @ self.columns)

    def solve(self, penalty: float, *, start: Floats | None = None) -> Floats:
        """Return the coefficients; `start` is a nearby solution."""
        beta = self._null() if start is None else start.copy()
        eta, whole = self._linear(beta), penalty * np.count_nonzero(self.taken)
        lasso = whole * self.l1_ratio
        _descend(self.columns, self.taken, self.sets.event, self.sets.deaths, lasso, whole - lasso, beta, eta)
        if self._is_logistic:
            beta[-1] = eta[0] - beta[:-1] @ self.columns[:, 0]
        return beta

    def log_likelihood(self, beta: Floats) -> float:
        """Return the log-likelihood; of a Cox model, the partial one."""
        eta = np.where(self.taken, self._linear(beta), ABSENT)
        if self._is_logistic:
            return float(eta @ self.sets.event - np.logaddexp(0, eta).sum())
        return self.sets.log_likelihood(eta)

    def largest_penalty(self) -> float:
        """Return the smallest penalty at which no feature is selected."""
        residual, weight = np.zeros((2, len(self.taken)))
        _linearise(
            self._linear(self._null()), self.taken, self.sets.event, self.sets.deaths, residual, weight
        )
        return float(np.abs(self.columns @ residual).max() / self.taken.sum() / self.l1_ratio)


def tune_penalty(whole: Lasso, people: Ints, rng: np.random.Generator) -> float:
    """Choose the penalty with the least cross-validated deviance (Verweij and van Houwelingen 1993).

    `people` gives the person of each row, and one person's rows share a fold.
    """
    event = whole.sets.event[np.argsort(whole.sets.order)]
    _, first, person = np.unique(people, return_index=True, return_inverse=True)
    fold = np.argsort(np.lexsort((rng.random(len(first)), event[first])))[person] % TUNING_FOLDS
    parts = [whole.on(fold != k) for k in range(TUNING_FOLDS)]
    betas: Sequence[Floats | None] = [None] * TUNING_FOLDS
    penalties = whole.largest_penalty() * PATH
    held_out: list[float] = []
    for step, penalty in enumerate(penalties):
        betas = solved = [part.solve(penalty, start=beta) for part, beta in zip(parts, betas, strict=True)]
        pairs = zip(parts, solved, strict=True)
        held_out.append(sum(whole.log_likelihood(beta) - part.log_likelihood(beta) for part, beta in pairs))
        if step - np.argmax(held_out) >= PATIENCE:
            break
    return float(penalties[np.argmax(held_out)])


@kernel
def _linearise(
    eta: Floats, taken: Flags, event: Flags, deaths: Floats, residual: Floats, weight: Floats
) -> None:
    """Fill each row's first derivative of the log-likelihood, and its expected number of events.

    The latter bounds the curvature from above, which keeps the descent from overshooting. Without
    `deaths` the likelihood is logistic, and the weight is its curvature.
    """
    if len(deaths) == 0:
        for i in range(len(eta)):
            chance = taken[i] / (1 + np.exp(-eta[i]))
            residual[i], weight[i] = event[i] - chance, taken[i] * max(chance * (1 - chance), LEAST_WEIGHT)
        return
    total = cumulative = 0.0
    for i in range(len(eta)):
        weight[i] = np.exp(eta[i]) if taken[i] else 0.0
        total += weight[i]
        residual[i] = deaths[i] / total if deaths[i] else 0.0
    for i in range(len(eta) - 1, -1, -1):
        cumulative += residual[i]
        weight[i] *= cumulative
        residual[i] = event[i] - weight[i]


@vector_kernel
def _update(
    column: Floats, beta: float, limit: float, ridge: float, residual: Floats, weight: Floats, eta: Floats
) -> float:
    """Return one coefficient's best change, and apply it to `residual` and `eta`.

    The column is centred on its weighted mean, since a shift of every `eta` changes nothing in a Cox
    model, and is the intercept's part in a logistic one.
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
    change = (max(pull - limit, 0.0) + min(pull + limit, 0.0)) / (curvature + ridge) - beta
    for i in range(len(column)):
        shift = change * (column[i] - mean)
        eta[i] += shift
        residual[i] -= shift * weight[i]
    return float(change)


@kernel
def _descend(
    columns: Floats, taken: Flags, event: Flags, deaths: Floats, limit: float, ridge: float, beta: Floats,
    eta: Floats,
) -> None:  # fmt: skip
    """Sweep the nonzero coefficients until they settle, then all of them, until none moves."""
    p, n = columns.shape
    residual, weight = np.zeros(n), np.zeros(n)
    every = True
    for _ in range(MAX_SWEEPS):
        _linearise(eta, taken, event, deaths, residual, weight)
        largest = 0.0
        if len(deaths) == 0:
            shift = residual.sum() / weight.sum()
            eta += shift
            residual -= shift * weight
            largest = shift * shift
        for j in range(p):
            if every or beta[j] != 0:
                change = _update(columns[j], beta[j], limit, ridge, residual, weight, eta)
                beta[j] += change
                largest = max(largest, change * change)
        if every and largest < TOLERANCE:
            return
        every = largest < TOLERANCE
