"""Says what a run would take in, without Spark and without writing."""

from collections import Counter
from dataclasses import dataclass

from radlake.lake.reader import Lake
from radlake.lake.record import Record
from radlake.lake.status import STATUSES
from radlake.lake.writer import Row
from radlake.models.cost import estimate_seconds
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
        experiment_cpu_seconds: A rough estimate for evaluating every experiment from scratch.
    """

    centres: list[Row]
    attention: list[Row]
    n_subjects: int
    n_scans: int
    experiment_cpu_seconds: float


def preview(study: Study, lake: Lake) -> Preview:
    """Validate a study and judge its sources by their headers."""
    validate(study)
    Record.read(study)
    image_rows, scans = images.preview(study, lake)
    sheet_rows, imported = sheets.preview(study, lake)
    rows = [*image_rows, *sheet_rows]
    held = {(row["centre"], row["item"]) for row in lake.rows("FROM deliveries WHERE status = 'accepted'")}
    counts = Counter((row["centre"], row["status"]) for row in rows)
    new = Counter(
        r["centre"] for r in rows if r["status"] == "accepted" and (r["centre"], r["item"]) not in held
    )
    centres: list[Row] = [
        {"centre": centre, **{status: counts[centre, status] for status in STATUSES}, "new": new[centre]}
        for centre in sorted({row["centre"] for row in rows}, key=str)
    ]
    attention = [row for row in rows if row["status"] in ("refused", "waiting")]
    widths = [len(study.extraction.load_params().feature_names())] if scans else []
    every_scan: list[Row] = [*scans, *imported.scans]
    people, sequences, phases = (
        len({s[key] for s in every_scan}) for key in ("person_id", "sequence", "phase")
    )
    n_features = max([1, *widths, *imported.feature_counts])
    seconds = estimate_seconds(study, people, n_features, n_sequences=sequences, n_phases=phases)
    return Preview(centres, attention, people, len(every_scan), seconds)
