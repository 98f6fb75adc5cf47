import io
import os
from importlib import import_module
from pathlib import Path

import pytest
from rich.console import Console

from tests import loopback

SHARED = Path(__file__).parents[2] / "shared"


def pytest_configure():
    loopback.confine()


@pytest.fixture(scope="session")
def data():
    """The folder of public data beside the checkout. With CI=true its absence fails the test."""
    if not (SHARED / "data").is_dir():
        stop = pytest.fail if os.environ.get("CI", "").lower() == "true" else pytest.skip
        stop(f"the public data is not at {SHARED / 'data'}")
    return SHARED / "data"


@pytest.fixture(scope="session")
def run_study():
    """Run stage modules on a study in this process, sharing one Spark session; return the Context.

    The study is a file, a Study, or a dict with absolute paths. With no modules named, every stage up to
    `evaluate` runs. With `spark=False` the tasks run in this process.
    What the run said is in `context.console.file.getvalue()`.
    """
    from radlake.stages.context import Context
    from radlake.study.file import load_study, study_from
    from tests.in_process import InProcess

    def run(study, *modules, lake=None, spark=True):
        if isinstance(study, dict):
            study = study_from(study, Path.cwd())
        elif isinstance(study, str | Path):
            study = load_study(study, lake=lake)
        context = (Context if spark else InProcess)(study, console=Console(file=io.StringIO(), width=200))
        for module in modules or (
            "images",
            "sheets",
            "preprocess",
            "extract",
            "harmonize",
            "robustness",
            "evaluate",
        ):
            import_module(f"radlake.stages.{module}").run(context)
        return context

    return run
