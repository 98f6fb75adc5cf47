"""The rule that picks one cell. It is the same code for the scores and for each of their resamples.

A method's *centre signal* is the share of features that still differ between batches in held-out patients,
after the protected covariates (`n_affected_held_out_residualised` in `batch_effects`). Chance gives 5%. It is
measured on all the features of the reference set, whatever the experiment's `features` or `subgroup`.

**The method with the highest score wins, after a tenth of its centre signal beyond chance is subtracted.** A
method that leaves 55% must score 0.05 higher than one that leaves 5%. Normalizing and harmonizing each count
as one more point of signal, so a step that removes nothing is left out. A method's figures are means over its
discretizations, and its best one is used.

`recommendations.reason` is one of these. `basis` is `outcome` for the first two.

- `performance`: it also has the highest score.
- `balance`: another method scores higher, but leaves more centre signal. The `top_` columns describe it.
- `chance`: no method beats chance, allowing for how many were tried (one-sided max-T test, 5%). The least
  centre signal wins.
- `no outcome`: no experiment ranks this sequence. The least centre signal wins, under the experiment name
  `batch-effects`.
- `inseparable`: the centre or a batch variable all but determines the class. No score is quoted, and no model
  is stored.
- `centre experiment`: such an experiment ranks by its own score.

When the centre or a batch variable predicts the outcome (log-rank or chi-squared p < 0.05), `linked_variable`
names it. The sites' patients then differ, and removing the difference does harm. So centre signal only breaks
ties, unless no method beats chance. With one centre and no batch variable, the highest score wins.

These columns say how far to trust the choice:

- `corrected_value`: The score to quote. The whole rule is replayed in each resample, and its choice is scored
  on that resample's counterpart (Tsamardinos et al. 2018). It is never better than `value`. It does not allow
  for picking among sequences, regions or experiments.
- `above_chance`: Some method beats chance, and the corrected interval lies above chance.
- `told_apart`, `n_tied`, `certainty`: A method is told apart from the winner when the paired 95% interval of
  the winner's lead exceeds what 5 points of centre signal are worth. Otherwise it is tied. The choice is
  `clear` when none is tied.
- `beats_volume`, `beats_clinical`: False when the region's volume, or the `clinical` variables, may do as
  well alone.
- `n_failed_folds`: Folds with a failed fit or an empty signature. They count as chance, and their patients
  join no risk group.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from radlake.models.arrays import Flags, Floats, Ints
from radlake.models.resampling import Score, Z

CHANCE_SIGNAL = 0.05
"""The share of features that a test at the 5% level finds affected when none is."""
SIGNAL_WEIGHT = 0.1
"""What a score is marked down by, per unit of the share of features with centre signal beyond chance."""
TIE_BREAKER = 1e-6
"""A weight at which centre signal decides only between equal scores."""
STEP_SIGNAL = 0.01
"""A normalization or a harmonization counts as this much signal, so that it must remove more to be chosen."""
SIGNAL_MARGIN = 0.05
"""Shares of centre signal that are closer than this do not tell two methods apart."""


@dataclass(frozen=True, kw_only=True)
class Rule:
    """Weighs each cell's score against the centre signal that it leaves.

    Arrays of scores are cells by replays: a column is the observed scores, or one resample of them.
    Centre signal is measured without the outcome, so it is the same in every replay.

    Attributes:
        scores: Each cell's score.
        methods: Each cell's method, numbered from 0 in the order that settles an exact tie.
        barred: For each method, whether it may not win.
        signals: Each cell's share of features with centre signal beyond chance; None if it is not weighed.
        weight: What a score is marked down by, per unit of that share.
        chance: The score of a useless model; None if a score is worth choosing by at any level.
        sign: 1 if a higher score is better, -1 if a lower one is.
        scored: False if the scores must play no part.
    """

    scores: Sequence[Score]
    methods: Ints
    barred: Flags
    signals: Floats | None
    weight: float
    chance: float | None
    sign: int
    scored: bool

    @cached_property
    def observed(self) -> Floats:
        """The scores, as one replay."""
        return np.array([[score.value] for score in self.scores])

    @cached_property
    def in_bag(self) -> Floats:
        """Their resamples."""
        return np.array([score.in_bag for score in self.scores])

    @cached_property
    def by_signal(self) -> bool:
        """Whether the choice is made on centre signal alone."""
        return not self._by_score(self.observed)[0]

    def by_method(self, values: Floats) -> Floats:
        """Average the cells of each method."""
        return np.array([values[self.methods == method].mean(axis=0) for method in range(len(self.barred))])

    def beats_chance(self, values: Floats) -> Flags:
        """Tell for each replay whether any method beats chance, allowing for how many were tried.

        This is the one-sided max-T test of Westfall and Young (1993), at the 5% level.
        """
        noise = self.by_method(self.in_bag - self.observed)
        errors = np.maximum(noise.std(axis=1, keepdims=True), 1e-12)
        critical = np.quantile((noise / errors).max(axis=0), 0.95)
        return np.asarray(((self.by_method(values) - (self.chance or 0.0)) / errors).max(axis=0) > critical)

    def merits(self, values: Floats) -> Floats:
        """Return what ranks cells: the marked-down score, or if none beats chance the signal alone."""
        return np.where(self._by_score(values), self._marked_down(values), -self._signals)

    def pick(self, values: Floats) -> Ints:
        """Return the cell chosen in each replay: the best cell of the method with the best mean."""
        merits = self.merits(values)
        method = np.where(self.barred[:, None], -np.inf, self.by_method(merits).round(12)).argmax(axis=0)
        return np.asarray(np.where(self.methods[:, None] == method, merits, -np.inf).argmax(axis=0))

    def told_apart(self, winner: int, other: int) -> bool:
        """The one rule for ties: whether the 95% interval of a method's lead in merit clears the margin."""
        merits = self._method_merits
        lead = merits[winner] - merits[other]
        margin = 0.0 if self.signals is None else SIGNAL_MARGIN * (1 if self.by_signal else self.weight)
        return bool(lead.mean() - Z * lead.std() > margin + 1e-12) and not self.barred[other]

    def corrected(self) -> Score:
        """Return the score to expect of the chosen cell, free of the optimism of having picked it.

        The whole rule is replayed in each bag, and its choice is scored out of the bag: the bootstrap bias
        correction of Tsamardinos et al. (2018). The variance is that of the cells' scores averaged by how
        often each is chosen, as for a bagged estimate (Efron 2014), plus the variance between the chosen
        cells' scores. The latter is doubled, which was found by simulation to give 95% coverage.
        """
        picks = self.pick(self.in_bag)
        out_of_bag = np.array([score.out_of_bag for score in self.scores])
        shares = np.bincount(picks, minlength=len(self.scores)) / len(picks)
        errors = shares @ (self.in_bag - self.observed)
        errors *= np.sqrt(1 + 2 * self.observed[picks].var() / (errors.var() or np.inf))
        return Score.with_errors(float(out_of_bag[picks, np.arange(len(picks))].mean()), errors)

    @cached_property
    def _signals(self) -> Floats:
        return np.zeros((len(self.scores), 1)) if self.signals is None else self.signals[:, None]

    @cached_property
    def _method_merits(self) -> Floats:
        """Methods by resamples, on the basis that the observed scores gave."""
        return self.by_method(-self._signals if self.by_signal else self._marked_down(self.in_bag))

    def _marked_down(self, values: Floats) -> Floats:
        return self.sign * values - self.weight * self._signals

    def _by_score(self, values: Floats) -> Flags:
        if not self.scored or self.signals is None:
            return np.full(values.shape[1], self.scored)
        return self.beats_chance(values)
