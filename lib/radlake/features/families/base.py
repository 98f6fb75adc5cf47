"""What every feature family declares. Imports nothing heavy, so that a study is checked quickly."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple

if TYPE_CHECKING:
    from radlake.features.measure import Sample

Reads = Literal["mask", "image", "intensities", "grey levels", "both"]


@dataclass(frozen=True)
class Family:
    """A family of features. A subclass gives its `name` and `features`, and overrides `measure`.

    `measure(sample)` returns the values by name. `sample.values` and `sample.levels` are the region's
    normalized intensities and their grey levels, in z, y, x order. `sample.region.inside` is the region in
    its bounding box, `sample.region.spacing_mm` the voxel size, and `sample.outline` the mask that shape is
    measured on. An error in a family refuses that scan.

    Attributes:
        name: What it is called in feature names.
        features: Its features' names.
        reads: What its values depend on. `mask` and `image` (the masks and the unfiltered image) are measured
            once; `intensities`, `grey levels` and `both` on every derived image. Cells that agree in what a
            family reads share its values.
        version: Raised whenever a change moves its values, so that stored vectors are recomputed.
        standard: The only convention that it belongs to, `pyradiomics` or `ibsi`; None for both.
        sentence: What the methods paragraph calls it; by default its name.
        on_request: The features that are computed only when they are listed.
        removed: Names that it once had, each with the reason why it has not.
        wanted: The features that the parameters ask for.
        code: The hash of a user's own code.
    """

    name: ClassVar[str] = ""
    features: ClassVar[Sequence[str]] = ()
    reads: ClassVar[Reads] = "both"
    version: ClassVar[int] = 1
    standard: ClassVar[str | None] = None
    sentence: ClassVar[str] = ""
    on_request: ClassVar[Sequence[str]] = ()
    removed: ClassVar[Mapping[str, str]] = {}

    wanted: tuple[str, ...]
    code: str | None = None

    @property
    def is_per_image(self) -> bool:
        """Whether it is measured on every derived image."""
        return self.reads not in ("mask", "image")

    @classmethod
    def aggregated(cls, features: Sequence[str], aggregations: Sequence[str]) -> tuple[str, ...]:
        """Name the values that some of its features give under IBSI's aggregations."""
        return tuple(features)

    def full_name(self, feature: str) -> str:
        """Name a feature among those of all families."""
        return f"{self.name}_{feature}"

    def reach(self, spacing_mm: tuple[float, ...]) -> tuple[int, ...]:
        """Say how many voxels beyond the region are read along z, y and x."""
        return (0, 0, 0)

    def why_undefined(self, feature: str) -> str:
        """Explain a NaN."""
        return f"{self.full_name(feature)} is undefined for this region"

    def measure(self, sample: Sample) -> Mapping[str, float]:
        """Return a value for each wanted feature, NaN where it is undefined."""
        raise NotImplementedError("a family needs a `measure` method")

    def values(self, sample: Sample) -> list[float]:
        """Return the wanted features' values, in order."""
        found = self.measure(sample)
        return [found[name] for name in self.wanted]


class Names(NamedTuple):
    """One feature in both conventions; a hyphen stands where one has no such feature.

    Attributes:
        tag: Its tag in IBSI's reference tables, without the family and aggregation.
        code: IBSI's permanent identifier.
        pyradiomics: Its name in PyRadiomics.
        key: Its name among the results of the code that both conventions share.
    """

    tag: str
    code: str
    pyradiomics: str
    key: str


class Table:
    """The names of a family's features, written one a line. A key that is left out is the tag."""

    def __init__(self, text: str) -> None:
        self.rows = [Names(*[*words, words[0]][:4]) for words in map(str.split, text.strip().splitlines())]
        self.ibsi = {row.tag: row.key for row in self.rows if row.tag != "-"}
        # PyRadiomics sorts its methods, whose names end in FeatureValue.
        ordered = sorted(self.rows, key=lambda row: f"{row.pyradiomics}FeatureValue")
        self.pyradiomics = {row.pyradiomics: row.key for row in ordered if row.pyradiomics != "-"}


