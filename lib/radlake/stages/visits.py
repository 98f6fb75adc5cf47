"""Lines up the lake's visits with the blocks that a model reads, from metadata alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import pandas as pd

from radlake.evaluate.subjects import eligible
from radlake.lake.reader import Lake
from radlake.models.recipe import Block
from radlake.packed import unpack
from radlake.predict.bundle import Bundle
from radlake.predict.variables import covariates_of
from radlake.stages.cohort import cohort_table
from radlake.stages.plans import CELL, UNHARMONIZED
from radlake.study.study import Study

ABOUT = ["scan_id", "person_id", "centre", "subject", "visit"]


def training_people(lake: Lake, bundle: Bundle) -> set[str]:
    """Return the `person_id` of everyone who helped to fit or choose a model."""
    query = "SELECT person_id FROM result_subjects WHERE result_key = ?"
    return {row["person_id"] for row in lake.rows(query, [bundle.summary.result_key])}


@dataclass(frozen=True, eq=False)
class Visits:
    """The visits that a model applies to. All the tables share one index.

    Attributes:
        about: The columns of `ABOUT`; the scan is the first that the model reads.
        vector_keys: A column for each block; missing where the visit has no such features.
        names: The feature names behind each `names_key`.
    """

    about: pd.DataFrame
    vector_keys: pd.DataFrame
    covariates: pd.DataFrame
    names: Mapping[str, list[str]]

    def take(self, index: pd.Index) -> Self:
        """Return some of the visits."""
        tables = (self.about, self.vector_keys, self.covariates)
        about, keys, covariates = (table.loc[index] for table in tables)
        return type(self)(about, keys, covariates, self.names)

    def stored_keys(self) -> list[str]:
        """List the rows of `vectors` that they need."""
        return [key for key in self.vector_keys.to_numpy().ravel() if isinstance(key, str)]

    def features(self, blocks: Sequence[Block], vectors: pd.DataFrame) -> pd.DataFrame:
        """Turn those rows into the model's features; any that a delivery lacks are missing."""
        tables = []
        for block, (_, keys) in zip(blocks, self.vector_keys.items(), strict=True):
            held = unpack(vectors, keys.dropna(), self.names) if keys.notna().any() else pd.DataFrame()
            tables.append(
                held.add_prefix(block.prefix).reindex(index=keys.index, columns=list(block.features))
            )
        return pd.concat(tables, axis="columns")


@dataclass(frozen=True)
class Roster:
    """The cohort and its current vectors, read once for all the models."""

    study: Study
    lake: Lake

    def visits(self, bundle: Bundle) -> Visits:
        """Find the visits in a model's subgroup and cohort that have any of its features."""
        summary, members = bundle.summary, self._members(bundle)
        blocks = []
        for block in bundle.blocks:
            cell = (block.sequence, block.phase, block.region, summary.normalization, summary.discretization)
            vectors = self._vectors[(self._vectors[CELL] == cell).all(axis="columns")]
            own = vectors[["scan_id", "key", "names_key"]].merge(members, on="scan_id")
            blocks.append(own.set_axis(own["person_id"] + own["visit"]))
        joined = pd.concat(blocks)
        about = joined.loc[~joined.index.duplicated(), ABOUT].sort_index()
        blocks = [own.reindex(about.index) for own in blocks]
        variables = self._cohort.reindex(columns=bundle.recipe.variables())
        tables = [
            variables.loc[own["scan_id"].fillna(about["scan_id"])].set_axis(about.index) for own in blocks
        ]
        return Visits(
            about,
            pd.DataFrame(dict(enumerate(own["key"] for own in blocks))),
            covariates_of(bundle, tables),
            {key: self.lake.feature_names(key) for key in joined["names_key"].unique()},
        )

    @cached_property
    def _cohort(self) -> pd.DataFrame:
        return cohort_table(self.study, self.lake)

    @cached_property
    def _vectors(self) -> pd.DataFrame:
        return self.lake.sql(UNHARMONIZED)

    def _members(self, bundle: Bundle) -> pd.DataFrame:
        (experiment,) = (each for each in self.study.experiments if each.name == bundle.summary.experiment)
        cohorts = eligible(experiment, self.study.harmonization, self._cohort)["cohort"]
        if experiment.cohorts:
            name = bundle.summary.cohort
            cohorts = cohorts[[name == own or name.startswith(f"{own}, trained at ") for own in cohorts]]
        return self._cohort.loc[cohorts.index].rename_axis("scan_id").reset_index()[ABOUT]
