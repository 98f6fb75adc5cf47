"""Reports what became of the cohort's values: which were lost or mapped, and which outcomes are wrong."""

from collections.abc import Iterator
from contextlib import suppress

import pandas as pd
import pyarrow as pa

from radlake.errors import Refusal, listing
from radlake.ingest.sheets.account import deliveries
from radlake.keys import NONE
from radlake.readers.centres import centre_key
from radlake.readers.dates import needs_order
from radlake.readers.outcomes import outcome_problems
from radlake.readers.subjects import quoted
from radlake.readers.table_options import IDENTITY
from radlake.readers.values import as_text
from radlake.study.cohort import CohortSteps, exclusions, survival_outcomes
from radlake.study.study import Study

MAPPINGS_SHOWN = 30


def review(study: Study, cohort: CohortSteps) -> Iterator[pa.Table]:
    """Yield rows of `deliveries`."""
    if cohort.given.empty:
        return
    yield from _split_centres(cohort.given["centre"])
    yield from _unreadable(cohort)
    yield from _mappings(study, cohort.given, cohort.derived)
    # An entry is given by its place, because it may name someone who has been forgotten.
    idle = [
        f"cohort.exclude[{at}]" for at, rows in enumerate(exclusions(study, cohort.derived), 1) if not rows
    ]
    yield deliveries(None, idle, "ignored", "no scan has this subject; check its spelling")
    for experiment, time, event in survival_outcomes(study):
        with suppress(Refusal):  # The experiment itself reports a column that cannot be used at all.
            problems = outcome_problems(cohort.table, time=time, event=event)
            yield _by_visit(cohort.table, problems, "refused", f" in experiment {experiment}")


def _by_visit(scans: pd.DataFrame, reasons: pd.Series, status: str, suffix: str = "") -> pa.Table:
    """Report the reasons of some scans, once for each visit."""
    rows = scans.loc[reasons.index, ["centre", "subject", "visit", "person_id"]]
    rows = rows.assign(reason=reasons).drop_duplicates()
    item = rows["subject"] + (", visit " + rows["visit"]).mask(rows["visit"] == NONE, "") + suffix
    return deliveries(rows["centre"], item, status, rows["reason"], rows["person_id"])


def _split_centres(centres: pd.Series) -> Iterator[pa.Table]:
    """Point out two stored spellings of one centre. Joining them would change their people's person_id."""
    names = pd.Series(sorted(centres.unique()))
    for _, alike in names.groupby(names.map(centre_key)):
        if len(alike) > 1:
            reason = (
                f"the lake holds {' and '.join(map(ascii, alike))} as separate centres, which an earlier "
                "release let in; run the study into a new lake to make them one"
            )
            yield deliveries(alike.iloc[0], "centre", "refused", reason)


def _unreadable(cohort: CohortSteps) -> Iterator[pa.Table]:
    """List the values that do not fit the type which their column has in the whole cohort."""
    for text in cohort.stated:
        lost = text[cohort.given[text.name].isna().to_numpy()[text.index]]
        if len(lost):
            reasons = {value: _why_lost(str(text.name), value) for value in lost.unique()}
            yield _by_visit(cohort.given, lost.map(reasons), "accepted")


def _why_lost(name: str, value: str) -> str:
    why = (
        "since it does not show whether the day or the month comes first; write it as 2024-01-31"
        if needs_order(value)
        else "among numbers or dates; correct it, or give the column `type: categorical` under `variables`"
    )
    return f"its {name}, {quoted(value)}, is missing for now, {why}"


def _mappings(study: Study, given: pd.DataFrame, derived: pd.DataFrame) -> Iterator[pa.Table]:
    """Show what each spelling became, and how many scans each group holds."""
    for name in derived.columns:
        variable = study.variables.get(name)
        source = (variable and variable.source) or name
        column, mapped = (given if source in given else derived)[source], bool(variable and variable.map)
        if source == "subject" or name in IDENTITY or (column.equals(derived[name]) and not mapped):
            continue
        before = as_text(column)
        after = as_text(derived[name]).reindex(before.index, fill_value="missing")
        if not (mapped or (before != after).any()):
            continue
        changes = after if variable and variable.groups else before + " → " + after
        for centre, own in changes.groupby(given["centre"]):
            counts = own.value_counts().sort_index().sort_values(ascending=False, kind="stable")
            shown = listing([f"{change} ({count})" for change, count in counts.items()], most=MAPPINGS_SHOWN)
            yield deliveries(str(centre), f"variable {name}", "accepted", f"scans by {source}: {shown}")
