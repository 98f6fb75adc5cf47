"""The answer for each sequence, in words: what to use, why, how sure that is, and whether it holds elsewhere.

The report's first screen, the terminal and MLflow all say this. It is read from stored results alone.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from radlake.keys import NONE
from radlake.report.facts import COMPARISON, METHOD, PLACE
from radlake.report.queries import NEW_TEST_CENTRES, RECOMMENDATIONS
from radlake.report.remarks import differing, remarks, repeatable, signal_left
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
    percent,
    place_name,
    span,
)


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
    tested = lake.rows(NEW_TEST_CENTRES) if any(row["n_tested"] for row in rows) else []
    centres = {_comparison(row): row["centres"] for row in tested}
    first: dict[tuple[str, ...], tuple[bool, ...]] = {}
    for row in rows:
        row["new_test_centres"] = centres.get(_comparison(row))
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
        badges += [_NEW_CENTRE[row["new_centre"]]] * (
            row["reason"] != "chance" and not _only_by_test_set(row)
        )
        badges += _tested(row)
    return Answer(*about, use, "; ".join(clauses) + ".", badges, list(remarks(row)))


def _place(row: Row) -> tuple[str, ...]:
    return tuple(row[part] for part in PLACE)


def _comparison(row: Row) -> tuple[str, ...]:
    return tuple(row[part] for part in COMPARISON)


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


def _result(row: Row) -> str:
    if row["kind"] != NO_EXPERIMENT:
        return f"giving {_score(row)}"
    if pd.isna(row["centre_signal"]):
        return "and no batch effect could be measured"
    return f"and it leaves some {differing(row)} ({signal_left(row)})"


def _why(row: Row) -> str:
    if row["reason"] == "performance":
        return f"it scores best ({_score(row)})"
    if row["reason"] == "centre experiment":
        return f"it reveals least about the centre ({_score(row)})"
    if row["reason"] == "balance" and row["by_robustness"]:
        return f"it scores nearly as well ({_score(row)}) as the top scorer, and {repeatable(row)}"
    if row["reason"] == "balance":
        top = method_name({part: row[f"top_{part}"] for part in METHOD})
        shares = f"{percent(row['centre_signal'])} against {percent(row['top_centre_signal'])}"
        return (
            f"it scores nearly as well ({_score(row)}) as the top scorer, {top}, and leaves fewer "
            f"{differing(row)} ({shares})"
        )
    lack = (
        f"no model beats chance ({_score(row)})" if row["reason"] == "chance" else "no outcome was modelled"
    )
    if row["by_robustness"]:
        return f"{lack}, and {repeatable(row)}"
    if pd.isna(row["centre_signal"]):
        return f"{lack} and no batch effect could be measured"
    return f"{lack}, and no method leaves clearly fewer {differing(row)} ({signal_left(row)})"


def _certainty(row: Row) -> Badge:
    if row["certainty"] == "only method":
        return Badge("open", "One method")
    return (
        Badge("tied", f"Tied with {counted(row['n_tied'], 'other')}")
        if row["n_tied"]
        else Badge("clear", "Clear choice")
    )


def _tested(row: Row) -> Iterator[Badge]:
    if pd.notna(row["test_value"]):
        chance = chance_of(row["metric"])
        tone = "flag" if chance and not (row["test_ci_low"] or 0) > chance else "open"
        yield Badge(tone, f"test set: {number(row['test_value'], digits=2)}")


def _only_by_test_set(row: Row) -> bool:
    return row["new_centre"] == "not tested" and bool(row.get("new_test_centres"))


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
    if _only_by_test_set(row):
        return "its only trial at a new centre is the test set"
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
