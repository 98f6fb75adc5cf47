"""Runs a study in a process of its own, and starts the loopback servers that stand for other platforms."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def tool(name):
    """Find something that `make test-platforms` installs."""
    if not (path := ROOT / ".tools" / name).exists():
        pytest.fail(f"{path} is missing; use `make test-platforms`")
    return path


def radlake_apart(*arguments, expect=(0, 3), **variables):
    """Run a command with these environment variables, and so with a Spark of its own."""
    command = [sys.executable, "-m", "radlake", *arguments]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode in expect, (done.stdout + done.stderr)[-6000:]
    return done.stdout + done.stderr


@contextmanager
def serving(command, port, folder):
    """Run a server in a folder until the block ends, which starts once its port answers."""
    log = folder / "server.log"
    with (
        log.open("w") as out,
        subprocess.Popen(command, cwd=folder, stdout=out, stderr=out, start_new_session=True) as server,
    ):
        try:
            deadline = time.monotonic() + 300
            while not _answers(port):
                assert server.poll() is None and time.monotonic() < deadline, log.read_text()[-3000:]
                time.sleep(0.2)
            yield
        finally:
            if server.poll() is None:
                os.killpg(server.pid, signal.SIGKILL)


def _answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
