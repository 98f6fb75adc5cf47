"""Commands that look after a lake."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from radlake.cli.options import LakeOption, StudyFile, Verbose
from radlake.cli.run import context_of

if TYPE_CHECKING:
    from radlake.lake.record import Record
    from radlake.stages.context import Context

app = typer.Typer()
PANEL = "Look after the lake"


@contextmanager
def locked(study: Path, lake: str | None, *, repairing: bool = False) -> Iterator[tuple[Context, Record]]:
    """Hold the lock of a lake that already exists."""
    context = context_of(study, lake)

    from radlake.lake.record import Record
    from radlake.stages.pipeline import writing

    Record.existing(context.study)
    with writing(context, repairing=repairing) as record:
        yield context, record


@app.command(rich_help_panel=PANEL)
def freeze(
    study: StudyFile,
    release: Annotated[bool, typer.Option("--release", help="Unpin them again.")] = False,
    lake: LakeOption = None,
) -> None:
    """Pin today's landmarks, templates, harmonization and models, so that deliveries move no earlier row."""
    with locked(study, lake) as (context, record):
        from radlake.stages import freeze as stage

        (stage.release if release else stage.run)(context, record)


@app.command(rich_help_panel=PANEL)
def enrol(
    study: StudyFile,
    level: Annotated[str, typer.Argument(help="The new centre or scanner, as its batch variable spells it.")],
    variable: Annotated[str | None, typer.Option(help="The batch variable; by default the first.")] = None,
    lake: LakeOption = None,
    verbose: Verbose = False,
) -> None:
    """Add a new centre or scanner to the frozen fits, from its unlabelled scans. Earlier values stay."""
    with locked(study, lake) as (context, record):
        from radlake.stages import enrol as stage
        from radlake.stages import models

        context.before_commit = lambda: record.outdate(context.study, "evaluate")
        stage.run(context, variable=variable or context.study.harmonization.batch[0], level=level)
        models.update(context)


@app.command(rich_help_panel=PANEL)
def forget(
    study: StudyFile,
    subject: Annotated[str, typer.Argument(help="The subject, as `scans` spells it.")],
    centre: Annotated[
        str | None, typer.Option(help="Needed when several centres use that identifier.")
    ] = None,
    unseen: Annotated[bool, typer.Option("--unseen", help="Keep out a subject not delivered yet.")] = False,
    lake: LakeOption = None,
    verbose: Verbose = False,
) -> None:
    """Remove a subject from every table and its history, for good, and keep them out."""
    with locked(study, lake) as (context, record):
        from radlake.stages import forget as stage

        stage.run(context, record, subject=subject, centre=centre, unseen=unseen)


@app.command(rich_help_panel=PANEL)
def maintain(
    study: StudyFile,
    keep_hours: Annotated[
        int, typer.Option(min=0, help="Spare replaced files this long, for running queries.")
    ] = 1,
    lake: LakeOption = None,
    verbose: Verbose = False,
) -> None:
    """Verify, repair, compact and vacuum the tables. Every logged result stays reproducible."""
    with locked(study, lake, repairing=True) as (context, record):
        from radlake.stages import maintain as stage

        stage.run(context, record, keep_hours=keep_hours)
