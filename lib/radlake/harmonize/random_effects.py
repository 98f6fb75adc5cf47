"""Batch effects as random effects, whose variance is learned from the data and may be zero.

A column y is modelled as Xβ + Bγ + ε. X holds the fixed effects, B marks each row's level, ε has the variance
σ², and each level's γ has the variance ρσ². The restricted likelihood of ρ is computed on a grid. Columns
share a prior for ρ, which is itself weighed by its marginal likelihood, and γ is the posterior mean.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np

from radlake.harmonize.design import COLLINEAR
from radlake.harmonize.rows import Floats

RATIOS = np.concatenate([[0.0], 2.0 ** np.arange(-8, 8)])
"""The values of ρ: no effect, and shifts of 1/16 to 11 standard deviations."""

PRIOR_WIDTHS = (0.5, 2.0)
"""How much ρ may differ between columns, as the standard deviation of log₂ρ."""

LONE_SHARE = 0.01
"""The prior share of columns that have a large effect of their own, whatever the others show."""

SWEEPS = 3
"""Rounds in which each of several batch variables is fitted to what the others leave."""

REFILLS = 4
"""Rounds in which missing cells are replaced by their fitted values."""

SPARE_DIRECTIONS = 4
"""Carried along while the leading directions are sought, which makes those converge sooner."""

NEGLIGIBLE = 1e-9
"""Of a column's sum of squares, which is at least one."""


def fit_random_effects(
    values: Floats, fixed: Floats, indicators: Sequence[Floats], *, directions: int
) -> tuple[Floats, list[Floats]]:
    """Estimate the fixed effects and each level's shrunken effect.

    Correlated columns repeat one another's sampling noise. The leading principal directions are therefore
    fitted first, each counting once, and then each column given those directions. Last, a column in which
    a large effect is still plain is fitted alone, since hundreds without one would outvote it.

    Args:
        values: Rows × columns, about zero on average. Cells may be missing.
        fixed: Rows × fixed effects, of which there may be none.
        indicators: For each batch variable, rows × levels.
        directions: The most principal directions to fit.

    Returns:
        β as fixed effects × columns, and for each batch variable γ as levels × columns.
    """
    solver, levels = np.linalg.pinv(fixed, COLLINEAR), np.hstack(indicators)
    freedom = len(values) - round(np.trace(solver @ fixed))
    blocks = [slice(*ends) for ends in pairwise(np.cumsum([0, *(own.shape[1] for own in indicators)]))]
    level_slopes = solver @ levels
    contrasts = levels - fixed @ level_slopes
    missing = np.isnan(values)
    filled = np.where(missing, 0.0, values) if missing.any() else values
    for refills_left in range(REFILLS if missing.any() else 0, -1, -1):
        slopes = solver @ filled
        gamma = _effects(filled - fixed @ slopes, contrasts, blocks, freedom, directions)
        beta = slopes - level_slopes @ gamma
        if refills_left:
            np.copyto(filled, fixed @ beta + levels @ gamma, where=missing)
    return beta, [gamma[own] for own in blocks]


@dataclass(frozen=True)
class _Sums:
    """All that the likelihood needs of columns Y and level indicators B, both free of the fixed effects.

    Attributes:
        gram: BᵀB.
        cross: BᵀY.
        squares: Each column's sum of squares.
        freedom: The rows less the fixed effects.
    """

    gram: Floats
    cross: Floats
    squares: Floats
    freedom: int

    def less(self, gamma: Floats) -> "_Sums":
        """Return the sums of Y − Bγ."""
        cross = self.cross - self.gram @ gamma
        return _Sums(
            self.gram, cross, self.squares - ((self.cross + cross) * gamma).sum(axis=0), self.freedom
        )


