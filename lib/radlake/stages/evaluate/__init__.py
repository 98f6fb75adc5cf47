"""The evaluate stage: runs each experiment's cells on Spark, then ranks the methods."""

from collections.abc import Iterable

from radlake.stages.context import Context, Group
from radlake.stages.evaluate.comparisons import Plan, plan_comparisons, refusal_rows
from radlake.stages.evaluate.findings import Findings
from radlake.stages.evaluate.listing import Entry, first_entries
from radlake.stages.evaluate.tasks import evaluate

STAGE = "evaluate"


def run(context: Context) -> None:
    """Compute the evaluations that are missing, and publish which are current and what they show."""
    plan = plan_comparisons(context.study, context.lake) if context.study.experiments else Plan()
    entries = [entry for comparison in plan.comparisons for entry in first_entries(context.study, comparison)]
    _compute(context, entries, label="Evaluating cells")
    findings = Findings(context.study, context.lake, entries)
    later = findings.later_entries()
    _compute(context, later, label="Refitting chosen cells")
    context.publish("experiment_cells", [entry.row() for entry in (*entries, *later)])
    context.publish("ranking", findings.ranking)
    context.publish("method_tests", findings.method_tests())
    context.publish("exclusions", plan.exclusions)
    context.account(STAGE, refusal_rows([*plan.refusals, *findings.refusals([*entries, *later])]))


def _compute(context: Context, entries: Iterable[Entry], *, label: str) -> None:
    tasks = {entry.task.key: entry.task for entry in entries}
    missing = context.lake.missing("evaluations", tasks)
    groups = [Group(task, task.vector_keys()) for key, task in tasks.items() if key in missing]
    context.aggregate("evaluations", groups, evaluate, label=label)
