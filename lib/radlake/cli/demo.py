"""The command that runs a whole study on a synthetic cohort."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from radlake.cli.options import LakeOption, Verbose
from radlake.cli.run import run

app = typer.Typer()


@app.command(rich_help_panel="Start")
def demo(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to put it.")] = Path("radlake-demo"),
    lake: LakeOption = None,
    verbose: Verbose = False,
) -> None:
    """Write a synthetic multi-centre cohort of brain scans, and run a whole study on it."""
    from radlake.cli.output import say

    with _compiling_meanwhile():
        from radlake.demo.study import write_demo

        study = write_demo(folder)
        say(f"The synthetic cohort and its study file: {study}", stderr=True)
        run(study, lake)


@contextmanager
def _compiling_meanwhile() -> Iterator[None]:
    """Have a second process compile kernels, until it is done or the block ends."""
    command = [sys.executable, "-P", "-m", "radlake.cli.ahead"]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as compiler:
        try:
            yield
        finally:
            compiler.kill()
