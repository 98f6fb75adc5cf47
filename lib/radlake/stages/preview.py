"""Says what a run would take in, without Spark and without writing."""

from collections import Counter
from dataclasses import dataclass

from radlake.lake.reader import Lake
from radlake.lake.record import Record
from radlake.lake.status import STATUSES
from radlake.lake.writer import Row
from radlake.stages import sheets
from radlake.stages.images import stage as images
from radlake.stages.pipeline import validate
from radlake.study.study import Study


@dataclass(frozen=True)
class Preview:
    """What `radlake check` shows.

    Attributes:
        centres: For each centre, its items by status, and how many accepted ones are new to the lake.
        attention: The items that would be refused or would wait.
    """

    centres: list[Row]
    attention: list[Row]


def preview(study: Study, lake: Lake) -> Preview:
    """Validate a study and judge its sources by their headers."""
    validate(study)
    Record.read(study)
    rows = [*images.preview(study, lake), *sheets.preview(study, lake)]
    held = {(row["centre"], row["item"]) for row in lake.rows("FROM deliveries WHERE status = 'accepted'")}
    counts = Counter((row["centre"], row["status"]) for row in rows)
    new = Counter(
        r["centre"] for r in rows if r["status"] == "accepted" and (r["centre"], r["item"]) not in held
    )
    centres: list[Row] = [
        {"centre": centre, **{status: counts[centre, status] for status in STATUSES}, "new": new[centre]}
        for centre in sorted({row["centre"] for row in rows}, key=str)
    ]
    return Preview(centres, [row for row in rows if row["status"] in ("refused", "waiting")])
