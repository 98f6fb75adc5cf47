"""Logs a lake's results in a second process, while the first draws the report.

Each job takes seconds of one core. Whatever this process fails to do, the first one does afterwards.
"""

import gc
import json
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rich.console import Console

from radlake.stages import track
from radlake.stages.context import Context
from radlake.study.file import study_from


@contextmanager
def logging_meanwhile(context: Context) -> Iterator[None]:
    """Log any results that are due during the block, and wait for that at its end."""
    if not track.is_due_apart(context):
        yield
        return
    command, pipe = [sys.executable, "-P", "-X", "utf8", "-m", __name__], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, bufsize=0) as process:
        assert process.stdin and process.stdout
        with suppress(BrokenPipeError):
            process.stdin.write(context.study.model_dump_json(by_alias=True).encode() + b"\n")
        try:
            yield
        finally:
            with context.console.status("Logging to MLflow"):
                said = process.stdout.read().decode()
            for line in said.splitlines():
                context.say(line)


def _end_with_the_first_process() -> None:
    """Its input closes when it dies, and with it goes the lock that allows writing to the lake."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    gc.disable()  # It lives for seconds, most of them spent importing.
    study = study_from(json.loads(sys.stdin.readline()), Path.cwd())
    threading.Thread(target=_end_with_the_first_process, daemon=True).start()
    track.bring_up_to_date(Context(study, console=Console(force_terminal=False)))
    os._exit(0)  # Unloading MLflow would take half a second more.
