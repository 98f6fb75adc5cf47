"""Reads the cells' scores back, ranks the methods, and lists the evaluations that follow from that."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar, TypeVar

import numpy as np
import pyarrow as pa

from radlake.evaluate.comparisons import Scope, describe
from radlake.evaluate.inventory import CentreSignals, Reader
from radlake.evaluate.listing import Entry
from radlake.evaluate.recommendation import Ranking, batch_effect_rankings
from radlake.evaluate.robust import RobustShares
from radlake.evaluate.tasks import Evaluation, Role
from radlake.keys import NONE
from radlake.models.cells import NESTED, Selected
from radlake.models.kinds import Survival
from radlake.models.options import OutcomeExperiment
from radlake.models.rank_tests import rank_tests
from radlake.models.rows import FeatureRow, FoldRow, NewCentreRow, RecipeRow, ResultRow, ScoreRow, StatusRow
from radlake.study.study import Study

Row = TypeVar("Row", bound=ResultRow)
_TESTS: dict[Role, Role] = {"model": "test", "clinical_model": "clinical_test"}
"""The evaluation that scores each kind of fitted model on a test set."""


@dataclass(frozen=True, kw_only=True)
class MethodTest(Scope):
    """A rank test between methods."""

    table: ClassVar[str] = "method_tests"

    metric: str
    first_group: str | None
    second_group: str | None
    p_value: float


class Findings:
    """What the first pass over the cells shows."""

    def __init__(self, study: Study, lake: Reader, entries: Sequence[Entry]) -> None:
        self._lake, self._entries, self._signals = lake, entries, CentreSignals(lake)
        self._shares = RobustShares(lake, study.robustness)
        scores = self._read(ScoreRow, entries)
        groups: dict[Scope, list[Entry]] = defaultdict(list)
        for entry in entries:
            groups[entry.scope].append(entry)
        rankings = (Ranking(study, group, scores, self._signals, self._shares) for group in groups.values())
        self._rankings = [ranking for ranking in rankings if ranking.cells]

    def later_entries(self) -> list[Entry]:
        """List each recommended cell's final model and test at new centres, and the stability checks."""
        entries = []
        for ranking in self._rankings:
            chosen, experiment = ranking.chosen, ranking.experiment
            if not isinstance(experiment, OutcomeExperiment) or ranking.link.inseparable:
                continue
            if chosen.protocol == NESTED:
                entries.append(replace(chosen, task=replace(chosen.task, role="model"), note=None))
                entries += [self._curves(chosen)] if len(chosen.task.subjects.labels) == 2 else []
            if ranking.at_new_centres and ranking.at_new_centres is not chosen:
                entries.append(ranking.at_new_centres)
            if experiment.stability:
                entries += self._stability(ranking.cells)
        tested = {each.scope for each in entries if each.task.role == "model" and each.comparison.test}
        clinical = (each for each in self._entries if each.task.role == "clinical" and each.scope in tested)
        return entries + [replace(each, task=replace(each.task, role="clinical_model")) for each in clinical]

    def test_entries(self, later: Sequence[Entry]) -> list[Entry]:
        """List the scoring of each stored model on its test set, once the later evaluations are stored."""
        tested = [
            (each, test) for each in later if each.task.role in _TESTS and (test := each.comparison.test)
        ]
        recipes, entries = self._read(RecipeRow, [each for each, _ in tested]), []
        for entry, test in tested:
            method = entry.normalization, entry.discretization
            sources = tuple(
                each for each in test.sources if (each.normalization, each.discretization) == method
            )
            for row in recipes[entry.task.key]:
                task = Evaluation(
                    _TESTS[entry.task.role], entry.task.setup, test.subjects, sources, recipe=row.recipe
                )
                entries.append(replace(entry, task=task))
        return entries

    def ranking(self) -> list[dict[str, Any]]:
        """Return the rows of `ranking`, once the later evaluations are stored."""
        tested = [entry for ranking in self._rankings if (entry := ranking.at_new_centres)]
        found, statuses = self._read(NewCentreRow, tested), self._read(StatusRow, tested)
        rows = [row for ranking in self._rankings for row in ranking.finished(found, statuses)]
        ranked = {
            (block.sequence, block.phase, block.region)
            for ranking in self._rankings
            for block in ranking.chosen.task.sources[0].blocks
        }
        return [*rows, *batch_effect_rankings(self._signals, self._shares, ranked)]

    def method_tests(self) -> Iterator[MethodTest]:
        """Yield the rows of `method_tests`."""
        for ranking in (each for each in self._rankings if each.experiment.rank_tests):
            samples = defaultdict(list)
            for entry, score in ranking.cells.items():
                samples[f"{entry.normalization}/{entry.harmonization}"].append(np.array(score.samples, float))
            scope, metric = asdict(ranking.chosen.scope), ranking.chosen.task.setup.metric
            for test in rank_tests({method: np.mean(each, axis=0) for method, each in samples.items()}):
                yield MethodTest(**scope, metric=metric, **test._asdict())

    def refusals(self, later: Sequence[Entry], lost: Mapping[str, str]) -> Iterator[tuple[str, str]]:
        """Yield the name and reason of each evaluation that failed, or has no score to be ranked by.

        Args:
            later: What `later_entries` and `test_entries` gave.
            lost: The reason, by key, for each evaluation that killed its worker.
        """
        entries = [entry for entry in (*self._entries, *later) if entry.asked_for]
        failures = {key: row.failure for key, (row, *_) in self._read(StatusRow, entries).items()}
        scored = {entry for ranking in self._rankings for entry in ranking.cells}
        for entry in entries:
            if failure := failures.get(entry.task.key) or lost.get(entry.task.key):
                yield entry.describe(), failure
            elif entry.task.role == "cell" and entry not in scored:
                why = "no fold and centre has comparable patients; use fewer folds, or more patients"
                yield entry.describe(), f"its {entry.task.setup.metric} is undefined: {why}"
        for ranking in self._rankings:
            yield from _horizon_refusals(ranking.chosen)

    def _read(self, kind: type[Row], entries: Iterable[Entry]) -> dict[str, list[Row]]:
        wanted = pa.table({"key": pa.array([entry.task.key for entry in entries], pa.string())})
        stored = self._lake.arrow(f"FROM {kind.table} SEMI JOIN wanted USING (key)", wanted=wanted)
        found: dict[str, list[Row]] = defaultdict(list)
        # Resamples stay arrays: as Python numbers, those of a large grid would take gigabytes.
        arrays = [name for name in ("in_bag", "out_of_bag") if name in stored.column_names]
        for place, row in enumerate(stored.drop_columns(arrays).to_pylist()):
            lists = {name: stored[name][place].values for name in arrays}
            row |= {name: each.to_numpy(zero_copy_only=False) for name, each in lists.items() if each}
            found[row["key"]].append(kind(**row))
        return found

    def _curves(self, chosen: Entry) -> Entry:
        """Cross-validate a cell once more, on the signatures that its first repeat selected."""
        selections: tuple[Selected, ...] = ()
        if chosen.comparison.experiment.selects():
            folds = self._read(FoldRow, [chosen])[chosen.task.key]
            by_fold = {(0, row.fold - 1): row.signature or [] for row in folds if row.repetition == 1}
            selections = (Selected(str(chosen.normalization), str(chosen.harmonization), [], by_fold),)
        task = replace(chosen.task, role="curves", selections=selections)
        return replace(chosen, task=task, note=None, asked_for=False)

    def _stability(self, cells: Iterable[Entry]) -> Iterator[Entry]:
        features, folds = self._read(FeatureRow, cells), self._read(FoldRow, cells)
        for discretization in dict.fromkeys(entry.discretization for entry in cells):
            own = [entry for entry in cells if entry.discretization == discretization]
            sources = tuple(dict.fromkeys(entry.task.sources[0] for entry in own))
            selections = tuple(
                Selected(
                    str(entry.normalization),
                    str(entry.harmonization),
                    sorted(row.feature for row in features[entry.task.key] if row.in_signature),
                    {
                        (row.repetition - 1, row.fold - 1): row.signature or []
                        for row in folds[entry.task.key]
                    },
                )
                for entry in own
            )
            setup, subjects = replace(own[0].task.setup, harmonization=NONE), own[0].task.subjects
            if len(sources) > 1:  # CT, for one, is not normalized.
                task = Evaluation("stability", setup, subjects, sources, selections)
                yield Entry(own[0].comparison, own[0].protocol, task, discretization=discretization)


def _horizon_refusals(entry: Entry) -> Iterator[tuple[str, str]]:
    experiment, time = entry.comparison.experiment, entry.task.subjects.time
    for days in experiment.horizons if isinstance(experiment, Survival) else ():
        if days >= time.max():
            item = describe(*asdict(entry.scope).values(), f"horizon {days:g}")
            yield (
                item,
                "nobody was followed beyond that horizon, so its AUC is not reported; choose an earlier one",
            )
