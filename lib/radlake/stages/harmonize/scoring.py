"""Harmonizes scans with the stored fits, and refuses those from a batch that a fit has not seen.

Whether a fit can harmonize a scan depends only on the scan's batch levels. There are few combinations of
levels, so each is checked once, and the answer is joined to the scans.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from radlake.cell import Cell
from radlake.harmonize.batches import Batch, labels_of
from radlake.harmonize.fitted import Fitted
from radlake.harmonize.tasks import Harmonizer, Members, smallest_batch
from radlake.keys import NONE
from radlake.lake.tasks import Block
from radlake.lake.writer import arrow_of
from radlake.stages.cohort import people_held_out
from radlake.stages.context import Context
from radlake.stages.harmonize.cohort import RAW_CELL, Cohort
from radlake.stages.harmonize.fitting import Fit, harmonizer
from radlake.stages.plans import ITEM, pending

SCANS_PER_PASS = 2_000

_TEXT = pa.string()
_COVERAGE = pa.schema(
    [(name, _TEXT) for name in (*Cell.columns(), "fit_key", "origin", "status", "reason")]
    + [("frozen", pa.bool_()), ("levels", pa.int64()), ("enrolments", pa.list_(_TEXT))]
)
_LEARNED = pa.schema([("fit_key", _TEXT), ("scan_id", _TEXT)])

_ONLY_TESTED = {
    "status": "ignored",
    "reason": "its batch is only in the test set, and is enrolled when that is scored; for its harmonized "
    "features, use `radlake freeze` and `radlake enrol`",
}
# An enrolment enters the keys of its own levels alone, so it moves no earlier row.
_TASKS = """
SELECT digest(json_array($repairs, covariates_key, content, in_reference, fits_key)) AS key, person_id,
  scan_id
FROM cohort JOIN (
  SELECT sequence, levels, digest(to_json(list_sort(list((origin, enrolments))))) AS fits_key
  FROM coverage WHERE status IS NULL GROUP BY ALL
) USING (sequence, levels)
"""
# A vector's key says whether the fit learned from its scan. That is how a frozen fit's later scans are told
# apart, without a list of people's scans in the fit.
_WANTED = f"""
WITH stems AS (
  SELECT raw.*, c.harmonization AS label, c.fit_key, t.task,
    digest(json_array(c.origin, raw.key, s.covariates_key, c.enrolments)) AS stem,
    (s.in_reference AND NOT c.frozen) OR l.scan_id IS NOT NULL AS teaches
  FROM raw_vectors raw JOIN (SELECT key AS task, scan_id FROM batch) t USING (scan_id)
  JOIN (SELECT scan_id, covariates_key, in_reference, levels FROM cohort) s USING (scan_id)
  JOIN (FROM coverage WHERE status IS NULL) c USING ({RAW_CELL}, levels)
  LEFT JOIN learned l ON l.fit_key = c.fit_key AND l.scan_id = raw.scan_id
), told AS (
  SELECT *, teaches OR digest(json_array(stem, true)) IN (SELECT key FROM earlier) AS fitted FROM stems
)
SELECT task, person_id, scan_id, {RAW_CELL}, label AS harmonization, names_key, fitted, fit_key,
  key AS raw_key, digest(json_array(stem, fitted)) AS key
FROM told
"""
_MISSING = f"""
SELECT fit_key, [row[1] FOR row IN rows] AS scan_ids, [row[2] FOR row IN rows] AS vector_keys,
  [row[3] FOR row IN rows] AS new_keys
FROM (
  SELECT {RAW_CELL}, fit_key, list_sort(list((scan_id, raw_key, key))) AS rows
  FROM wanted ANTI JOIN held USING (key) GROUP BY ALL
) ORDER BY {RAW_CELL}, fit_key
"""
_HARMONIZED = """
SELECT b.key AS task, b.person_id, w.* EXCLUDE (task, person_id, fit_key, raw_key)
FROM wanted w RIGHT JOIN batch b ON b.key = w.task ORDER BY b.person_id
"""
_UNCOVERED = f"""
SELECT DISTINCT centre, {ITEM} AS item, status, reason, person_id
FROM cohort JOIN (SELECT DISTINCT sequence, phase, levels, status, reason FROM coverage
  WHERE status IS NOT NULL)