class Aggregation(NamedTuple):
    """Which texture matrices are counted, and which are added up before their features are averaged.

    Attributes:
        axes: The array axes along which neighbours lie.
        distances: Their Chebyshev distances.
        by_slice: Whether each slice has its own matrices.
        merge_slices: Whether those are added up.
        merge_directions: Whether the directions' matrices are added up.
        weighting: PyRadiomics' norm for weighting them.
        is_ibsi: Whether IBSI's definition holds where the conventions differ.
    """

    axes: tuple[int, ...]
    distances: tuple[int, ...]
    by_slice: bool = False
    merge_slices: bool = False
    merge_directions: bool = False
    weighting: str | None = None
    is_ibsi: bool = False


class PyRadiomicsFamily(Family):
    """One of PyRadiomics' feature classes, whose names are in a table."""

    standard: ClassVar[str | None] = "pyradiomics"
    table: ClassVar[Table]

    def __init_subclass__(cls) -> None:
        if hasattr(cls, "table"):
            usual = [name for name in cls.table.pyradiomics if name not in cls.on_request]
            cls.features = (*usual, *cls.on_request)

    @cached_property
    def _keys(self) -> list[str]:
        return [self.table.pyradiomics[name] for name in self.wanted]

    def values(self, sample: Sample) -> list[float]:
        """Pick the wanted features from results that `measure` gives by the table's keys."""
        found = self.measure(sample)
        return [found[key] for key in self._keys]


class IbsiFamily(Family):
    """One of IBSI's feature families, whose names are in a table."""

    standard: ClassVar[str | None] = "ibsi"
    table: ClassVar[Table]

    def __init_subclass__(cls) -> None:
        if hasattr(cls, "table"):
            cls.features = tuple(cls.table.ibsi)


class PyRadiomicsTexture(PyRadiomicsFamily):
    """A texture class of PyRadiomics."""

    reads: ClassVar[Reads] = "grey levels"

    def aggregation(self, sample: Sample, *, directional: bool = False) -> Aggregation:
        """Translate PyRadiomics' settings."""
        settings = sample.settings
        merged = directional and settings.weighting is not None
        return Aggregation(settings.axes, settings.distances, False, False, merged, settings.weighting)

    def why_undefined(self, feature: str) -> str:
        """All of a class's features are undefined together."""
        return f"{self.name} is undefined: no two voxels of the region are neighbours"


class IbsiTexture(IbsiFamily):
    """A texture family of IBSI, whose tags end in their aggregation.

    Attributes:
        directional: Whether each direction has a matrix; these are averaged (`avg`) or merged (`comb`).
    """

    reads: ClassVar[Reads] = "grey levels"
    directional: ClassVar[bool] = False

    @classmethod
    def aggregated(cls, features: Sequence[str], aggregations: Sequence[str]) -> tuple[str, ...]:
        """Give each feature once for each aggregation that the family can tell apart."""
        endings = dict.fromkeys(each if cls.directional else each.rpartition("_")[0] for each in aggregations)
        return tuple(f"{feature}_{ending}" for ending in endings for feature in features)

    def measure(self, sample: Sample) -> Mapping[str, float]:
        """Compute each aggregation."""
        values: dict[str, float] = {}
        distances = tuple(range(1, sample.ibsi.distance + 1))
        for ending in self.aggregated([""], sample.ibsi.chosen_aggregations):
            flat = not ending.startswith("_3D")
            how = Aggregation(
                (1, 2) if flat else (0, 1, 2),
                distances,
                flat,
                "2_5D" in ending,
                "comb" in ending,
                is_ibsi=True,
            )
            found = self.compute(sample, how)
            values |= {tag + ending: found[key] for tag, key in self.table.ibsi.items()}
        return values

    def compute(self, sample: Sample, how: Aggregation) -> Mapping[str, float]:
        """Return one aggregation's results by the table's keys."""
        raise NotImplementedError

    def why_undefined(self, feature: str) -> str:
        """All of a family's features are undefined together."""
        return f"{self.name} is undefined: no two voxels of the region are neighbours"
