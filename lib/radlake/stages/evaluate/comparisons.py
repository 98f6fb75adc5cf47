"""Plans, from metadata alone, the sets of cells that are compared on the same subjects."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from radlake.errors import Refusal, suggestion
from radlake.harmonize.batches import SMALLEST_BATCH
from radlake.keys import NONE
from radlake.lake.reader import Lake
from radlake.lake.status import WHOLE_STUDY
from radlake.lake.writer import Row
from radlake.models.cells import Subjects
from radlake.models.options import BaseExperiment, OutcomeExperiment
from radlake.models.recipe import Block
from radlake.stages.cohort import cohort_table
from radlake.stages.evaluate.subjects import covariates_of, eligible, require_people, subjects_of, too_rare
from radlake.stages.evaluate.tasks import Source
from radlake.stages.harmonize.cells import CELL, UNHARMONIZED
from radlake.study.study import Study

PLACE, METHOD = CELL[:3], CELL[3:]
MOST_FAILED = 0.1
"""A method that fails on a larger share of the scans leaves the comparison, and the subjects stay."""


@dataclass(frozen=True, eq=False)
class Comparison:
    """One experiment on one cohort, sequence, phase and region, or on several of those combined.

    Attributes:
        identity: The cohort, sequence, phase and region, as tables spell them.
        sources: The vectors of each normalization and discretization.
    """

    experiment: BaseExperiment
    identity: dict[str, str]
    subjects: Subjects
    sources: dict[tuple[str, str], Source]
    train_centre: str | None


@dataclass
class Plan:
    """Comparisons, the rows of `exclusions`, and each item that cannot be run with its reason."""

    comparisons: list[Comparison] = field(default_factory=list)
    exclusions: list[dict[str, Any]] = field(default_factory=list)
    refusals: list[tuple[str, str]] = field(default_factory=list)

    @contextmanager
    def refusing(self, *item: str) -> Iterator[None]:
        """Record a refusal within the block, and carry on after it."""
        try:
            yield
        except Refusal as refusal:
            self.refusals.append((describe(*item), str(refusal)))


def describe(experiment: str, *parts: str | None) -> str:
    """Name an experiment, or a part of one, in `deliveries`."""
    return "/".join(
        [f"experiment {experiment}", *(part for part in parts if part and part not in (NONE, "all"))]
    )


def refusal_rows(refusals: list[tuple[str, str]]) -> list[Row]:
    """Give refused items and their reasons as rows of `deliveries`."""
    return [
        {"centre": WHOLE_STUDY, "item": item, "status": "refused", "reason": why} for item, why in refusals
    ]


def plan_comparisons(study: Study, lake: Lake) -> Plan:
    """List what the experiments call for, given the vectors that are current."""
    plan, vectors = Plan(), lake.sql(UNHARMONIZED)
    if vectors.empty:
        return plan
    names = {key: tuple(lake.feature_names(key)) for key in sorted(vectors["names_key"].unique())}
    cohort = cohort_table(study, lake)
    for experiment in study.experiments:
        with plan.refusing(experiment.name):
            _Planner(study, experiment, cohort, names, plan).add(_wanted(experiment, vectors))
    return plan


def _wanted(experiment: BaseExperiment, vectors: pd.DataFrame) -> pd.DataFrame:
    kept = np.ones(len(vectors), np.bool_)
    for column in CELL:
        if wanted := getattr(experiment, f"{column}s"):
            known = sorted(vectors[column].unique())
            for name in sorted(set(wanted).difference(known)):
                raise Refusal(f"no features have the {column} '{name}'; {suggestion(name, known)}")
            kept &= vectors[column].isin(wanted).to_numpy()
    return vectors[kept]


@dataclass(frozen=True)
class _Planner:
    study: Study
    experiment: BaseExperiment
    cohort: pd.DataFrame
    names: Mapping[str, tuple[str, ...]]
    plan: Plan

    def add(self, vectors: pd.DataFrame) -> None:
        scans = eligible(self.experiment, self.study.harmonization, self.cohort)
        scans["unit"] = scans["person_id"] + scans["visit"]
        vectors = vectors.join(scans, on="scan_id", how="inner")
        if vectors.empty:
            raise Refusal("no scan with features is in its subgroup and cells; widen them")
        apart = [column for column in PLACE if f"{column}s" not in self.experiment.combine]
        for _, own in vectors.assign(whole=0).groupby(["whole", *apart]):
            place = {column: "+".join(sorted(own[column].unique())) for column in PLACE}
            for person in scans.loc[~scans["unit"].isin(own["unit"]), "person_id"].unique():
                self._exclude(
                    place, "a visit has no features of this sequence, phase and region", person_id=person
                )
            with self.plan.refusing(self.experiment.name, *place.values()):
                shared = self._shared(place, self._working_methods(place, own))
                for cohort, members in shared.groupby("cohort"):
                    with self.plan.refusing(self.experiment.name, str(cohort), *place.values()):
                        self._compare({"cohort": str(cohort), **place}, members)

    def _working_methods(self, place: dict[str, str], vectors: pd.DataFrame) -> pd.DataFrame:
        """Drop the methods that fail on too many of the scans that any method has features for."""
        total = len(vectors.drop_duplicates(["scan_id", "region"]))
        failed = total - vectors.groupby(METHOD)["key"].transform("size")
        leaving = failed > MOST_FAILED * total
        for method in vectors.assign(failed=failed)[leaving].drop_duplicates(METHOD).to_dict("records"):
            reason = (
                f"it has no features for {method['failed']} of {total} scans, which is over {MOST_FAILED:.0%}"
            )
            self._exclude(place, reason, **{column: method[column] for column in METHOD})
        if leaving.all():
            raise Refusal(f"every method fails on over {MOST_FAILED:.0%} of the scans; see `radlake status`")
        return vectors[~leaving]

    def _shared(self, place: dict[str, str], vectors: pd.DataFrame) -> pd.DataFrame:
        """Keep the visits that have an outcome and every remaining cell, listing the others."""
        cells = vectors.groupby(CELL).ngroups
        if cells < vectors.groupby(PLACE).ngroups * vectors.groupby(METHOD).ngroups:
            raise Refusal(
                "the combined scans differ in their normalizations; list shared ones under `normalizations`"
            )
        by_unit = vectors.groupby("unit")
        reason = by_unit["reason"].transform("first")
        incomplete = reason.isna() & (by_unit["key"].transform("size") < cells)
        reason = reason.mask(
            incomplete, "it lacks the features of a sequence, phase, region or method compared"
        )
        rare = too_rare(self.experiment, vectors[reason.isna()]).reindex(vectors.index, fill_value=False)
        rare = rare.groupby(vectors["unit"]).transform("any")
        reason = reason.mask(rare, f"its group has fewer than {SMALLEST_BATCH} people")
        for scan in (
            vectors.assign(reason=reason)[reason.notna()].drop_duplicates("scan_id").to_dict("records")
        ):
            self._exclude(place, scan["reason"], person_id=scan["person_id"], scan_id=scan["scan_id"])
        if reason.notna().all():
            raise Refusal(
                f"every scan was left out, the first because {reason.iloc[0]}; see the exclusions table"
            )
        return vectors[reason.isna()]

    def _exclude(self, place: dict[str, str], reason: str, **what: str) -> None:
        self.plan.exclusions.append({"experiment": self.experiment.name, **place, **what, "reason": reason})

    def _compare(self, identity: dict[str, str], vectors: pd.DataFrame) -> None:
        vectors = vectors.sort_values([*METHOD, *PLACE, "unit"])
        places = list(vectors[PLACE].drop_duplicates().itertuples(index=False, name=None))
        blocks = tuple(
            Block(sequence, phase, region, f"{sequence}/{phase}/{region}/" if len(places) > 1 else "")
            for sequence, phase, region in places
        )
        # Every method now has the same visits in the same order, block after block.
        shape = (vectors.groupby(METHOD).ngroups, len(blocks), vectors["unit"].nunique())
        scan_ids = vectors["scan_id"].to_numpy().reshape(shape)[0]
        scans = {
            block.prefix: pd.Index(ids, name="scan_id") for block, ids in zip(blocks, scan_ids, strict=True)
        }
        table = vectors.iloc[: shape[2]]
        covariates, batches = covariates_of(self.experiment, self.study.harmonization, self.cohort, scans)
        subjects = subjects_of(self.experiment, table, covariates, batches)
        sources = {
            (str(normalization), str(discretization)): Source(
                blocks,
                own["key"].to_numpy().reshape(shape[1:]).tolist(),
                {key: self.names[key] for key in sorted(own["names_key"].unique())},
            )
            for (normalization, discretization), own in vectors.groupby(METHOD)
        }
        centres = self.experiment.train_centres if isinstance(self.experiment, OutcomeExperiment) else ()
        if not centres:
            self.plan.comparisons.append(Comparison(self.experiment, identity, subjects, sources, None))
        for centre in dict.fromkeys(centres):
            cohort = (
                f"trained at {centre}"
                if identity["cohort"] == "all"
                else f"{identity['cohort']}, trained at {centre}"
            )
            with self.plan.refusing(self.experiment.name, *(identity | {"cohort": cohort}).values()):
                _require_training_centre(self.experiment, subjects, centre)
                self.plan.comparisons.append(
                    Comparison(self.experiment, identity | {"cohort": cohort}, subjects, sources, centre)
                )


def _require_training_centre(experiment: BaseExperiment, subjects: Subjects, centre: str) -> None:
    centres = sorted(set(subjects.centres.tolist()))
    if centre not in centres:
        raise Refusal(f"no subject is from the training centre '{centre}'; {suggestion(centre, centres)}")
    if len(centres) == 1:
        raise Refusal(f"there is no centre besides '{centre}' to test at; remove train_centres")
    require_people(experiment, subjects.count(np.flatnonzero(subjects.centres == centre)))
