"""What the `experiments` of a study file have in common. `radlake.models.kinds` has the kinds themselves."""

from abc import abstractmethod
from collections.abc import Iterator
from datetime import date
from math import ceil
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    Discriminator,
    Field,
    FiniteFloat,
    JsonValue,
    PlainSerializer,
    Tag,
    ValidationInfo,
    model_validator,
)

from radlake.errors import StudyError
from radlake.models.learners import LEARNERS, Learner
from radlake.models.predictor_options import Predictors, Share, Stability
from radlake.options import Names, OneOrMany, Section, Word, as_written
from radlake.registry import label_of

if TYPE_CHECKING:
    from radlake.models.cells import CellData
    from radlake.models.rows import ResultRow

UNSEEN = "_unseen"
"""Ends the name of a metric that is measured at held-out centres."""
TEST = "_test"
"""Ends the name of a metric that is measured on the declared test set."""

PREDICTIONS_WANTED = 500
FEWEST_REPEATS, MOST_REPEATS = 2, 10
"""By default a cross-validation is repeated, within these bounds, until it has made that many predictions."""

Protocol = Literal["nested", "as-published"]


def _known_model(name: str, info: ValidationInfo) -> str:
    return LEARNERS.check(name, (info.context or {}).get("folder"))


ModelName = Annotated[str, AfterValidator(_known_model), PlainSerializer(as_written)]


class Period(Section):
    """The dates of a test set.

    Attributes:
        start: Its first day, as 2021-01-31.
        before: The day after its last.
    """

    start: Annotated[date | None, Field(alias="from")]
    before: date | None

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if not (self.start or self.before) or (self.start or date.min) >= (self.before or date.max):
            raise ValueError("give `from`, `before`, or both with `from` the earlier")
        return self


Condition = Annotated[
    Annotated[Period, Tag("Period")]
    | Annotated[tuple[Word, ...], OneOrMany, Field(min_length=1), Tag("Names")],
    Discriminator(lambda given: "Period" if isinstance(given, dict | Period) else "Names"),
]


