"""Jensen-Shannon divergence of features between pairs of centres (Campello et al. 2022).

`divergence` gives each feature's Jensen–Shannon divergence between pairs of centres, in nats, from
Gaussian kernel densities with Scott's bandwidth. It uses the complete features that pass `redundancy` (R² ≥
0.9) before harmonization. Nested, each scan is harmonized with estimates from the other folds. Methods are
ranked by `share_similar`, the share under `threshold` (0.01). Small samples exceed that threshold by chance,
so read it beside `share_similar_null`. Intervals are Student's, from a jackknife over ten groups of people.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import cast

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr

from radlake.errors import Refusal
from radlake.harmonize.components import moments
from radlake.jit import kernel
from radlake.keys import NONE
from radlake.models.arrays import Flags, Floats, Ints
from radlake.models.cells import AS_PUBLISHED, CellData, Subjects
from radlake.models.families import TEXTURE, family
from radlake.models.kinds import Divergence
from radlake.models.rank_tests import rank_tests
from radlake.models.recipe import admitting, harmonized
from radlake.models.redundancy import distinct_columns
from radlake.models.resampling import Score
from radlake.models.rows import ContrastRow, DivergenceRow, ResultRow, ScoreRow
from radlake.models.scoring import null_rows
from radlake.models.splits import Dealer, cross_validation
from radlake.models.training import fit_blocks

GRID = 128
REACH = 3.0
"""The grid ends this many bandwidths beyond the outermost values."""
TAIL = 6.0
"""A scan adds to the density within this many bandwidths; beyond them it would add under 2e-8 as much."""
JACKKNIFE_GROUPS = 10
MODEL = "kde"


def jensen_shannon(first: Floats, second: Floats) -> Floats:
    """Return each column's divergence in nats, from 0 to ln 2, between Gaussian kernel density estimates.

    Bandwidths follow Scott's rule, but are at least half a step of the grid that the two samples share.
    """
    widths = [sample.std(axis=0, ddof=1) * len(sample) ** -0.2 for sample in (first, second)]
    low = np.minimum(first.min(axis=0) - REACH * widths[0], second.min(axis=0) - REACH * widths[1])
    high = np.maximum(first.max(axis=0) + REACH * widths[0], second.max(axis=0) + REACH * widths[1])
    step = np.where(high > low, high - low, 1.0) / (GRID - 1)
    p, q = (
        _density((sample - low) / step, np.maximum(width / step, 0.5))
        for sample, width in zip((first, second), widths, strict=True)
    )
    return np.asarray(np.maximum((entr((p + q) / 2) - (entr(p) + entr(q)) / 2).sum(axis=1), 0.0))


def evaluate_divergence(cell: CellData) -> Iterator[ResultRow]:
    """Yield divergences by centre pair and family, and the share under the threshold beside its null."""
    experiment, subjects = cast(Divergence, cell.setup.experiment), cell.subjects
    columns = _columns(cell)
    families = np.array([family(name) for name in cell.features.columns[columns]])
    values = _harmonized(cell)[:, columns]
    observed = _by_pair(values, subjects)
    shuffles = cell.shuffles(experiment.permutations)
    null = np.array([_by_pair(_harmonized(each)[:, columns], each.subjects) for each in shuffles])
    similar, null_similar = observed < experiment.threshold, null < experiment.threshold
    scores, shares = list(_scores(cell, values, observed, families)), null_similar.mean(axis=(1, 2))
    yield from scores
    yield from null_rows(scores[0], shares, as_extreme=int((shares <= similar.mean()).sum()))
    for pair, (first, second) in enumerate(combinations(subjects.labels, 2)):
        for name in np.unique(families).tolist():
            own = families == name
            yield DivergenceRow(
                first_centre=first,
                second_centre=second,
                family=name,
                n_features=int(own.sum()),
                mean_divergence=observed[pair, own].mean(),
                sd_divergence=observed[pair, own].std(),
                share_similar=similar[pair, own].mean(),
                null_share=null_similar[:, pair, own].mean(),
            )
    by_family = {name: observed[:, families == name].ravel() for name in np.unique(families).tolist()}
    yield from _test_rows("divergence", by_family)


def compare_volumes(cell: CellData) -> Iterator[ResultRow]:
    """Yield rank tests between centres of the cell's features, which are region volumes."""
    subjects = cell.subjects
    for block in cell.blocks:
        volumes = cell.features[block.features[0]].to_numpy()
        by_centre = {label: volumes[subjects.classes == code] for code, label in enumerate(subjects.labels)}
        yield from _test_rows(f"{block.prefix}volume", by_centre)


def _test_rows(name: str, samples: dict[str, Floats]) -> Iterator[ResultRow]:
    for first, second, p_value in rank_tests(samples):
        yield ContrastRow(quantity=name, first_group=first, second_group=second, p_value=p_value)


