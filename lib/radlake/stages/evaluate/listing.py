"""Lists the evaluations of a comparison: its cells and baselines under each protocol."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from radlake.keys import NONE
from radlake.models.cells import AS_PUBLISHED, Setup, Subjects
from radlake.models.options import (
    UNSEEN,
    CentreIdentification,
    Classification,
    Divergence,
    OutcomeExperiment,
    Predictors,
    Survival,
)
from radlake.stages.evaluate.comparisons import Comparison, describe
from radlake.stages.evaluate.tasks import Task
from radlake.study.study import Study

_CENTRE = "centre of the scan"
_OUTCOME, _FOLLOW_UP = "the outcome", "the follow-up"
"""Names of added covariates, which no column of the cohort is likely to have."""


@dataclass(frozen=True)
class Entry:
    """A task, and its place in an experiment. Entries whose tasks have the same key are computed once."""

    comparison: Comparison
    protocol: str
    task: Task
    normalization: str | None = None
    discretization: str | None = None
    harmonization: str | None = None
    note: str | None = None

    def place(self) -> dict[str, str]:
        """Return the columns that the entries of one ranking share."""
        experiment = self.comparison.experiment
        return {"experiment": experiment.name, "protocol": self.protocol, **self.comparison.identity}

    def row(self) -> dict[str, Any]:
        """Return the row of `experiment_cells`."""
        setup, subjects = self.task.setup, self.task.subjects
        return self.place() | {
            "kind": setup.experiment.kind,
            "normalization": self.normalization,
            "discretization": self.discretization,
            "harmonization": self.harmonization,
            "role": self.task.role,
            "primary_model": setup.experiment.model_names()[0],
            "primary_metric": setup.metric,
            "n_subjects": len(set(subjects.person_ids)),
            "note": self.note,
            "result_key": self.task.key,
        }

    def describe(self) -> str:
        """Name it in `deliveries`."""
        role = None if self.task.role == "cell" else self.task.role
        return describe(
            *self.place().values(), self.normalization, self.discretization, self.harmonization, role
        )


def first_entries(study: Study, comparison: Comparison) -> Iterator[Entry]:
    """Yield the evaluations that wait for no other."""
    experiment = comparison.experiment
    for protocol in experiment.protocols(study.protocol):
        metric = _primary_metric(comparison)
        plain = Setup(
            experiment, protocol, NONE, study.harmonization, metric, study.seed, comparison.train_centre
        )
        setup, subjects = _protecting_outcome(plain, comparison.subjects)
        for (normalization, discretization), source in comparison.sources.items():
            note = _landmark_note(study, comparison, normalization)
            for label in dict.fromkeys(experiment.harmonizations or study.harmonization.labels()):
                task = Task("cell", replace(setup, harmonization=label), subjects, {"": source})
                yield Entry(comparison, protocol, task, normalization, discretization, label, note)
        yield from (Entry(comparison, protocol, task) for task in _baselines(comparison, plain))


def _primary_metric(comparison: Comparison) -> str:
    experiment = comparison.experiment
    if not isinstance(experiment, OutcomeExperiment):
        return "balanced_accuracy" if isinstance(experiment, CentreIdentification) else "share_similar"
    default = "c_index" if isinstance(experiment, Survival) else "auc"
    metric = experiment.rank_by or default + (UNSEEN if comparison.train_centre else "")
    if len(comparison.subjects.labels) > 2:
        metric = metric.replace("auc", "balanced_accuracy")
    return metric if comparison.subjects.centre_codes.any() else metric.removesuffix(UNSEEN)


def _protecting_outcome(setup: Setup, subjects: Subjects) -> tuple[Setup, Subjects]:
    """Add the outcome to the protected variables, as the lung paper does, where that is asked for."""
    asked = isinstance(setup.experiment, OutcomeExperiment) and setup.experiment.protect_outcome
    if not asked or setup.protocol != AS_PUBLISHED:
        return setup, subjects
    added = {
        _OUTCOME: subjects.classes.astype(str),
        **({_FOLLOW_UP: subjects.time} if len(subjects.time) else {}),
    }
    settings = setup.settings.model_copy(update={"protect": (*setup.settings.protect, *added)})
    return replace(setup, settings=settings), replace(
        subjects, covariates=subjects.covariates.assign(**added)
    )


def _baselines(comparison: Comparison, setup: Setup) -> Iterator[Task]:
    experiment, subjects = comparison.experiment, comparison.subjects
    # Volume does not depend on the normalization, so any source serves.
    source = {"": next(iter(comparison.sources.values()))}
    if isinstance(experiment, Divergence):
        yield Task("volumes", setup, subjects, source)
    if not isinstance(experiment, OutcomeExperiment):
        return
    bare: dict[str, Any] = {"predictors": Predictors.model_validate({}), "add_clinical": True}
    # A forest on one or two variables would be a weak rival, and so flatter the features.
    bare |= {"models": ("logistic",)} if isinstance(experiment, Classification) else {}
    for role in dict.fromkeys([*(["clinical"] if experiment.clinical else []), *experiment.baselines]):
        clinical = {"clinical": experiment.clinical, "volume": (), "centre": (_CENTRE,)}[role]
        own = replace(setup, experiment=experiment.model_copy(update=bare | {"clinical": clinical}))
        covariates = subjects.covariates.assign(**{_CENTRE: subjects.centres.astype(object)})
        yield Task(role, own, replace(subjects, covariates=covariates), source if role == "volume" else {})


def _landmark_note(study: Study, comparison: Comparison, label: str) -> str | None:
    """Say so when a held-out centre helped to fit a normalization, which folds do not refit."""
    experiment = comparison.experiment
    if not isinstance(experiment, OutcomeExperiment) or not (
        experiment.leave_one_centre_out or comparison.train_centre
    ):
        return None
    for entry in study.normalizations:
        if entry.label == label and entry.is_matching:
            held_out = set(comparison.subjects.centres.tolist()) - {comparison.train_centre}
            helped = held_out.intersection(*filter(None, [entry.centres, study.reference.centres]))
            if helped:
                return f"its landmarks' reference set includes the held-out {', '.join(sorted(helped))}"
    return None
