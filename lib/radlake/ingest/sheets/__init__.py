"""Ingests feature tables and clinical sheets."""

from collections.abc import Sequence

import pandas as pd

from radlake.ingest.sheets import clinical, tables
from radlake.ingest.sheets.review import cohort_of, review
from radlake.keys import NONE
from radlake.lake.reader import Lake
from radlake.lake.writer import Row
from radlake.stages.cohort import frozen_spellings
from radlake.stages.context import Context
from radlake.study.study import Study

STAGE = "tables"
"""Marks the rows of `scans` and `current_vectors` that come from feature tables."""
ACCOUNT = "sheets"
"""Marks this stage's rows of `deliveries`."""


def run(context: Context) -> None:
    """Bring the imported features and the clinical values up to date with their files."""
    study, lake, forgotten = context.study, context.lake, context.lake.forgotten()
    imported = tables.import_tables(context)
    context.publish("current_tables", imported.versions)
    context.publish("scans", imported.scans, STAGE)
    context.publish("current_vectors", imported.vectors, STAGE)
    scans = lake.rows("SELECT * FROM scans")
    sheets = clinical.read_sheets(study, lake, scans, forgotten)
    context.publish("clinical_history", clinical.history(lake, sheets.values))
    reviewed = review(study, scans, sheets.values, frozen_spellings(lake))
    context.account(ACCOUNT, imported.account + sheets.account + reviewed)


def preview(
    study: Study, lake: Lake, images: Sequence[Row]
) -> tuple[list[Row], tables.Imported, pd.DataFrame]:
    """Return the rows that `run` would give `deliveries`, what it would import, and the cohort.

    Args:
        images: The rows that image ingestion would give `scans`.
    """
    forgotten, frozen = lake.forgotten(), frozen_spellings(lake)
    imported = tables.preview_tables(study, lake, forgotten)
    scans = list({scan["scan_id"]: scan for scan in (*imported.scans, *images)}.values())
    sheets = clinical.read_sheets(study, lake, scans, forgotten, stand_in=NONE)
    reviewed = review(study, scans, sheets.values, frozen) if images or not study.image_sources else []
    account: list[Row] = [{**row, "stage": ACCOUNT} for row in imported.account + sheets.account + reviewed]
    return account, imported, cohort_of(study, scans, sheets.values, frozen)
