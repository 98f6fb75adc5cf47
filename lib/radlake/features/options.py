"""The `extraction` section of a study file."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any, Literal, Protocol

from pydantic import Field, FiniteFloat

from radlake.options import Location, OneOrMany, Section

if TYPE_CHECKING:
    from radlake.features.params import Discretization, Params

DEFAULT_BIN_COUNT = 32
MAX_BIN_COUNT = 1024

BinWidths = Annotated[tuple[Annotated[FiniteFloat, Field(gt=0)], ...], OneOrMany]
BinCounts = Annotated[tuple[Annotated[int, Field(ge=3, le=MAX_BIN_COUNT)], ...], OneOrMany]


class HasBinWidths(Protocol):
    """A normalization, whose own bin widths replace the general ones."""

    @property
    def bin_widths(self) -> tuple[float, ...]: ...


class Extraction(Section):
    """How features are computed.

    Attributes:
        params: A PyRadiomics parameter file, inline or as a path.
        bin_counts: Fixed bin counts, each giving one discretization.
        bin_widths: Fixed bin widths, likewise.
        engine: radlake's compiled engine, or PyRadiomics itself.
        mask_interpolation: How masks are resampled.
    """

    KEY_FIELDS = "params bin_counts bin_widths engine mask_interpolation"

    params: dict[str, Any] | Location | None
    bin_counts: BinCounts
    bin_widths: BinWidths
    engine: Literal["radlake", "pyradiomics"]
    mask_interpolation: Literal["nearest", "linear"]

    def for_scan(self, sequence: str, modality: str | None) -> Extraction:
        """Return the settings that hold for scans of one sequence and modality."""
        return self

    def load_params(self) -> Params:
        """Read and check the parameter file.

        Raises:
            StudyError: If it cannot be read, or holds a setting that the engine does not compute.
        """
        from radlake.features.params import load_params

        return load_params(self.params, mask_interpolation=self.mask_interpolation, engine=self.engine)

    def discretizations(self, normalization: HasBinWidths, params: Params) -> list[Discretization]:
        """List the bin counts and widths of one normalization.

        With none listed, the parameter file decides; with no parameter file either, there are 32 bins.
        """
        from radlake.features.params import Discretization

        counts = [Discretization(count=count) for count in dict.fromkeys(self.bin_counts)]
        widths = dict.fromkeys(normalization.bin_widths or self.bin_widths)
        unlisted = Discretization(count=DEFAULT_BIN_COUNT) if self.params is None else params.discretization
        return [*counts, *(Discretization(width=width) for width in widths)] or [unlisted]
