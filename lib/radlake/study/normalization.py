"""The `normalizations` and `extraction` sections of a study file."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    FiniteFloat,
    JsonValue,
    PlainSerializer,
    TypeAdapter,
    ValidationInfo,
    field_validator,
    model_validator,
)

from radlake.keys import NONE
from radlake.study.section import Location, Names, OneOrMany, Section, as_written, suggestion

if TYPE_CHECKING:
    from radlake.features.params import Discretization, Params

TISSUE_METHODS = ("csf", "gm", "wm", "csf-gm", "wm-csf", "wm-gm", "csf-mode", "wm-mode", "gm-mode")
PEAK_METHODS = ("kde", "gmm", "whitestripe")
MATCHING_METHODS = ("nyul", "histogram-matching")
BUILT_IN = (NONE, "zscore", "rescale", *PEAK_METHODS, *MATCHING_METHODS, *TISSUE_METHODS)

ENTRY_POINT_GROUP = "radlake.normalizations"
REGISTERED: dict[str, Callable[..., Any]] = {}
"""Users' methods by name; filled by `radlake.normalize.register`."""

DEFAULT_BIN_COUNT = 32
MAX_BIN_COUNT = 1024

Over = Literal["auto", "image", "foreground", "brain", "region"]
BinWidths = Annotated[tuple[Annotated[FiniteFloat, Field(gt=0)], ...], OneOrMany]
BinCounts = Annotated[tuple[Annotated[int, Field(ge=3, le=MAX_BIN_COUNT)], ...], OneOrMany]


class Normalization(Section):
    """One image normalization. A bare method name stands for `{method: NAME}`.

    Attributes:
        method: A built-in or registered name, `module:function` or `file.py:function`.
        name: What tables call it, in place of the default `label`.
        over: The voxels that the map is fitted to. It is always applied to the whole image.
        bin_widths: Replaces `extraction.bin_widths` for this normalization.
        allow_ct: Whether it is also applied to CT.
        centres: Narrows the reference set of a matching method.
        subject: Narrows it to one subject: the template.
        output_range: Where a matching method puts the 1st and 99th percentiles.
        options: Keyword arguments of a user's method.
    """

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
        if method.lower() in BUILT_IN:
            return method.lower()
        module, _, function = method.rpartition(":")
        if module.endswith(".py"):
            return f"{TypeAdapter(Location).validate_python(module, context=info.context)}:{function}"
        if module.lower() in BUILT_IN:
            raise ValueError(f"'{method}' is a label; write {{method: {module}, over: {function}}}")
        known = [*BUILT_IN, *REGISTERED, *entry_points(group=ENTRY_POINT_GROUP).names]
        if not module and method not in known:
            raise ValueError(
                f"unknown normalization '{method}'; {suggestion(method, known)} "
                "(a method of your own is written module:function or file.py:function)"
            )
        return method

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
    def is_custom(self) -> bool:
        """Whether the method is a user's own."""
        return self.method not in BUILT_IN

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


class Extraction(Section):
    """How features are computed.

    Attributes:
        params: A PyRadiomics parameter file, inline or as a path.
        bin_counts: Fixed bin counts, each giving one discretization.
        bin_widths: Fixed bin widths, likewise.
        engine: radlake's compiled engine, or PyRadiomics itself.
        mask_interpolation: How masks are resampled.
    """

    params: dict[str, Any] | Location | None
    bin_counts: BinCounts
    bin_widths: BinWidths
    engine: Literal["radlake", "pyradiomics"]
    mask_interpolation: Literal["nearest", "linear"]

    def load_params(self) -> Params:
        """Read and check the parameter file.

        Raises:
            StudyError: If it cannot be read, or holds a setting that the engine does not compute.
        """
        from radlake.features.params import load_params

        return load_params(self.params, mask_interpolation=self.mask_interpolation, engine=self.engine)

    def discretizations(self, normalization: Normalization, params: Params) -> list[Discretization]:
        """List the bin counts and widths of one normalization.

        With none listed, the parameter file decides; with no parameter file either, there are 32 bins.
        """
        from radlake.features.params import Discretization

        counts = [Discretization(count=count) for count in dict.fromkeys(self.bin_counts)]
        widths = dict.fromkeys(normalization.bin_widths or self.bin_widths)
        unlisted = Discretization(count=DEFAULT_BIN_COUNT) if self.params is None else params.discretization
        return [*counts, *(Discretization(width=width) for width in widths)] or [unlisted]
