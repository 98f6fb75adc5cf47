"""The cardiac paper's comparisons: Kruskal-Wallis for all groups, and Mann-Whitney for each pair."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np

from radlake.models.arrays import Floats


class RankTest(NamedTuple):
    """Two groups and their Bonferroni-corrected p-value; no groups for the test of all."""

    first_group: str | None
    second_group: str | None
    p_value: float


def rank_tests(samples: Mapping[str, Floats]) -> Iterator[RankTest]:
    """Compare the groups that have defined values; yield nothing unless there are two."""
    from scipy import stats

    groups = {name: known for name, values in samples.items() if len(known := values[np.isfinite(values)])}
    if len(groups) < 2:
        return
    alike = np.ptp(np.concatenate(list(groups.values()))) == 0
    yield RankTest(None, None, 1.0 if alike else float(stats.kruskal(*groups.values()).pvalue))
    pairs = list(combinations(groups, 2))
    for first, second in pairs:
        p_value = stats.mannwhitneyu(groups[first], groups[second]).pvalue
        yield RankTest(first, second, min(1.0, float(p_value) * len(pairs)))