def _effects(values: Floats, levels: Floats, blocks: list[slice], freedom: int, directions: int) -> Floats:
    """Return γ, from values and levels that are free of the fixed effects. Overwrites the values."""
    squares = np.einsum("ij,ij->j", values, values)
    lengths = np.sqrt(np.where(squares > NEGLIGIBLE, squares, 1.0))
    values /= lengths
    whole = _Sums(levels.T @ levels, levels.T @ values, squares / lengths**2, freedom)
    scores = _leading_scores(values, min(directions, freedom // 2, values.shape[1] // 2))
    loadings, overlap = scores.T @ values, levels.T @ scores
    given_scores = _Sums(
        whole.gram - overlap @ overlap.T,
        whole.cross - overlap @ loadings,
        whole.squares - np.square(loadings).sum(axis=0),
        freedom - len(loadings),
    )
    gamma = _posterior_means(given_scores, blocks, _pooled_posterior)
    if len(loadings):
        of_scores = _Sums(whole.gram, overlap, np.ones(len(loadings)), freedom)
        gamma += _posterior_means(of_scores, blocks, _pooled_posterior) @ (loadings - overlap.T @ gamma)
    gamma += _posterior_means(whole.less(gamma), blocks, _lone_posterior, sweeps=1)
    return np.asarray(gamma * lengths)


def _leading_scores(values: Floats, count: int) -> Floats:
    """Return the rows' orthonormal scores on the leading principal directions (Halko et al. 2011).

    The directions are found without the batches, so a batch effect along them is tested at its true level.
    """
    if count == 0:
        return values[:, :0]
    start = np.random.default_rng(0).standard_normal((values.shape[1], count + SPARE_DIRECTIONS))
    basis = np.linalg.qr(values @ start)[0]
    basis = np.linalg.qr(values @ (basis.T @ values).T)[0]
    projected = basis.T @ values
    squares, rotation = np.linalg.eigh(projected @ projected.T)
    return np.asarray(basis @ rotation[:, squares > NEGLIGIBLE][:, -count:])


def _posterior_means(
    sums: _Sums, blocks: list[slice], posterior: Callable[[Floats, int], Floats], sweeps: int = SWEEPS
) -> Floats:
    """Return γ. Each block holds one batch variable's levels."""
    gamma = np.zeros_like(sums.cross)
    spectra = [np.linalg.eigh(sums.gram[own, own]) for own in blocks]
    for _ in range(sweeps if len(blocks) > 1 else 1):
        for own, (sizes, rotation) in zip(blocks, spectra, strict=True):
            gamma[own] = 0.0
            left = sums.less(gamma)
            totals = rotation.T @ left.cross[own]
            inflation = 1 + RATIOS[:, None] * sizes.clip(min=0.0)
            gains = RATIOS[:, None] / inflation
            unexplained = np.maximum(left.squares - gains @ totals**2, NEGLIGIBLE)
            deviance = np.log(inflation).sum(axis=1, keepdims=True) + sums.freedom * np.log(unexplained)
            deviance[:, sums.squares <= NEGLIGIBLE] = 0.0
            likelihood = _relative(-deviance / 2)
            gamma[own] = rotation @ (gains.T @ posterior(likelihood, sums.freedom) * totals)
    return gamma


def _relative(logs: Floats) -> Floats:
    """Exponentiate, with one as each column's largest. The floor keeps products from underflowing."""
    return np.asarray(np.exp(np.maximum(logs - logs.max(axis=0), -300.0)))


def _lone_posterior(likelihood: Floats, freedom: int) -> Floats:
    """Return each column's posterior over `RATIOS` when a few have shifts of 0.5 to 4 standard deviations."""
    large = np.isin(RATIOS, 2.0 ** np.arange(-2, 5))
    prior = np.where(large, LONE_SHARE / large.sum(), 0.0)
    prior[0] = 1 - LONE_SHARE
    return np.asarray(likelihood * prior[:, None] / (prior @ likelihood))


def _pooled_posterior(likelihood: Floats, freedom: int) -> Floats:
    """Return each column's posterior over `RATIOS` under the priors that the columns together favour."""
    priors = _priors()
    marginal = priors @ likelihood
    # No more columns can be independent than the rows have degrees of freedom.
    evidence = np.log(marginal).sum(axis=1) * min(1.0, freedom / likelihood.shape[1])
    evidence[0] += np.log(len(priors) - 1)  # Beforehand, no effect is as likely as all the others together.
    weights = _relative(evidence)
    return np.asarray(likelihood * ((priors.T * weights / weights.sum()) @ (1 / marginal)))


@cache
def _priors() -> Floats:
    """Return priors × ratios: first that of no effect, then log-normal ones about every ratio."""
    steps = np.log2(RATIOS[1:])
    bells = np.vstack([np.exp(-(((steps - steps[:, None]) / width) ** 2) / 2) for width in PRIOR_WIDTHS])
    bells = np.pad(bells / bells.sum(axis=1, keepdims=True), ((1, 0), (1, 0)))
    bells[0, 0] = 1.0
    return bells
