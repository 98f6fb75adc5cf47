"""Runs a cell through its splits and gathers the held-out predictions.

Each of these would flatter a score, and is prevented:

- **Learning from test rows.** `protocol: nested`, the default, starts from unharmonized features. It refits
  harmonization, filters, imputation, scaling, selection, tuning and PCA in each training fold.
- **One person on both sides.** A person's visits share a fold, in tuning too, and together weigh as one in a
  model's scores. An image delivered under two subjects is used once. Folds are stratified by centre, batch
  and outcome.
- **Predicting the centre instead of the outcome.** `c_index` and `auc` compare only pairs from one centre and
  one fold, and `balanced_accuracy` is averaged over the centres that have every class. The usual figures are
  `NAME_pooled`; they cannot rank.
- **Methods scored on different patients.** Methods share subjects, folds and resamples. One that fails on
  over 10% of the scans leaves the comparison; otherwise the scans it fails on leave. `exclusions` lists both.
- **The outcome as an input.** It is refused as a clinical, batch or (under `nested`) protected variable, as
  is a variable derived from it. A feature with its name is left out.

`protocol: as-published` harmonizes, filters, selects and takes components once, on all subjects, and
cross-validates only the model. Every row says so in `protocol`, and no model is stored from it. With
`protocol: [nested, as-published]`, the view `optimism` gives the difference.

Nyúl's landmarks and histogram templates use no outcome and are not refitted in folds. When their reference
set includes a held-out centre, `note` says so.

A cell takes at most 50,000 scans, and 20 million scans × repeats. A cell that cannot be evaluated becomes a
refused row of `deliveries` with the remedy, and the others carry on. That happens when a batch has under 3
training rows, for example.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Self

import numpy as np

from radlake.errors import Refusal
from radlake.harmonize.registry import SMALLEST_BATCH
from radlake.models.arrays import Flags, Floats, Ints
from radlake.models.baseline import fit_baseline
from radlake.models.cells import AS_PUBLISHED, CellData
from radlake.models.fitting import Learned, learn
from radlake.models.predictors import Forest
from radlake.models.recipe import Recipe, Transform, admitting
from radlake.models.splits import Split
from radlake.models.training import fit_transform

Signatures = Mapping[tuple[int, int], Collection[str]]
"""The features to use in each repetition and fold, in place of selecting them."""


@dataclass(frozen=True)
class Trained:
    """A transform, the training rows' predictors, and each of the experiment's models by name."""

    transform: Transform
    x: Floats
    models: dict[str, Learned]


@dataclass(frozen=True)
class Held:
    """One model's held-out predictions; every array has an entry per prediction.

    Attributes:
        rows: The row that was scored.
        groups: Numbers the sets of rows scored by one model. Only those form pairs: a model that lacks a
            patient with an event ranks everyone lower, so pairs across folds are biased downwards.
        values: Predictions by outputs.
        chosen: The class whose probability most exceeds its training share.
    """

    rows: Ints
    groups: Ints
    values: Floats
    chosen: Ints

    def take(self, which: Ints | Flags) -> Self:
        """Return some of the predictions."""
        return type(self)(self.rows[which], self.groups[which], self.values[which], self.chosen[which])

    @classmethod
    def join(cls, pieces: list[Self]) -> Self:
        """Put predictions end to end."""
        return cls(*(np.concatenate([getattr(piece, f.name) for piece in pieces]) for f in fields(cls)))


@dataclass(frozen=True)
class Fold:
    """What is kept of one split.

    Attributes:
        signature: The selected features; None without selection.
        notes: For each model, why it was constant.
    """

    repetition: int
    fold: int
    n_predictors: int
    signature: list[str] | None
    notes: dict[str, str | None]
    held: dict[str, Held]


@dataclass
class Validation:
    """The outcome of a series of splits.

    Attributes:
        importances: Each predictor's Gini importance, summed over folds.
        warnings: What the harmonization of any fold warned of.
        uncovered: Predictions for rows with a protected level that their training fold lacked.
    """

    folds: list[Fold] = field(default_factory=list)
    importances: dict[str, float] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    uncovered: int = 0

    def held(self, model: str) -> Held:
        """Return all of a model's predictions."""
        return Held.join([fold.held[model] for fold in self.folds])


