"""The small print under an answer: baselines, the test set, batch effects and new centres."""

from collections.abc import Iterator

import pandas as pd

from radlake.keys import NONE
from radlake.models.options import TEST
from radlake.report.wording import (
    OUTCOME_KINDS,
    Row,
    counted,
    method_name,
    metric_name,
    number,
    p_value,
    percent,
    series,
    span,
)

_BY_CHANCE = 0.05
_FEWEST_EVENTS = 10
"""A test set with fewer gets a warning."""
_MARKEDLY = 0.03
"""A rise in the share of features with a batch effect that is worth a word."""


def signal_left(row: Row) -> str:
    """Give the share of features that still differ between batches, beside what it must be read against."""
    treated = method_name(row) != NONE and pd.notna(row["untreated_centre_signal"])
    beside = f"{percent(row['untreated_centre_signal'])} untreated and " * treated
    return f"{percent(row['centre_signal'])} in held-out patients, against {beside}{_BY_CHANCE:.0%} by chance"


def repeatable(row: Row) -> str:
    """Give the share of features that are robust."""
    treated = method_name(row) != NONE and pd.notna(row["untreated_robust_share"])
    beside = f", against {percent(row['untreated_robust_share'])} untreated" * treated
    return f"it keeps {percent(row['robust_share'])} of the features repeatable{beside}"


def differing(row: Row) -> str:
    """Name the features that have a batch effect."""
    return f"features differing by {row['batch'] or 'centre'}"


def remarks(row: Row) -> Iterator[str]:
    """Yield the sentences that qualify one row of the query `RECOMMENDATIONS`."""
    yield from _test_set(row)
    yield from _baselines(row)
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
            yield f"{'It adds' if added else 'It leaves'} {differing(row)}: {signal_left(row)}."
        yield from _new_centres(row)
    if pd.notna(row["robust_share"]):
        said = row["by_robustness"] and row["reason"] != "performance" and row["certainty"] != "only method"
        yield from [] if said else [f"{repeatable(row).capitalize()}."]
        yield "Repeatability holds only for the changes that were tested; simulated ones are no real scanner."
    if row["n_discretizations"] > 1:
        yield f"Its best discretization is a bin {row['discretization'].replace(':', ' of ')}."


def _test_set(row: Row) -> Iterator[str]:
    if pd.notna(row["test_value"]):
        score, clinical = number(row["test_value"], digits=2), row["test_clinical_value"]
        new = f", from {series(row['new_test_centres'])}," if row.get("new_test_centres") else ""
        yield (
            f"On the test set of {counted(row['n_tested'], 'person', 'people')}{new} it gives "
            f"{metric_name(row['test_metric'].removesuffix(TEST))} {score} ({span(row, 'test_', digits=2)})"
            + f", and the clinical variables alone {number(clinical, digits=2)}" * bool(pd.notna(clinical))
            + "."
        )
        if pd.notna(count := row["n_test_events"]) and count < _FEWEST_EVENTS:
            few = counted(count, "event") if row["kind"] == "survival" else f"{count} in the rarer class"
            yield f"With only {few} there, that score and its interval are unreliable."


def _baselines(row: Row) -> Iterator[str]:
    # After the test set's sentence, these would be taken for its figures.
    there = " in cross-validation" * bool(pd.notna(row["test_value"]))
    for name, alone in (("clinical", "the clinical variables alone"), ("volume", "volume alone")):
        if row[f"beats_{name}"] is False:
            score, verb = row[f"{name}_value"], "do" if name == "clinical" else "does"
            if score > row["corrected_ci_high"]:
                yield f"{alone.capitalize()} {verb} better{there} ({number(score, digits=2)})."
            elif row["reason"] != "chance" and score >= row["corrected_value"]:
                yield f"{alone.capitalize()} {verb} as well{there} ({number(score, digits=2)})."
            elif row["reason"] != "chance":
                yield f"The model is not clearly better than {alone}{there} ({number(score, digits=2)})."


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
