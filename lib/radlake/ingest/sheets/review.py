"""Reports how sheets and scans fit together: who is unmatched, what was mapped, which outcomes are wrong."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import pandas as pd

from radlake.errors import Refusal, listing
from radlake.ingest.sheets.account import delivery
from radlake.keys import NONE
from radlake.lake.writer import Row, arrow_of, frame_of
from radlake.readers.dates import needs_order
from radlake.readers.outcomes import outcome_problems
from radlake.readers.subjects import quoted
from radlake.readers.values import as_text
from radlake.stages.cohort import (
    Spellings,
    joined,
    names_of,
    selected,
    stated,
    survival_outcomes,
    with_variables,
)
from radlake.study.study import Study

VALUE = ["person_id", "visit", "name"]
WHO = ("centre", "subject", "visit", "person_id")
MAPPINGS_SHOWN = 30

Who = tuple[str, ...]


def review(study: Study, scans: Sequence[Row], values: Sequence[Row], frozen: Spellings) -> list[Row]:
    """Return the rows for `deliveries`, given every scan and the clinical values of every sheet."""
    agreed, disputed = _settled(values)
    table = arrow_of("scans", scans).to_pandas()
    given = joined(study, table, agreed)
    derived = with_variables(study, given, frozen)
    return [
        *_disputes(disputed),
        *_unmatched(scans, values),
        *_unreadable(stated(study, table, agreed), given),
        *_mappings(study, given, derived),
        *_idle_exclusions(study, derived),
        *_durations(study, selected(study, derived)),
    ]


def cohort_of(study: Study, scans: Sequence[Row], values: Sequence[Row], frozen: Spellings) -> pd.DataFrame:
    """Return what `cohort_table` would, once these rows were in the lake."""
    given = joined(study, arrow_of("scans", scans).to_pandas(), _settled(values)[0])
    return selected(study, with_variables(study, given, frozen))


def _settled(values: Sequence[Row]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Part the values on which the sheets agree from those that they dispute."""
    known = frame_of("clinical_history", values).dropna(subset="value").drop_duplicates([*VALUE, "value"])
    disputed = known.duplicated(VALUE, keep=False)
    return known[~disputed], known[disputed]


def _disputes(rows: pd.DataFrame) -> Iterator[Row]:
    for (centre, subject, visit, person, name), claims in rows.groupby([*WHO, "name"]):
        sheets = " and ".join(sorted(claims["sheet"]))
        reason = f"{sheets} disagree about '{name}', so it is missing for now; correct one of them"
        yield delivery(centre, _named(subject, visit), "refused", reason, person)


def _unmatched(scans: Sequence[Row], values: Sequence[Row]) -> Iterator[Row]:
    """List rows without scans and scans without rows. A row that states no visit serves them all."""
    visits = {tuple(scan[part] for part in WHO) for scan in scans}
    served = visits | set(map(_any_visit, visits))
    rows: dict[str, set[Who]] = {}
    columns: dict[str, set[str]] = {}
    for value in values:
        rows.setdefault(value["sheet"], set()).add(tuple(value[part] for part in WHO))
        columns.setdefault(value["sheet"], set()).add(value["name"])
    covered = {who[0] for listed in rows.values() for who in listed}
    for sheet, listed in sorted(rows.items()):
        # Sheets with the same columns share the subjects between them.
        pooled = set().union(*(rows[other] for other in rows if columns[other] >= columns[sheet]))
        centres = {who[0] for who in listed}
        lacking = {who for who in visits if who[0] in centres and not {who, _any_visit(who)} & pooled}
        yield from _list_unmatched(sheet, sorted(listed - served), sorted(lacking), sorted(visits))
    people = {(who[0], who[1]) for who in visits if rows and who[0] not in covered}
    for centre, count in sorted(Counter(centre for centre, _ in people).items()):
        yield delivery(centre, "clinical data", "waiting", f"no sheet covers this centre; subjects: {count}")


