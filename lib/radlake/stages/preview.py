"""Says what a run would take in, without Spark and without writing."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd

from radlake.errors import StudyError, listing
from radlake.evaluate.comparisons import Plan
from radlake.evaluate.subjects import eligible, require_columns
from radlake.lake.reader import Lake
from radlake.lake.record import Record
from radlake.lake.status import STATUSES, findings
from radlake.lake.writer import arrow_of
from radlake.stages import estimate, images, sheets
from radlake.stages.evaluate import refusal_rows
from radlake.stages.pipeline import validate
from radlake.storage import access
from radlake.study.cohort import column_of
from radlake.study.held_out import require_one_side, require_test_set
from radlake.study.study import Study
from radlake.tracking.store import experiment_name


@dataclass(frozen=True)
class Preview:
    """What `radlake check` shows.

    Attributes:
        centres: For each centre, its items by status, and how many accepted ones are new to the lake.
        read_as: For each centre, the subjects and sequences as they were read.
        findings: As `status` would give them after the run.
        error: What would stop the run. It comes with the rest, which may show its cause.
        cpu_seconds: A rough estimate for each stage of a run into an empty lake.
    """

    centres: list[dict[str, Any]]
    read_as: list[dict[str, Any]]
    findings: dict[str, list[dict[str, Any]]]
    n_subjects: int
    n_scans: int
    error: StudyError | None
    cpu_seconds: dict[str, float]


def preview(study: Study, lake: Lake) -> Preview:
    """Validate a study and judge its sources by their headers."""
    validate(study)
    access.require_writable(study.lake)
    for location in study.inputs():
        access.require_readable(location)
    experiment_name(study)
    study = Record.read(study).pinned(study)
    image_rows, scans, sample = images.preview(study, lake)
    tables = sheets.preview(study, lake, scans)
    rows = [*image_rows.to_pylist(), *tables.deliveries.to_pylist()]
    widths = [len(study.extraction.load_params().feature_names())] if scans else []
    every_scan = tables.scans.to_pandas()
    people = every_scan["person_id"].nunique()
    n_features = max([1, *widths, *tables.feature_counts])
    refused, error = _try_later_stages(study, tables.cohort, rows) if people else ([], None)
    seconds = estimate.cpu_seconds(study, lake, every_scan, sample, n_features=n_features) if people else {}
    after = findings(lake, arrow_of("deliveries", [*rows, *refused]))
    return Preview(
        _counts(rows, lake),
        list(_read_as(every_scan)),
        after,
        people,
        len(every_scan),
        error,
        seconds,
    )


def _counts(rows: list[dict[str, Any]], lake: Lake) -> list[dict[str, Any]]:
    held = {(row["centre"], row["item"]) for row in lake.rows("FROM deliveries WHERE status = 'accepted'")}
    counts = Counter((row["centre"], row["status"]) for row in rows)
    new = Counter(
        r["centre"] for r in rows if r["status"] == "accepted" and (r["centre"], r["item"]) not in held
    )
    return [
        {"centre": centre, **{status: counts[centre, status] for status in STATUSES}, "new": new[centre]}
        for centre in sorted({row["centre"] for row in rows}, key=str)
    ]


def _read_as(scans: pd.DataFrame) -> Iterator[dict[str, Any]]:
    for centre, own in scans.groupby("centre"):
        subjects, sequences = (sorted(own[name].unique()) for name in ("subject", "sequence"))
        yield {
            "centre": centre,
            "subjects": listing(subjects, most=2),
            "sequences": listing(sequences, most=6),
        }


def _try_later_stages(
    study: Study, cohort: pd.DataFrame, deliveries: list[dict[str, Any]]
) -> tuple[list[dict[str, Any]], StudyError | None]:
    """Return the experiments that would be refused, or the error on which the run would stop."""
    plan = Plan()
    try:
        for name in study.harmonization.variables():
            column_of(cohort, name, "harmonization")
        for experiment in study.experiments:
            require_columns(experiment, study.harmonization, cohort)
            require_one_side(study, experiment, deliveries)
            # A column such as the slice thickness is blank until the voxels have been read.
            if cohort[["subject", *experiment.subgroup]].notna().any().all():
                with plan.refusing(experiment.name):
                    scans = eligible(experiment, study.harmonization, cohort)
                    unread = set(experiment.test_set()).difference(study.imported_columns())
                    if cohort[list(unread)].notna().any().all():
                        require_test_set(experiment, cohort, scans)
    except StudyError as error:
        return [], error
    return refusal_rows(plan.refusals), None
