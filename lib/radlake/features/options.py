"""The `extraction` section of a study file."""

from __future__ import annotations

from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Protocol

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    FiniteFloat,
    SerializationInfo,
    SerializerFunctionWrapHandler,
    ValidationInfo,
    WrapSerializer,
    field_validator,
)

from radlake.errors import suggestion
from radlake.features.own import located, pinned, renamed
from radlake.options import Location, OneOrMany, Section, as_written

if TYPE_CHECKING:
    from radlake.features.params import Discretization, Params

DEFAULT_BIN_COUNT = 32
MAX_BIN_COUNT = 1024
MODALITIES = ("CT", "PT", "MR", "NM", "MG", "DX", "CR", "US")
"""DICOM's codes."""
_MODALITY_ALIASES = {"PET": "PT", "MRI": "MR", "SPECT": "NM"}


def _modality_code(name: str) -> str:
    return _MODALITY_ALIASES.get(name.upper(), name.upper())


def expand_configuration(given: Any) -> Any:
    """Turn the name of an IBSI configuration, which is no path, into the mapping that it stands for."""
    return {"standard": given} if isinstance(given, str) and given.lower().startswith("ibsi:") else given


def _locate_filters(document: dict[str, Any], info: ValidationInfo) -> Any:
    return located(document, (info.context or {}).get("folder", Path.cwd()))


def _filters_as_written(params: Any, dump: SerializerFunctionWrapHandler, info: SerializationInfo) -> Any:
    return renamed(dump(params), lambda name: as_written(name, info))


InlineParams = Annotated[dict[str, Any], AfterValidator(_locate_filters)]
"""Parameters in the study file, where the file of a user's filter is found from the study's folder."""
ParamsEntry = Annotated[
    InlineParams | Location | None, BeforeValidator(expand_configuration), WrapSerializer(_filters_as_written)
]
BinWidths = Annotated[tuple[Annotated[FiniteFloat, Field(gt=0)], ...], OneOrMany]
BinCounts = Annotated[tuple[Annotated[int, Field(ge=3, le=MAX_BIN_COUNT)], ...], OneOrMany]


class HasBinWidths(Protocol):
    """A normalization, whose own bin widths replace the general ones."""

    @property
    def bin_widths(self) -> tuple[float, ...]: ...


class OwnExtraction(Section):
    """What one modality or sequence sets differently.

    A sequence's entry applies on top of its modality's. If an entry names any bins, as lists or in its
    `params`, they replace all the general ones. Changing an entry extracts only its own scans again.

    Attributes:
        params: Replaces the general `params` whole.
        bin_counts: Its own bin counts.
        bin_widths: Its own bin widths.
        mask_interpolation: Its own way of resampling masks.
    """

    params: ParamsEntry = None
    bin_counts: BinCounts = ()
    bin_widths: BinWidths = ()
    mask_interpolation: Literal["nearest", "linear"] | None = None


class Extraction(Section):
    """How features are computed.

    Each bin count and each bin width is one discretization. They replace the parameter file's general bins,
    but an image type's own `binCount` still wins, and its own `binWidth` wins over another width. With none
    listed the parameter file decides, and with no parameter file either there are 32 bins.

    Attributes:
        params: A parameter file, inline or as a path, or an IBSI configuration such as `ibsi:C`. By default,
            PyRadiomics' defaults. The study's `regions` take the place of its `label` and `label_channel`.
        bin_counts: Fixed bin counts.
        bin_widths: Fixed bin widths, in the units of the normalized image.
        engine: `pyradiomics` runs PyRadiomics itself, which is an optional extra.
        mask_interpolation: `linear` keeps the resampled voxels whose interpolated mask is at least a half.
        by_modality: The settings that differ for a modality, by DICOM's code. `PET` and `MRI` are understood
            too.
        by_sequence: The settings that differ for a sequence.
    """

    KEY_FIELDS = "params bin_counts bin_widths engine mask_interpolation"

    params: ParamsEntry
    bin_counts: BinCounts
    bin_widths: BinWidths
    engine: Literal["radlake", "pyradiomics"]
    mask_interpolation: Literal["nearest", "linear"]
    by_modality: dict[str, OwnExtraction]
    by_sequence: dict[str, OwnExtraction]

    @field_validator("by_modality")
    @classmethod
    def _use_codes(cls, given: dict[str, OwnExtraction]) -> dict[str, OwnExtraction]:
        for name in given:
            if _modality_code(name) not in MODALITIES:
                raise ValueError(f"unknown modality '{name}'; {suggestion(name, MODALITIES)}")
        coded = {_modality_code(name): own for name, own in given.items()}
        if len(coded) < len(given):
            raise ValueError(f"two of {', '.join(given)} name the same modality; keep one")
        return coded

    def for_scan(self, sequence: str, modality: str | None) -> Extraction:
        """Return the settings that hold for scans of one sequence and modality."""
        if not self.by_modality and not self.by_sequence:
            return self
        entries = [own for name, own in self.by_modality.items() if name == _modality_code(modality or "")]
        entries += [own for name, own in self.by_sequence.items() if name.lower() == sequence.lower()]
        return reduce(Extraction._under, entries, self.general())

    def general(self) -> Extraction:
        """Return the settings of the scans that have none of their own."""
        return self.model_copy(update={"by_modality": {}, "by_sequence": {}})

    def variants(self) -> dict[str, Extraction]:
        """Return the settings of each modality and sequence that has its own, by its name."""
        return {
            name: self.general()._under(own) for name, own in (self.by_modality | self.by_sequence).items()
        }

    def _under(self, own: OwnExtraction) -> Extraction:
        """Apply an entry. Bins that it names, as lists or in its parameters, replace all the general ones."""
        given = {"params": own.params, "mask_interpolation": own.mask_interpolation}
        changed = self.model_copy(update={key: value for key, value in given.items() if value is not None})
        if own.bin_counts or own.bin_widths or (own.params is not None and changed.load_params().names_bins):
            return changed.model_copy(update={"bin_counts": own.bin_counts, "bin_widths": own.bin_widths})
        return changed

    def load_params(self) -> Params:
        """Read and check the parameter file.

        Raises:
            StudyError: If it cannot be read, or holds a setting that the engine does not compute.
        """
        from radlake.features.params import load_params

        return load_params(self.params, mask_interpolation=self.mask_interpolation, engine=self.engine)

    def portable_params(self) -> dict[str, Any] | None:
        """Return the parameters as a model stores them: no path, and own methods by their code's hash."""
        from radlake.features.params import read_document

        return None if self.params is None else pinned(read_document(self.params) or {})

    def load_own_filters(self) -> None:
        """Load the user's own filters and families, so that a stored model finds them by their hash."""
        for each in (self, *self.variants().values()):
            each.portable_params()

    def discretizations(self, normalization: HasBinWidths, params: Params) -> list[Discretization]:
        """List the bin counts and widths of one normalization.

        With none listed, the parameter file decides; with no parameter file either, there are 32 bins.
        """
        from radlake.features.params import Discretization

        counts = [Discretization(count=count) for count in dict.fromkeys(self.bin_counts)]
        widths = dict.fromkeys(normalization.bin_widths or self.bin_widths)
        unlisted = Discretization(count=DEFAULT_BIN_COUNT) if self.params is None else params.discretization
        return [*counts, *(Discretization(width=width) for width in widths)] or [unlisted]
