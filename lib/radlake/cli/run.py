"""Commands that run stages."""

from __future__ import annotations

import atexit
import gc
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from radlake.cli.options import LakeOption, StudyFile, Verbose

if TYPE_CHECKING:
    from radlake.stages.context import Context

NEWLY_REFUSED = 3
_OBJECTS_PER_COLLECTION = 20_000
"""New objects between two searches for garbage. At Python's 700, imports take a fifth longer."""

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
    _tune_memory()

    from radlake.study.file import load_study

    settings = load_study(study, lake=lake)

    from radlake.stages.context import Context

    return Context(settings)


def _tune_memory() -> None:
    """Make the settings that are the whole process's, and so no library function's to make."""
    # Arrow reads this as it is imported. Its own allocator keeps some 150 MB of what a large query has freed.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)  # Or Python searches every imported object for garbage as it exits.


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