def _density(places: Floats, widths: Floats) -> Floats:
    """Return columns by grid points, each line adding up to 1; arguments are in steps of the grid."""
    total = np.zeros((len(widths), GRID))
    _add_bells(np.ascontiguousarray(places.T), widths, total)
    return np.asarray(total / total.sum(axis=1, keepdims=True))


@kernel
def _add_bells(places: Floats, widths: Floats, total: Floats) -> None:
    """Add a Gaussian at each place. From one grid point to the next, its ratio changes by a constant."""
    for column in range(len(places)):
        own, falling = total[column], -0.5 / widths[column] ** 2
        change, reach = np.exp(2 * falling), int(TAIL * widths[column]) + 1
        for place in places[column]:
            below = min(int(place), GRID - 2)
            offset = place - below
            lower, step = np.exp(falling * offset**2), np.exp(falling * (1 - 2 * offset))
            upper, down, up = lower * step, change / step, change * step
            for distance in range(reach):
                if distance <= below:
                    own[np.uint64(below - distance)] += lower
                if below + 1 + distance < GRID:
                    own[np.uint64(below + 1 + distance)] += upper
                lower, upper, down, up = lower * down, upper * up, down * change, up * change


def _by_pair(values: Floats, subjects: Subjects, rows: Flags | bool = True) -> Floats:
    groups = [values[(subjects.classes == code) & rows] for code in range(len(subjects.labels))]
    if min(map(len, groups)) < 2:
        raise Refusal("a group has too few scans to estimate a density; merge groups under `variables`")
    return np.array([jensen_shannon(first, second) for first, second in combinations(groups, 2)])


def _columns(cell: CellData) -> Ints:
    """Pick the complete, varying and distinct features before harmonization, so that methods share them."""
    values, redundancy = cell.features.to_numpy(), cast(Divergence, cell.setup.experiment).redundancy
    columns = np.intersect1d(moments(values)[0], np.flatnonzero(np.isfinite(values).all(axis=0)))
    if not len(columns):
        raise Refusal(
            "no feature is known for every scan and varies between them; exclude the incomplete scans"
        )
    return columns[distinct_columns(values[:, columns], redundancy)] if redundancy else columns


def _harmonized(cell: CellData) -> Floats:
    """Harmonize each row with estimates from the other folds, or as published from all rows."""
    tables = cell.features, cell.subjects.covariates
    if cell.setup.protocol == AS_PUBLISHED or cell.setup.harmonization == NONE:
        return harmonized(fit_blocks(cell, *tables), *tables)
    values = np.empty(cell.features.shape)
    for split in cross_validation(cell):
        if split.repetition:
            break
        ((rows, _),) = split.parts
        blocks, (features, covariates) = fit_blocks(cell, *cell.tables(split.train)), cell.tables(rows)
        values[rows] = harmonized(admitting(blocks, covariates), features, covariates)
    return values


def _scores(
    cell: CellData, values: Floats, observed: Floats, families: NDArray[np.str_]
) -> Iterator[ScoreRow]:
    """Yield summaries with intervals from leaving out groups of people.

    A bootstrap would not do: its repeated scans inflate every divergence. So resamples are drawn from the
    t distribution that the jackknife implies, mirrored for the out-of-bag ones to be independent.
    """
    experiment, subjects = cast(Divergence, cell.setup.experiment), cell.subjects
    rng = np.random.default_rng([cell.setup.seed, 0, 0, 4])
    groups = Dealer(cell).deal(np.arange(len(subjects)), JACKKNIFE_GROUPS, rng)
    left_out = [_by_pair(values, subjects, groups != group) for group in np.unique(groups)]
    stack = np.array([observed, *left_out])
    similar = stack < experiment.threshold
    series = {"share_similar": similar, "mean_divergence": stack}
    for name, own in (("firstorder", families == "firstorder"), ("texture", np.isin(families, TEXTURE))):
        series |= {f"share_similar_{name}": similar[:, :, own]} if own.any() else {}
    freedom = len(left_out) - 1
    multipliers = rng.normal(size=(experiment.bootstraps, len(left_out))) * np.sqrt(freedom / len(left_out))
    multipliers /= np.sqrt(rng.chisquare(freedom, (experiment.bootstraps, 1)) / freedom)
    for name, parts in series.items():
        means = parts.mean(axis=(1, 2))
        score = Score.with_errors(means[0], multipliers @ (means[1:] - means[1:].mean()))
        (low, high), count = score.interval(), subjects.count(np.arange(len(subjects)))
        row = ScoreRow(
            model=MODEL, metric=name, value=score.value, ci_low=low, ci_high=high, n_subjects=count
        )
        if name == cell.setup.metric:
            row = replace(
                row, in_bag=score.in_bag, out_of_bag=score.out_of_bag, samples=parts[0].mean(axis=1)
            )
        yield row
