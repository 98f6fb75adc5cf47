"""The `normalizations` section of a study file."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    FiniteFloat,
    JsonValue,
    PlainSerializer,
    ValidationInfo,
    field_validator,
    model_validator,
)

from radlake.features.options import BinWidths
from radlake.keys import NONE
from radlake.normalize.registry import MATCHING_METHODS, NORMALIZATIONS, PEAK_METHODS, TISSUE_METHODS
from radlake.options import Names, OneOrMany, Section, as_written

Over = Literal["auto", "image", "foreground", "brain", "region"]


class Normalization(Section):
    """One image normalization. A bare method name stands for `{method: NAME}`.

    Attributes:
        method: A built-in method, or your own as `file.py:function`, `module:function` or a registered name.
        name: Its label in tables. By default the method, then `over` and `centres`: `nyul:region:lyon`.
        over: The voxels that the map is fitted to; it is always applied to the whole image. Not for `none` or
            the tissue methods.
        bin_widths: Replaces `extraction.bin_widths` for this normalization.
        allow_ct: Apply it to CT and PET too. Otherwise they get only `none`, and an `ignored` row in
            `deliveries`.
        centres: For `nyul` and `histogram-matching`: learn from the reference scans of these centres only.
        subject: Likewise, from this subject only: the template.
        output_range: Where those two methods put percentiles 1 and 99; by default `[0, 2]`, which suits a bin
            width of 0.05. Nyúl's usual scale is `[1, 100]`.
        options: Keyword arguments of your own method.
    """

    KEY_FIELDS = "method name over bin_widths allow_ct centres subject output_range options"

    method: Annotated[str, PlainSerializer(as_written)]
    name: Annotated[str, Field(min_length=1)] | None
    over: Over
    bin_widths: BinWidths
    allow_ct: bool
    centres: Names
    subject: str | None
    output_range: tuple[FiniteFloat, FiniteFloat] | None
    options: dict[str, JsonValue]

    @model_validator(mode="wrap")
    @classmethod
    def _from_name(cls, given: Any, validate: Callable[[Any], Self]) -> Self:
        return validate({"method": given} if isinstance(given, str) else given)

    @field_validator("method")
    @classmethod
    def _known_method(cls, method: str, info: ValidationInfo) -> str:
        module, _, over = method.rpartition(":")
        if module.lower() in NORMALIZATIONS.built_in:
            raise ValueError(f"'{method}' is a label; write {{method: {module}, over: {over}}}")
        return NORMALIZATIONS.check(method, (info.context or {}).get("folder"))

    @model_validator(mode="after")
    def _keys_suit_the_method(self) -> Self:
        if (self.centres or self.subject or self.output_range) and not self.is_matching:
            raise ValueError(
                f"centres, subject and output_range apply only to {' and '.join(MATCHING_METHODS)}"
            )
        if self.options and not self.is_custom:
            raise ValueError(f"options apply only to a method of your own, not to {self.method}")
        if self.method in (NONE, *TISSUE_METHODS) and self.over != "auto":
            raise ValueError(f"{self.method} has no choice of voxels; remove 'over'")
        if self.output_range and self.output_range[0] >= self.output_range[1]:
            raise ValueError(f"output_range must rise, but is {list(self.output_range)}")
        if self.label == NONE and self.method != NONE:
            raise ValueError(f"the name '{NONE}' is kept for images that are not normalized")
        return self

    @property
    def label(self) -> str:
        """The name in tables: `zscore`, `zscore:region`, `nyul:region:lyon`. It never shows a subject."""
        over = [] if self.over == "auto" else [self.over]
        return self.name or ":".join([self.method.rpartition(":")[2], *over, *self.centres])

    @property
    def follows_sequence(self) -> bool:
        """Whether it is fitted over the brain or the foreground, whichever is decided for the sequence."""
        return self.over == "auto" and self.method not in (NONE, *PEAK_METHODS, *TISSUE_METHODS)

    @property
    def is_custom(self) -> bool:
        """Whether the method is a user's own."""
        return self.method not in NORMALIZATIONS.built_in

    @property
    def is_matching(self) -> bool:
        """Whether the method matches scans to a standard learned from the reference set."""
        return self.method in MATCHING_METHODS


def _distinct(normalizations: tuple[Normalization, ...]) -> tuple[Normalization, ...]:
    for label, count in Counter(entry.label for entry in normalizations).items():
        if count > 1:
            raise ValueError(f"{count} normalizations are called '{label}'; give each its own 'name'")
    return normalizations


Normalizations = Annotated[tuple[Normalization, ...], OneOrMany, AfterValidator(_distinct)]
"""The `normalizations` list: entries with distinct labels."""