class Validator:
    """Trains and scores under the cell's protocol.

    The nested protocol learns everything from each split's training rows. The published one learns the
    transform once, from all rows, and only the model within splits.
    """

    def __init__(self, cell: CellData, *, signatures: Signatures | None = None) -> None:
        self.cell = cell
        self._signatures = signatures or {}

    def run(self, splits: Iterable[Split], *, detail: bool = True) -> Validation:
        """Score every split; without `detail`, gather the predictions only."""
        validation = Validation()
        for split in splits:
            trained = self.train(split)
            try:
                validation.folds.append(self.score(split, trained, group=len(validation.folds)))
            except Refusal:
                # A batch that training lacks is too small for the method. The fit to all rows says so.
                self.final()
                raise
            if detail:
                self._add_detail(validation, split, trained)
        return validation

    def final(self) -> Trained:
        """Return the fit to all the rows that models may learn from."""
        return self.train(Split(0, 0, self.cell.training_rows(), ()))

    def recipe(self, final: Trained | None = None) -> Recipe:
        """Freeze that fit's primary model."""
        trained, survival = final or self.final(), self.cell.setup.experiment.TIMED
        model = next(iter(trained.models.values())).model
        baseline = fit_baseline(self.cell, self.cell.training_rows(), model.predict(trained.x)[:, -1])
        return Recipe(
            trained.transform, model, ("risk",) if survival else self.cell.subjects.labels, baseline
        )

    @cached_property
    def _published(self) -> tuple[Transform, Floats]:
        return fit_transform(
            self.cell, np.arange(len(self.cell.subjects)), signature=self._signatures.get((0, 0))
        )

    def train(self, split: Split) -> Trained:
        """Fit the transform and the models of a split."""
        setup, place = self.cell.setup, (split.repetition, split.fold)
        if setup.protocol == AS_PUBLISHED:
            transform, x = self._published[0], self._published[1][split.train]
        else:
            transform, x = fit_transform(self.cell, split.train, signature=self._signatures.get(place))
        rng = np.random.default_rng([setup.seed, *place, 1])
        models = {
            name: learn(name, self.cell, split.train, x, rng) for name in setup.experiment.model_names()
        }
        return Trained(transform, x, models)

    def _predictors(self, transform: Transform, rows: Ints, calibration: Ints) -> Floats:
        if self.cell.setup.protocol == AS_PUBLISHED:
            return self._published[1][rows]
        if len(calibration):
            transform = transform.enrol(*self.cell.tables(calibration), minimum=SMALLEST_BATCH)
        features, covariates = self.cell.tables(rows)
        return replace(transform, blocks=admitting(transform.blocks, covariates)).apply(features, covariates)

    def score(self, split: Split, trained: Trained, *, group: int) -> Fold:
        """Predict the held-out rows of a split, numbering them as one group."""
        subjects, rows = self.cell.subjects, np.concatenate([rows for rows, _ in split.parts])
        x = np.concatenate([self._predictors(trained.transform, *part) for part in split.parts])
        shares = np.bincount(subjects.classes[split.train], minlength=len(subjects.labels))
        held = {}
        for name, learned in trained.models.items():
            values = learned.model.predict(x)
            chosen = np.argmax(values / np.maximum(shares, 1), axis=1)
            held[name] = Held(rows, np.full(len(rows), group), values, chosen)
        signature = trained.transform.kept_features() if self.cell.setup.experiment.selects() else None
        notes = {name: learned.note for name, learned in trained.models.items()}
        return Fold(split.repetition, split.fold, x.shape[1], signature, notes, held)

    def _add_detail(self, validation: Validation, split: Split, trained: Trained) -> None:
        for learned in trained.models.values():
            if isinstance(learned.model, Forest):
                names = trained.transform.predictor_names()
                for name, importance in zip(names, learned.model.importances.tolist(), strict=True):
                    validation.importances[name] = validation.importances.get(name, 0.0) + importance
        fits = [block.harmonization for block in trained.transform.blocks]
        warnings = list(dict.fromkeys(warning for fit in fits for warning in fit.warnings()))
        validation.warnings = max(validation.warnings, warnings, key=len)
        if fits and fits[0].terms and self.cell.setup.protocol != AS_PUBLISHED:
            for rows, _ in split.parts:
                validation.uncovered += fits[0].uncovered_rows(self.cell.subjects.covariates.take(rows))
