"""A chosen model with everything between a scan and its score, as JSON data."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field

from radlake.errors import RadlakeError
from radlake.features.options import Extraction
from radlake.formats import NiftiTransform
from radlake.imaging.derived import DerivedRegion
from radlake.imaging.options import Preprocessing
from radlake.keys import NONE, digest
from radlake.models.predictors import Linear
from radlake.models.recipe import Block, Recipe
from radlake.normalize.options import Normalization
from radlake.options import Keyed, format_1_defaults
from radlake.readers.source_options import Region
from radlake.readers.table_options import Variable

FORMAT = 2
"""A model of format 1 reads every feature; see `Bundle.features`."""
KEY_PREFIX = "model-"
"""Tells a model from the other rows of `fits`."""
PLACE = ("experiment", "cohort", "sequence", "phase", "region")
"""What tells the models of one study apart."""


class _Data(Keyed):
    model_config = ConfigDict(frozen=True, extra="forbid", serialize_by_alias=True, defer_build=True)


class _Version(BaseModel):
    format: int


class Summary(_Data):
    """A row of the `models` view, without its recipe."""

    KEY_FIELDS = (
        "experiment kind cohort sequence phase region normalization discretization harmonization model "
        "metric corrected_value corrected_ci_low corrected_ci_high n_subjects result_key"
    )

    experiment: str
    kind: str
    cohort: str
    sequence: str
    phase: str
    region: str
    normalization: str
    discretization: str
    harmonization: str
    model: str
    metric: str
    corrected_value: float | None
    corrected_ci_low: float | None
    corrected_ci_high: float | None
    n_subjects: int
    result_key: str

    @property
    def place(self) -> dict[str, str]:
        """Its values of `PLACE`."""
        return {name: getattr(self, name) for name in PLACE}

    @property
    def name(self) -> str:
        """Its name in messages and in MLflow."""
        return " ".join(part for part in self.place.values() if part not in (NONE, "all"))


class Method(_Data):
    """The settings that decide a scan's features.

    Attributes:
        normalization: An entry of `normalizations`, without a template's subject or a function's file.
        code: Hash of a user's own normalization function.
        standards: For each block, the targets of a matching method; None for other methods.
        extraction: Holds the parameter file's content, and the one discretization that was chosen.
        regions: How each region is read from a label map.
        derived: The regions that are made from those, each after its own inputs.
        algorithms: The versions of radlake's preprocessing, normalization and features.
    """

    KEY_FIELDS = "preprocessing seed normalization code standards extraction regions algorithms"

    preprocessing: Preprocessing
    seed: int
    normalization: dict[str, Any]
    code: str | None
    standards: tuple[tuple[float, ...] | None, ...]
    extraction: Extraction
    regions: dict[str, Region]
    algorithms: tuple[int, ...]
    derived: dict[str, DerivedRegion] = Field(default_factory=dict)

    def entry(self) -> Normalization:
        """Return the normalization, whose omitted keys mean what they did in format 1."""
        return Normalization.model_validate(self.normalization, context={"defaults": format_1_defaults()})


class Acquisition(_Data):
    """What the study's deliveries said about their images.

    Attributes:
        modalities: The stated modality of each sequence.
        targets: The sequences of `preprocessing.target` that the study has, when it registers scans.
        over: What `over: auto` means for each sequence; in a model of format 1, each scan has its own.
    """

    KEY_FIELDS = "modalities targets nifti_transform"

    modalities: dict[str, str]
    targets: tuple[str, ...]
    nifti_transform: NiftiTransform | None
    over: dict[str, str] = Field(default_factory=dict)


class Enrolment(_Data):
    """A batch level that was added after training. `key` hashes the scans that it was learned from."""

    KEY_FIELDS = "variable level key"

    variable: str
    level: str
    key: str


class Bundle(_Data):
    """A whole model. It names no subject and no file.

    Attributes:
        settings: Hash of the experiment and the method. A frozen model is kept only while they stand.
        variables: The study's `variables` that lead from raw values to those that the recipe reads.
        method: None when the features were imported from a table; likewise `acquisition`.
    """

    format: int = FORMAT
    summary: Summary
    settings: str
    variables: dict[str, Variable]
    method: Method | None
    acquisition: Acquisition | None
    enrolments: tuple[Enrolment, ...] = ()
    recipe: Recipe

    @property
    def blocks(self) -> tuple[Block, ...]:
        """The sequences, phases and regions that it reads."""
        return self.recipe.transform.blocks

    @property
    def features(self) -> list[str]:
        """The features that its scores depend on, in the blocks' order.

        In format 1 those are all of them, since a hash of them all broke ties between normal scores.
        """
        if self.format == 1:
            return [name for block in self.blocks for name in block.features]
        transform, model = self.recipe.transform, self.recipe.model
        used = transform.kept_features()
        if isinstance(model, Linear) and transform.reduction.axes is None:
            used = [name for name, column in zip(used, model.coefficients.T, strict=False) if column.any()]
        needed = {name for block in self.blocks for name in block.harmonization.needs(used)}
        return [name for block in self.blocks for name in block.features if name in needed]

    @property
    def outputs(self) -> list[str]:
        """The columns of its scores."""
        survival = self.summary.kind == "survival"
        names = [name if survival else f"probability:{name}" for name in self.recipe.outputs]
        return [*names, *(f"survival:{day:.15g}" for day in self.recipe.horizons)]

    @property
    def slot(self) -> str:
        """Identifies its place in `current_fits` and `frozen_fits`."""
        return digest("model", self.summary.place)

    @property
    def origin(self) -> str:
        """Identifies the trained model, which enrolments leave as it is."""
        return digest(self.slot, self.summary.result_key, self.settings)

    @property
    def key(self) -> str:
        """Its row of `fits`."""
        additions = self.variables, self.acquisition, self.enrolments
        return KEY_PREFIX + digest(self.format, self.origin, self.summary, additions)

    def to_json(self) -> str:
        """Write the model; numbers survive exactly."""
        return self.model_dump_json(by_alias=True)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Read what `to_json` wrote. A setting that was added since takes its value in format 1."""
        if (found := _Version.model_validate_json(text).format) > FORMAT:
            raise RadlakeError(
                f"The model has format {found}, and this radlake reads up to {FORMAT}; upgrade radlake."
            )
        return cls.model_validate_json(text, context={"defaults": format_1_defaults()})
