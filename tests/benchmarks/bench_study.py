"""The `glioma` preset from raw DICOM to the report, beside release 0.2.0 on the same study file.

Wall seconds with every core, first compilation included. Forty patients are 3.5 GB of DICOM and take
about 40 minutes on two cores; `python -m tests.benchmarks.bench_study 1 --coarsen 4` is a quick trial. With
RADLAKE_RELEASED naming a checkout of 0.2.0, both sides keep the kernels that they have compiled before.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from radlake import open_lake
from tests import released
from tests.benchmarks.glioma_cohort import write_cohort
from tests.benchmarks.timing import Row, print_table

TARGET = 3
TIMED_COMMAND = """
import json, sys, time
from radlake.cli import main
from radlake.stages import pipeline

def timed(context, record, stage, run=pipeline._run_stage):
    began = time.perf_counter()
    run(context, record, stage)
    with open("stages.jsonl", "a") as log:
        print(json.dumps([stage, time.perf_counter() - began]), file=log)

pipeline._run_stage = timed
sys.argv[1:] = ["run", "study.yaml"]
main()
"""
VOLUMES = """
SELECT DISTINCT s.subject, s.sequence, value FROM features JOIN scans s USING (scan_id)
WHERE feature = 'original_shape_VoxelVolume' AND harmonization = 'none' ORDER BY ALL
"""


def timed_run(tree, folder, lake):
    """Run the study with a checkout's radlake, leave its lake under a name, and give each stage's seconds."""
    environment = released.environment(tree)
    if "RADLAKE_RELEASED" not in os.environ:
        environment["NUMBA_CACHE_DIR"] = str(folder / f"{lake}-kernels")
    began = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", TIMED_COMMAND], cwd=folder, env=environment, stdout=sys.stderr
    )
    total, log = time.perf_counter() - began, folder / "stages.jsonl"
    assert done.returncode in (0, 3)  # A cohort of a few patients has its experiment refused.
    seconds = dict(map(json.loads, log.read_text().splitlines()))
    log.unlink()
    (folder / "glioma-lake").rename(folder / lake)
    return seconds | {"start and end": total - sum(seconds.values()), "all": total}


def check_answers(folder, patients):
    """Both releases must have measured the same tumour in the same scans: all, or all but a fiftieth."""
    lakes = [open_lake(folder / "study.yaml", lake=str(folder / name)) for name in ("then", "now")]
    then, now = (lake.sql(VOLUMES) for lake in lakes)
    assert then[["subject", "sequence"]].equals(now[["subject", "sequence"]])
    assert len(now) >= 0.98 * 5 * patients
    np.testing.assert_allclose(now["value"], then["value"], rtol=0.02)
    cells = [len(lake.sql("SELECT 1 FROM results WHERE is_primary")) for lake in lakes]
    print(f"\n0.2.0 stored {cells[0]:,} primary scores, and today's code {cells[1]:,}.")
    assert cells[1] >= cells[0]
    assert cells[0] or patients < 40


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patients", type=int, nargs="?", default=40)
    parser.add_argument("--coarsen", type=float, default=1, help="enlarge the voxels, for a quick trial")
    parser.add_argument("--cohort", type=Path, help="a folder that keeps the DICOM files for later runs")
    given = parser.parse_args()
    if not released.is_available():
        print("\nThe whole-study benchmark is skipped: this clone lacks the commit of 0.2.0.")
        return
    with tempfile.TemporaryDirectory() as scratch, released.checkout() as tree:
        folder = Path(scratch)
        cohort = (given.cohort or folder / "cohort").resolve()
        if not (cohort / "clinical.csv").exists():
            write_cohort(cohort, given.patients, given.coarsen)
        for name in ("incoming", "clinical.csv"):
            (folder / name).symlink_to(cohort / name)
        shutil.copyfile(tree / "conf/presets/glioma.yaml", folder / "study.yaml")
        now, then = timed_run(released.TODAY, folder, "now"), timed_run(tree, folder, "then")
        rows = (
            Row(
                f"{stage} ({then[stage] / then['all']:.0%} of 0.2.0, {now[stage] / now['all']:.0%} today)",
                "0.2.0",
                then[stage],
                now[stage],
                TARGET if stage == "all" else None,
            )
            for stage in now
        )
        print_table(f"The glioma preset on {given.patients} synthetic patients, wall seconds", rows)
        check_answers(folder, given.patients)


if __name__ == "__main__":
    main()
