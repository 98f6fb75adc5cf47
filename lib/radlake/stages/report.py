"""The report stage: writes the page, its figures and the pictures to check by, and logs the first two.

Drawing code is imported only when something has changed, so a run with nothing new stays quick.
"""

from functools import partial
from importlib.metadata import version

from radlake import storage
from radlake.keys import digest
from radlake.lake.record import REPORT_FOLDER, STAGE_SECTIONS, settings_keys
from radlake.report import queries
from radlake.report.folder import FLAGGED, OVERLAYS, PAGE, remembered, shareable, write_once
from radlake.report.pictures.choice import READ
from radlake.stages import track
from radlake.stages.context import Context
from radlake.stages.track_apart import logging_meanwhile

ALGORITHM = 3
"""Raise this when a change to the code changes what the pages show."""
_CODE = digest(ALGORITHM, version("radlake"))


def run(context: Context) -> None:
    """Bring the report up to date."""
    study, lake = context.study, context.lake
    folder = f"{lake.uri}/{REPORT_FOLDER}"
    notice = context.record.notice(study)
    with logging_meanwhile(context), context.console.status("Writing the report"):
        n_flagged = 0
        if study.image_sources:
            write_once(folder, OVERLAYS, digest(_CODE, lake.state([READ])), lambda: _picture_files(context))
            n_flagged = int(storage.read_bytes(f"{folder}/{FLAGGED}") or 0)
        key = digest(_CODE, lake.state(queries.READ), settings_keys(study)["report"], notice, n_flagged)
        files = write_once(folder, PAGE, key, lambda: _report_files(context, notice, n_flagged))
    track.run(context, lambda: shareable(folder, files), key)


def _report_files(context: Context, notice: str | None, n_flagged: int) -> dict[str, bytes]:
    from radlake.report.answers import read_answers
    from radlake.report.gather import gather
    from radlake.report.page import report_files
    from radlake.stages.cohort import cohort_table

    study, lake = context.study, context.lake
    current = [stage for stage in STAGE_SECTIONS if context.record.is_current(study, stage)]
    state = digest(
        _CODE, settings_keys(study)["harmonize"], current, lake.state(["current_fits", "imported_vectors"])
    )
    remember = partial(remembered, f"{lake.uri}/{REPORT_FOLDER}", state)
    facts = gather(
        study,
        lake,
        cohort_table(study, lake),
        notice=notice,
        current=current,
        n_flagged=n_flagged,
        remember=remember,
    )
    return report_files(facts, read_answers(lake))


def _picture_files(context: Context) -> dict[str, bytes]:
    from radlake.report.pictures.page import picture_page

    page, n_flagged = picture_page(context.study.name, context.lake, context.lake.locate)
    return {OVERLAYS: page, FLAGGED: str(n_flagged).encode()}
