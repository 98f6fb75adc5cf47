"""The `harmonization` section of a study file."""

from __future__ import annotations

from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from radlake.errors import suggestion
from radlake.keys import NONE
from radlake.options import Names, Section

PER_VARIABLE = ("combat", "covbat", "quantile", "quantile+combat", "scores+combat")
"""Methods that take one batch variable, and so run once for each."""

ALL_VARIABLES = ("opnested", "opnested+gmm", "opnested-gmm", "scores+opnested", "joint", "scores+joint")
"""Methods that take every batch variable at once."""

METHODS = (NONE, *PER_VARIABLE, *ALL_VARIABLES)
GMM_GROUP = "gmm_group"
"""The name under which the mixture's grouping joins the batch or protected variables."""

EmpiricalBayes = Literal["parametric", "non-parametric", "none"]
MissingBatch = Literal["refuse", "exclude", "pool"]


class Harmonization(Section):
    """Which methods remove which batch effects, and what they must keep."""

    KEY_FIELDS = (
        "methods batch protect on_missing_batch pool_below empirical_bayes mean_only "
        "reference_batch held_out_folds"
    )

    methods: Annotated[Names, Field(min_length=1)]
    batch: Annotated[Names, Field(min_length=1)]
    protect: Names
    on_missing_batch: MissingBatch
    pool_below: Annotated[int, Field(ge=0)]
    empirical_bayes: EmpiricalBayes
    mean_only: bool
    reference_batch: dict[str, str]
    held_out_folds: Annotated[int, Field(ge=0, le=20)]

    @field_validator("methods")
    @classmethod
    def _known_methods(cls, methods: tuple[str, ...]) -> tuple[str, ...]:
        spelled = []
        for label in methods:
            given, colon, variable = label.partition(":")
            method = given.lower().replace("−", "-").replace(" ", "")
            if method not in METHODS:
                raise ValueError(f"unknown method '{given}'; {suggestion(method, METHODS)}")
            if colon and method not in PER_VARIABLE:
                raise ValueError(f"'{method}' takes every batch variable; remove ':{variable}'")
            spelled.append(method + colon + variable.strip())
        return tuple(spelled)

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
        named = [label.partition(":")[2] for label in self.methods if ":" in label]
        for name in [*named, *self.reference_batch]:
            if name not in self.batch:
                raise ValueError(f"'{name}' is not a batch variable; {suggestion(name, self.batch)}")
        if self.held_out_folds == 1:
            raise ValueError("held_out_folds must be at least 2, or 0 to skip the held-out counts")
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
                labels.append(method)
        return list(dict.fromkeys(labels))

    def batch_of(self, label: str) -> tuple[str, ...]:
        """Return the batch variables that a label harmonizes."""
        variable = label.partition(":")[2]
        return (variable,) if variable else self.batch