USING (sequence, phase, levels)
"""


@dataclass(frozen=True)
class _Task(Members):
    estimates: str
    new_keys: list[str]


def harmonize_scans(
    context: Context, cohort: Cohort, fits: Sequence[Fit], learned: pa.Table | None = None
) -> pa.Table:
    """Store the harmonized vectors that are missing, and return the plan, which has a task for each scan.

    Args:
        learned: The `fit_key` and `scan_id` of the scans that an enrolment has just learned from.
    """
    lake, coverage = context.lake, _coverage(context, cohort, fits)
    if not len(coverage):
        return pa.schema([("key", _TEXT), ("person_id", _TEXT)]).empty_table()
    tables = {"cohort": cohort.scans, "coverage": coverage, "learned": learned or _LEARNED.empty_table()}
    plan = lake.arrow(_TASKS, {"repairs": context.record.repairs}, **tables)
    due = pending(context, plan, "harmonized")
    for start in range(0, len(due), SCANS_PER_PASS):
        batch = due.slice(start, SCANS_PER_PASS)
        held = lake.select("vectors", batch["person_id"], ["key"], by="person_id")
        # After a repair a vector may be gone, and only its earlier row tells whether the fit learned from it.
        rows = (
            [lake.select("harmonized", batch["person_id"], ["key"], by="person_id")]
            if context.record.repairs
            else []
        )
        earlier = pa.concat_tables([held, *rows]).drop_null()
        extracted = lake.dataset(
            "extracted", lake.files_with("extracted", batch["person_id"], by="person_id")
        )
        wanted = lake.arrow(_WANTED, batch=batch, earlier=earlier, extracted=extracted, **tables)
        context.map(
            lake.arrow(_MISSING, wanted=wanted, held=held),
            _Task,
            partial(_harmonize, harmonizer(context, cohort, batch["scan_id"].to_numpy())),
            into=["vectors"],
            label="Harmonizing" + (f" from scan {start + 1:,}" if len(due) > SCANS_PER_PASS else ""),
            inputs=partial(with_estimates, context),
        )
        context.append("harmonized", lake.arrow(_HARMONIZED, wanted=wanted, batch=batch))
    return plan


def with_estimates(context: Context, batch: pa.Table) -> pa.Table:
    """Add to each task the `estimates` of its `fit_key`."""
    stored = context.lake.select("fits", batch["fit_key"], ["key", "estimates"])
    return batch.append_column(
        "estimates", stored["estimates"].take(pc.index_in(batch["fit_key"], stored["key"]))
    )


def refusals(context: Context, cohort: Cohort, fits: Sequence[Fit]) -> pa.Table:
    """Return the rows of `deliveries` for the fits that were refused and the scans that no fit covers."""
    refused = {
        (f"{fit.cell.harmonization} harmonization of {fit.cell.sequence}", fit.reason)
        for fit in fits
        if fit.reason and fit.cell.harmonization != NONE
    }
    rows = arrow_of(
        "deliveries", [{"item": item, "status": "refused", "reason": why} for item, why in refused]
    )
    if not fits:
        return rows
    scans = context.lake.arrow(_UNCOVERED, cohort=cohort.scans, coverage=_coverage(context, cohort, fits))
    return pa.concat_tables([rows, arrow_of("deliveries", scans)])


def _coverage(context: Context, cohort: Cohort, fits: Sequence[Fit]) -> pa.Table:
    """Give each fit and combination of levels its enrolments, or the `status` and `reason` of its scans."""
    fits = [fit for fit in fits if fit.cell.harmonization != NONE]
    if not fits:
        return _COVERAGE.empty_table()
    settings, about = context.study.harmonization, cohort.about
    examples = about.drop_duplicates("levels")
    table = cohort.table.loc[examples.index, list(settings.batch)].set_axis(examples["levels"])
    lacking = dict(_lacking(context, table[~examples["has_batch"].to_numpy()]))
    table = table.drop(list(lacking))
    reference = table[table.index.isin(about.loc[about["in_reference"], "levels"])]
    tested = (
        about["person_id"].isin(people_held_out(context.study, context.lake)).groupby(about["levels"]).all()
    )
    only_tested = set(tested.index[tested])
    labels_by: dict[Batch, tuple[list[str], set[str]]] = {}
    rows = []
    for fit in fits:
        own = fit.cell.as_dict() | {"fit_key": fit.key, "frozen": fit.frozen}
        rows += [own | {"levels": levels, **verdict} for levels, verdict in lacking.items()]
        if fit.details is None:
            continue
        enrolled = {(each.variable, each.level): each.key for each in fit.details.enrolments}
        found: list[dict[str, Any]] = [
            own | {"levels": levels, "origin": fit.details.origin} for levels in table.index
        ]
        for batch in fit.details.batches:
            if batch not in labels_by:
                labels_by[batch] = list(batch.labels(table)), set(batch.labels(reference))
            labels, in_reference = labels_by[batch]
            for row, level in zip(found, labels, strict=True):
                if (batch.variable, level) in enrolled:
                    row["enrolments"] = [*row.get("enrolments", []), enrolled[batch.variable, level]]
                elif level not in batch.levels:
                    too_few = level in in_reference and not fit.frozen
                    row |= {"status": "refused", "reason": _unknown(context, fit, batch, level, too_few)}
                    row |= _ONLY_TESTED if row["levels"] in only_tested else {}
        rows += found
    return pa.Table.from_pylist(rows, _COVERAGE)


def _unknown(context: Context, fit: Fit, batch: Batch, level: str, too_few: bool) -> str:
    if not too_few:
        return batch.explain_unseen([level])
    smallest = smallest_batch(context.study.harmonization, fit.cell.harmonization)
    return (
        f"{batch.variable} '{level}' has fewer than {smallest} usable scans; deliver more, merge levels "
        f"under `variables`, or pool rare ones with harmonization.pool_below"
    )


def _lacking(context: Context, table: pd.DataFrame) -> Iterator[tuple[Any, dict[str, str]]]:
    for levels, row in table.iterrows():
        problem = f"not harmonized, because {' and '.join(row.index[labels_of(row) == ''])} is missing"
        if context.study.harmonization.on_missing_batch == "exclude":
            yield levels, {"status": "ignored", "reason": f"{problem} and on_missing_batch is `exclude`"}
        else:
            yield levels, {"status": "refused", "reason": f"{problem}; supply it"}


def _harmonize(shared: Harmonizer, task: _Task, rows: pd.DataFrame) -> Iterator[Block]:
    fitted = Fitted.from_json(task.estimates)
    features = shared.features(task, rows, fitted)
    values = fitted.apply(features, shared.covariates.loc[task.scan_ids]).to_numpy()
    sources = rows.set_index("key").loc[task.vector_keys, ["person_id", "names_key", "reason"]]
    positions = {
        key: features.columns.get_indexer(shared.names[key]) for key in sources["names_key"].unique()
    }
    vectors = [row[positions[key]] for row, key in zip(values, sources["names_key"], strict=True)]
    groups = fitted.gmm_groups(features)
    new = sources.assign(
        key=task.new_keys, vector=vectors, gmm_group=None if groups is None else groups.to_numpy()
    )
    yield Block("vectors", new)
