"""Commands that run stages."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from radlake.cli.options import LakeOption, StudyFile, Verbose

if TYPE_CHECKING:
    from radlake.stages.context import Context

NEWLY_REFUSED = 3

app = typer.Typer()

_STAGE_HELP = {
    "ingest": "Take in new and corrected images, masks, sheets and feature tables.",
    "preprocess": "Correct, reconstruct, register and mask MR images.",
    "extract": "Normalize the images and compute their features.",
    "harmonize": "Remove batch effects from the features.",
    "evaluate": "Measure robustness, run the experiments and log them to MLflow.",
    "report": "Write the study's report and the page of mask overlays.",
}


def context_of(study: Path, lake: str | None) -> Context:
    """Read the study file, before anything slow is imported, and give a context to write with."""
    from radlake.study.file import load_study

    settings = load_study(study, lake=lake)

    from radlake.stages.context import Context

    return Context(settings)


def _run(study: Path, lake: str | None, stages: Sequence[str]) -> None:
    context = context_of(study, lake)

    from radlake.cli.summary import print_summary
    from radlake.stages.pipeline import run_stages

    run_stages(context, stages)
    print_summary(context, stages)
    if context.newly_refused:
        raise typer.Exit(NEWLY_REFUSED)


@app.command(rich_help_panel="Run")
def run(study: StudyFile, lake: LakeOption = None, verbose: Verbose = False) -> None:
    """Run every stage that is out of date."""
    _run(study, lake, list(_STAGE_HELP))


def _add_stage(stage: str) -> None:
    @app.command(stage, help=_STAGE_HELP[stage], rich_help_panel="Run")
    def command(study: StudyFile, lake: LakeOption = None, verbose: Verbose = False) -> None:
        _run(study, lake, [stage])


for _stage in _STAGE_HELP:
    _add_stage(_stage)


@app.command(rich_help_panel="Start")
def demo(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to put it.")] = Path("radlake-demo"),
    lake: LakeOption = None,
    verbose: Verbose = False,
) -> None:
    """Write a synthetic multi-centre cohort of brain scans, and run a whole study on it."""
    from radlake.cli.output import say
    from radlake.demo.study import write_demo

    study = write_demo(folder)
    say(f"The synthetic cohort and its study file: {study}", stderr=True)
    _run(study, lake, list(_STAGE_HELP))
