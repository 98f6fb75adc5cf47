"""The first screen: what to use for each sequence, and how sure that is."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import pandas as pd

from radlake.keys import NONE
from radlake.report.facts import COMPARISON, METHOD, PLACE, Facts, where
from radlake.report.signal import effects_left, identification_left, with_signal
from radlake.report.wording import (
    Row,
    chance_of,
    counted,
    method_name,
    number,
    percent,
    place_name,
    span,
)

_UNTREATED = dict.fromkeys(METHOD, NONE)
_STILL = {
    "centre signal": " Centre signal remains.",
    "below null": " It scores below its null, which is a sign of overcorrection, not of success.",
}


class Verdict(NamedTuple):
    """How sure a choice is. With the tone `open`, nothing is recommended."""

    tone: Literal["clear", "tied", "open"]
    headline: str
    detail: str


class Reading(NamedTuple):
    """A figure, and what it must be read beside."""

    value: str
    beside: str
    label: str = ""


@dataclass(frozen=True)
class Decision:
    """One row of the first screen.

    Attributes:
        best: The row of the ranking that took first place.
        gain: None unless a method is recommended over an untreated cell.
    """

    place: str
    best: Row
    verdict: Verdict
    score: Reading
    gain: Reading | None
    effects: list[Reading]
    identification: list[Reading]


def decide(facts: Facts, ranking: pd.DataFrame) -> list[Decision]:
    """Word the outcome of each comparison in these rows of the ranking."""
    decisions = []
    for _, methods in with_signal(facts, ranking).groupby(COMPARISON, sort=False):
        best = methods.iloc[0].to_dict()
        score = Reading(number(best["corrected_value"]), span(best, "corrected_"))
        signal = effect_readings(facts, best), list(_identification_readings(facts, best))
        verdict = _verdict(facts, best, methods)
        gain = None if verdict.tone == "open" else _gain(best)
        decisions.append(Decision(place_name(best), best, verdict, score, gain, *signal))
    return decisions


def least_affected(facts: Facts) -> list[tuple[str, Row, list[Reading]]]:
    """For a study without results: each place, its method with the fewest batch effects, and their shares."""
    effects = facts.effects.assign(share=facts.effects["share_held_out"].fillna(1))
    means = effects.groupby([*PLACE, *METHOD], as_index=False)[["share", "share_in_sample"]].mean()
    rows = means.sort_values([*PLACE, "share", "share_in_sample"]).drop_duplicates(PLACE).to_dict("records")
    return [(place_name(row), row, effect_readings(facts, row)) for row in rows]


def effect_readings(facts: Facts, row: Row) -> list[Reading]:
    """Give each batch variable's share of affected features, beside the share without any method."""
    before = effects_left(facts, {**row, **_UNTREATED})["share_held_out"]
    readings = []
    for variable, shares in effects_left(facts, row).iterrows():
        held_out = pd.notna(shares["share_held_out"])
        remarks = [] if held_out else ["in sample only"]
        if method_name(row) != NONE and variable in before:
            remarks.append(f"from {percent(before[str(variable)])}")
        share = shares["share_held_out" if held_out else "share_in_sample"]
        readings.append(Reading(percent(share), ", ".join(remarks), str(variable)))
    return readings


def _identification_readings(facts: Facts, best: Row) -> Iterator[Reading]:
    results = identification_left(facts, best)
    if best["kind"] == "centre-identification":
        results = _own_identification(facts, best, best)
    for row in results.to_dict("records"):
        null = f"null {number(row['null_low'], digits=2)} to {number(row['null_high'], digits=2)}"
        remarks = [row["experiment"]] * (len(results) > 1) + [row["protocol"]] * (row["protocol"] != "nested")
        yield Reading(number(row["value"], digits=2), ", ".join([null, *remarks]), row["verdict"])


def _own_identification(facts: Facts, best: Row, method: Row) -> pd.DataFrame:
    wanted = {part: best[part] for part in COMPARISON} | {part: method[part] for part in METHOD}
    return where(facts.identification, **wanted)


def _gain(best: Row) -> Reading | None:
    if pd.isna(best["gain"]) or method_name(best) == NONE:
        return None
    before = f"uncorrected {number(best['gain'], signed=True)} ({span(best, 'gain_', signed=True)})"
    return Reading(number(best["corrected_gain"], signed=True), before)


