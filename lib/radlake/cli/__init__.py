"""The `radlake` command. Each command imports what it needs when it runs, so that reading starts fast."""

import io
import sys
from collections.abc import Sequence
from typing import Annotated, NoReturn

import typer

from radlake.cli import care, pictures, predict, read, run, scans, setup
from radlake.errors import RadlakeError, StudyError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for module in (setup, run, read, pictures, scans, predict, care):
    app.add_typer(module.app)


@app.callback(invoke_without_command=True)
def _radlake(version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    """Multi-centre radiomics on Spark and Delta Lake. For research, not for clinical use.

    Exit codes: 0 done, 1 failed, 2 wrong usage or study file, 3 done with newly refused items.
    """
    if version:
        from importlib.metadata import version as installed

        print("radlake", installed("radlake"))
        raise typer.Exit


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run a command and exit with its code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A scheduler's locale may be ASCII.
    try:
        app(arguments, prog_name="radlake")
    except (RadlakeError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, StudyError) else 1)
    sys.exit(0)
