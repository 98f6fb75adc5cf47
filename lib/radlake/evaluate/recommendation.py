"""From one comparison's stored scores to its rows of `ranking`: what to use, why, and whether it holds."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from radlake.cell import Cell
from radlake.evaluate.comparisons import MOST_FAILED, Scope
from radlake.evaluate.inventory import PLACE, CentreSignals
from radlake.evaluate.listing import Entry
from radlake.evaluate.robust import RobustShares
from radlake.models.cells import NESTED
from radlake.models.confounding import Link, link_to_outcome
from radlake.models.kinds.identification import UNINFORMATIVE
from radlake.models.options import OutcomeExperiment
from radlake.models.ranking import Candidate, rank_methods
from radlake.models.resampling import Score
from radlake.models.rows import NewCentreRow, ScoreRow, StatusRow
from radlake.study.study import Study

TOLERATED_DROP = 0.05
BATCH_EFFECTS = "batch-effects"
"""The experiment and kind of a ranking that rests on the table `batch_effects` alone."""

_NO_SCORE = Score.with_errors(np.nan, np.zeros(1))
_EXTRAS = {
    "cox_aic": ("cox", "aic"),
    "poisson_aic": ("poisson", "aic"),
    "mse": ("poisson", "mse"),
    "deviance": ("poisson", "deviance"),
}


class Ranking:
    """The cells and baselines of one comparison under one protocol.

    Attributes:
        cells: The score that ranks each cell that has one.
    """

    def __init__(
        self,
        study: Study,
        entries: Sequence[Entry],
        scores: Mapping[str, list[ScoreRow]],
        signals: CentreSignals,
        shares: RobustShares,
    ) -> None:
        self._study, self._scores, self._signals, self._shares = study, scores, signals, shares
        self.experiment, self._subjects = entries[0].comparison.experiment, entries[0].comparison.subjects
        self._has_outcome = isinstance(self.experiment, OutcomeExperiment)
        self._all_tested = isinstance(self.experiment, OutcomeExperiment) and bool(
            self.experiment.leave_one_centre_out or self.experiment.train_centres
        )
        self.link = link_to_outcome(self._subjects) if self._has_outcome else Link()
        primary = {
            entry: row
            for entry in entries
            for row in scores.get(entry.task.key, ())
            if row.in_bag is not None and (row.value is not None or self.link.inseparable)
        }
        self.cells = {entry: row for entry, row in primary.items() if entry.task.role == "cell"}
        self._baselines = {entry.task.role: _score(row) for entry, row in primary.items()}

    @cached_property
    def chosen(self) -> Entry:
        """The recommended cell."""
        columns = ("normalization", "discretization", "harmonization")
        return next(e for e in self.cells if all(getattr(e, name) == self._rows[0][name] for name in columns))

    @cached_property
    def at_new_centres(self) -> Entry | None:
        """The evaluation that tests the recommended cell at held-out centres, if there is to be one."""
        chosen, experiment = self.chosen, self.experiment
        if not isinstance(experiment, OutcomeExperiment) or self._why_untested():
            return None
        if self._all_tested:
            return chosen
        return replace(chosen, task=replace(chosen.task, role="new_centre"), asked_for=False)

    def finished(
        self, found: Mapping[str, list[NewCentreRow]], statuses: Mapping[str, list[StatusRow]]
    ) -> list[dict[str, Any]]:
        """Return the rows, given what the tests at new centres found and their statuses, by key."""
        winner, *others = self._rows
        key = self.at_new_centres.task.key if self.at_new_centres else ""
        if found.get(key):
            verdict, note = new_centre_verdict(found[key][0], above_chance=winner["above_chance"])
            winner = winner | {"new_centre_key": key}
        else:
            failure = next((row.failure for row in statuses.get(key, ())), None)
            unpaired = "no centre has patients to compare, both at it and at the others"
            verdict, note = "not tested", self._why_untested() or failure or unpaired
        return [winner | {"new_centre": verdict, "new_centre_note": note}, *others]

    @cached_property
    def _rows(self) -> list[dict[str, Any]]:
        labels = self._subjects.labels
        winner, *others = rank_methods(
            [self._candidate(entry, row) for entry, row in self.cells.items()],
            sign=self.experiment.SIGN,
            chance=1 / len(labels) if self._has_outcome else None,
            clinical=self._baselines.get("clinical"),
            volume=self._baselines.get("volume"),
            linked=self.link.variable is not None,
            scored=not self.link.inseparable,
        )
        winner |= {"linked_variable": self.link.variable, "linked_p": self.link.p_value}
        winner |= {"reason": "inseparable", "certainty": "inseparable"} if self.link.inseparable else {}
        return [winner, *others]

    def _why_untested(self) -> str | None:
        if not isinstance(self.experiment, OutcomeExperiment):
            return "there is no outcome to predict"
        if not self._subjects.centre_codes.any():
            return "there is only one centre"
        if self.link.inseparable:
            return f"{self.link.variable} and outcome cannot be separated"
        if self.experiment.leave_one_centre_out is False and not self.experiment.train_centres:
            return "leave_one_centre_out is false, by the study file or by a freeze from release 0.2.0"
        return None

    def _candidate(self, entry: Entry, primary: ScoreRow) -> Candidate:
        source, harmonization = entry.task.sources[0], str(entry.harmonization)
        variants = {
            each.label: f"{each.method}:{each.over}".removesuffix(":auto")
            for each in self._study.normalizations
            if each.is_matching
        }
        details = asdict(entry.scope) | {
            "kind": self.experiment.kind,
            "discretization": source.discretization,
            "result_key": entry.task.key,
            "n_subjects": len(set(self._subjects.person_ids)),
            "model": primary.model,
            "metric": primary.metric,
            "n_folds": primary.n_folds,
            "n_failed_folds": primary.n_failed_folds,
            "variant_of": variants.get(source.normalization),
            "note": "; ".join(filter(None, [primary.note, entry.note if self._all_tested else None])) or None,
        }
        values = {(row.model, row.metric): row.value for row in self._scores[entry.task.key]}
        extras = {column: _number(values[name]) for column, name in _EXTRAS.items() if name in values}
        informative = not (primary.note or "").startswith(UNINFORMATIVE)
        signal = self._signals.of(source, harmonization)
        return Candidate(
            source.normalization,
            harmonization,
            _score(primary),
            details,
            extras,
            informative,
            signal,
            self._shares.of(source.cells(harmonization)),
        )


def new_centre_verdict(found: NewCentreRow, *, above_chance: bool) -> tuple[str, str | None]:
    """Say whether a model `holds` or `drops` at held-out centres, or why that is `unclear`."""
    if not above_chance:
        return "unclear", "the model is not clearly above chance at its own centres"
    if found.worst_centre_drop_ci_low > 0 and found.worst_centre_drop > TOLERATED_DROP:
        return "drops", None
    if max(found.new_centre_drop_ci_high, found.worst_centre_drop) < TOLERATED_DROP:
        return "holds", None
    if found.new_centre_drop_ci_low > 0:
        return "drops", None
    return "unclear", f"there are too few patients to rule out a drop of {TOLERATED_DROP}"


def batch_effect_rankings(
    signals: CentreSignals, shares: RobustShares, ranked: Collection[tuple[str, str, str]]
) -> Iterator[dict[str, Any]]:
    """Rank without an outcome the methods of each sequence, phase and region that is not `ranked` already."""
    measured = signals.table.dropna(subset="signal")
    if len(shares.table):  # Where there is no centre signal to measure, robustness ranks alone.
        repeated = shares.table.groupby(Cell.columns(), as_index=False).agg(n_scans=("n_people", "max"))
        elsewhere = ~repeated.set_index(PLACE).index.isin(measured.set_index(PLACE).index)
        measured = pd.concat(
            [each for each in (measured, repeated[elsewhere].assign(signal=np.nan)) if len(each)]
        )
    most = measured.groupby(PLACE)["n_scans"].transform("max")
    for place, cells in measured[measured["n_scans"] >= (1 - MOST_FAILED) * most].groupby(PLACE):
        if place in ranked:
            continue
        where = dict(zip(PLACE, map(str, place), strict=True))
        about = asdict(Scope(experiment=BATCH_EFFECTS, protocol=NESTED, cohort="all", **where))
        about |= {"kind": BATCH_EFFECTS, "metric": "centre_signal"}
        candidates = [
            Candidate(
                cell["normalization"],
                cell["harmonization"],
                _NO_SCORE,
                about | {"discretization": cell["discretization"], "n_subjects": cell["n_scans"]},
                signal=cell["signal"],
                robust=shares.of([Cell.of(cell)]),
            )
            for cell in cells.to_dict("records")
        ]
        winner, *others = rank_methods(candidates, scored=False)
        untested = {"new_centre": "not tested", "new_centre_note": "there is no outcome to predict"}
        yield from (winner | {"reason": "no outcome"} | untested, *others)


def _score(row: ScoreRow) -> Score:
    return Score(_number(row.value), np.asarray(row.in_bag), np.asarray(row.out_of_bag))


def _number(value: float | None) -> float:
    """Read a number from the lake, where an undefined one is null."""
    return np.nan if value is None else value
