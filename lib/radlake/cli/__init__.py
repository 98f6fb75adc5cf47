"""The `radlake` command. Each command imports what it needs when it runs, so that reading starts fast."""

import io
import os
import re
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, NoReturn

import typer

from radlake.cli import care, demo, pictures, predict, read, run, scans, setup
from radlake.errors import RadlakeError, StudyError

_FULL_DISK = re.compile(r"No space left on device|Disk quota exceeded|disk is full")

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for module in (setup, run, demo, read, pictures, scans, predict, care):
    app.add_typer(module.app)


@app.callback(invoke_without_command=True)
def _radlake(version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    """Multi-centre radiomics on Spark and Delta Lake. For research, not for clinical use.

    Exit codes: 0 done, 1 failed, 2 wrong usage or study file, 3 done with newly refused items, 130
    interrupted.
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
        with _stopping_on_ctrl_c():
            app(arguments, prog_name="radlake")
    except Exception as error:
        # Arrow, Delta, DuckDB, SQLite and Spark each wrap a full disk in an error of their own.
        if _FULL_DISK.search(str(error)):
            print("Error: the disk is full. Free some space and run again; nothing is lost.", file=sys.stderr)
        elif isinstance(error, RadlakeError | OSError):
            print(f"Error: {error}", file=sys.stderr)
        else:
            raise
        sys.exit(2 if isinstance(error, StudyError) else 1)
    sys.exit(0)


@contextmanager
def _stopping_on_ctrl_c() -> Iterator[None]:
    """Leave at once, as a kill would, which a lake survives. Unwinding would wait for Spark, and be noisy."""
    command = os.getpid()

    def stop(*_: object) -> NoReturn:
        if os.getpid() == command:
            show_cursor = "\x1b[?25h\n" if os.isatty(2) else ""
            os.write(2, f"{show_cursor}Interrupted. The same command carries on from here.\n".encode())
        os._exit(128 + signal.SIGINT)

    before = signal.signal(signal.SIGINT, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