class BaseExperiment(Section):
    """What every experiment has: its subjects, its cells and its resampling.

    Attributes:
        METRIC: The score that ranks cells unless the study file names another.
        SIGN: 1 if a higher score is better, -1 if a lower one is.
        TIMED: Whether the outcome is the time to an event, and not a class.
        version: Raised when the kind's results change.
        sentence: What the methods paragraph says of it.
        name: What tables and MLflow call it.
        kind: `survival`, `classification`, `centre-identification` or `divergence`.
        protocol: `nested`, `as-published` or both; by default the study's.
        subgroup: Take only the people with these values or patterns: `{diagnosis: healthy, grade: [3, 4]}`.
        cohorts: A column whose levels are each ranked on their own.
        sequences: Take only these; by default all.
        phases: Likewise.
        regions: Likewise.
        normalizations: Likewise, by their labels.
        discretizations: Likewise, spelled as in the tables: `count:32`.
        harmonizations: Likewise: `combat:vendor`.
        combine: Put the features of several of these into one model. Each is harmonized on its own first.
        features: Name patterns, or families: `shape`, `firstorder`, `texture`, `glcm`, `glrlm`, `glszm`,
            `gldm`, `ngtdm`, `lbp`.
        exclude_features: Patterns or families to leave out.
        volume_feature: Patterns for the feature that holds the region's volume. IBSI's names are tried after
            these.
        folds: The folds of the cross-validation.
        repeats: How often it is repeated. By default 500 / people times, at least twice and at most ten
            times; but once with `selection`, and in centre experiments.
        bootstraps: The resamples behind intervals and corrections.
        rank_tests: Fill `method_tests` with Campello et al.'s Kruskal–Wallis and Bonferroni-corrected
            Mann–Whitney tests. They treat folds or centre pairs as independent, which they are not, so rely
            on `told_apart`.
    """

    METRIC: ClassVar[str]
    SIGN: ClassVar[int] = 1
    TIMED: ClassVar[bool] = False
    version: ClassVar[int] = 1
    sentence: ClassVar[str] = ""
    citation: ClassVar[str | None] = None

    KEY_FIELDS = (
        "name kind protocol subgroup cohorts sequences phases regions normalizations "
        "discretizations harmonizations combine features exclude_features volume_feature folds "
        "repeats bootstraps rank_tests"
    )

    name: Annotated[str, Field(min_length=1)]
    kind: str
    protocol: Annotated[tuple[Protocol, ...], OneOrMany]
    subgroup: dict[str, Annotated[tuple[Word, ...], OneOrMany]]
    cohorts: str | None
    sequences: Names
    phases: Names
    regions: Names
    normalizations: Names
    discretizations: Names
    harmonizations: Names
    combine: Annotated[tuple[Literal["sequences", "phases", "regions"], ...], OneOrMany]
    features: Annotated[Names, Field(min_length=1)]
    exclude_features: Names
    volume_feature: Names
    folds: Annotated[int, Field(ge=2, le=100)]
    repeats: Annotated[int, Field(ge=1, le=10_000)] | None
    bootstraps: Annotated[int, Field(ge=100, le=10_000)]
    rank_tests: bool

    def protocols(self, default: str) -> tuple[str, ...]:
        """Return the protocols to run, given the study's."""
        return tuple(dict.fromkeys(self.protocol)) or (default,)

    def repeats_for(self, n_people: int) -> int:
        """Return how often the cross-validation of so many people is repeated."""
        return self.repeats or 1

    def model_addresses(self) -> dict[str, str]:
        """Return the name by which each model is found, by its label in the tables."""
        return {}

    def model_names(self) -> tuple[str, ...]:
        """Return the labels of the models that each cell fits; the first is the primary one."""
        return tuple(self.model_addresses())

    def learners(self) -> dict[str, Learner]:
        """Load the models, by label. This runs the code of a user's own."""
        return {label: LEARNERS.find(name) for label, name in self.model_addresses().items()}

    def test_set(self) -> dict[str, Condition]:
        """Return what the scans of the declared test set have in each column; empty without one."""
        return {}

    def require_support(self, n_predictors: int, n_events: int) -> None:
        """Refuse more predictors than the training events can support, if the kind has such a limit."""

    @abstractmethod
    def evaluate(self, cell: "CellData") -> "Iterator[ResultRow]":
        """Yield one cell's results, among them the score that ranks it, with its resamples."""

    @abstractmethod
    def outcome_columns(self) -> tuple[str, ...]:
        """Return the cohort's columns that say what is to be predicted."""

    def columns(self) -> tuple[str, ...]:
        """Return the cohort's columns that the experiment names."""
        return (*self.outcome_columns(), *self.subgroup, *self.test_set(), *filter(None, [self.cohorts]))

    def robust_above(self) -> float | None:
        """Return what the lower bound of a predictor's ICC must exceed, if anything."""
        predictors: Predictors | None = getattr(self, "predictors", None)
        return predictors.robust if predictors else None

    def selects(self) -> bool:
        """Tell whether cells choose a signature."""
        return False


