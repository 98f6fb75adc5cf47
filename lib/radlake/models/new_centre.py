"""Whether a model holds at a centre that had no part in its training.

With several centres, each is held out in turn from the recommended cell. Its *drop* is the cross-validated
score within the other centres, minus its own score under a model trained on them. `new_centre` is then:

- `holds`: The 95% interval of the mean drop excludes 0.05, and no centre's drop reaches 0.05. The interval
  allows for the scatter between centres.
- `drops`: One centre drops by over 0.05 and its interval excludes zero, or the mean drop is clearly above
  zero and may reach 0.05.
- `unclear`: Neither, or the model is not above chance. Expect this with under a few hundred patients.
- `not tested`: `new_centre_note` says why.

`worst_centre` has the largest drop. `calibration_ratio` is the observed over the expected events at the
centre where they differ most clearly; survival models expect them from the training centres' baseline hazard.
Both intervals allow for that centre having been picked (Bonferroni). A model can hold and still be badly
calibrated.

A held-out centre is divided into `folds` parts, and each part is harmonized with the other parts as its
unlabelled scans. A new batch of under four scans is not scored, and `unseen_centres` says so.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil

import numpy as np
from scipy.special import ndtri, stdtrit

from radlake.errors import Refusal
from radlake.models.arrays import Floats, Ints
from radlake.models.cells import CellData
from radlake.models.cox import RiskSets
from radlake.models.metrics import metrics_of
from radlake.models.predictors import TINY
from radlake.models.resampling import Statistic, Z, jackknife
from radlake.models.rows import CentreRow, NewCentreRow, ResultRow
from radlake.models.scoring import score_row
from radlake.models.splits import cross_validation, unseen_centres
from radlake.models.validation import Held, Trained, Validation, Validator

MOST_REFERENCE_REPEATS = 3


@dataclass(frozen=True)
class _Events:
    """A centre's observed events, those that the model expected, and the variance of the log ratio."""

    observed: float
    expected: float
    variance: float

    @property
    def log_ratio(self) -> float:
        """Half an event is added to each side, so that a centre without any has a ratio."""
        return float(np.log((self.observed + 0.5) / (self.expected + 0.5)))


@dataclass(frozen=True)
class _Drop:
    """A centre's score, and the cross-validated score without it."""

    centre: str
    n_people: int
    there: Statistic
    elsewhere: Statistic

    def __call__(self, weights: Floats) -> Floats:
        return self.elsewhere(weights) - self.there(weights)


