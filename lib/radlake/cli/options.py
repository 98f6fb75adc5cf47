"""Arguments and options that several commands share."""

import logging
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Format(StrEnum):
    """How rows are printed."""

    table = "table"
    csv = "csv"
    json = "json"


def _show_spark(verbose: bool) -> bool:
    logging.getLogger("radlake").setLevel(logging.INFO if verbose else logging.WARNING)
    return verbose


StudyFile = Annotated[Path, typer.Argument(metavar="STUDY.yaml", help="The study file.", show_default=False)]
LakeOption = Annotated[
    str | None, typer.Option("--lake", metavar="PATH", help="Use this lake in place of the study file's.")
]
FormatOption = Annotated[Format, typer.Option("--format", case_sensitive=False, help="How to print.")]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", callback=_show_spark, help="Show Spark's own log.")]
