"""One sequence of the glioma preset at the paper's size, evaluated beside release 0.2.0 on Spark.

The features are extracted from synthetic scans, so the cells resemble each other as they do in a real study.
Wall seconds with every core and with Spark's start, but with the kernels already compiled.
"""

import shutil
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import pandas as pd
import yaml

from radlake import open_lake
from radlake.demo.brains import write_cohort
from tests import released
from tests.benchmarks.timing import Row, print_table

PATIENTS, SCANNERS, TARGET = 197, 5, 4
RUN = """
import sys, time
from radlake.stages import evaluate, pipeline
from radlake.stages.context import Context
from radlake.study.file import load_study

pipeline.run_stages(Context(load_study("study.yaml", lake=sys.argv[1])), sys.argv[2:])
"""
TIMED_EVALUATION = f"""{RUN}
context, began = Context(load_study("study.yaml", lake=sys.argv[1])), time.perf_counter()
evaluate.run(context)
print(time.perf_counter() - began)
assert not context.newly_refused
"""


def write_study(folder, preset):
    """Write one hospital's scans from five scanners, and the preset without its preprocessing."""
    cohort = write_cohort(folder, subjects_per_centre=-(-PATIENTS // SCANNERS), centres=SCANNERS)[:PATIENTS]
    files = "incoming/" + cohort["centre"] + "/" + cohort["subject"]
    scans = pd.DataFrame({"subject": cohort["subject"], "sequence": "T1wce", "scanner": cohort["scanner"]})
    scans = scans.assign(image=files + "/T1wce.nii.gz", mask=files + "/seg.nii.gz")
    scans.assign(brain_mask=files + "/brain.nii.gz").to_csv(folder / "scans.csv", index=False)
    study = yaml.safe_load(preset.read_text())
    cohort[["subject", *study["clinical"][0]["columns"]]].to_csv(folder / "clinical.csv", index=False)
    del study["preprocessing"]
    study["sources"] = [{"centre": "my-hospital", "path": ".", "manifest": "scans.csv"}]
    study["regions"] = {"tumour": [1]}
    (folder / "study.yaml").write_text(yaml.safe_dump(study))


def python(tree, folder, *arguments):
    command, environment = [sys.executable, "-c", *arguments], released.environment(tree)
    return subprocess.run(command, cwd=folder, env=environment, check=True, stdout=subprocess.PIPE).stdout


def measure(folder, tree):
    write_study(folder, tree / "conf/presets/glioma.yaml")
    python(tree, folder, RUN, "then", "ingest", "extract")
    shutil.copytree(folder / "then", folder / "now")
    sides = {"then": tree, "now": released.TODAY}
    seconds = [float(python(own, folder, TIMED_EVALUATION, lake)) for lake, own in sides.items()]
    primary = "SELECT value FROM results WHERE is_primary"
    then, now = (open_lake(folder / "study.yaml", lake=str(folder / lake)).sql(primary) for lake in sides)
    assert len(then) == len(now)
    assert abs(then["value"].median() - now["value"].median()) < 0.02
    assert now["value"].median() > 0.7
    return Row(f"{PATIENTS} patients, {len(now)} cells", "0.2.0", *seconds, target=TARGET)


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)  # The lakes' later stages have not run.
    with tempfile.TemporaryDirectory() as scratch, released.checkout() as old:
        print_table("A sequence of the glioma preset, wall seconds", [measure(Path(scratch), old)])
