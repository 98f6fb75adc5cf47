"""OPNested ComBat (Horng et al. 2022): ComBat once per batch variable, in the order that leaves least.

Above six batch variables the order is built greedily, and the run says so. `opnested+gmm` adds a batch
variable: the two groups of the complete feature that a Gaussian mixture fits best. `opnested-gmm` protects
those groups instead.

radlake departs from the authors' code in two ways. It computes in float64 throughout. It starts each mixture
from the best two-means cut instead of a random one, so the groups need no seed. Like theirs, its choice by
AIC depends on units, and favours the feature with the smallest variance.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from radlake.harmonize.combat import Adjustment, ComBatModel, combat_method
from radlake.harmonize.design import Term, design_matrix
from radlake.harmonize.effects import AndersonDarling
from radlake.harmonize.mixture import GROUPS, Split
from radlake.harmonize.options import GMM_GROUP
from radlake.harmonize.rows import Floats, Rows
from radlake.harmonize.training import Training

MOST_PERMUTED = 6
"""With more batch variables than this, the order is built greedily."""


@dataclass(frozen=True)
class Search:
    """How the order was chosen.

    Attributes:
        order: The chosen order.
        scores: Each order tried, with the number of feature and batch variable pairs still affected after it.
            A greedy search lists the beginnings of orders too.
    """

    order: tuple[str, ...]
    scores: tuple[tuple[tuple[str, ...], int], ...]
    greedy: bool


Steps = dict[str, Adjustment]


class OrderSearch:
    """Finds the order for one set of training rows.

    Args:
        models: The regression of each batch variable. Ties go to the order that comes first in this one.
    """

    def __init__(self, models: Mapping[str, ComBatModel], rows: Rows) -> None:
        self._models, self._rows = models, rows
        self._tests = AndersonDarling([rows.codes[variable] for variable in models])

    def fit(self, values: Floats) -> tuple[Search, list[Adjustment]]:
        """Return the search's record and the winning order's estimates."""
        greedy = len(self._models) > MOST_PERMUTED
        scores: list[tuple[tuple[str, ...], int]] = []
        chosen: Steps = {}
        while len(chosen) < len(self._models):
            least, best = None, (chosen, values)
            for steps, adjusted in (self._extensions if greedy else self._completions)(chosen, values):
                score = int(self._tests.affected(adjusted).sum())
                scores.append((tuple(steps), score))
                if least is None or score < least:
                    least, best = score, (steps, adjusted)
            chosen, values = best
        return Search(tuple(chosen), tuple(scores), greedy), list(chosen.values())

    def _extensions(self, steps: Steps, values: Floats) -> Iterator[tuple[Steps, Floats]]:
        for variable, model in self._models.items():
            if variable not in steps:
                step = model.fit(values)
                yield {**steps, variable: step}, step.apply(values, self._rows)

    def _completions(self, steps: Steps, values: Floats) -> Iterator[tuple[Steps, Floats]]:
        """Walk the orders depth first, so that those with one beginning share its fits."""
        if len(steps) == len(self._models):
            yield steps, values
        for longer, adjusted in self._extensions(steps, values):
            yield from self._completions(longer, adjusted)


def _fit(training: Training) -> Training:
    rows, reference = training.rows, training.settings.reference_batch
    for variable in training.variables:
        training.require_separable(variable)
    models = {name: ComBatModel([name], rows, training.estimator, reference) for name in training.variables}
    search, adjustments = OrderSearch(models, rows).fit(training.values)
    return replace(training, search=search).then(*adjustments)


def _fit_with_mixture(training: Training, *, protect: bool) -> Training:
    """Group the rows by a Gaussian mixture, and protect the groups or treat them as batches."""
    split, rows = Split.fit(training.values), training.rows
    groups = split.assign(training.values)
    covariates = training.covariates.assign(**{GMM_GROUP: np.array(GROUPS)[groups]})
    rows = replace(rows, codes={**rows.codes, GMM_GROUP: groups}, levels={**rows.levels, GMM_GROUP: GROUPS})
    training = replace(training, split=split, covariates=covariates, rows=rows)
    if not protect:
        return _fit(replace(training, variables=(*training.variables, GMM_GROUP)))
    terms = (*training.terms, Term.fit(covariates[GMM_GROUP]))
    return _fit(replace(training, terms=terms, rows=replace(rows, design=design_matrix(terms, covariates))))


_HORNG = (
    "Horng H, Singh A, Yousefi B, et al. Improved generalized ComBat methods for harmonization of radiomic "
    "features. Sci Rep 2022;12:19009."
)
OPNESTED = combat_method(_fit, "OPNested ComBat", _HORNG)
GMM_AS_BATCH = combat_method(
    partial(_fit_with_mixture, protect=False),
    "OPNested ComBat with a Gaussian-mixture grouping as a further batch variable",
    _HORNG,
)
GMM_PROTECTED = combat_method(
    partial(_fit_with_mixture, protect=True),
    "OPNested ComBat with a Gaussian-mixture grouping protected",
    _HORNG,
)
SCORES_OPNESTED = combat_method(
    lambda training: _fit(training.on_normal_scores()),
    "pooled normal scores followed by OPNested ComBat",
    _HORNG,
)
