"""A small synthetic study that passes through every stage, and ways to look at its lake."""

import io
import shutil
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass

import pandas as pd
import pytest
import yaml

from radlake.cli import main
from radlake.demo.brains import write_cohort
from radlake.study.file import load_study
from radlake.tracking.ledger import Ledger
from radlake.tracking.tracker import Owner, connect

PARAMS = {
    "setting": {"resampledPixelSpacing": [4, 4, 4]},
    "imageType": {"Original": {}, "LoG": {"sigma": [4]}},
}
BRAINS = {
    "path": "incoming",
    "images": "{centre}/{subject}/{sequence}.nii.gz",
    "masks": "{centre}/{subject}/seg.nii.gz",
    "brain_masks": "{centre}/{subject}/brain.nii.gz",
}
"""The source that reads what `write_cohort` writes."""
STUDY = {
    "name": "small",
    "lake": "lake",
    "sources": BRAINS,
    "regions": {"tumour": [1]},
    "clinical": {"path": "clinical.csv", "columns": ["age", "sex", "days", "event"]},
    "normalizations": ["none", "zscore", "histogram-matching"],
    "extraction": {"params": PARAMS, "bin_counts": [32]},
    "harmonization": {"methods": ["none", "combat"], "batch": ["centre"], "protect": ["age"]},
    "experiments": [
        {
            "name": "survival",
            "kind": "survival",
            "time": "days",
            "event": "event",
            "predictors": {"pca": 2},
            "bootstraps": 100,
        }
    ],
}
PUBLIC_VIEWS = ("scans", "regions", "deliveries", "features", "batch_effects", "results")


def write_small(folder, subjects_per_centre=14, **changes):
    """Write two centres' T1wce scans with a study file, and return that file."""
    write_cohort(folder, subjects_per_centre=subjects_per_centre, centres=2, shape=(40, 48, 40))
    for sequence in ("T1w", "T2w", "FLAIR"):
        for file in folder.rglob(f"{sequence}.nii.gz"):
            file.unlink()
    (folder / "study.yaml").write_text(yaml.safe_dump(STUDY | changes))
    return folder / "study.yaml"


def copy_of(study, folder):
    """Copy a study's folder, with its sources and lake."""
    shutil.copytree(study.parent, folder, dirs_exist_ok=True)
    return folder / study.name


def edit(study, **changes):
    study.write_text(yaml.safe_dump(yaml.safe_load(study.read_text()) | changes))


@dataclass
class Outcome:
    code: int
    out: str
    err: str


def radlake(*arguments, expect=0):
    """Run a command in this process, which shares one Spark session."""
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as stopped:
        main([str(argument) for argument in arguments])
    outcome = Outcome(stopped.value.code, out.buffer.getvalue().decode(), err.getvalue())
    assert outcome.code == expect, outcome
    return outcome


def assert_same_views(lake, other, views=PUBLIC_VIEWS, exact=True):
    for view in views:
        query = f"SELECT * FROM {view} ORDER BY ALL"
        pd.testing.assert_frame_equal(lake.sql(query), other.sql(query), check_exact=exact, obj=view)


def logged(study, lake=None):
    """The MLflow client, the parent runs and the child runs of a study."""
    study = load_study(study, lake=lake)
    with connect(study, Owner(Ledger.read(study.lake).owner)) as tracker:
        runs = tracker.runs()
        children = [run for run in runs if "mlflow.parentRunId" in run.data.tags]
        return tracker.client, [run for run in runs if "mlflow.parentRunId" not in run.data.tags], children
