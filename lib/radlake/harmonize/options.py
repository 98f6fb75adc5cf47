"""The `harmonization` section of a study file."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PlainSerializer, ValidationInfo, field_validator, model_validator

from radlake.errors import suggestion
from radlake.harmonize.registry import DECLARED, HARMONIZATIONS, PER_VARIABLE, Method, find
from radlake.options import Names, OneOrMany, Section, as_written
from radlake.registry import label_of

GMM_GROUP = "gmm_group"
"""The name under which the mixture's grouping joins the batch or protected variables."""

EmpiricalBayes = Literal["parametric", "non-parametric", "none"]
MissingBatch = Literal["refuse", "exclude", "pool"]


class Harmonization(Section):
    """Which methods remove which batch effects, and what they must keep.

    Attributes:
        methods: The methods to compare: built-in names, or your own as `file.py:Class`.
        batch: The variables whose effects are removed: columns of `scans`, clinical columns or `variables`.
        protect: Covariates whose effects are kept. A numeric column is continuous; declare coded categories
            under `variables` with `type: categorical`.
        smooth: Protected numbers that get a natural cubic spline, as in ComBat-GAM. It has 3 to 7 knots, by
            the number of scans, and continues straight beyond them.
        on_missing_batch: `refuse` leaves such scans unharmonized and refuses them by name, and with them any
            experiment that needs their batch. `exclude` leaves them out of both. `pool` makes them the level
            `unknown`.
        pool_below: Levels with fewer scans become one level, `other`. A pool of under 3 takes in the next
            smallest level.
        empirical_bayes: The priors of every ComBat step. It does not apply to `shrinkage`.
        mean_only: Leave the variances alone. Parametric ComBat then shrinks as if a batch held one row, as
            neuroCombat does, and leaves most of a shift that is particular to one feature.
        reference_batch: The level that the others are moved to. With several batch variables, write `{vendor:
            GE}`.
        held_out_folds: The number of splits behind the held-out counts in `batch_effects`. 0 skips them.
    """

    KEY_FIELDS = (
        "methods batch protect on_missing_batch pool_below empirical_bayes mean_only "
        "reference_batch held_out_folds"
    )

    methods: Annotated[
        tuple[Annotated[str, PlainSerializer(as_written)], ...], OneOrMany, Field(min_length=1)
    ]
    batch: Annotated[Names, Field(min_length=1)]
    protect: Names
    smooth: Names
    on_missing_batch: MissingBatch
    pool_below: Annotated[int, Field(ge=0)]
    empirical_bayes: EmpiricalBayes
    mean_only: bool
    reference_batch: dict[str, str]
    held_out_folds: Annotated[int, Field(ge=0, le=20)]

    @field_validator("methods")
    @classmethod
    def _known_methods(cls, methods: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        spelled = tuple(_spelled(given, (info.context or {}).get("folder")) for given in methods)
        own = [name for name in dict.fromkeys(spelled) if not _is_built_in(name)]
        labels = [*HARMONIZATIONS.built_in, *(label_of(name).lower() for name in own)]
        for name in own:
            if labels.count(label_of(name).lower()) > 1:
                raise ValueError(f"two harmonizations are called '{label_of(name)}'; rename yours")
            DECLARED.pop(name, None)
            DECLARED[name] = None
        return spelled

    @field_validator("reference_batch", mode="before")
    @classmethod
    def _level_of_the_only_variable(cls, given: Any, info: ValidationInfo) -> Any:
        batch = info.data.get("batch", ())
        if given is None or isinstance(given, dict):
            return given or {}
        if len(batch) != 1:
            raise ValueError(f"name the variable that '{given}' is a level of: {{variable: {given}}}")
        return {batch[0]: given}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        variables = self.variables()
        for name in variables:
            if variables.count(name) > 1:
                raise ValueError(f"'{name}' is listed twice under batch and protect; keep it in one place")
        if GMM_GROUP in variables:
            raise ValueError(f"'{GMM_GROUP}' is reserved for the mixture's grouping; rename that column")
        named = [label.partition(":")[2] for label in self.methods if ":" in label and _is_built_in(label)]
        for name in [*named, *self.reference_batch]:
            if name not in self.batch:
                raise ValueError(f"'{name}' is not a batch variable; {suggestion(name, self.batch)}")
        for name in self.smooth:
            if name not in self.protect:
                raise ValueError(f"'{name}' is listed under smooth; list it under protect too")
        return self

    def variables(self) -> tuple[str, ...]:
        """Return the batch variables, then the protected ones."""
        return (*self.batch, *self.protect)

    def labels(self) -> list[str]:
        """Return the values of the `harmonization` column, such as `combat` or `combat:vendor`."""
        labels = []
        for label in self.methods:
            method = label.partition(":")[0]
            if method in PER_VARIABLE and len(self.batch) > 1:
                labels += [f"{method}:{variable}" for variable in self.batch_of(label)]
            else:
                labels.append(method if _is_built_in(label) else label_of(label))
        return list(dict.fromkeys(labels))

    def method_of(self, label: str) -> str:
        """Name a label's method: `combat` for `combat:vendor`, or `file.py:Own` for `Own`."""
        own = {label_of(name): name for name in self.methods if not _is_built_in(name)}
        return own.get(label, label.partition(":")[0])

    def method(self, label: str) -> Method:
        """Load a label's method, for its `sentence`, `version` or `smallest_batch`."""
        return find(self.method_of(label))

    def batch_of(self, label: str) -> tuple[str, ...]:
        """Return the batch variables that a label harmonizes."""
        variable = label.partition(":")[2]
        return (variable,) if variable else self.batch


def _is_built_in(name: str) -> bool:
    return name.partition(":")[0] in HARMONIZATIONS.built_in


def _spelled(given: str, folder: Path | None) -> str:
    """Return an entry of `methods` in one spelling: `method`, `method:variable`, or a user's own name."""
    first, colon, variable = given.partition(":")
    method = first.lower().replace("−", "-").replace(" ", "")
    if method not in HARMONIZATIONS.built_in:
        return HARMONIZATIONS.check(given, folder)
    if colon and method not in PER_VARIABLE:
        raise ValueError(f"'{method}' takes every batch variable; remove ':{variable}'")
    return method + colon + variable.strip()
