"""Reads the cells' scores back, ranks the methods, and lists the evaluations that follow from that."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from radlake.keys import NONE
from radlake.lake.reader import Lake
from radlake.models.cells import NESTED, Selected
from radlake.models.options import CentreIdentification, OutcomeExperiment, Survival
from radlake.models.rank_tests import rank_tests
from radlake.models.ranking import Candidate, Score, rank_methods
from radlake.models.resampling import UNINFORMATIVE
from radlake.stages.evaluate.comparisons import describe
from radlake.stages.evaluate.listing import Entry
from radlake.stages.evaluate.tasks import Task
from radlake.study.study import Study

_WANTED = "key IN (SELECT unnest($keys::VARCHAR[]))"
_SCORES = f"""
SELECT key, model, name, value, note, samples, in_bag, out_of_bag FROM evaluations
WHERE part = 'score' AND {_WANTED}
"""
_FAILURES = f"SELECT key, note FROM evaluations WHERE part = 'failure' AND {_WANTED}"
_SIGNATURES = f"""
SELECT DISTINCT key, name, repetition, fold, features FROM evaluations
WHERE (part = 'fold' OR (part = 'signature' AND note IS NULL)) AND {_WANTED}
"""
_EXTRAS = {
    "cox_aic": ("cox", "aic"),
    "poisson_aic": ("poisson", "aic"),
    "mse": ("poisson", "mse"),
    "deviance": ("poisson", "deviance"),
}


class Findings:
    """What the first pass over the cells shows.

    Attributes:
        ranking: The rows of the `ranking` table.
    """

    def __init__(self, study: Study, lake: Lake, entries: Sequence[Entry]) -> None:
        self._study, self._lake = study, lake
        self._scores: dict[str, dict[tuple[str, str], dict[str, Any]]] = defaultdict(dict)
        for row in self._read(_SCORES, entries):
            self._scores[row["key"]][row["model"], row["name"]] = row
        groups: dict[tuple[str, ...], list[Entry]] = defaultdict(list)
        for entry in entries:
            groups[tuple(entry.place().values())].append(entry)
        self._scored = [scored for group in groups.values() if (scored := self._with_scores(group, "cell"))]
        self._undefined = [
            entry for entry in entries if entry.task.role == "cell" and not self._with_scores([entry], "cell")
        ]
        self._rankings = [
            self._rank(cells, groups[tuple(cells[0].place().values())]) for cells in self._scored
        ]
        self.ranking = [row for rows in self._rankings for row in rows]

    def later_entries(self) -> list[Entry]:
        """List the refit of each chosen cell on all its subjects, and the checks of stability."""
        entries = []
        for cells, (winner, *_) in zip(self._scored, self._rankings, strict=True):
            method = winner["normalization"], winner["discretization"], winner["harmonization"]
            chosen = next(e for e in cells if (e.normalization, e.discretization, e.harmonization) == method)
            experiment = chosen.comparison.experiment
            if isinstance(experiment, OutcomeExperiment) and chosen.protocol == NESTED:
                entries.append(replace(chosen, task=replace(chosen.task, role="model"), note=None))
            if isinstance(experiment, OutcomeExperiment) and experiment.stability:
                entries += self._stability(cells)
        return entries

    def method_tests(self) -> list[dict[str, Any]]:
        """Return the rows of `method_tests`."""
        rows = []
        for cells in self._scored:
            if cells[0].comparison.experiment.rank_tests:
                samples = defaultdict(list)
                for entry in cells:
                    samples[f"{entry.normalization}/{entry.harmonization}"].append(
                        _array(self._primary(entry)["samples"])
                    )
                about = cells[0].place() | {"metric": cells[0].task.setup.metric}
                tests = rank_tests({method: np.mean(each, axis=0) for method, each in samples.items()})
                rows += [about | test._asdict() for test in tests]
        return rows

    def refusals(self, entries: Sequence[Entry]) -> Iterator[tuple[str, str]]:
        """Yield the name and reason of each evaluation that failed, or has no score to be ranked by."""
        failures = {row["key"]: row["note"] for row in self._read(_FAILURES, entries)}
        for entry in entries:
            if entry.task.key in failures:
                yield entry.describe(), failures[entry.task.key]
        for entry in self._undefined:
            if entry.task.key not in failures:
                why = "no fold and centre has comparable patients; use fewer folds, or more patients"
                yield entry.describe(), f"its {entry.task.setup.metric} is undefined: {why}"
        for entry in (cells[0] for cells in self._scored):
            yield from _horizon_refusals(entry)

    def _read(self, query: str, entries: Iterable[Entry]) -> list[dict[str, Any]]:
        keys = list({entry.task.key for entry in entries})
        return self._lake.rows(query, {"keys": keys}) if keys else []

    def _primary(self, entry: Entry) -> dict[str, Any]:
        setup = entry.task.setup
        return self._scores[entry.task.key].get((setup.experiment.model_names()[0], setup.metric), {})

    def _with_scores(self, entries: Iterable[Entry], role: str) -> list[Entry]:
        return [e for e in entries if e.task.role == role and self._primary(e).get("value") is not None]

    def _score(self, entry: Entry) -> Score:
        row = self._primary(entry)
        return Score(row["value"], _array(row["in_bag"]), _array(row["out_of_bag"]))

    def _rank(self, cells: list[Entry], group: list[Entry]) -> list[dict[str, Any]]:
        clinical = next(map(self._score, self._with_scores(group, "clinical")), None)
        sign = -1 if isinstance(cells[0].comparison.experiment, CentreIdentification) else 1
        return rank_methods([self._candidate(entry) for entry in cells], sign=sign, clinical=clinical)

    def _candidate(self, entry: Entry) -> Candidate:
        row, scores, note = entry.row(), self._scores[entry.task.key], self._primary(entry)["note"]
        variants = {
            n.label: f"{n.method}:{n.over}".removesuffix(":auto")
            for n in self._study.normalizations
            if n.is_matching
        }
        details = entry.place() | {
            name: row[name] for name in ("kind", "discretization", "result_key", "n_subjects")
        }
        details |= {"model": row["primary_model"], "metric": row["primary_metric"]}
        details |= {
            "variant_of": variants.get(row["normalization"]),
            "note": "; ".join(filter(None, [note, entry.note])) or None,
        }
        extras = {
            column: float(_array(scores[name]["value"])) for column, name in _EXTRAS.items() if name in scores
        }
        informative = not (note or "").startswith(UNINFORMATIVE)
        return Candidate(
            row["normalization"], row["harmonization"], self._score(entry), details, extras, informative
        )

    def _stability(self, cells: list[Entry]) -> Iterator[Entry]:
        final: dict[str, list[str]] = defaultdict(list)
        by_fold: dict[str, dict[tuple[int, int], list[str]]] = defaultdict(dict)
        for row in self._read(_SIGNATURES, cells):
            if row["fold"] is None:
                final[row["key"]].append(row["name"])
            else:
                by_fold[row["key"]][row["repetition"] - 1, row["fold"] - 1] = row["features"]
        for discretization in dict.fromkeys(entry.discretization for entry in cells):
            own = [entry for entry in cells if entry.discretization == discretization]
            sources = {str(entry.normalization): entry.task.sources[""] for entry in own}
            selections = tuple(
                Selected(
                    str(e.normalization), str(e.harmonization), sorted(final[e.task.key]), by_fold[e.task.key]
                )
                for e in own
            )
            first = own[0].task
            task = Task(
                "stability", replace(first.setup, harmonization=NONE), first.subjects, sources, selections
            )
            if len(sources) > 1:  # CT, for one, is not normalized.
                yield Entry(own[0].comparison, own[0].protocol, task, discretization=discretization)


def _array(values: Any) -> Any:
    """Read numbers from the lake, where an undefined one is null."""
    return np.array(values, np.float64)


def _horizon_refusals(entry: Entry) -> Iterator[tuple[str, str]]:
    experiment, time = entry.comparison.experiment, entry.task.subjects.time
    for days in experiment.horizons if isinstance(experiment, Survival) else ():
        if days >= time.max():
            item = describe(*entry.place().values(), f"horizon {days:g}")
            yield (
                item,
                "nobody was followed beyond that horizon, so its AUC is not reported; choose an earlier one",
            )
