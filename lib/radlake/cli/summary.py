"""What a run prints when it ends."""

import shutil
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import groupby, islice
from textwrap import fill
from typing import Any

from radlake import storage
from radlake.cli.output import print_table, say
from radlake.errors import listing
from radlake.lake.record import REPORT_FOLDER
from radlake.lake.status import WHOLE_STUDY, centres, findings
from radlake.report.answers import Answer, read_answers
from radlake.stages.context import Context

MAX_ALIKE = 3
MAX_ATTENTION = 50
MAX_LISTED = 10


def print_findings(found: Mapping[str, Any]) -> None:
    """Print what `radlake.lake.status.findings` gives."""
    _print_items(found["attention"], "Needs attention", limit=MAX_ATTENTION)
    _print_without_region(found)
    if found["ignored"]:
        print_table(found["ignored"][:MAX_LISTED], title="Ignored, most often")


def _print_without_region(found: Mapping[str, Any]) -> None:
    if rows := found["without_region"]:
        print_table(rows, title="No region, so no features: check the masks' pattern or column")


def _print_items(rows: Sequence[Mapping[str, Any]], title: str, *, limit: int) -> None:
    """List items with their reasons; those of one centre that share a reason share a line."""
    causes = defaultdict(list)
    for row in rows:
        status = f"{row['status']}: " if "status" in row else ""
        causes[f"{status}{row['centre']}", row["reason"]].append(row["item"])
    if causes:
        say(f"\n{title}", style="bold")
    for (about, reason), items in islice(causes.items(), limit):
        say(f"  {about}: {listing(items, most=MAX_ALIKE)}: {reason}")
    if more := sum(map(len, list(causes.values())[limit:])):
        say(f"  … and {more:,} more; the `deliveries` view has them all.")


def print_summary(context: Context, stages: Sequence[str]) -> None:
    """Print the centres' counts, the new refusals, the answers and where to look next."""
    lake = context.lake
    if counts := centres(lake):
        print_table(counts, title="Deliveries")
    found = findings(lake)
    _print_without_region(found)
    refused = [row for row in found["attention"] if row["centre"] == WHOLE_STUDY]
    _print_items(refused, "Refused in the experiments", limit=MAX_LISTED)
    new = [row for row in context.newly_refused if row["centre"] != WHOLE_STUDY]
    _print_items(new, "Newly refused", limit=MAX_LISTED)
    if "evaluate" in stages or "report" in stages:
        _print_answers(read_answers(lake))
    say("")
    if not context.tasks_run:
        say("There was nothing to compute.")
    report = f"{lake.uri}/{REPORT_FOLDER}/report.html"
    if "report" in stages and storage.exists(report):
        say(f"Report: {report}")


def _print_answers(answers: Sequence[Answer]) -> None:
    """Print what the report's first screen says."""
    width = max(shutil.get_terminal_size((110, 24)).columns, 40) - 1
    for heading, own in groupby((each for each in answers if each.leading), lambda each: each.heading):
        say(f"\n{heading}", style="bold")
        for answer in own:
            say(
                fill(
                    f"{answer.place}: {answer.sentence}", width, initial_indent="  ", subsequent_indent="    "
                )
            )
            if answer.remarks:
                say(
                    fill(" ".join(answer.remarks), width, initial_indent="    ", subsequent_indent="    "),
                    style="dim",
                )
