"""Ingests feature tables and clinical sheets. They are parsed in the driver, so Spark need not start."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial

import pandas as pd
import pyarrow as pa

from radlake.ingest.sheets.clinical import next_history
from radlake.ingest.sheets.files import TableFile
from radlake.ingest.sheets.intake import Stored, reviewed, take_in
from radlake.keys import NONE
from radlake.lake.reader import Lake
from radlake.readers.labels import People
from radlake.stages.centres import known_centres
from radlake.stages.cohort import frozen_spellings
from radlake.stages.context import Context
from radlake.study.study import Study

STAGE = "tables"
"""Marks the rows of `scans` that come from feature tables."""
ACCOUNT = "sheets"
"""Marks this stage's rows of `deliveries`."""


@dataclass(frozen=True)
class TablesPreview:
    """What a run would leave in the lake.

    Attributes:
        deliveries: This stage's rows.
        scans: Every scan, with images or without.
        feature_counts: The number of features in each table.
        cohort: As `cohort_table` would give it.
    """

    deliveries: pa.Table
    scans: pa.Table
    feature_counts: list[int]
    cohort: pd.DataFrame


def run(context: Context) -> None:
    """Bring the imported features and the clinical values up to date with their files."""
    study, lake = context.study, context.lake
    stored = _stored(study, lake, lake.arrow("FROM scans WHERE stage <> ?", [STAGE]))
    intake = take_in(study, stored, partial(_store_vectors, context))
    context.publish("imported_rows", intake.rows.to_pylist())
    context.publish("scans", intake.scans.to_pylist(), STAGE)
    context.publish("current_vectors", intake.vectors.to_pylist(), STAGE)
    version = lake.versions(["clinical_history"]).get("clinical_history", 0) + 1
    people, history = next_history(stored.history, intake.values, version)
    others = stored.history.filter(~pa.compute.field("person_id").isin(people))
    context.publish("clinical_history", others.to_pylist() + history.to_pylist())
    context.publish("table_files", list(map(asdict, intake.files)))
    findings = reviewed(study, intake, frozen_spellings(lake))[1]
    context.account(ACCOUNT, pa.concat_tables([intake.account, findings]).to_pylist())


def preview(study: Study, lake: Lake, images: pa.Table) -> TablesPreview:
    """Do what `run` does without writing, given the rows that image ingestion would give `scans`."""
    intake = take_in(study, _stored(study, lake, images), lambda *_: None, stand_in=NONE)
    cohort, findings = reviewed(study, intake, frozen_spellings(lake))
    # Until the first image arrives, every row of a sheet would be listed as one without a scan.
    shown = [findings] if len(images) or not study.image_sources else []
    rows = pa.concat_tables([intake.account, *shown])
    counts = [len(file.features) for file in intake.files if file.features]
    deliveries = rows.append_column("stage", pa.repeat(ACCOUNT, len(rows)))
    return TablesPreview(deliveries, intake.every_scan, counts, cohort.table)


def _stored(study: Study, lake: Lake, images: pa.Table) -> Stored:
    return Stored(
        images=images,
        files=[TableFile(**row) for row in lake.rows("FROM table_files")],
        rows=lake.arrow("FROM imported_rows"),
        history=lake.arrow("FROM clinical_history"),
        people=People({"centre": known_centres(study, lake)}, lake.forgotten()),
    )


def _store_vectors(context: Context, names: Sequence[str], vectors: pa.Table) -> None:
    lacking = context.lake.missing("vectors", vectors["key"].drop_null().to_pylist())
    new = {
        row["key"]: row
        for row in vectors.filter(pa.compute.field("key").isin(pa.array(lacking, pa.string()))).to_pylist()
    }
    names_key = context.feature_names(names)
    context.append("vectors", [{**row, "names_key": names_key} for row in new.values()])