class OutcomeExperiment(BaseExperiment):
    """An experiment that predicts something about the patient.

    Attributes:
        test: The test set, which has no part in any fit or choice, and on which the recommended model is
            scored. By a column's values, as `{split: test}` or `{centre: [lyon]}`, or by its dates, as
            `{surgery: {from: 2021-01-01}}`. A scan must meet every condition.
        l1_ratio: The lasso's share of an elastic net's penalty; 1 gives the lasso itself.
        predictors: How features become predictors. Writing this replaces the default whole.
        penalty: A ridge penalty: half this times the squared coefficients.
        clinical: Clinical variables. They form a baseline, over which `ranking` gives the gain. A blank
            counts as the average.
        add_clinical: Whether they also join the features in the model.
        baselines: Models of one thing alone; `volume` takes its logarithm. By default `clinical` and
            `volume`, where they are available. Classification baselines are logistic.
        leave_one_centre_out: By default each centre is held out from the recommended cell. `true` does so for
            every cell, and adds the metrics `NAME_unseen`. `false` tests none.
        train_centres: Train at each of these in turn and test at all the others, with a new seed in each
            repeat. The cohort is called `trained at CENTRE`.
        protect_outcome: Protect the outcome in harmonization, as Horng et al. do. It has effect only under
            `as-published`.
        stability: Refit each cell on the signature features that agree between normalizations.
        models: `cox`, `poisson` and `elastic-net-cox` for survival; `forest`, `logistic` and
            `elastic-net-logistic` for classes; or your own as `file.py:name`. The first is ranked and stored.
        model_options: Settings for a model of your own.
        rank_by: The score that ranks. By default `c_index` or `auc`, with `_unseen` under `train_centres`.
            More than two classes always use `balanced_accuracy`.
    """

    KEY_FIELDS = (
        "predictors penalty clinical add_clinical baselines leave_one_centre_out train_centres "
        "protect_outcome stability models rank_by"
    )

    predictors: Predictors
    penalty: Annotated[FiniteFloat, Field(ge=0)]
    clinical: Names
    add_clinical: bool
    baselines: Annotated[tuple[Literal["clinical", "volume", "centre"], ...], OneOrMany]
    leave_one_centre_out: bool | None
    train_centres: Names
    protect_outcome: bool
    stability: Stability | None
    models: Annotated[tuple[ModelName, ...], OneOrMany, Field(min_length=1)]
    model_options: dict[str, JsonValue]
    rank_by: str | None
    test: dict[str, Condition]
    l1_ratio: Share

    @model_validator(mode="before")
    @classmethod
    def _own_selection(cls, given: Any) -> Any:
        """Give a model that selects features the features themselves, in place of the default components."""
        keys = {str(key).lower(): value for key, value in given.items()} if isinstance(given, dict) else {}
        first = next(iter(models), None) if isinstance(models := keys.get("models"), list | tuple) else models
        selects = isinstance(first, str) and first in LEARNERS.built_in and LEARNERS.find(first).selects
        return {**given, "predictors": {}} if selects and "predictors" not in keys else given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if "clinical" in self.baselines and not self.clinical:
            raise ValueError("the clinical baseline has no variables; list them under 'clinical'")
        if self.leave_one_centre_out and self.train_centres:
            raise ValueError("leave_one_centre_out and train_centres both test unseen centres; keep one")
        if self.stability and not self.predictors.selection:
            raise ValueError("stability judges the features of a signature; add predictors.selection")
        if (self.rank_by or "").endswith(UNSEEN) and not (self.leave_one_centre_out or self.train_centres):
            raise ValueError(f"rank_by: {self.rank_by} needs leave_one_centre_out or train_centres")
        if len(self.model_addresses()) < len(set(self.models)):
            raise ValueError("two of the models have one name; rename one in its file")
        for name in set(self.models).intersection(LEARNERS.built_in):
            if problem := self._unsuited(name, LEARNERS.find(name)):
                raise ValueError(f"models: {problem}")
        return self

    def repeats_for(self, n_people: int) -> int:
        """Small cohorts get more repeats, since only people who share a fold and a centre form pairs."""
        if self.repeats or self.selects():  # Selection is too slow to repeat unasked.
            return self.repeats or 1
        return min(max(ceil(PREDICTIONS_WANTED / n_people), FEWEST_REPEATS), MOST_REPEATS)

    def model_addresses(self) -> dict[str, str]:
        return {label_of(name): name for name in self.models}

    def learners(self) -> dict[str, Learner]:
        learners = super().learners()
        for label, learner in learners.items():
            if problem := self._unsuited(label, learner):
                raise StudyError(f"experiment '{self.name}': {problem}")
        return learners

    def _unsuited(self, label: str, learner: object) -> str | None:
        wanted = "survival" if self.TIMED else "classification"
        if not isinstance(learner, Learner):
            return f"'{label}' is not a model; make it a radlake.models.learners.Learner"
        if learner.outcome != wanted:
            suited = [name for name in LEARNERS.built_in if LEARNERS.find(name).outcome == wanted]
            return f"'{label}' is a {learner.outcome} model; use one of: {', '.join(suited)}"
        return None

    def evaluate(self, cell: "CellData") -> "Iterator[ResultRow]":
        from radlake.models.prediction import evaluate_prediction

        return evaluate_prediction(cell)

    def columns(self) -> tuple[str, ...]:
        return (*super().columns(), *self.clinical)

    def test_set(self) -> dict[str, Condition]:
        return self.test

    def selects(self) -> bool:
        return self.predictors.selection is not None


class CentreExperiment(BaseExperiment):
    """An experiment that measures what the features reveal about where a scan was made.

    Attributes:
        target: The column to tell apart, such as `vendor`. A level with fewer than three people is left out.
        permutations: How often the whole pipeline is rerun on shuffled labels, to find what chance gives.
    """

    KEY_FIELDS = "target permutations"

    target: str
    permutations: Annotated[int, Field(ge=2, le=10_000)]

    def outcome_columns(self) -> tuple[str, ...]:
        return (self.target,)
