"""The evaluate stage: runs each experiment's cells on Spark, then ranks the methods."""

from collections.abc import Iterable, Mapping
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from radlake.evaluate.comparisons import Plan, plan_comparisons
from radlake.evaluate.findings import Findings
from radlake.evaluate.inventory import vector_keys
from radlake.evaluate.listing import Entry, first_entries
from radlake.evaluate.robust import with_repeats
from radlake.evaluate.tasks import Evaluation, Planned, evaluate
from radlake.lake import writer
from radlake.lake.reader import Lake, among
from radlake.lake.status import WHOLE_STUDY
from radlake.lake.tasks import VECTOR_KEYS, Block
from radlake.models.rows import TABLES, StatusRow
from radlake.stages.cohort import cohort_table
from radlake.stages.context import Context

STAGE = "evaluate"


def run(context: Context) -> None:
    """Compute the evaluations that are missing, and publish which are current and what they show."""
    study, lake = context.study, context.lake
    plan = plan_comparisons(study, lake, cohort_table(study, lake)) if study.experiments else Plan()
    comparisons = [with_repeats(lake, study.robustness, each) for each in plan.comparisons]
    entries = [entry for comparison in comparisons for entry in first_entries(study, comparison)]
    lost = _compute(context, entries, label="Evaluating cells")
    findings = Findings(study, lake, entries)
    later = findings.later_entries()
    lost |= _compute(context, later, label="Testing the chosen cells")
    tests = findings.test_entries(later)
    lost |= _compute(context, tests, label="Scoring the test set")
    later += tests
    context.publish("experiment_cells", [entry.row() for entry in (*entries, *later)])
    context.publish("ranking", pd.DataFrame(findings.ranking(), dtype=object))
    context.publish("method_tests", findings.method_tests())
    context.publish("exclusions", plan.exclusions())
    context.account(STAGE, refusal_rows([*plan.refusals, *findings.refusals(later, lost)]))


def refusal_rows(refusals: list[tuple[str, str]]) -> list[dict[str, str]]:
    """Give refused items and their reasons as rows of `deliveries`."""
    return [
        {"centre": WHOLE_STUDY, "item": item, "status": "refused", "reason": why} for item, why in refusals
    ]


def _compute(context: Context, entries: Iterable[Entry], *, label: str) -> dict[str, str]:
    """Run the evaluations that the lake lacks; return the reason, by key, for any that killed its worker."""
    wanted = {entry.task.key: entry.task for entry in entries}
    missing = context.lake.missing(StatusRow.table, wanted)
    tasks = {key: task for key, task in wanted.items() if key in missing}
    if not tasks:
        return {}
    _drop_unfinished(context, list(tasks))
    # Until a batch runs, the plan holds only how many vectors each evaluation reads.
    ends = np.cumsum([0, *(task.n_vectors for task in tasks.values())])
    counted = pa.LargeListArray.from_arrays(ends, pa.nulls(ends[-1]))
    returned = context.map(
        pa.table({"key": list(tasks), VECTOR_KEYS: counted}),
        Planned,
        partial(evaluate, tasks),
        into=TABLES,
        label=label,
        inputs=partial(_with_vector_keys, context.lake, tasks),
        crashed=lambda planned, why: [Block("deliveries", refusal_rows([(planned.key, why)]))],
    )
    return {row["item"]: row["reason"] for rows in returned.values() for row in rows.to_pylist()}


def _with_vector_keys(lake: Lake, tasks: Mapping[str, Evaluation], batch: pa.Table) -> pa.Table:
    own = [tasks[key] for key in batch["key"].to_pylist()]
    sources = [source for task in own for source in task.sources]
    keys = vector_keys(lake, sources)
    parts = [[*map(keys.get, task.sources), pa.array(task.repeat_keys, pa.string())] for task in own]
    flat = pa.chunked_array([each for part in parts for each in part], pa.string()).combine_chunks()
    ends = np.cumsum([0, *(task.n_vectors for task in own)], dtype=np.int32)
    return pa.table({"key": batch["key"], VECTOR_KEYS: pa.ListArray.from_arrays(ends, flat)})


def _drop_unfinished(context: Context, keys: list[str]) -> None:
    """Remove the rows that a run stored for these evaluations if it was killed before their status."""
    for table in TABLES:
        if files := context.lake.files_with(table, keys):
            context.before_commit()
            others = context.lake.dataset(table, files).to_table(filter=~among("key", keys))
            writer.store(context.lake, table, [others], replacing=files)
