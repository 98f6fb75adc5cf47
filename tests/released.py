"""Release 0.2.0 beside today's code, for comparing their results and their speed."""

import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

COMMIT = "b23cb7e"
TODAY = Path(__file__).parents[1]


def is_available():
    """Whether this clone has the release's commit; a shallow one may not."""
    found = subprocess.run(["git", "-C", TODAY, "cat-file", "-e", COMMIT], capture_output=True)
    return "RADLAKE_RELEASED" in os.environ or not found.returncode


@contextmanager
def checkout():
    """Give a temporary git worktree of the release, or the checkout that RADLAKE_RELEASED names."""
    if "RADLAKE_RELEASED" in os.environ:
        yield Path(os.environ["RADLAKE_RELEASED"])
        return
    with tempfile.TemporaryDirectory() as scratch:
        tree, git = Path(scratch, "released"), ["git", "-C", TODAY, "worktree"]
        subprocess.run([*git, "add", "--quiet", "--detach", tree, COMMIT], check=True)
        try:
            yield tree
        finally:
            subprocess.run([*git, "remove", "--force", tree], check=True)


def environment(tree):
    """The variables under which Python imports that tree's radlake, and today's tests."""
    return os.environ | {"PYTHONPATH": f"{tree / 'lib'}{os.pathsep}{TODAY}"}
