"""What one cell of an experiment is evaluated on."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from radlake.harmonize.options import Harmonization
from radlake.keys import digest
from radlake.models.arrays import Flags, Floats, Ints
from radlake.models.options import BaseExperiment
from radlake.models.recipe import Block
from radlake.robustness.repeats import Repeats

NESTED = "nested"
AS_PUBLISHED = "as-published"
STATUS = ("censored", "event")
UNKNOWN = -1
"""The class of a test scan without an outcome, which only helps to enrol its batch."""


@dataclass(frozen=True)
class Subjects:
    """The rows that all cells of a comparison share: one per person and visit.

    Attributes:
        covariates: Batch, protected and clinical variables, indexed by scan_id.
        batches: Which of those columns are batch variables.
        person_ids: Each row's person.
        centres: Each row's centre.
        classes: Each row's position in `labels`.
        labels: The classes, a binary outcome's positive one last; `STATUS` for survival.
        time: Follow-up; empty unless the outcome is survival.
    """

    covariates: pd.DataFrame
    batches: tuple[str, ...]
    person_ids: tuple[str, ...]
    centres: NDArray[np.str_]
    classes: Ints
    labels: tuple[str, ...]
    time: Floats

    def __len__(self) -> int:
        return len(self.person_ids)

    @property
    def event(self) -> Flags:
        """Whether each row had the event, or is in the positive class."""
        return np.asarray(self.classes == 1)

    @cached_property
    def key(self) -> str:
        """Hash of everything here."""
        columns = {str(name): column.tolist() for name, column in self.covariates.items()}
        arrays = [array.tolist() for array in (self.covariates.index, self.centres, self.classes, self.time)]
        return digest(columns, arrays, self.batches, self.person_ids, self.labels)

    @cached_property
    def people(self) -> Ints:
        """A number for each row's person, counted from 0."""
        return np.unique(self.person_ids, return_inverse=True)[1]

    @cached_property
    def centre_codes(self) -> Ints:
        """A number for each row's centre."""
        return np.unique(self.centres, return_inverse=True)[1]

    @cached_property
    def weights(self) -> Floats:
        """Each row's weight in scores, as one column: a person's rows add up to 1."""
        return np.asarray(1 / np.bincount(self.people)[self.people, None])

    @cached_property
    def censoring(self) -> list[tuple[Ints, Floats, Floats]]:
        """For each centre: its rows, their distinct times, and the chance of being followed beyond each."""
        from sksurv.nonparametric import kaplan_meier_estimator

        centres = [np.flatnonzero(self.centre_codes == code) for code in np.unique(self.centre_codes)]
        curves = (kaplan_meier_estimator(self.event[own], self.time[own], reverse=True) for own in centres)
        return [(own, times, chances) for own, (times, chances) in zip(centres, curves, strict=True)]

    def take(self, rows: Ints) -> Self:
        """Keep some rows."""
        return replace(
            self,
            covariates=self.covariates.take(rows),
            person_ids=tuple(self.person_ids[row] for row in rows),
            centres=self.centres[rows],
            classes=self.classes[rows],
            time=self.time[rows] if len(self.time) else self.time,
        )

    def count(self, rows: Ints) -> int:
        """Count the people among some rows."""
        return len(np.unique(self.people[rows]))

    def shuffled(self, rng: np.random.Generator, *, keep: tuple[str, ...]) -> Self:
        """Give each person another's class and covariates, except those in `keep`."""
        by_person = np.argsort(self.people, kind="stable")
        sizes = np.bincount(self.people)
        starts = np.cumsum(sizes) - sizes
        visit = np.argsort(by_person) - starts[self.people]
        donor = rng.permutation(len(sizes))[self.people]
        rows = by_person[starts[donor] + visit % sizes[donor]]
        moved = {
            name: column.to_numpy()[rows] for name, column in self.covariates.items() if name not in keep
        }
        covariates = self.covariates.assign(**{str(name): values for name, values in moved.items()})
        return replace(self, covariates=covariates, classes=self.classes[rows])


@dataclass(frozen=True)
class Setup:
    """How a cell is evaluated.

    Attributes:
        harmonization: The method's label.
        settings: The batch and protected variables.
        metric: The metric that ranks cells, for which resamples are kept.
        train_centre: If set, models learn from this centre alone and are tested at the others.
    """

    experiment: BaseExperiment
    protocol: str
    harmonization: str
    settings: Harmonization
    metric: str
    seed: int
    train_centre: str | None = None


@dataclass(frozen=True)
class CellData:
    """A setup with its data.

    Attributes:
        features: The blocks' unharmonized columns side by side, with the index of `subjects.covariates`.
        repeats_by_block: Each block's repeats of those features, by source; only for `predictors.robust`.
    """

    setup: Setup
    subjects: Subjects
    blocks: tuple[Block, ...]
    features: pd.DataFrame
    repeats_by_block: tuple[tuple[Repeats, ...], ...] = ()

    @cached_property
    def repeats(self) -> int:
        """How often the cross-validation is repeated."""
        return self.setup.experiment.repeats_for(self.subjects.count(self.training_rows()))

    def training_rows(self) -> Ints:
        """Return the rows that models may learn from."""
        if self.setup.train_centre is None:
            return np.arange(len(self.subjects))
        return np.flatnonzero(self.subjects.centres == self.setup.train_centre)

    def tables(self, rows: Ints) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the features and covariates of some rows."""
        covariates = self.subjects.covariates.take(rows)
        return pd.DataFrame(self._values[rows], covariates.index, self.features.columns), covariates

    @cached_property
    def _values(self) -> Floats:
        """The features row by row, which pandas would store column by column."""
        return np.ascontiguousarray(self.features, np.float64)

    def shuffles(self, count: int) -> Iterator[Self]:
        """Yield the cell with its target and batch variables dealt to other people."""
        rng = np.random.default_rng([self.setup.seed, 0, 0, 3])
        for _ in range(count):
            yield replace(self, subjects=self.subjects.shuffled(rng, keep=self.setup.settings.protect))


@dataclass(frozen=True)
class Selected:
    """What one cell's selection chose: on all subjects, and in each repetition and fold."""

    normalization: str
    harmonization: str
    final: list[str]
    by_fold: dict[tuple[int, int], list[str]]
