"""Batch effects as random effects, whose variance is learned from the data and may be zero.

A column y is modelled as Xβ + Bγ + ε. X holds the fixed effects, B marks each row's level, ε has the variance
σ², and each level's γ has the variance ρσ². The restricted likelihood of ρ is computed on a grid. Columns
share a prior for ρ, which is itself weighed by its marginal likelihood, and γ is the posterior mean.
"""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise

import numpy as np

from radlake.harmonize.design import COLLINEAR
from radlake.harmonize.rows import Floats

RATIOS = np.concatenate([[0.0], 2.0 ** np.arange(-8, 8)])
"""The values of ρ: no effect, and shifts of 1/16 to 11 standard deviations."""

PRIOR_WIDTHS = (0.5, 2.0)
"""How much ρ may differ between columns, as the standard deviation of log₂ρ."""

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
    fitted first, each counting once, and then each column given those directions.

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
    edges = np.cumsum([0, *(own.shape[1] for own in indicators)]).tolist()
    level_slopes = solver @ levels
    contrasts = levels - fixed @ level_slopes
    missing = np.isnan(values)
    filled = np.where(missing, 0.0, values) if missing.any() else values
    for refills_left in range(REFILLS if missing.any() else 0, -1, -1):
        slopes = solver @ filled
        gamma = _effects(filled - fixed @ slopes, contrasts, edges, freedom, directions)
        beta = slopes - level_slopes @ gamma
        if refills_left:
            np.copyto(filled, fixed @ beta + levels @ gamma, where=missing)
    return beta, np.split(gamma, edges[1:-1])


def _effects(values: Floats, levels: Floats, edges: list[int], freedom: int, directions: int) -> Floats:
    """Return γ, from values and levels that are free of the fixed effects. Overwrites the values."""
    squares = np.einsum("ij,ij->j", values, values)
    lengths = np.sqrt(np.where(squares > NEGLIGIBLE, squares, 1.0))
    values /= lengths
    width = values.shape[1]
    scores = _leading_scores(values, min(directions, freedom // 2, width // 2))
    loadings, overlap = scores.T @ values, levels.T @ scores
    gram, count = levels.T @ levels, len(loadings)
    of_columns = _posterior_means(
        gram - overlap @ overlap.T,
        levels.T @ values - overlap @ loadings,
        squares / lengths**2 - np.square(loadings).sum(axis=0),
        edges,
        freedom - count,
    )
    if count:
        of_scores = _posterior_means(gram, overlap, np.ones(count), edges, freedom)
        of_columns += of_scores @ (loadings - overlap.T @ of_columns)
    return np.asarray(of_columns * lengths)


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


def _posterior_means(gram: Floats, cross: Floats, squares: Floats, edges: list[int], freedom: int) -> Floats:
    """Return γ from BᵀB, BᵀY and the columns' sums of squares. Variable i has the levels from `edges[i]`."""
    gamma = np.zeros_like(cross)
    blocks = [slice(*pair) for pair in pairwise(edges)]
    spectra = [np.linalg.eigh(gram[own, own]) for own in blocks]
    for _ in range(SWEEPS if len(blocks) > 1 else 1):
        for own, (sizes, rotation) in zip(blocks, spectra, strict=True):
            gamma[own] = 0.0
            by_others = gram @ gamma
            left = squares - ((2 * cross - by_others) * gamma).sum(axis=0)
            sums = rotation.T @ (cross - by_others)[own]
            inflation = 1 + RATIOS[:, None] * sizes.clip(min=0.0)
            gains = RATIOS[:, None] / inflation
            unexplained = np.maximum(left - gains @ sums**2, NEGLIGIBLE)
            log_likelihood = (
                -(np.log(inflation).sum(axis=1, keepdims=True) + freedom * np.log(unexplained)) / 2
            )
            log_likelihood[:, squares <= NEGLIGIBLE] = 0.0
            gamma[own] = rotation @ (gains.T @ _posterior(log_likelihood, freedom) * sums)
    return gamma


def _posterior(log_likelihood: Floats, freedom: int) -> Floats:
    """Return each column's posterior over `RATIOS`, given the log-likelihoods as ratios × columns."""
    priors = _priors()
    # The floor keeps products clear of underflow, which is slow and would make a prior impossible.
    likelihood = np.exp(np.maximum(log_likelihood - log_likelihood.max(axis=0), -300.0))
    marginal = priors @ likelihood
    # No more columns can be independent than the rows have degrees of freedom.
    evidence = np.log(marginal).sum(axis=1) * min(1.0, freedom / likelihood.shape[1])
    evidence[0] += np.log(len(priors) - 1)  # Beforehand, no effect is as likely as all the others together.
    weights = np.exp(np.maximum(evidence - evidence.max(), -300.0))
    return np.asarray(likelihood * ((priors.T * weights / weights.sum()) @ (1 / marginal)))


@cache
def _priors() -> Floats:
    """Return priors × ratios: first that of no effect, then log-normal ones about every ratio."""
    steps = np.log2(RATIOS[1:])
    bells = np.vstack([np.exp(-(((steps - steps[:, None]) / width) ** 2) / 2) for width in PRIOR_WIDTHS])
    bells = np.pad(bells / bells.sum(axis=1, keepdims=True), ((1, 0), (1, 0)))
    bells[0, 0] = 1.0
    return bells
