"""One sequence of the glioma preset at the paper's size, evaluated on Spark with every core."""

import json
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from radlake.stages import evaluate
from radlake.stages.context import Context
from radlake.study.file import load_study
from radlake.study.presets import write_preset
from tests.benchmarks.timing import Row, print_table
from tests.lake.current import make_current
from tests.models.cohorts import survival

PATIENTS, FEATURES, DISTINCT_FEATURES, SCANNERS = 197, 1130, 150, 15


def fill(context):
    """Store synthetic features that the redundancy filter reduces to about 150, two of them prognostic."""
    rng, study, people = np.random.default_rng(0), context.study, np.arange(PATIENTS).astype(str)
    x = rng.normal(size=(PATIENTS, DISTINCT_FEATURES))
    days, event = survival(rng, 0.7 * x[:, 0] - 0.7 * x[:, 1])
    clinical = pd.DataFrame({"days": days, "event": event.astype(int), "age": rng.integers(30, 80, PATIENTS)})
    clinical = clinical.assign(grade=rng.integers(3, 5, PATIENTS), sex=rng.choice(["F", "M"], PATIENTS))
    scan = {"scan_id": people, "person_id": people, "sequence": "T1w", "phase": "none"}
    scans = pd.DataFrame(scan).assign(centre="a", subject=people, visit="none")
    scans["scanner"] = rng.exponential(4, PATIENTS).clip(max=SCANNERS - 1).astype(int).astype(str)
    scans["attributes"] = [json.dumps(row) for row in clinical.astype(str).to_dict("records")]
    context.publish("scans", scans, "tables")
    names = [f"original_glcm_F{number}" for number in range(FEATURES - 1)] + ["original_shape_VoxelVolume"]
    names_key, vectors, current = context.feature_names(names), [], []
    for method in study.normalizations:
        for count in study.extraction.bin_counts:
            wide = x[:, np.arange(FEATURES) % DISTINCT_FEATURES] + 0.2 * rng.normal(size=(PATIENTS, FEATURES))
            wide[:, -1] = np.exp(x[:, 5])
            keys = [f"{method.label}-{count}-{person}" for person in people]
            vectors.append(pd.DataFrame({"key": keys, "names_key": names_key, "vector": list(wide)}))
            cell = {
                "normalization": method.label,
                "discretization": f"count:{count}",
                "harmonization": "none",
            }
            current.append(pd.DataFrame(scan | cell).assign(key=keys, region="tumour"))
    context.append("vectors", pd.concat(vectors, ignore_index=True))
    make_current(context, pd.concat(current, ignore_index=True))


def measure(file):
    write_preset("glioma", file)
    context = Context(load_study(file))
    fill(context)
    began = time.perf_counter()
    evaluate.run(context)
    seconds = time.perf_counter() - began
    scores = context.lake.sql("SELECT value FROM results WHERE is_primary")["value"]
    assert not context.newly_refused
    assert scores.median() > 0.6
    return Row(f"{PATIENTS} patients, {len(scores)} cells", "0.2.0, as recorded", 397, seconds, target=4)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print_table("A sequence of the glioma preset, wall seconds", [measure(Path(scratch, "study.yaml"))])
