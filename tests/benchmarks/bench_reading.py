"""The reading commands on a lake of 100,000 synthetic vectors of 1,130 features, from a cold start."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from radlake.stages.context import Context
from radlake.stages.pipeline import writing
from radlake.study.file import load_study
from tests.lake.current import make_current

SCANS, NORMALIZATIONS, FEATURES = 5_000, 20, 1_130


def fill(context):
    rng, numbers = np.random.default_rng(0), np.arange(SCANS).astype(str)
    names_key = context.feature_names([f"f{number}" for number in range(FEATURES)])
    context.append(
        "scans", pd.DataFrame({"scan_id": numbers, "subject": numbers, "centre": "a", "visit": "none"})
    )
    cell = dict.fromkeys(["sequence", "phase", "region", "discretization", "harmonization"], "none")
    for method in range(NORMALIZATIONS):
        keys = [f"{method}-{number}" for number in numbers]
        vectors = list(rng.normal(size=(SCANS, FEATURES)))
        context.append("vectors", pd.DataFrame({"key": keys, "names_key": names_key, "vector": vectors}))
        current = {"key": keys, "scan_id": numbers, "normalization": f"n{method}", **cell}
        make_current(context, current)


def main(folder):
    study = folder / "study.yaml"
    study.write_text("{name: bench, lake: lake, sources: []}")
    context = Context(load_study(study))
    with writing(context):
        fill(context)
    commands = {
        "`sql`: count the scans": ["sql", "SELECT count(*) FROM scans"],
        "`sql`: one feature over all vectors": [
            "sql",
            "SELECT avg(value) FROM features WHERE feature = 'f17'",
        ],
        "`sql`: all 113 million values": ["sql", "SELECT avg(value) FROM features"],
        "`status`": ["status"],
        "`export`: 5,000 scans to CSV": ["export", "--normalization", "n3", "--out", folder / "out.csv"],
        "`export`: everything to Parquet": ["export", "--out", folder / "out.parquet"],
    }
    print(
        f"\n### Reading {SCANS * NORMALIZATIONS:,} vectors, wall seconds\n\n| Command | Seconds |\n|---|--:|"
    )
    for title, (command, *options) in commands.items():
        began = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "radlake", command, study, *options], check=True, capture_output=True
        )
        print(f"| {title} | {time.perf_counter() - began:.1f} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
