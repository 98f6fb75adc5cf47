"""The command that draws the masks and registrations of any subject."""

from typing import Annotated

import typer

from radlake.cli.options import LakeOption, StudyFile
from radlake.errors import StudyError

app = typer.Typer()


@app.command(rich_help_panel="Read")
def pictures(
    study: StudyFile,
    subject: Annotated[str | None, typer.Option(help="As `scans` spells it; by default everyone.")] = None,
    most: Annotated[int, typer.Option(min=1, max=2_000, help="How many to draw, worst first.")] = 200,
    lake: LakeOption = None,
) -> None:
    """Draw regions, brain masks, registrations and bias fields on a page in the lake's report folder."""
    from radlake import storage
    from radlake.cli.output import say
    from radlake.lake.reader import Lake
    from radlake.lake.record import REPORT_FOLDER, Record
    from radlake.report.pictures.page import picture_page
    from radlake.study.file import load_study

    settings = load_study(study, lake=lake)
    Record.existing(settings)
    opened, file = Lake(settings.lake), f"{settings.lake}/{REPORT_FOLDER}/pictures.html"
    if subject and not opened.rows(
        "SELECT 1 FROM scans WHERE subject = ? AND image_key IS NOT NULL", [subject]
    ):
        raise StudyError(f"No image has the subject '{subject}'; the `scans` view lists them.")
    page, n_flagged = picture_page(settings.name, opened, opened.locate, subject=subject, most=most)
    storage.write_bytes(file, page)
    say(f"{n_flagged:,} flagged: {file}")
