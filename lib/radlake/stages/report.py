"""The report stage: writes the page, its figures and the pictures to check by, and logs the first two.

Drawing code is imported only when something has changed, so a run with nothing new stays quick.
"""

from importlib.metadata import version

from radlake.keys import digest
from radlake.lake.models import state_of
from radlake.lake.record import REPORT_FOLDER, Record, settings_keys
from radlake.report import queries
from radlake.report.folder import OVERLAYS, PAGE, shareable, write_once
from radlake.stages import track
from radlake.stages.context import Context

ALGORITHM = 2
"""Raise this when a change to the code changes what the pages show."""


def run(context: Context) -> None:
    """Bring the report up to date."""
    study, lake = context.study, context.lake
    folder, code = f"{lake.uri}/{REPORT_FOLDER}", digest(ALGORITHM, version("radlake"))
    notice = Record.read(study).notice(study)
    key = digest(code, state_of(lake, *queries.READ), settings_keys(study)["report"], notice)
    with context.console.status("Writing the report"):
        files = write_once(folder, PAGE, key, lambda: _report_files(context, notice))
        if study.image_sources:
            state = digest(code, state_of(lake, "scans regions prepared quality_figures"))
            write_once(folder, OVERLAYS, state, lambda: _overlay_files(context))
    track.run(context, lambda: shareable(folder, files), key)


def _report_files(context: Context, notice: str | None) -> dict[str, bytes]:
    from radlake.report.gather import gather
    from radlake.report.page import report_files
    from radlake.stages.cohort import cohort_table

    study, lake = context.study, context.lake
    return report_files(gather(study, lake, cohort_table(study, lake), notice=notice))


def _overlay_files(context: Context) -> dict[str, bytes]:
    from radlake.report.masks import mask_page

    return {OVERLAYS: mask_page(context.study.name, context.lake, context.lake.locate)}
