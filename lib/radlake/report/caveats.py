"""What a reader must know before quoting a result."""

import re
from collections.abc import Iterator

from radlake.report.facts import COMPARISON, METHOD, Facts
from radlake.report.tables import Table, table
from radlake.report.wording import counted, method_name, number, place_name

_VERDICTS = ("centre signal", "within null", "below null", "uninformative")
"""A centre-identification result's note starts with its verdict, which the figures show."""


def warnings(facts: Facts) -> Iterator[str]:
    """Yield a short phrase for each thing that the first screen must disclose."""
    counts = {
        "without a result": (len(_without_result(facts)), "experiment"),
        "withdrawn after a person was forgotten": (facts.n_withdrawn, "earlier result"),
        "enrolled against a frozen fit": (
            len(facts.enrolments[["variable", "level"]].value_counts()),
            "level",
        ),
        "drifted from the fit": (facts.drift["centre"].nunique(), "centre"),
        "flagged for a look": (facts.n_flagged, "picture"),
        "not evaluated": (facts.failures["n_cells"].sum(), "cell"),
        "left out for failing": (facts.dropped_methods["normalization"].nunique(), "normalization"),
    }
    yield from (f"{counted(count, noun)} {what}" for what, (count, noun) in counts.items() if count)
    if facts.n_frozen:
        yield "population fits are frozen"
    yield from (counted(len(each.rows), "note") + each.title.removeprefix("Notes") for each in _notes(facts))


def statements(facts: Facts) -> Iterator[str]:
    """Yield the disclosures that need no table."""
    for name in _without_result(facts):
        yield f"The experiment “{name}” has no result; radlake status says why."
    if facts.n_flagged:
        yield (
            f"{counted(facts.n_flagged, 'picture')} of masks or registrations may show a fault. They "
            "come first in overlays.html, which stays in the lake's report folder."
        )
    if facts.n_withdrawn:
        yield (
            f"{counted(facts.n_withdrawn, 'earlier result')} included a person who has since been "
            "forgotten, and cannot be reproduced. The table withdrawn_results has the keys."
        )
    if facts.n_frozen:
        yield "Landmarks and harmonization estimates are frozen: scans delivered since did not change them."


def _without_result(facts: Facts) -> list[str]:
    scored = set(facts.ranking["experiment"])
    return [each.name for each in facts.study.experiments if each.name not in scored]


def caveat_tables(facts: Facts) -> Iterator[Table]:
    """Yield the enrolments, drift, failures and notes."""
    yield from table(
        "Enrolled batches",
        facts.enrolments,
        {"Batch variable": "variable", "Level": "level", "Sequence": place_name, ">Scans": "n_scans"},
        note="Their harmonization was estimated from these scans of their own, against the frozen fit.",
    )
    yield from table(
        "Centres that have drifted",
        facts.drift,
        {
            "Centre": "centre",
            "Sequence": place_name,
            ">Later people": "n_later",
            ">Shift, SD": lambda row: number(row["shift_sd"], digits=2),
        },
        note="Their recent scans differ from those that the frozen fit learned from.",
    )
    yield from table(
        "Normalizations left out of a comparison",
        facts.dropped_methods,
        {"Experiment": "experiment", "Sequence": place_name, "Normalization": "normalization"},
        note="They gave no features for over a tenth of the scans, under at least one discretization.",
    )
    yield from table(
        "Cells that could not be evaluated",
        facts.failures,
        {
            "Experiment": "experiment",
            "Protocol": "protocol",
            "Sequence": place_name,
            "Cause": "cause",
            ">Cells": "n_cells",
        },
        note="The failed_cells view has each reason and remedy.",
    )
    yield from _notes(facts)


def _notes(facts: Facts) -> Iterator[Table]:
    chosen = facts.ranking[facts.ranking["place"] == 1]
    verdict = rf"^({'|'.join(_VERDICTS)})(; |$)"
    chosen = chosen.assign(note=[re.sub(verdict, "", note) for note in chosen["note"].fillna("")])
    yield from table(
        "Notes on the chosen cells",
        chosen[chosen["note"] != ""],
        {
            "Experiment": "experiment",
            "Protocol": "protocol",
            "Sequence": place_name,
            "Method": method_name,
            "Note": "note",
        },
        note="Each experiment's table of every method has the notes on the others.",
    )
    yield from table(
        "Notes on unseen centres",
        chosen[[*COMPARISON, *METHOD]]
        .merge(facts.unseen.dropna(subset="note"))
        .groupby(["experiment", "protocol", "note"], as_index=False)
        .agg(centre=("centre", lambda centres: ", ".join(sorted(set(centres))))),
        {"Experiment": "experiment", "Protocol": "protocol", "Centres": "centre", "Note": "note"},
    )
    # Under a note's first line may be a cross-tabulation, whose cells can be single people.
    yield from table(
        "Notes on harmonization",
        facts.harmonization_notes,
        {
            "Sequence": "sequence",
            "Harmonization": "harmonization",
            "Note": lambda row: row["notes"].partition("\n")[0],
        },
        folded=len(facts.harmonization_notes) > 8,
    )
