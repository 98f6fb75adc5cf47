"""What a run prints when it ends."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

from radlake import storage
from radlake.cli.output import print_table, say
from radlake.errors import listing
from radlake.keys import NONE
from radlake.lake.record import REPORT_FOLDER
from radlake.lake.status import WHOLE_STUDY, centres, findings
from radlake.stages.context import Context

MAX_ALIKE = 3
MAX_ATTENTION = 50
MAX_LISTED = 10
MAX_RANKED = 8

_RANKING = """
SELECT r.*, s.null_low, s.null_high, s.verdict
FROM ranking r LEFT JOIN (SELECT DISTINCT result_key, null_low, null_high, verdict FROM centre_signal) s
USING (result_key)
WHERE experiment = ? AND place <= ? ORDER BY protocol DESC, cohort, sequence, phase, region, place
"""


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
    """Print the centres' counts, the rankings, the new refusals and where to look next."""
    lake = context.lake
    if counts := centres(lake):
        print_table(counts, title="Deliveries")
    for experiment in context.study.experiments if "evaluate" in stages else ():
        if rows := lake.rows(_RANKING, [experiment.name, MAX_RANKED]):
            _print_ranking(rows)
    found = findings(lake)
    _print_without_region(found)
    refused = [row for row in found["attention"] if row["centre"] == WHOLE_STUDY]
    _print_items(refused, "Refused in the experiments", limit=MAX_LISTED)
    new = [row for row in context.newly_refused if row["centre"] != WHOLE_STUDY]
    _print_items(new, "Newly refused", limit=MAX_LISTED)
    say("")
    if not context.tasks_run:
        say("There was nothing to compute.")
    report = f"{lake.uri}/{REPORT_FOLDER}/report.html"
    if "report" in stages and storage.exists(report):
        say(f"Report: {report}")


def _interval(row: dict[str, Any], value: str | None, low: str, high: str, sign: str = "") -> str:
    middle = f"{row[value]:{sign}.3f} " if value and row[value] is not None else ""
    return middle + ("" if row[low] is None else f"[{row[low]:{sign}.2f}, {row[high]:{sign}.2f}]")


def _print_ranking(rows: list[dict[str, Any]]) -> None:
    first = rows[0]
    varied = [name for name in ("cohort", "phase", "region") if len({row[name] for row in rows}) > 1]
    if any(row["protocol"] != "nested" for row in rows):
        varied.insert(0, "protocol")
    table = []
    for row in rows:
        line = {name: row[name] for name in [*varied, "sequence", "place", "normalization", "harmonization"]}
        line[f"{first['metric']} [95%]"] = _interval(row, "value", "ci_low", "ci_high")
        if first["kind"] == "centre-identification":
            line |= {
                "shuffled null": _interval(row, None, "null_low", "null_high"),
                "verdict": row["verdict"],
            }
        elif first["n_methods"] > 1:
            plain = row["normalization"] == row["harmonization"] == NONE
            line["gain over none"] = (
                "" if plain else _interval(row, "gain", "gain_ci_low", "gain_ci_high", "+")
            )
            line["corrected"] = "" if row["corrected_value"] is None else f"{row['corrected_value']:.3f}"
        table.append(line)
    print_table(table, title=f"{first['experiment']} ({first['kind']})")
    if "corrected" in table[0]:
        say("corrected: the best score, allowing for its having been picked. Quote that one.", style="dim")
