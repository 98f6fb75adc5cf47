"""Ingests feature tables and clinical sheets."""

from radlake.keys import NONE
from radlake.lake.reader import Lake
from radlake.lake.writer import Row
from radlake.stages.cohort import frozen_spellings
from radlake.stages.context import Context
from radlake.stages.sheets import clinical, tables
from radlake.stages.sheets.review import review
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


def preview(study: Study, lake: Lake) -> tuple[list[Row], tables.Imported]:
    """Return the rows that `run` would give `deliveries`, and what it would import, without writing."""
    forgotten = lake.forgotten()
    imported = tables.preview_tables(study, lake, forgotten)
    images = lake.rows("SELECT * FROM scans WHERE stage <> ?", [STAGE])
    scans = [*images, *imported.scans]
    sheets = clinical.read_sheets(study, lake, scans, forgotten, stand_in=NONE)
    scans_known = bool(images) or not study.image_sources
    reviewed = review(study, scans, sheets.values, frozen_spellings(lake)) if scans_known else []
    account = imported.account + sheets.account + reviewed
    return [{**row, "stage": ACCOUNT} for row in account], imported