def _verdict(facts: Facts, best: Row, methods: pd.DataFrame) -> Verdict:
    if best["n_methods"] == 1:
        verdict = Verdict("open", "One method", "Only one method was scored, so nothing is recommended.")
    elif best["kind"] == "centre-identification":
        verdict = _without_signal(facts, best) or _compared(best, methods)
        for own in _own_identification(facts, best, best)["verdict"] if verdict.tone != "open" else ():
            verdict = verdict._replace(detail=verdict.detail + _STILL.get(own, ""))
    else:
        verdict = _compared(best, methods)
    return verdict._replace(detail=" ".join([verdict.detail, *_usefulness(best)]))


def _without_signal(facts: Facts, best: Row) -> Verdict | None:
    """The lowest accuracy is no recommendation when it says nothing, or there was nothing to remove."""
    if (best["note"] or "").startswith("uninformative"):
        detail = "Every method scores far from chance on shuffled labels too, so nothing is recommended."
        return Verdict("open", "Uninformative", detail)
    if _own_identification(facts, best, _UNTREATED)["verdict"].isin(["within null", "below null"]).any():
        detail = (
            "Without normalization or harmonization the score is already no higher than with shuffled "
            f"labels. These {best['n_subjects']:,} people show no signal to remove, so nothing is "
            "recommended."
        )
        return Verdict("open", "No signal found", detail)
    return None


def _compared(best: Row, methods: pd.DataFrame) -> Verdict:
    others = methods.iloc[1:]
    tied = others[~others["told_apart"].astype(bool)]
    ties = " ".join([_ties(len(tied), len(others)), *_cleanest(best, tied)])
    untreated = method_name(best) == NONE
    if len(tied) == len(others):
        return Verdict("tied", "Methods cannot be told apart", ties)
    if not untreated and pd.notna(best["gain"]) and not _beats_none(best):
        detail = f"After correction, the gain may be due to chance. {ties}"
        return Verdict("tied", "Cannot be told apart from none", detail)
    if tied.empty:
        return Verdict("clear", "Clear choice", ties)
    if untreated or pd.isna(best["gain"]):
        return Verdict("tied", "No method beats none" if untreated else "No single best method", ties)
    return Verdict("clear", "Better than none", ties)


def _beats_none(best: Row) -> bool:
    """Tell whether the paired interval excludes zero even with the optimism of picking taken off."""
    optimism = best["gain"] - best["corrected_gain"]
    if best["kind"] == "centre-identification":
        return bool(best["gain_ci_high"] - optimism < 0)
    return bool(best["gain_ci_low"] - optimism > 0)


def _ties(n_tied: int, n_others: int) -> str:
    others = "the other method" if n_others == 1 else f"the other {n_others:,} methods"
    if n_tied == 0:
        return f"It scores clearly better than {others}."
    if n_tied == n_others:
        return f"It scores best, but not clearly better than {'any of ' * (n_others > 1)}{others}."
    return f"{n_tied:,} of {others} cannot be told apart from it."


def _cleanest(best: Row, tied: pd.DataFrame) -> Iterator[str]:
    cleaner = tied[tied["share_held_out"] < best["share_held_out"] - 0.05].nsmallest(1, "share_held_out")
    for row in cleaner.to_dict("records"):
        share = percent(row["share_held_out"])
        yield f"Among the tied methods, {method_name(row)} leaves the fewest batch effects ({share})."


def _usefulness(best: Row) -> Iterator[str]:
    chance = chance_of(best["metric"])
    if chance is not None and not best["corrected_ci_low"] > chance:
        yield (
            f"With {counted(best['n_subjects'], 'person', 'people')}, the model is not clearly above chance."
        )
    if pd.notna(best["clinical_gain"]):
        gain = best["corrected_clinical_gain"]
        clear = best["clinical_gain_ci_low"] - (best["clinical_gain"] - gain) > 0
        relation = "beats" if clear else "does not clearly beat"
        relation = "is worse than" if best["clinical_gain_ci_high"] < 0 else relation
        yield f"The model {relation} the clinical baseline ({number(gain, signed=True)})."
