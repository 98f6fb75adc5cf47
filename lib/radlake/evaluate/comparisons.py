"""Plans, from metadata alone, the sets of cells that are compared on the same subjects."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from radlake.errors import Refusal, suggestion
from radlake.evaluate.inventory import METHOD, PLACE, Inventory, Reader, Source
from radlake.evaluate.subjects import arranged, covariates_of, eligible, require_people, subjects_of, too_rare
from radlake.harmonize.registry import SMALLEST_BATCH
from radlake.keys import NONE
from radlake.models.arrays import Flags
from radlake.models.cells import STATUS, Subjects
from radlake.models.options import BaseExperiment, OutcomeExperiment
from radlake.models.recipe import Block
from radlake.readers.centres import centre_key
from radlake.study.held_out import require_test_set
from radlake.study.study import Study

MOST_FAILED = 0.1
"""A method that fails on a larger share of the scans leaves the comparison, and the subjects stay."""


@dataclass(frozen=True, kw_only=True)
class Scope:
    """The columns that the methods of one ranking share."""

    experiment: str
    protocol: str
    cohort: str
    sequence: str
    phase: str
    region: str


@dataclass(frozen=True, eq=False)
class Holdout:
    """A comparison's test set: its rows, and their vectors under each method."""

    subjects: Subjects
    sources: list[Source]


@dataclass(frozen=True, eq=False)
class Comparison:
    """One experiment on one cohort, sequence, phase and region, or on several of those combined.

    Attributes:
        identity: The cohort, sequence, phase and region, as tables spell them.
        sources: The vectors of each normalization and discretization.
        test: The declared test set, of which `subjects` and `sources` hold nothing.
    """

    experiment: BaseExperiment
    identity: dict[str, str]
    subjects: Subjects
    sources: list[Source]
    train_centre: str | None
    test: Holdout | None = None


@dataclass
class Plan:
    """Comparisons, the rows of `exclusions`, and each item that cannot be run with its reason."""

    comparisons: list[Comparison] = field(default_factory=list)
    left_out: list[pd.DataFrame] = field(default_factory=list)
    refusals: list[tuple[str, str]] = field(default_factory=list)

    def exclusions(self) -> pd.DataFrame:
        """Return the rows of `exclusions`."""
        return pd.concat([pd.DataFrame(), *self.left_out])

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


def plan_comparisons(study: Study, lake: Reader, cohort: pd.DataFrame) -> Plan:
    """List what the experiments call for, given the cohort and the vectors that are current."""
    plan, inventory = Plan(), Inventory(lake)
    for experiment in study.experiments if len(inventory.regions) else ():
        with plan.refusing(experiment.name):
            _Planner(study, experiment, cohort, inventory, plan).add()
    return plan


def _wanted(experiment: BaseExperiment, table: pd.DataFrame, columns: list[str]) -> Flags:
    kept = np.ones(len(table), np.bool_)
    for column in columns:
        if wanted := getattr(experiment, f"{column}s"):
            known = sorted(table[column].unique())
            for name in sorted(set(wanted).difference(known)):
                raise Refusal(f"no features have the {column} '{name}'; {suggestion(name, known)}")
            kept &= table[column].isin(wanted).to_numpy()
    return kept


