"""OPNested ComBat (Horng et al. 2022): ComBat once per batch variable, in the order that leaves least."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from radlake.harmonize.combat import Adjustment, ComBatModel
from radlake.harmonize.effects import AndersonDarling
from radlake.harmonize.rows import Floats, Rows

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
