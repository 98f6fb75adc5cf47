"""The report of the full glioma grid, from the shell, against its limit of 12 CPU seconds.

The lake is synthetic and has the grid's real sizes: 141 people, 4 sequences, 16 normalizations, 5 bin counts,
the preset's 3 harmonizations, 1,130 features, and 48 overlays on 240 × 240 × 155 images. Logging to
MLflow is included.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import pandas as pd

from radlake.normalize.registry import NORMALIZATIONS
from radlake.stages import track
from tests.benchmarks.timing import Row, print_table
from tests.report.lakes import Grid, write_lake

LIMIT_SECONDS = 12
GLIOMA = Grid(
    centres=("north", "south", "west"),
    sequences=("FLAIR", "T1w", "T1wce", "T2w"),
    normalizations=tuple(name for name in NORMALIZATIONS.built_in if name != "histogram-matching"),
    harmonizations=("none", "combat", "scores+joint"),
    bin_counts=(16, 32, 48, 64, 128),
    experiments=("survival",),
    people=141,
    features=1130,
    shape=(155, 240, 240),
)


def report_seconds(study: Path) -> float:
    """Return the CPU seconds of `radlake report` in a new process, imports included."""
    before = os.times()
    one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    subprocess.run(
        [sys.executable, "-m", "radlake", "report", study], check=True, capture_output=True, env=one_thread
    )
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def measure(protocols: tuple[str, ...]) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        context = write_lake(Path(folder), replace(GLIOMA, protocols=protocols))
        study, report = Path(folder, "study.yaml"), Path(context.study.lake, "report")
        study.write_text(context.study.model_dump_json(by_alias=True), "utf-8")
        track.run(context)
        first, again = report_seconds(study), report_seconds(study)
        ranking = pd.read_csv(report / "figures/survival-nested-ranking.csv")
        assert ranking["place"].count() == 4 * 16 * 3
        assert (report / "overlays.html").read_text("utf-8").count("<figure") == 48
        assert list(report.parent.glob("mlflow-artifacts/*/artifacts/report/report.html"))
        work = f"Glioma grid, {' and '.join(protocols)}: {len(list(report.glob('figures/*.svg')))} figures"
    yield Row(work, "the limit", LIMIT_SECONDS, first, 1)
    yield Row("The same again, with nothing new", "the first run", first, again)


if __name__ == "__main__":
    print_table("Report", chain(measure(("nested",)), measure(("nested", "as-published"))))
