"""A whole study: its sources, methods and experiments."""

import os
import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    Tag,
    model_validator,
)

from radlake.features.options import Extraction
from radlake.harmonize.options import Harmonization
from radlake.imaging.derived import DerivedRegion, in_order
from radlake.imaging.options import Preprocessing
from radlake.keys import FOR_KEY
from radlake.models.kinds import Experiment
from radlake.models.options import Protocol
from radlake.normalize.options import Normalizations
from radlake.options import Defaults, Location, Names, OneOrMany, Section, current_defaults
from radlake.readers.source_options import Region, Source
from radlake.readers.table_options import Cohort, Sheet, TableSource, Variable
from radlake.robustness.options import Robustness
from radlake.storage import is_remote
from radlake.study.experiment_checks import check_experiments


def _kind_of_source(source: Any) -> str:
    keys = [str(key).lower() for key in source] if isinstance(source, dict) else []
    return "TableSource" if "features" in keys or isinstance(source, TableSource) else "Source"


def _kind_of_region(region: Any) -> str:
    keys = {str(key).lower() for key in region} if isinstance(region, dict) else set()
    derived = keys & {"from", "ring_mm", "minus"} or isinstance(region, DerivedRegion)
    return "DerivedRegion" if derived else "Region"


def _property(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool) else value


def _delta_can_open(lake: str) -> str:
    path = lake if is_remote(lake) else os.path.realpath(lake)
    if found := re.search(r"[][|]|%[0-9A-Fa-f]{2}", path):
        raise ValueError(f"Delta cannot open a path with '{found[0]}' in it ({path}); choose another folder")
    return lake


AnySource = Annotated[
    Annotated[Source, Tag("Source")] | Annotated[TableSource, Tag("TableSource")],
    Discriminator(_kind_of_source),
]
AnyRegion = Annotated[
    Annotated[Region, Tag("Region")] | Annotated[DerivedRegion, Tag("DerivedRegion")],
    Discriminator(_kind_of_region),
]


class Reference(Section):
    """The scans that population fits learn from. An empty list sets no condition.

    Attributes:
        centres: Only the scans of these centres.
        subjects: Only the scans of these subjects.
    """

    KEY_FIELDS = "centres subjects"

    centres: Names
    subjects: Names


class Tracking(Section):
    """Where MLflow runs go.

    Attributes:
        tracking_uri: By default MLFLOW_TRACKING_URI, else SQLite in the lake's folder.
        folder: On Databricks, the workspace folder that holds the study's experiment.
    """

    KEY_FIELDS = "tracking_uri"

    tracking_uri: str | None
    folder: str | None


