"""The answer for each sequence, in words: what to use, why, how sure that is, and whether it holds elsewhere.

The report's first screen, the terminal and MLflow all say this. It is read from stored results alone.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from radlake.keys import NONE
from radlake.models.options import TEST
from radlake.report.facts import METHOD, PLACE
from radlake.report.queries import RECOMMENDATIONS
from radlake.report.source import Source
from radlake.report.wording import (
    AS_PUBLISHED,
    NO_EXPERIMENT,
    OUTCOME_KINDS,
    Row,
    chance_of,
    counted,
    method_name,
    metric_name,
    number,
    p_value,
    percent,
    place_name,
    span,
)

_BY_CHANCE = 0.05
_FEWEST_EVENTS = 10
"""A test set with fewer gets a warning."""
_MARKEDLY = 0.03
"""A rise in the share of features with a batch effect that is worth a word."""


class Badge(NamedTuple):
    """A few words, and the style that they are shown in."""

    tone: str
    text: str


@dataclass(frozen=True)
class Answer:
    """What one experiment says about one sequence, phase, region and cohort.

    Attributes:
        leading: Whether it is the one to act on: outcomes before centre signal, nested before as-published.
        use: The sentence's opening, which names the method.
        reasons: The rest of the sentence.
        remarks: Further sentences, which qualify it.
    """

    experiment: str
    protocol: str
    kind: str
    place: str
    n_subjects: int | None
    leading: bool
    use: str
    reasons: str
    badges: list[Badge]
    remarks: list[str]

    @property
    def sentence(self) -> str:
        """The whole sentence."""
        return self.use + self.reasons

    @property
    def heading(self) -> str:
        """The experiment, with any caveat on its protocol."""
        name = "Without an outcome" if self.kind == NO_EXPERIMENT else self.experiment
        return name + f" ({AS_PUBLISHED}: scores are optimistic)" * (self.protocol == AS_PUBLISHED)


_NEW_CENTRE = {
    "holds": Badge("clear", "holds at a new centre"),
    "drops": Badge("flag", "drops at a new centre"),
    "unclear": Badge("tied", "unclear at a new centre"),
    "not tested": Badge("open", "new centre not tested"),
}


def read_answers(lake: Source) -> list[Answer]:
    """Word every row of `recommendations`."""
    rows = lake.rows(RECOMMENDATIONS)
    first: dict[tuple[str, ...], tuple[bool, ...]] = {}
    for row in rows:
        first[_place(row)] = min(first.get(_place(row), _rank(row)), _rank(row))
    return [answer_of(row, leading=_rank(row) == first[_place(row)]) for row in rows]


def answer_of(row: Row, *, leading: bool = True) -> Answer:
    """Word one row of the query `RECOMMENDATIONS`."""
    about = (row["experiment"], row["protocol"], row["kind"], place_name(row), row["n_subjects"], leading)
    if refusal := _nothing_to_recommend(row):
        badge, why = refusal
        return Answer(*about, "No method is recommended", f", because {why}.", [Badge("open", badge)], [])
    only, has_model = row["certainty"] == "only method", row["kind"] in OUTCOME_KINDS
    use = f"Only {_method(row)} was tried" if only else f"Use {_method(row)}"
    if not (leading or only or has_model):
        use = f"By this measure alone, {_method(row)} comes first"
    clauses = [f", {_result(row)}" if only else f", because {_why(row)}", *_how_sure(row)]
    badges = [_certainty(row)]
    if has_model and row["above_chance"] is False:
        badges.append(Badge("flag", "not clearly above chance"))
    if has_model:
        clauses.append(_elsewhere(row))
        badges += [_NEW_CENTRE[row["new_centre"]]] * (row["reason"] != "chance")
    return Answer(*about, use, "; ".join(clauses) + ".", badges, list(_remarks(row)))


def _place(row: Row) -> tuple[str, ...]:
    return tuple(row[part] for part in PLACE)


def _rank(row: Row) -> tuple[bool, ...]:
    return row["kind"] not in OUTCOME_KINDS, row["protocol"] == AS_PUBLISHED


def _nothing_to_recommend(row: Row) -> tuple[str, str] | None:
    if row["reason"] is None:
        return "Out of date", "an earlier release computed these results; use radlake run"
    if row["reason"] == "inseparable":
        linked = row["linked_variable"] or "centre"
        return "Cannot be judged", (
            f"the outcome cannot be told from the {linked}: a model could score well just by recognising the "
            f"{linked}, and harmonizing could remove the outcome's own signal"
        )
    if row["verdict"] == "uninformative":
        return "Uninformative", "every method scores far from chance on shuffled labels too"
    if row["untreated_verdict"] in ("within null", "below null"):
        return "No signal found", (
            "the untreated features already reveal the centre no better than shuffled labels do, so there "
            "is nothing to remove"
        )
    return None


def _method(row: Row) -> str:
    if method_name(row) == NONE:
        return "neither normalization nor harmonization" if row["n_methods"] > 1 else "the untreated data"
    first, second = (f"{'no' if row[part] == NONE else row[part]} {part}" for part in METHOD)
    return f"{first} with {second}"


def _score(row: Row) -> str:
    parts = [f"{metric_name(row['metric'])} {number(row['corrected_value'], digits=2)}"]
    parts += [f"95% interval {span(row, 'corrected_', digits=2)}"] * pd.notna(row["corrected_ci_low"])
    chance = chance_of(row["metric"]) or row["null_mean"]
    return ", ".join([*parts, *([f"chance {number(chance, digits=2)}"] if chance else [])])


def _signal(row: Row) -> str:
    """Give the share of features that still differ between batches, beside what it must be read against."""
    treated = method_name(row) != NONE and pd.notna(row["untreated_centre_signal"])
    beside = f"{percent(row['untreated_centre_signal'])} untreated and " * treated
    return f"{percent(row['centre_signal'])} in held-out patients, against {beside}{_BY_CHANCE:.0%} by chance"


def _repeatable(row: Row) -> str:
    treated = method_name(row) != NONE and pd.notna(row["untreated_robust_share"])
    beside = f", against {percent(row['untreated_robust_share'])} untreated" * treated
    return f"it keeps {percent(row['robust_share'])} of the features repeatable{beside}"


def _differing(row: Row) -> str:
    return f"features differing by {row['batch'] or 'centre'}"


def _result(row: Row) -> str:
    if row["kind"] != NO_EXPERIMENT:
        return f"giving {_score(row)}"
    if pd.isna(row["centre_signal"]):
        return "and no batch effect could be measured"
    return f"and it leaves some {_differing(row)} ({_signal(row)})"


def _why(row: Row) -> str:
    if row["reason"] == "performance":
        return f"it scores best ({_score(row)})"
    if row["reason"] == "centre experiment":
        return f"it reveals least about the centre ({_score(row)})"
    if row["reason"] == "balance" and row["by_robustness"]:
        return f"it scores nearly as well ({_score(row)}) as the top scorer, and {_repeatable(row)}"
    if row["reason"] == "balance":
        top = method_name({part: row[f"top_{part}"] for part in METHOD})
        shares = f"{percent(row['centre_signal'])} against {percent(row['top_centre_signal'])}"
        return (
            f"it scores nearly as well ({_score(row)}) as the top scorer, {top}, and leaves fewer "
            f"{_differing(row)} ({shares})"
        )
    lack = (
        f"no model beats chance ({_score(row)})" if row["reason"] == "chance" else "no outcome was modelled"
    )
    if row["by_robustness"]:
        return f"{lack}, and {_repeatable(row)}"
    if pd.isna(row["centre_signal"]):
        return f"{lack} and no batch effect could be measured"
    return f"{lack}, and no method leaves clearly fewer {_differing(row)} ({_signal(row)})"


def _certainty(row: Row) -> Badge:
    if row["certainty"] == "only method":
        return Badge("open", "One method")
    return (
        Badge("tied", f"Tied with {counted(row['n_tied'], 'other')}")
        if row["n_tied"]
        else Badge("clear", "Clear choice")
    )


def _how_sure(row: Row) -> Iterator[str]:
    n_others, n_tied = row["n_methods"] - 1, row["n_tied"]
    others = "the other method" if n_others == 1 else f"the other {n_others:,} methods"
    if row["above_chance"] is False and row["reason"] != "chance":
        yield "that score is not clearly above chance"
    if n_tied:
        tied = others if n_tied == n_others else f"{n_tied:,} of {others}"
        nothing = {True: ", doing nothing included", False: ", but is clearly ahead of doing nothing"}
        yield f"it cannot be told apart from {tied}" + nothing.get(row["untreated_tied"], "") * (n_others > 1)
    elif n_others:
        yield f"it is clearly ahead of {others}"


def _elsewhere(row: Row) -> str:
    if row["reason"] == "chance":
        return "there is no model worth taking to a new centre"
    if row["new_centre"] == "not tested":
        return "a new centre was not tested" + (
            f", as {row['new_centre_note']}" if row["new_centre_note"] else ""
        )
    if row["new_centre"] == "drops" and row["new_centre_drop_ci_low"] <= 0:
        there = number(row["worst_centre_value"], digits=2)
        return f"the model does worse at one new centre, {row['worst_centre']} ({there} there)"
    there = f" ({number(row['new_centre_value'], digits=2)} at centres left out of training)"
    return (
        {
            "holds": "the model holds at a new centre",
            "drops": "the model does worse at a new centre",
            "unclear": "whether the model holds at a new centre is unclear",
        }[row["new_centre"]]
        + there
        + (f", as {row['new_centre_note']}" if row["new_centre_note"] else "")
    )


def _remarks(row: Row) -> Iterator[str]:
    yield from _baselines(row)
    yield from _test_set(row)
    if row["linked_variable"]:
        yield (
            f"The outcome differs by {row['linked_variable']} (p {p_value(row['linked_p'])}), so "
            "harmonizing may remove real differences between patients"
            + (", and batch effects only break ties." if row["basis"] == "outcome" else ".")
        )
    if row["n_failed_folds"]:
        yield f"{row['n_failed_folds']:,} of {counted(row['n_folds'], 'fold')} gave no model."
    if row["verdict"] == "centre signal":
        yield "The centre can still be told from the features."
    if row["verdict"] == "below null":
        yield "It scores below shuffled labels, which is a sign of overcorrection, not of success."
    if row["kind"] in OUTCOME_KINDS and row["reason"] != "chance":
        if row["reason"] != "balance" and pd.notna(row["centre_signal"]):
            added = row["centre_signal"] > max(row["untreated_centre_signal"] or 1, _BY_CHANCE) + _MARKEDLY
            yield f"{'It adds' if added else 'It leaves'} {_differing(row)}: {_signal(row)}."
        yield from _new_centres(row)
    if pd.notna(row["robust_share"]):
        said = row["by_robustness"] and row["reason"] != "performance" and row["certainty"] != "only method"
        yield from [] if said else [f"{_repeatable(row).capitalize()}."]
        yield "Repeatability holds only for the changes that were tested; simulated ones are no real scanner."
    if row["n_discretizations"] > 1:
        yield f"Its best discretization is a bin {row['discretization'].replace(':', ' of ')}."


def _test_set(row: Row) -> Iterator[str]:
    if pd.notna(row["test_value"]):
        score, clinical = number(row["test_value"], digits=2), row["test_clinical_value"]
        yield (
            f"On the test set of {counted(row['n_tested'], 'person', 'people')} it gives "
            f"{metric_name(row['test_metric'].removesuffix(TEST))} {score} ({span(row, 'test_', digits=2)})"
            + f", and the clinical variables alone {number(clinical, digits=2)}" * bool(pd.notna(clinical))
            + "."
        )
        if pd.notna(count := row["n_test_events"]) and count < _FEWEST_EVENTS:
            few = counted(count, "event") if row["kind"] == "survival" else f"{count} in the rarer class"
            yield f"With only {few} there, that score and its interval are unreliable."


def _baselines(row: Row) -> Iterator[str]:
    for name, alone in (("clinical", "the clinical variables alone"), ("volume", "volume alone")):
        if row[f"beats_{name}"] is False:
            score, verb = row[f"{name}_value"], "do" if name == "clinical" else "does"
            if score > row["corrected_ci_high"]:
                yield f"{alone.capitalize()} {verb} better ({number(score, digits=2)})."
            elif row["reason"] != "chance" and score >= row["corrected_value"]:
                yield f"{alone.capitalize()} {verb} as well ({number(score, digits=2)})."
            elif row["reason"] != "chance":
                yield f"The model is not clearly better than {alone} ({number(score, digits=2)})."


def _new_centres(row: Row) -> Iterator[str]:
    def change(prefix: str) -> str:
        value, low, high = (-row[prefix + end] for end in ("", "_ci_high", "_ci_low"))
        figures = [number(each, digits=2, signed=True) for each in (value, low, high)]
        return "{} ({} to {}".format(*figures)

    if pd.notna(row["new_centre_drop_ci_low"]):
        worst = ""
        if row["n_new_centres"] > 1 and pd.notna(row["worst_centre_drop_ci_low"]):
            worst = f"; at the worst, {row['worst_centre']}, {change('worst_centre_drop')}"
            worst += ", allowing for the pick)"
        overall = change("new_centre_drop")
        yield f"Change in score at a new centre: {overall}){worst}."
    if pd.notna(row["calibration_ratio"]):
        off = row["calibration_ci_low"] > 1 or row["calibration_ci_high"] < 1
        cases = "events" if row["kind"] == "survival" else "positive cases"
        yield (
            f"{'Calibration shifts' if off else 'No clear shift in calibration'}: "
            f"{row['calibration_centre']}, "
            f"the furthest off, had {number(row['calibration_ratio'], digits=2)} times the predicted "
            f"{cases} ({span(row, 'calibration_', digits=2)})."
        )
