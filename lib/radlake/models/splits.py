"""Who is held out when. Splits depend on the subjects and the seed alone, so compared cells share them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from radlake.harmonize.registry import SMALLEST_BATCH
from radlake.models.arrays import Flags, Ints
from radlake.models.cells import CellData, Subjects
from radlake.models.options import CentreExperiment


@dataclass(frozen=True)
class Split:
    """Training rows, and the rows that the model made from them scores.

    Attributes:
        parts: The rows to score, each with the unlabelled rows that may enrol their batches.
    """

    repetition: int
    fold: int
    train: Ints
    parts: tuple[tuple[Ints, Ints], ...]


class Dealer:
    """Deals people into folds, so that each fold gets its share of every centre, batch and class."""

    def __init__(self, cell: CellData) -> None:
        subjects = cell.subjects
        columns = [subjects.centres, *(subjects.covariates[name].to_numpy() for name in subjects.batches)]
        codes = [pd.factorize(column, sort=True)[0] for column in columns]
        about_centres = isinstance(cell.setup.experiment, CentreExperiment)
        # Shuffled labels must be dealt as real ones are, so the true centre plays no part there.
        self._strata = np.array(
            [subjects.classes, *codes[1:]] if about_centres else [*codes, subjects.classes]
        )
        self._people = subjects.people

    def deal(self, rows: Ints, folds: int, rng: np.random.Generator) -> Ints:
        """Return the fold of each of these rows; one person's rows share theirs."""
        _, first, person = np.unique(self._people[rows], return_index=True, return_inverse=True)
        keys = [rng.random(codes.max() + 1)[codes] for codes in self._strata[::-1, rows[first]]]
        place = np.argsort(np.lexsort((rng.random(len(first)), *keys)))
        return np.asarray(place[person] % folds)


def cross_validation(
    cell: CellData, *, rows: Ints | None = None, repeats: int | None = None
) -> Iterator[Split]:
    """Yield the folds of every repeat; by default of all the training rows, and with the cell's repeats."""
    rows, dealer = cell.training_rows() if rows is None else rows, Dealer(cell)
    for repetition in range(repeats or cell.repeats):
        rng = np.random.default_rng([cell.setup.seed, repetition])
        folds = dealer.deal(rows, cell.setup.experiment.folds, rng)
        for fold in np.unique(folds).tolist():
            yield Split(repetition, fold, rows[folds != fold], ((rows[folds == fold], rows[:0]),))


def unseen_centres(cell: CellData) -> Iterator[Split]:
    """Yield the training centre against the rest for every repeat, or else leave each centre out once."""
    centres, dealer = cell.subjects.centres, Dealer(cell)
    names = np.unique(centres)
    if cell.setup.train_centre is None:
        plans = [(0, fold, centres != name) for fold, name in enumerate(names)]
    else:
        plans = [(r, 0, centres == cell.setup.train_centre) for r in range(cell.repeats)]
    for repetition, fold, known in plans:
        rng = np.random.default_rng([cell.setup.seed, repetition, fold])
        train = np.flatnonzero(known)
        held_out = [np.flatnonzero(centres == name) for name in np.unique(centres[~known])]
        parts = [part for rows in held_out for part in _parts(cell, dealer, train, rows, rng)]
        yield Split(repetition, fold, train, tuple(parts))


def _parts(
    cell: CellData, dealer: Dealer, train: Ints, rows: Ints, rng: np.random.Generator
) -> Iterator[tuple[Ints, Ints]]:
    """Divide a held-out centre, so that no scan helps to harmonize itself.

    Scans whose batch is too small to enrol are scored by no method, the unharmonized one included.
    """
    subjects = cell.subjects
    if _covered(subjects, rows, train, rows[:0]).all():
        yield rows, rows[:0]
        return
    folds = dealer.deal(rows, cell.setup.experiment.folds, rng)
    for fold in np.unique(folds):
        scored, calibration = rows[folds == fold], rows[folds != fold]
        while not (usable := _covered(subjects, calibration, train, calibration)).all():
            calibration = calibration[usable]
        if len(scored := scored[_covered(subjects, scored, train, calibration)]):
            yield scored, calibration


def _covered(subjects: Subjects, rows: Ints, train: Ints, calibration: Ints) -> Flags:
    """Mark the rows whose every batch is in training, or has enough calibration scans."""
    covered = np.ones(len(rows), np.bool_)
    for name in subjects.batches:
        levels = subjects.covariates[name].to_numpy()
        new, sizes = np.unique(levels[calibration], return_counts=True)
        covered &= np.isin(levels[rows], [*set(levels[train]), *new[sizes >= SMALLEST_BATCH]])
    return covered