class Study(Section):
    """The top level of a study file. Once validated, every default is filled in and every path is absolute.

    Attributes:
        name: Names the study and its MLflow experiment. A lake refuses a study file with another name.
        lake: Where everything is stored: a folder, or an object store's address such as `s3://bucket/prefix`.
            The path may hold no square bracket, vertical bar or escape such as `%20`. `--lake` overrides it.
        sources: Where the images come from. An entry with `features` is a table of features instead.
        regions: The regions to measure, by the name that you give them. Without any, each mask must hold one
            region. An entry with `from` is made from other regions.
        clinical: Sheets of outcomes and other columns about the subjects.
        variables: Columns that are made from other columns, by name.
        cohort: Who takes part in harmonization and experiments.
        preprocessing: What happens to a visit's scans before they are normalized.
        normalizations: The image normalizations to compare.
        extraction: Which features are computed, and with which bins.
        reference: The scans that landmarks, templates and harmonization learn from.
        harmonization: The harmonizations to compare, and the batch effects that they remove.
        robustness: What the features' repeatability is tested against.
        protocol: `nested` refits every step in each training fold. `as-published` cross-validates only the
            model, as many papers do, and flatters.
        experiments: What is predicted or measured in every cell.
        seed: Decides folds, resamples and everything else that is drawn at random.
        worker_memory_gb: What one worker may use for a region. A larger region is refused by name, and tried
            again when this changes.
        spark: Spark properties, such as `spark.master: local[4]`. They override `conf/spark.yaml`, which uses
            every core and 4 GB.
        mlflow: Where the runs are logged.
    """

    KEY_FIELDS = (
        "name lake sources regions clinical variables cohort preprocessing normalizations "
        "extraction reference harmonization protocol experiments seed spark mlflow"
    )

    name: Annotated[str, Field(min_length=1, max_length=200)]
    lake: Annotated[Location, AfterValidator(_delta_can_open)]
    sources: Annotated[tuple[AnySource, ...], OneOrMany]
    regions: dict[str, AnyRegion]
    clinical: Annotated[tuple[Sheet, ...], OneOrMany]
    variables: dict[str, Variable]
    cohort: Cohort
    preprocessing: Preprocessing
    normalizations: Normalizations
    extraction: Extraction
    reference: Reference
    harmonization: Harmonization
    robustness: Robustness
    protocol: Protocol
    experiments: Annotated[tuple[Experiment, ...], OneOrMany]
    seed: NonNegativeInt
    worker_memory_gb: PositiveFloat
    spark: dict[str, Annotated[str, BeforeValidator(_property)]]
    mlflow: Tracking
    _folder: Path | None = None
    _given: Any = None
    _defaults: Defaults | None = None

    def model_post_init(self, context: Any) -> None:
        self._folder, self._given, self._defaults = map((context or {}).get, ("folder", "given", "defaults"))

    def __eq__(self, other: object) -> bool:
        """Compare the settings, not how the file spelled them."""
        return isinstance(other, Study) and vars(self) == vars(other)

    def under(self, defaults: Defaults) -> Self:
        """Return the study as its file reads when omitted keys take these values."""
        if defaults == (self._defaults or current_defaults()):
            return self
        context = {"folder": self._folder, "given": self._given, "defaults": defaults}
        return self.model_validate(self._given, context=context)

    def settings(self, *, for_key: bool = False) -> dict[str, Any]:
        """Return every setting as plain data that stays the same when the study's folder is moved."""
        return self.model_dump(mode="json", by_alias=True, context={"folder": self._folder, FOR_KEY: for_key})

    def imported_columns(self) -> list[str]:
        """Return the columns that sheets and feature tables declare."""
        return [name for table in (*self.clinical, *self.table_sources) for name in table.imported]

    def named_columns(self) -> set[str]:
        """Return every column of the cohort that the study file names."""
        names = {*self.imported_columns(), *self.cohort.where, *self.harmonization.variables()}
        names.update(name for it, each in self.variables.items() for name in (it, each.source or it))
        return names.union(*(experiment.columns() for experiment in self.experiments))

    def inputs(self) -> list[str]:
        """Return where the study reads: its folders, manifests, feature tables and sheets."""
        return [source.location for source in self.sources] + [sheet.path for sheet in self.clinical]

    @model_validator(mode="after")
    def _distinct_experiments(self) -> Self:
        for name, count in Counter(experiment.name for experiment in self.experiments).items():
            if count > 1:
                raise ValueError(f"{count} experiments are called '{name}'; give each its own name")
        return self

    @model_validator(mode="after")
    def _experiments_suit_the_study(self) -> Self:
        check_experiments(self)
        return self

    @model_validator(mode="after")
    def _regions_can_be_derived(self) -> Self:
        _ = self.derived_regions
        return self

    @model_validator(mode="after")
    def _repeats_suit_the_study(self) -> Self:
        if self.robustness.perturbations and self.table_sources and not self.image_sources:
            raise ValueError("robustness.perturbations needs images, and every source is a table; remove it")
        self.robustness.check_readers([] if self.table_sources else [*self.regions, *self._local_regions()])
        return self

    def _local_regions(self) -> list[str]:
        return [name for source in self.image_sources for name in source.regions or ()]

    @property
    def drawn_regions(self) -> dict[str, Region]:
        """The entries of `regions` that masks deliver."""
        return {name: each for name, each in self.regions.items() if isinstance(each, Region)}

    @property
    def derived_regions(self) -> dict[str, DerivedRegion]:
        """The other entries, each after those that it is made from."""
        derived = {name: each for name, each in self.regions.items() if isinstance(each, DerivedRegion)}
        return in_order(derived, [*self.drawn_regions, *self._local_regions()])

    @property
    def image_sources(self) -> tuple[Source, ...]:
        """The sources that deliver images."""
        return tuple(source for source in self.sources if isinstance(source, Source))

    @property
    def table_sources(self) -> tuple[TableSource, ...]:
        """The sources that deliver feature tables."""
        return tuple(source for source in self.sources if isinstance(source, TableSource))