@dataclass(frozen=True)
class _Planner:
    """Plans one experiment. Its tables have a row for each region of each scan; methods are a mask."""

    study: Study
    experiment: BaseExperiment
    cohort: pd.DataFrame
    inventory: Inventory
    plan: Plan

    def add(self) -> None:
        regions = self.inventory.regions[_wanted(self.experiment, self.inventory.regions, PLACE)]
        methods = _wanted(self.experiment, self.inventory.methods, METHOD)
        scans = eligible(self.experiment, self.study.harmonization, self.cohort)
        require_test_set(self.experiment, self.cohort, scans)
        scans["test"] = scans["test"].fillna(False).astype(bool)
        scans["unit"] = scans["person_id"] + scans["visit"]
        regions = regions[self._has(regions, methods).any(axis=1)].join(scans, on="scan_id", how="inner")
        test, regions = regions[regions["test"]], regions[~regions["test"]]
        if regions.empty:
            raise Refusal("no scan with features is in its subgroup and cells; widen them")
        apart = [column for column in PLACE if f"{column}s" not in self.experiment.combine]
        for _, own in regions.assign(whole=0).groupby(["whole", *apart]):
            place = {column: "+".join(sorted(own[column].unique())) for column in PLACE}
            places = own[PLACE].drop_duplicates()
            held_out = test.merge(places)
            absent = scans.loc[
                ~scans["unit"].isin([*own["unit"], *held_out["unit"]]), ["person_id"]
            ].drop_duplicates()
            self._exclude(place, absent, reason="a visit has no features of this sequence, phase and region")
            with self.plan.refusing(self.experiment.name, *place.values()):
                working = self._working_methods(place, own, methods)
                own = self._shared(place, own, working)
                held_out = self._testable(place, held_out, working, len(places), own)
                for cohort, members in own.groupby("cohort"):
                    with self.plan.refusing(self.experiment.name, str(cohort), *place.values()):
                        self._compare({"cohort": str(cohort), **place}, members, held_out, working)

    def _has(self, regions: pd.DataFrame, methods: Flags) -> Flags:
        """Return regions by all the methods: whether the region has that one, and it is among these."""
        return np.asarray((self.inventory.has & methods)[regions["pattern"]])

    def _working_methods(self, place: dict[str, str], regions: pd.DataFrame, methods: Flags) -> Flags:
        """Drop the methods that fail on too many of the scans that any method has features for."""
        total = len(regions)
        failed = total - self._has(regions, methods).sum(axis=0)
        working = failed <= MOST_FAILED * total
        leaving = ~working & (failed < total)
        why = "it has no features for {} of {} scans, which is over {:.0%}"
        reasons = [why.format(count, total, MOST_FAILED) for count in failed[leaving]]
        self._exclude(place, self.inventory.methods[leaving].assign(reason=reasons))
        if not working.any():
            raise Refusal(f"every method fails on over {MOST_FAILED:.0%} of the scans; see `radlake status`")
        return np.asarray(working)

    def _shared(self, place: dict[str, str], regions: pd.DataFrame, methods: Flags) -> pd.DataFrame:
        """Keep the visits that have an outcome and every remaining cell, listing the others."""
        has = pd.DataFrame(self._has(regions, methods)[:, methods], regions.index)
        by_place = has.groupby([regions[column] for column in PLACE]).any()
        if not by_place.to_numpy().all():
            raise Refusal(
                "the combined scans differ in their normalizations; list shared ones under `normalizations`"
            )
        reason = self._reasons(regions, methods, len(by_place))
        rare = too_rare(self.experiment, regions[reason.isna()]).reindex(regions.index, fill_value=False)
        rare = rare.groupby(regions["unit"]).transform("any")
        reason = reason.mask(rare, f"its group has fewer than {SMALLEST_BATCH} people")
        scans = regions[["person_id", "scan_id"]].assign(reason=reason)
        self._exclude(place, scans[reason.notna()].drop_duplicates("scan_id"))
        if reason.notna().all():
            raise Refusal(
                f"every scan was left out, the first because {reason.iloc[0]}; see the exclusions table"
            )
        return regions[reason.isna()]

    def _reasons(self, regions: pd.DataFrame, methods: Flags, n_places: int) -> pd.Series:
        """Say why each region's visit must be left out, if it must."""
        complete = pd.Series(self._has(regions, methods)[:, methods].all(axis=1), regions.index)
        reason = regions.groupby("unit")["reason"].transform("first")
        incomplete = complete.groupby(regions["unit"]).transform("sum") < n_places
        return reason.mask(
            reason.isna() & incomplete,
            "it lacks the features of a sequence, phase, region or method compared",
        )

    def _testable(
        self, place: dict[str, str], test: pd.DataFrame, methods: Flags, n_places: int, training: pd.DataFrame
    ) -> pd.DataFrame:
        """Keep the test visits that have every cell, and list those and others that will get no score."""
        if test.empty:
            return test
        reason = self._reasons(test, methods, n_places)
        untrained = reason.isna() & ~test["cohort"].isin(training["cohort"])
        reason = reason.mask(untrained, "its cohort has no training scans")
        unlabelled = reason.isna() & ~test["label"].isin(training["label"]) & ~test["label"].eq(STATUS[0])
        listed = reason.mask(unlabelled, f"it has no usable {' or '.join(self.experiment.outcome_columns())}")
        scans = test[["person_id", "scan_id"]].assign(reason=listed)
        self._exclude(place, scans[listed.notna()].drop_duplicates("scan_id"))
        return test[reason.isna()]

    def _exclude(self, place: dict[str, str], rows: pd.DataFrame, **columns: str) -> None:
        if len(rows):
            self.plan.left_out.append(rows.assign(experiment=self.experiment.name, **place, **columns))

    def _arrange(
        self, regions: pd.DataFrame, methods: Flags, training: Subjects | None = None
    ) -> tuple[Subjects, list[Source]]:
        """Line up the training rows, or given those, the rows of their test set."""
        # Every block now has the same visits in the same order.
        regions = regions.sort_values([*PLACE, "unit"])
        places, tables = regions.groupby(PLACE), {}
        for place, table in places:
            sequence, phase, region = map(str, place)
            prefix = f"{sequence}/{phase}/{region}/" if places.ngroups > 1 else ""
            tables[Block(sequence, phase, region, prefix)] = table
        scans = {block.prefix: pd.Index(table["scan_id"]) for block, table in tables.items()}
        settings = self.study.harmonization
        # Training alone decides which levels are rare enough to be pooled.
        settings = settings.model_copy(update={"pool_below": 0}) if training else settings
        rows = next(iter(tables.values())), *covariates_of(self.experiment, settings, self.cohort, scans)
        subjects = (
            arranged(self.experiment, *rows, training.labels)
            if training
            else subjects_of(self.experiment, *rows)
        )
        return subjects, self.inventory.sources(tuple(tables), regions, self.inventory.methods[methods])

    def _compare(
        self, identity: dict[str, str], regions: pd.DataFrame, held_out: pd.DataFrame, methods: Flags
    ) -> None:
        (subjects, sources), test = self._arrange(regions, methods), None
        if self.experiment.test_set():
            with self.plan.refusing(self.experiment.name, *identity.values(), "test"):
                if (held_out := held_out[held_out["cohort"] == identity["cohort"]]).empty:
                    raise Refusal("no scan of the test set has these features; see the exclusions table")
                test = Holdout(*self._arrange(held_out, methods, subjects))
        centres = self.experiment.train_centres if isinstance(self.experiment, OutcomeExperiment) else ()
        if not centres:
            self.plan.comparisons.append(Comparison(self.experiment, identity, subjects, sources, None, test))
        spellings = {centre_key(name): name for name in np.unique(subjects.centres).tolist()}
        for centre in dict.fromkeys(spellings.get(centre_key(name), name) for name in centres):
            cohort = (
                f"trained at {centre}"
                if identity["cohort"] == "all"
                else f"{identity['cohort']}, trained at {centre}"
            )
            with self.plan.refusing(self.experiment.name, *(identity | {"cohort": cohort}).values()):
                _require_training_centre(self.experiment, subjects, centre)
                self.plan.comparisons.append(
                    Comparison(
                        self.experiment, identity | {"cohort": cohort}, subjects, sources, centre, test
                    )
                )


def _require_training_centre(experiment: BaseExperiment, subjects: Subjects, centre: str) -> None:
    centres = sorted(set(subjects.centres.tolist()))
    if centre not in centres:
        raise Refusal(f"no subject is from the training centre '{centre}'; {suggestion(centre, centres)}")
    if len(centres) == 1:
        raise Refusal(f"there is no centre besides '{centre}' to test at; remove train_centres")
    require_people(experiment, subjects.count(np.flatnonzero(subjects.centres == centre)))
