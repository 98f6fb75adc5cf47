"""Cox proportional hazards by Newton's method, with Breslow's rule for tied times.

The kernels take rows in order of falling time, so that every risk set is a prefix.
"""

from dataclasses import dataclass

import numpy as np

from radlake.jit import kernel
from radlake.models.arrays import Flags, Floats, Ints

MAX_ITERATIONS = 60
TOLERANCE = 1e-9
"""Newton's method stops when the next step would gain less log-likelihood than this."""
JITTER = 1e-9
"""Added to the information matrix, so that duplicated predictors share their coefficient."""


@dataclass(frozen=True)
class RiskSets:
    """Survival times arranged for the kernels.

    Attributes:
        order: The rows, latest time first.
        time: Their times, in that order.
        event: Whether each of them, in that order, had the event.
        deaths: The number of events at a time, stored on the last row with that time; zero elsewhere.
    """

    order: Ints
    time: Floats
    event: Flags
    deaths: Floats

    @classmethod
    def of(cls, time: Floats, event: Flags) -> "RiskSets":
        """Sort the rows and count the events at each time."""
        order = np.argsort(-time, kind="stable")
        return cls._of_sorted(order, time[order], event[order])

    @classmethod
    def _of_sorted(cls, order: Ints, time: Floats, event: Flags) -> "RiskSets":
        return cls(order, time, event, _deaths(time, event))

    def counting(self, taken: Flags) -> "RiskSets":
        """Count the events of only some rows, which are marked in `order`."""
        return self._of_sorted(self.order, self.time, self.event & taken)

    def log_likelihood(self, eta: Floats) -> float:
        """Return the partial log-likelihood of log hazards that are in `order`."""
        return float(eta @ self.event - self.deaths @ np.logaddexp.accumulate(eta))

    def wald_scores(self, columns: Floats, taken: Flags) -> Floats:
        """Return each column's Wald z among the taken rows. Both arguments have the rows in `order`."""
        return np.asarray(_wald(columns, self.time, self.event, taken))

    def log_baseline(self, eta: Floats, at: Floats) -> Floats:
        """Return the logarithm of Breslow's cumulative baseline hazard at some times.

        Args:
            eta: The log hazards of the rows, in their original order.
            at: The times asked for.
        """
        with np.errstate(divide="ignore"):
            steps = np.log(self.deaths) - np.logaddexp.accumulate(eta[self.order])
        cumulative = np.concatenate([[-np.inf], np.logaddexp.accumulate(steps[::-1])])
        return cumulative[np.searchsorted(self.time[::-1], at, side="right")]


@dataclass(frozen=True)
class CoxFit:
    """Log hazard ratios, and whether Newton's method reached them."""

    coefficients: Floats
    converged: bool


def fit_cox(x: Floats, time: Floats, event: Flags, *, penalty: float = 0.0) -> CoxFit:
    """Maximise the partial log-likelihood minus `penalty / 2` times the squared coefficients.

    Args:
        x: Predictors, rows by columns, roughly centred.
        time: Time to the event or to censoring.
        event: Whether the event was seen.
        penalty: The ridge penalty; scikit-survival's `alpha`.
    """
    if x.shape[1] > x.shape[0]:
        # A ridge solution lies in the span of the rows, which has fewer dimensions.
        basis, rotated = np.linalg.qr(x.T)
        small = fit_cox(rotated.T, time, event, penalty=penalty)
        return CoxFit(basis @ small.coefficients, small.converged)
    sets = RiskSets.of(time, event)
    ordered = np.ascontiguousarray(x[sets.order])
    beta, _, converged = _newton(ordered, sets.event, sets.deaths, float(penalty))
    return CoxFit(beta, converged)


def wald_scores(x: Floats, time: Floats, event: Flags) -> Floats:
    """Return the Wald z of each column in a Cox model of its own; zero where that fit does not converge."""
    sets = RiskSets.of(time, event)
    return sets.wald_scores(np.ascontiguousarray(x[sets.order].T), np.ones(len(x), np.bool_))


