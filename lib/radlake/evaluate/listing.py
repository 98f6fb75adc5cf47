"""Lists the evaluations of a comparison: its cells and baselines under each protocol."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar

from radlake.evaluate.comparisons import Comparison, Scope, describe
from radlake.evaluate.tasks import Evaluation, volume_feature
from radlake.keys import NONE
from radlake.models.cells import AS_PUBLISHED, Setup, Subjects
from radlake.models.kinds import Divergence
from radlake.models.options import UNSEEN, OutcomeExperiment
from radlake.models.predictor_options import Predictors
from radlake.readers.centres import centre_key
from radlake.study.study import Study

_CENTRE = "centre of the scan"
_OUTCOME, _FOLLOW_UP = "the outcome", "the follow-up"
"""Names of added covariates, which no column of the cohort is likely to have."""


@dataclass(frozen=True, kw_only=True)
class ExperimentCell(Scope):
    """An evaluation that is current, and its place in an experiment."""

    table: ClassVar[str] = "experiment_cells"

    kind: str
    normalization: str | None
    discretization: str | None
    harmonization: str | None
    role: str
    primary_model: str
    primary_metric: str
    n_subjects: int
    note: str | None
    result_key: str


@dataclass(frozen=True, eq=False)
class Entry:
    """An evaluation in an experiment. Entries whose evaluations have the same key are computed once.

    Attributes:
        note: A caveat on its scores at held-out centres.
        asked_for: False for what runs by default, whose failure is no refusal of the user's input.
    """

    comparison: Comparison
    protocol: str
    task: Evaluation
    normalization: str | None = None
    discretization: str | None = None
    harmonization: str | None = None
    note: str | None = None
    asked_for: bool = True

    @property
    def scope(self) -> Scope:
        """The columns that the entries of one ranking share."""
        return Scope(
            experiment=self.comparison.experiment.name, protocol=self.protocol, **self.comparison.identity
        )

    def row(self) -> ExperimentCell:
        """Return the row of `experiment_cells`."""
        setup = self.task.setup
        return ExperimentCell(
            **asdict(self.scope),
            kind=setup.experiment.kind,
            normalization=self.normalization,
            discretization=self.discretization,
            harmonization=self.harmonization,
            role=self.task.role,
            primary_model=setup.experiment.model_names()[0],
            primary_metric=setup.metric,
            n_subjects=int(self.task.subjects.people.max()) + 1,
            note=self.note,
            result_key=self.task.key,
        )

    def describe(self) -> str:
        """Name it in `deliveries`."""
        role = None if self.task.role == "cell" else self.task.role
        method = self.normalization, self.discretization, self.harmonization
        return describe(*asdict(self.scope).values(), *method, role)


def first_entries(study: Study, comparison: Comparison) -> Iterator[Entry]:
    """Yield the evaluations that wait for no other."""
    experiment = comparison.experiment
    for protocol in experiment.protocols(study.protocol):
        metric = _primary_metric(comparison)
        plain = Setup(
            experiment, protocol, NONE, study.harmonization, metric, study.seed, comparison.train_centre
        )
        setup, subjects = _protecting_outcome(plain, comparison.subjects)
        for source in comparison.sources:
            note = _landmark_note(study, comparison, source.normalization)
            for label in dict.fromkeys(experiment.harmonizations or study.harmonization.labels()):
                task = Evaluation("cell", replace(setup, harmonization=label), subjects, (source,))
                yield Entry(
                    comparison, protocol, task, source.normalization, source.discretization, label, note
                )
        yield from _baselines(comparison, plain)


def _primary_metric(comparison: Comparison) -> str:
    experiment = comparison.experiment
    if not isinstance(experiment, OutcomeExperiment):
        return experiment.METRIC
    metric = experiment.rank_by or experiment.METRIC + (UNSEEN if comparison.train_centre else "")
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


def _baselines(comparison: Comparison, setup: Setup) -> Iterator[Entry]:
    experiment, subjects = comparison.experiment, comparison.subjects
    source = comparison.sources[0]  # Volume does not depend on the normalization, so any source serves.
    if isinstance(experiment, Divergence):
        yield Entry(comparison, setup.protocol, Evaluation("volumes", setup, subjects, (source,)))
    if not isinstance(experiment, OutcomeExperiment):
        return
    # A forest on one or two variables would be a weak rival, and so flatter the features.
    regressions = tuple(name for name in experiment.models if name in ("cox", "poisson")) or ("cox",)
    bare: dict[str, Any] = {"predictors": Predictors.model_validate({}), "add_clinical": True}
    bare["models"] = regressions if experiment.TIMED else ("logistic",)
    variables = {"clinical": experiment.clinical, "volume": (), "centre": (_CENTRE,)}
    by_default = {
        "clinical": bool(experiment.clinical),
        "volume": all(volume_feature(experiment, names) for names in source.names.values()),
    }
    with_centre = replace(
        subjects, covariates=subjects.covariates.assign(**{_CENTRE: subjects.centres.astype(object)})
    )
    for role in ("clinical", "volume", "centre"):
        if role in experiment.baselines or by_default.get(role):
            own = replace(
                setup, experiment=experiment.model_copy(update=bare | {"clinical": variables[role]})
            )
            task = Evaluation(role, own, with_centre, (source,) if role == "volume" else ())
            yield Entry(
                comparison, setup.protocol, task, asked_for=role in experiment.baselines or role == "clinical"
            )


def _landmark_note(study: Study, comparison: Comparison, label: str) -> str | None:
    """Say so when a held-out centre helped to fit a normalization, which folds do not refit."""
    experiment = comparison.experiment
    if not isinstance(experiment, OutcomeExperiment) or not comparison.subjects.centre_codes.any():
        return None
    if experiment.leave_one_centre_out is False and not comparison.train_centre:
        return None
    for entry in study.normalizations:
        if entry.label == label and entry.is_matching:
            held_out = set(comparison.subjects.centres.tolist()) - {comparison.train_centre}
            lists = [set(map(centre_key, each)) for each in (entry.centres, study.reference.centres) if each]
            helped = {centre for centre in held_out if all(centre_key(centre) in each for each in lists)}
            if helped:
                return f"its landmarks' reference set includes the held-out {', '.join(sorted(helped))}"
    return None
