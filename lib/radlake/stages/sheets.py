"""Ingests feature tables and clinical sheets. They are parsed in the driver, so Spark need not start."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from radlake.ingest.sheets.clinical import next_history
from radlake.ingest.sheets.files import TableFile, checksums
from radlake.ingest.sheets.intake import Stored, reviewed, take_in
from radlake.keys import NONE, digest
from radlake.lake.reader import Lake
from radlake.lake.record import Record
from radlake.readers.labels import People
from radlake.stages.centres import known_centres
from radlake.stages.cohort import frozen_spellings
from radlake.stages.context import Context
from radlake.study.study import Study

STAGE = "tables"
"""Marks the rows of `scans` that come from feature tables."""
ACCOUNT = "sheets"
"""Marks this stage's rows of `deliveries`."""

_WRITTEN = ("scans", "table_files", "imported_rows", "imported_vectors", "clinical_history")
_READ = (*_WRITTEN, "forgotten", "frozen_fits")
_NEW_VECTORS = """
SELECT DISTINCT ON (key) key, place FROM parsed WHERE key IS NOT NULL AND key NOT IN (SELECT key FROM vectors)
ORDER BY place
"""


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
    study, lake, record = context.study, context.lake, context.record
    inputs = [record.code, record.repairs, study.settings(for_key=True), checksums(study)]
    if record.stamps.get(ACCOUNT) == digest(inputs, lake.state(_READ)):
        return
    stored = _stored(study, lake, lake.arrow("FROM scans WHERE stage <> ?", [STAGE]), record.repairs)
    intake = take_in(study, stored, partial(_store_vectors, context))
    if intake.tables_changed:
        context.publish("imported_rows", intake.rows)
        context.publish("imported_vectors", intake.vectors)
    if intake.tables_changed or len(intake.rows):  # An image takes the place of a table's scan.
        context.publish("scans", intake.scans, STAGE)
    if intake.sheets_changed:
        version = lake.versions(["clinical_history"]).get("clinical_history", 0) + 1
        people, history = next_history(stored.history, intake.values, version)
        context.publish("clinical_history", history, people=people)
    context.publish("table_files", intake.files)
    findings = reviewed(study, intake, frozen_spellings(lake))[1]
    context.account(ACCOUNT, pa.concat_tables([intake.account, findings]))
    if not intake.any_refused:  # The cause may pass, as a lost connection does.
        record.stamps[ACCOUNT] = digest(inputs, lake.state(_READ))


def preview(study: Study, lake: Lake, images: pa.Table) -> TablesPreview:
    """Do what `run` does without writing, given the rows that image ingestion would give `scans`."""
    intake = take_in(
        study, _stored(study, lake, images, Record.read(study).repairs), lambda *_: None, stand_in=NONE
    )
    cohort, findings = reviewed(study, intake, frozen_spellings(lake))
    # Until the first image arrives, every row of a sheet would be listed as one without a scan.
    shown = [findings] if len(images) or not study.image_sources else []
    rows = pa.concat_tables([intake.account, *shown])
    counts = [len(file.features) for file in intake.files if file.features]
    deliveries = rows.append_column("stage", pa.repeat(ACCOUNT, len(rows)))
    return TablesPreview(deliveries, intake.every_scan, counts, cohort.table)


def _stored(study: Study, lake: Lake, images: pa.Table, repairs: int) -> Stored:
    return Stored(
        images=images,
        files=[TableFile(**row) for row in lake.rows("FROM table_files")],
        rows=lake.arrow("FROM imported_rows"),
        history=lake.arrow("FROM clinical_history"),
        people=People({"centre": known_centres(study, lake)}, lake.forgotten()),
        repairs=repairs,
    )


def _store_vectors(context: Context, names: Sequence[str], vectors: pa.Table) -> None:
    parsed = pa.table({"key": vectors["key"], "place": np.arange(len(vectors))})
    if places := context.lake.arrow(_NEW_VECTORS, parsed=parsed)["place"]:
        new = vectors if len(places) == len(vectors) else vectors.take(places)
        context.append(
            "vectors", new.append_column("names_key", pa.repeat(context.feature_names(names), len(new)))
        )