def _list_unmatched(sheet: str, idle: list[Who], lacking: list[Who], visits: list[Who]) -> Iterator[Row]:
    """A near match is named only in the row of its own person, so that `forget` finds every mention."""
    rows_like, scans_like = {_likeness(who) for who in idle}, {_likeness(who) for who in lacking}
    people, elsewhere = {who[3] for who in visits}, {who[1] for who in visits}
    near = "; {} has an identifier that differs only in case, punctuation or leading zeros: make them equal"
    for who in idle:
        hint = near.format("a scan") if _likeness(who) in scans_like else ""
        if who[1] in elsewhere:
            hint = (
                " of that visit"
                if who[3] in people
                else "; another centre has that identifier: check `centre`"
            )
        yield delivery(
            who[0], f"{sheet}: {_named(*who[1:3])}", "waiting", f"a row without a scan{hint}", who[3]
        )
    for who in lacking:
        hint = near.format("a row") if _likeness(who) in rows_like else ""
        yield delivery(
            who[0], f"{sheet}: {_named(*who[1:3])}", "waiting", f"a scan without a row{hint}", who[3]
        )
    rows, scans = Counter(who[0] for who in idle), Counter(who[0] for who in lacking)
    for centre in sorted(rows | scans):
        counts = f"rows without scans: {rows[centre]}; scans without rows: {scans[centre]}"
        yield delivery(centre, f"{sheet}: unmatched", "waiting", counts)


def _any_visit(who: Who) -> Who:
    return (who[0], who[1], NONE, who[3])


def _likeness(who: Who) -> tuple[str, str]:
    parts = re.findall(r"\d+|[^\W\d_]+", who[1].casefold().removesuffix(".0"))
    return who[0], "".join(part.lstrip("0") for part in parts)


def _named(subject: str, visit: str) -> str:
    return subject if visit == NONE else f"{subject}, visit {visit}"


def _unreadable(columns: Iterable[pd.Series], given: pd.DataFrame) -> Iterator[Row]:
    """List the values that do not fit the type which their column has in the whole cohort."""
    for text in columns:
        lost = given.loc[text.index, list(WHO)].assign(text=text)[given[text.name].loc[text.index].isna()]
        for centre, subject, visit, person, value in lost.drop_duplicates().to_numpy():
            why = (
                "since it does not show whether the day or the month comes first; write it as 2024-01-31"
                if needs_order(value)
                else "among numbers or dates; correct it, or give the column `type: categorical` "
                "under `variables`"
            )
            reason = f"its {text.name}, {quoted(value)}, is missing for now, {why}"
            yield delivery(centre, _named(subject, visit), "accepted", reason, person)


def _mappings(study: Study, given: pd.DataFrame, derived: pd.DataFrame) -> Iterator[Row]:
    """Show what each spelling became, and how many scans each group holds."""
    for name in derived.columns if len(derived) else ():
        variable = study.variables.get(name)
        source = (variable and variable.source) or name
        before = as_text((given if source in given else derived)[source])
        after = as_text(derived[name]).reindex(before.index, fill_value="missing")
        if source == "subject" or not ((variable and variable.map) or (before != after).any()):
            continue
        changes = after if variable and variable.groups else before + " → " + after
        for centre, own in changes.groupby(given["centre"]):
            counts = sorted(Counter(own).items(), key=lambda pair: (-pair[1], pair[0]))
            shown = listing([f"{change} ({count})" for change, count in counts], most=MAPPINGS_SHOWN)
            yield delivery(centre, f"variable {name}", "accepted", f"scans by {source}: {shown}")


def _idle_exclusions(study: Study, table: pd.DataFrame) -> Iterator[Row]:
    """An entry is given by its place, because it may name someone who has been forgotten."""
    names = set(names_of(table).to_numpy().ravel())
    for place, entry in enumerate(study.cohort.exclude, 1):
        if names and entry not in names:
            yield delivery(
                None, f"cohort.exclude[{place}]", "ignored", "no scan has this subject; check its spelling"
            )


def _durations(study: Study, cohort: pd.DataFrame) -> Iterator[Row]:
    for experiment, time, event in survival_outcomes(study):
        with suppress(Refusal):  # The experiment itself reports a column that cannot be used at all.
            problems = cohort[list(WHO)].join(
                outcome_problems(cohort, time=time, event=event).rename("why"), how="inner"
            )
            for centre, subject, visit, person, why in problems.drop_duplicates().to_numpy():
                yield delivery(
                    centre, f"{_named(subject, visit)} in experiment {experiment}", "refused", why, person
                )
