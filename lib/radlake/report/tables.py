"""The report's tables, with every cell already worded."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from radlake.keys import NONE
from radlake.report.facts import COMPARISON, METHOD, SMALLEST_GROUP, Facts, where
from radlake.report.wording import (
    MISSING,
    Row,
    counted,
    method_name,
    metric_name,
    number,
    p_value,
    percent,
    place_name,
    series,
    span,
)

MAX_ROWS = 500

Columns = Mapping[str, str | Callable[[Row], str]]
"""By heading: a column of the frame, or how to word a row. A heading that starts with > is set right."""


@dataclass(frozen=True)
class Table:
    """A table of text.

    Attributes:
        folded: Whether the reader opens it with a click.
    """

    title: str
    note: str
    headings: list[str]
    rows: list[list[str]]
    folded: bool


def table(
    title: str, frame: pd.DataFrame, columns: Columns, *, note: str = "", folded: bool = False
) -> Iterator[Table]:
    """Yield the table of a frame, unless it is empty."""
    if len(frame) > MAX_ROWS:
        note += f" The first {MAX_ROWS} of {len(frame):,} rows are shown."
    rows = [
        [_text(row[cell]) if isinstance(cell, str) else cell(row) for cell in columns.values()]
        for row in frame.head(MAX_ROWS).to_dict("records")
    ]
    if rows:
        yield Table(title, note, list(columns), rows, folded)


def _text(value: Any) -> str:
    return MISSING if pd.isna(value) else f"{value:,}" if isinstance(value, int) else str(value)


def _score(column: str, *, digits: int = 3, signed: bool = False) -> Callable[[Row], str]:
    return lambda row: number(row[column], digits=digits, signed=signed)


def cohort_tables(facts: Facts) -> Iterator[Table]:
    """Yield who is in the study, who is not, and how batches relate to outcomes."""
    yield from _counts(facts.people, facts.n_outside_cohort)
    if len(described := facts.characteristics) > 1:
        rows = [[label, *cells] for label, *cells in described.itertuples()]
        note = (
            f"Each person's first visit. Groups of under {SMALLEST_GROUP} and the smallest of many centres "
            "count only under All. Follow-up is by the reverse Kaplan-Meier method, to two significant "
            "figures."
        )
        yield Table("Characteristics", note, [" ", *(f">{name}" for name in described)], rows, folded=False)
    yield from table(
        "Items that were refused, are waiting or were ignored",
        facts.deliveries,
        {"Centre": "centre", "Status": "status", "Cause": "cause", ">Items": "n_items"},
        note="The deliveries view names each item, with its reason and remedy.",
        folded=len(facts.deliveries) > 12,
    )
    yield from table(
        "Scans that experiments left out",
        facts.exclusions,
        {"Experiment": "experiment", "Sequence": place_name, "Cause": "cause", ">Scans": "n_scans"},
        note="They are left out for every method alike. The exclusions table lists them.",
        folded=len(facts.exclusions) > 12,
    )
    alike: dict[str, list[pd.DataFrame]] = {}
    for _, counts in facts.outcomes.groupby("experiment", sort=False):
        alike.setdefault(counts.drop(columns="experiment").to_csv(), []).append(counts)
    for same in alike.values():
        yield from _outcomes(series(counts["experiment"].iloc[0] for counts in same), same[0])
    yield from table(
        "Tests of batch against outcome",
        facts.associations,
        {
            "Sequence": place_name,
            "Batch variable": "variable",
            "Outcome": "other",
            "Test": "test",
            ">People": "n_subjects",
            ">p": lambda row: p_value(row["p_value"]).removeprefix("= "),
        },
        note=(
            "Where the two are associated, harmonizing may remove real signal. No correction for many tests."
        ),
        folded=len(facts.associations) > 12,
    )


def _counts(people: pd.DataFrame, n_outside: int) -> Iterator[Table]:
    totals = people[people["sequence"].isna()].fillna({"centre": "All centres"})
    scans = people.dropna(subset="sequence").fillna({"centre": "All centres"})
    known = scans.groupby(["centre", "sequence"])["n_scans"].max().to_dict()

    def scans_of(sequence: str) -> Callable[[Row], str]:
        return lambda row: f"{known.get((row['centre'], sequence), 0):,}"

    by_sequence = {f">{name} scans".replace(f">{NONE} s", ">S"): scans_of(name) for name in scans["sequence"]}
    columns: Columns = {"Centre": "centre", ">People": "n_people", **dict(sorted(by_sequence.items()))}
    note = f"The study file's cohort rules leave out {counted(n_outside, 'further scan')}." * bool(n_outside)
    yield from table("People and scans", totals.head(1) if len(totals) == 2 else totals, columns, note=note)


def _outcomes(experiment: str, counts: pd.DataFrame) -> Iterator[Table]:
    wide = counts.set_index(["variable", "level", "outcome"])["n_people"].unstack(fill_value=0)

    def share_of(outcome: str) -> Callable[[Row], str]:
        return lambda row: f"{row['counts'][outcome]:,} ({percent(row['counts'][outcome] / row['n_people'])})"

    rows = wide.index.to_frame(index=False).assign(
        n_people=wide.sum(axis="columns").to_numpy(), counts=wide.to_dict("records")
    )
    columns: Columns = {"Batch variable": "variable", "Level": "level", ">People": "n_people"}
    yield from table(
        f"Batch against outcome: {experiment}",
        rows,
        {**columns, **{f">{outcome} ": share_of(outcome) for outcome in wide.columns}},
        note=f"People with a known outcome. Levels of fewer than {SMALLEST_GROUP} are not shown.",
        folded=len(rows) > 16,
    )


def result_tables(facts: Facts, experiment: str, protocol: str) -> Iterator[Table]:
    """Yield the figures behind one experiment's results under one protocol."""

    def own(title: str, frame: pd.DataFrame, columns: Columns, note: str) -> Iterator[Table]:
        rows = where(frame, experiment=experiment, protocol=protocol)
        title += "" if protocol == "nested" else f" ({protocol})"
        return table(title, rows, {"Sequence": place_name, **columns}, note=note, folded=True)

    ranking = where(facts.ranking, experiment=experiment, protocol=protocol)
    metric = f">{metric_name(ranking['metric'].iloc[0])}"
    score: Columns = {metric: _score("value"), ">95% interval": span}
    yield from own(
        "Every method",
        ranking,
        {">Place": "place", "Method": method_name, **score, **_comparisons(ranking), "Note": "note"},
        "Means over discretizations, before correction for picking. For the recommended method, quote the "
        "corrected score. Batch effects are held out, after the protected covariates; chance gives 5%.",
    )
    yield from own(
        "Baselines", facts.baselines, {"Baseline": "baseline", **score}, "On the same subjects and folds."
    )
    yield from own(
        "Each centre, left out of training",
        facts.unseen.merge(ranking.loc[ranking["place"] == 1, [*COMPARISON, *METHOD]]),
        {
            "Centre": "centre",
            ">People": "n_subjects",
            metric: _score("value"),
            ">The other centres": _score("validation_value"),
        },
        f"The recommended method, beside a cross-validation without that centre. "
        f"Under {SMALLEST_GROUP} people get no score.",
    )
    yield from own(
        "Normalization, harmonization, or both",
        facts.combinations,
        {"Combination": "combination", "Method": method_name, **score},
        "The best normalization alone, each harmonization alone, and the two together; before correction.",
    )
    yield from own(
        "Signature of the chosen cell",
        facts.signatures,
        {
            "Feature": "feature",
            ">Coefficient": _score("coefficient", signed=True),
            ">Chosen in folds": lambda row: percent(row["fold_share"]),
        },
        "Coefficients are per standard deviation, from the fit on all subjects.",
    )
    yield from own(
        "Sensitivity to the reference",
        facts.references,
        {
            "Method": method_name,
            ">References": "n_references",
            ">Lowest": _score("lowest"),
            ">Highest": _score("highest"),
        },
        "Scores of normalizations that differ only in their template or reference centres.",
    )
    yield from own(
        "Optimism over the nested protocol",
        facts.optimism,
        {
            ">Nested": _score("nested"),
            ">as-published": _score("as_published"),
            ">Optimism": _score("optimism", signed=True),
        },
        "The primary score, averaged over all cells.",
    )


def _comparisons(ranking: pd.DataFrame) -> Columns:
    columns: dict[str, Callable[[Row], str]] = {}
    if len(ranking) > 1 and ranking["gain"].notna().any():
        columns[">Against none"] = _score("gain", signed=True)
        columns[">Paired 95% interval"] = lambda row: span(row, "gain_", signed=True)
    if ranking["ranking_score"].notna().any():
        columns[">Ranking score"] = _score("ranking_score", digits=2, signed=True)
    if ranking["centre_signal"].notna().any():
        columns[">Batch effects"] = lambda row: percent(row["centre_signal"])
    if ranking["told_apart"].notna().any():
        columns["Against the recommended"] = lambda row: (
            "" if row["place"] == 1 else "behind" if row["told_apart"] else "tied"
        )
    return columns