class HeldOutCentres:
    """Scores each centre with models from the other centres, or from the one training centre.

    Args:
        validator: The cell and its protocol.
        validation: The cell's own cross-validation; needed only if it has a training centre.

    Attributes:
        unseen: The predictions for the held-out centres.
    """

    def __init__(self, validator: Validator, validation: Validation | None = None) -> None:
        self._validator, self._validation = validator, validation
        self._cell = cell = validator.cell
        self._centres = sorted(set(cell.subjects.centres.tolist()) - {cell.setup.train_centre})
        self._model = cell.setup.experiment.model_names()[0]
        self._training_rows: dict[str, Ints] = {}
        self._events: dict[str, _Events] = {}
        self.unseen = Validation()
        for split in (split for split in unseen_centres(cell) if split.parts):
            trained = validator.train(split)
            self.unseen.folds.append(validator.score(split, trained, group=len(self.unseen.folds)))
            held = self.unseen.folds[-1].held[self._model]
            for centre in set(cell.subjects.centres[held.rows].tolist()).difference(self._training_rows):
                self._training_rows[centre] = split.train
                if len(cell.subjects.labels) == 2:
                    self._events[centre] = _count_events(cell, split.train, trained, self._at(centre, held))

    def rows(self) -> Iterator[ResultRow]:
        """Yield each centre's scores, and what they show together."""
        for model in self._cell.setup.experiment.model_names():
            for centre in self._centres:
                yield from self._centre_rows(model, centre)
        if drops := list(self._drops()):
            yield self._with_calibration(self._summary(drops))

    @cached_property
    def _references(self) -> dict[str, Validation]:
        """For each centre, a cross-validation within its training centres."""
        if self._cell.setup.train_centre and self._validation:
            return dict.fromkeys(self._training_rows, self._validation)
        # Each person is in nearly all of these, so the centres share out the cell's repeats.
        repeats, found = min(ceil(self._cell.repeats / len(self._centres)), MOST_REFERENCE_REPEATS), {}
        for centre, rows in self._training_rows.items():
            with suppress(Refusal):  # The other centres may have too few people to be divided again.
                splits = cross_validation(self._cell, rows=rows, repeats=repeats)
                found[centre] = self._validator.run(splits, detail=False)
        return found

    def _at(self, centre: str, held: Held) -> Held:
        return held.take(self._cell.subjects.centres[held.rows] == centre)

    def _centre_rows(self, model: str, centre: str) -> Iterator[CentreRow]:
        cell, subjects, reference = self._cell, self._cell.subjects, self._references.get(centre)
        held = self._at(centre, self.unseen.held(model)) if self.unseen.folds else None
        scored = subjects.count(held.rows) if held else 0
        missed = subjects.count(np.flatnonzero(subjects.centres == centre)) - scored
        note = f"{missed} people were not scored: too few other scans of their batch to enrol it"
        for name, metric in metrics_of(cell, model).items():
            elsewhere = metric(subjects, reference.held(model))(subjects.weights)[0] if reference else None
            row = CentreRow(
                model=model,
                metric=name,
                centre=centre,
                validation_value=elsewhere,
                n_subjects=scored,
                note=note if missed else None,
            )
            if held and scored:
                there = score_row(cell, held, model, name, metric)
                row = replace(row, value=there.value, ci_low=there.ci_low, ci_high=there.ci_high)
            yield row

    def _drops(self) -> Iterator[_Drop]:
        subjects, metric = self._cell.subjects, next(iter(metrics_of(self._cell, self._model).values()))
        for centre, reference in sorted(self._references.items()):
            held = self._at(centre, self.unseen.held(self._model))
            scores = metric(subjects, held), metric(subjects, reference.held(self._model))
            drop = _Drop(centre, subjects.count(held.rows), *scores)
            if np.isfinite(drop(subjects.weights)[0]):
                yield drop

    def _summary(self, drops: list[_Drop]) -> NewCentreRow:
        """Average the drops by the centres' sizes, and find the worst with Bonferroni's intervals."""
        cell, sizes = self._cell, np.array([drop.n_people for drop in drops])

        def mean_drop(weights: Floats) -> Floats:
            each = np.array([drop(weights) for drop in drops])
            # Leaving out a small centre's only case leaves it no score; the others then stand alone.
            shares = np.isfinite(each) * sizes[:, None]
            totals = shares.sum(axis=0)
            return np.asarray((np.nan_to_num(each) * shares).sum(axis=0) / np.where(totals, totals, np.nan))

        # What is left of a difference between two models of the same people is all due to their training.
        mean = jackknife(cell, mean_drop, n_scored=int(sizes.sum()), instability=1.0)
        there = np.array([drop.there(cell.subjects.weights)[0] for drop in drops])
        values = np.array([drop(cell.subjects.weights)[0] for drop in drops])
        # A centre where the model fails lowers the score that the others are compared with, so the mean stays
        # near zero. The scatter of the centres shows it, and bounds what they can say about another one.
        deviations = sizes / sizes.sum() * (values - mean.value)
        scatter = deviations @ deviations * len(drops) / max(len(drops) - 1, 1)
        mean_reach = Z * max(mean.error, np.sqrt(scatter))
        errors = np.array([self._error(drop) for drop in drops])
        reach = errors * stdtrit(np.maximum(sizes - 1, 1), 1 - 0.025 / len(drops))
        worst = np.lexsort((values, values > reach))[-1]
        return NewCentreRow(
            n_new_centres=len(drops),
            new_centre_value=float(np.average(there, weights=sizes)),
            new_centre_drop=mean.value,
            new_centre_drop_ci_low=max(mean.value - mean_reach, -1.0),
            new_centre_drop_ci_high=min(mean.value + mean_reach, 1.0),
            worst_centre=drops[worst].centre,
            worst_centre_value=there[worst],
            worst_centre_drop=values[worst],
            worst_centre_drop_ci_low=max(values[worst] - reach[worst], -1.0),
            worst_centre_drop_ci_high=min(values[worst] + reach[worst], 1.0),
        )

    def _error(self, drop: _Drop) -> float:
        """The two scores are of different people, so their variances add."""
        there = jackknife(self._cell, drop.there, n_scored=drop.n_people)
        elsewhere = jackknife(self._cell, drop.elsewhere, n_scored=len(self._cell.subjects), instability=1.0)
        return float(np.hypot(there.error, elsewhere.error))

    def _with_calibration(self, row: NewCentreRow) -> NewCentreRow:
        """Add the centre whose events differ most clearly from those expected."""
        if not self._events:
            return row
        centre, events = max(sorted(self._events.items()), key=lambda e: e[1].log_ratio ** 2 / e[1].variance)
        reach = ndtri(1 - 0.025 / len(self._events)) * np.sqrt(events.variance)
        ratio, low, high = np.exp(events.log_ratio + np.array([0, -reach, reach]))
        return replace(
            row,
            calibration_centre=centre,
            calibration_ratio=ratio,
            calibration_ci_low=low,
            calibration_ci_high=high,
        )


def _count_events(cell: CellData, train: Ints, trained: Trained, held: Held) -> _Events:
    """Compare a centre's events with the model's; for survival, under the training rows' baseline hazard."""
    subjects = cell.subjects
    fitted = next(iter(trained.models.values())).model.predict(trained.x)[:, -1]

    def counted(rows: Ints, predicted: Floats) -> _Events:
        event, expected = subjects.event[rows], predicted
        if len(subjects.time):
            time, known = subjects.time[rows], subjects.time[train]
            baseline = RiskSets.of(known, subjects.event[train]).log_baseline(fitted, time)
            expected = np.exp(np.minimum(baseline + predicted, np.log(len(subjects))))
            event = event & (time <= known.max())  # Training says nothing about later times.
        people, weights = subjects.people[rows], subjects.weights[rows, 0]
        seen, due = np.bincount(people, weights * event), np.bincount(people, weights * expected)
        # The sandwich variance allows for an overconfident model, but is too small with few events.
        sandwich = np.square(seen / (seen.sum() + 0.5) - due / (due.sum() + 0.5)).sum()
        unevenness = 1.0 if len(subjects.time) else 1 - subjects.event[train].mean()
        return _Events(seen.sum(), due.sum(), max(sandwich, unevenness / (due.sum() + 0.5), TINY))

    there = counted(held.rows, held.values[:, -1])
    return replace(there, variance=there.variance + counted(train, fitted).variance)