@kernel
def _deaths(time: Floats, event: Flags) -> Floats:
    deaths = np.zeros(len(time))
    tied = 0.0
    for i in range(len(time)):
        tied += event[i]
        if i + 1 == len(time) or time[i + 1] != time[i]:
            deaths[i], tied = tied, 0.0
    return deaths


@kernel
def _derivatives(
    x: Floats, event: Flags, deaths: Floats, beta: Floats, gradient: Floats, information: Floats
) -> float:
    """Return the log-likelihood; fill its gradient and the lower triangle of the information matrix."""
    n, p = x.shape
    first, second = np.zeros(p), np.zeros((p, p))
    total = log_likelihood = 0.0
    for i in range(n):
        eta = 0.0
        for j in range(p):
            eta += x[i, j] * beta[j]
        hazard = np.exp(eta)
        total += hazard
        log_likelihood += eta * event[i]
        for j in range(p):
            weighted = hazard * x[i, j]
            first[j] += weighted
            gradient[j] += x[i, j] * event[i]
            for k in range(j + 1):
                second[j, k] += weighted * x[i, k]
        if deaths[i] > 0:
            log_likelihood -= deaths[i] * np.log(total)
            rate = deaths[i] / total
            for j in range(p):
                mean = first[j] / total
                gradient[j] -= deaths[i] * mean
                for k in range(j + 1):
                    information[j, k] += rate * (second[j, k] - mean * first[k])
    return log_likelihood


@kernel
def _solve(matrix: Floats, vector: Floats) -> float:
    """Overwrite `vector` with `matrix⁻¹ · vector` by Cholesky's method; return their quadratic form."""
    p, form = len(vector), 0.0
    for j in range(p):
        for k in range(j + 1):
            rest = matrix[j, k]
            for m in range(k):
                rest -= matrix[j, m] * matrix[k, m]
            matrix[j, k] = np.sqrt(rest) if k == j else rest / matrix[k, k]
        for k in range(j):
            vector[j] -= matrix[j, k] * vector[k]
        vector[j] /= matrix[j, j]
        form += vector[j] * vector[j]
    for j in range(p - 1, -1, -1):
        for k in range(j + 1, p):
            vector[j] -= matrix[k, j] * vector[k]
        vector[j] /= matrix[j, j]
    return form


@kernel
def _newton(x: Floats, event: Flags, deaths: Floats, penalty: float) -> tuple[Floats, float, bool]:
    """Return the coefficients, the last one's Wald z, and whether it converged."""
    p = x.shape[1]
    beta, step = np.zeros(p), np.zeros(p)
    best = -np.inf
    for _ in range(MAX_ITERATIONS):
        gradient, information = np.zeros(p), np.zeros((p, p))
        objective = _derivatives(x, event, deaths, beta, gradient, information)
        for j in range(p):
            objective -= 0.5 * penalty * beta[j] * beta[j]
            gradient[j] -= penalty * beta[j]
            information[j, j] += penalty + JITTER
        if not best <= objective < np.inf:
            for j in range(p):
                step[j] *= 0.5
                beta[j] -= step[j]
            continue
        best, step = objective, gradient
        gain = 0.5 * _solve(information, step)
        for j in range(p):
            beta[j] += step[j]
        if gain < TOLERANCE:
            return beta, beta[p - 1] * information[p - 1, p - 1] if p else 0.0, True
    return beta, 0.0, False


@kernel
def _wald(columns: Floats, time: Floats, event: Flags, taken: Flags) -> Floats:
    rows = np.flatnonzero(taken)
    scores, happened = np.zeros(len(columns)), event[rows]
    deaths = _deaths(time[rows], happened)
    for j in range(len(columns)):
        scores[j] = _newton(columns[j][rows].reshape(-1, 1), happened, deaths, 0.0)[1]
    return scores
