"""Runs the manual's examples. Those of normalization.md have their own test, beside its phantom."""

import doctest
import pkgutil
import re
import shutil
import subprocess
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from typer.main import get_command

from docs.generate.pages import CONTENTS
from radlake import open_lake
from radlake.cli import app
from radlake.demo.brains import CLINICAL, write_cohort
from radlake.lake.reader import Lake
from radlake.study.file import load_study
from radlake.tracking.tracker import connect
from tests.end_to_end.small import STUDY, copy_of, edit, radlake
from tests.features.oracle import lesion
from tests.imaging import heads, phantom
from tests.synthetic_dicom import write_rtstruct, write_series

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FREEZE = "radlake freeze"
INSTALLING = ("make ", "pip ", "source ", "export RADLAKE_JARS", "radlake jars", "python -m venv")
ON_A_CLUSTER = ("export PYSPARK_PYTHON", "spark-submit", "$SPARK_HOME", "PYTHON=", "infra/cluster.sh")
LEFT_OUT = (*INSTALLING, *ON_A_CLUSTER, "radlake ui", "model=", "mlflow models serve")
"""How the lines that are not run begin. tests/install.sh and test_cluster.py cover the first two kinds."""


def examples(language, skip=()):
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.DOTALL | re.MULTILINE)
    found = [(page.name, text) for page in PAGES for text in pattern.findall(page.read_text("utf-8"))]
    return [pytest.param(text, id=name) for name, text in found if name not in skip]


def furnish(small, folder):
    """Copy the small study, with the files that the examples name."""
    copy_of(small, folder)
    (folder / "radlake-demo").symlink_to(folder)
    for name, source in {"image": "T1wce", "t1ce": "T1wce", "mask": "seg", "seg": "seg"}.items():
        shutil.copy(folder / f"incoming/north/N001/{source}.nii.gz", folder / f"{name}.nii.gz")
    (folder / "Params.yaml").write_text("setting: {binCount: 32}")
    furnish_scans(folder)
    return folder


def furnish_scans(folder):
    """Add the list of scans and the DICOM folder of pyradiomics.md."""
    (folder / "scans.csv").write_text("Image,Mask\nimage.nii.gz,mask.nii.gz\n")
    image, tumour = lesion()
    series = write_series(folder / "patient/CT", image, subject="P1", modality="CT")
    write_rtstruct(folder / "patient/RS.dcm", series, {"GTV-1": tumour})


@pytest.fixture(scope="module")
def desk(small, tmp_path_factory):
    return furnish(small, tmp_path_factory.mktemp("desk"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text("utf-8"), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings}


@pytest.mark.parametrize("text", examples("yaml"))
def test_study_file_examples_are_valid(text, tmp_path):
    given = yaml.safe_load(text)
    (tmp_path / "study.yaml").write_text(
        yaml.safe_dump({key: STUDY[key] for key in ("name", "lake", "sources")} | given)
    )
    assert given.keys() <= load_study(tmp_path / "study.yaml").settings().keys()


@pytest.mark.parametrize("text", examples("sql"))
def test_queries_run(text, small):
    assert len(open_lake(small).sql(text).columns) > 1


def commands(text, folder):
    """Have bash expand an example, and give the working folder and arguments of each call of radlake."""
    kept = "\n".join(line for line in text.splitlines() if not line.startswith(LEFT_OUT))
    script = f"""set -eu; PATH=/dev/null; radlake() {{ printf '%s\\t' "$PWD" "$@"; echo; }}\n{kept}"""
    printed = subprocess.check_output(["bash", "-c", script], cwd=folder, text=True)
    return [(words[0], words[1:-1]) for words in (line.split("\t") for line in printed.splitlines())]


def deliver_lyon(folder):
    """Add a centre of ten subjects, who alone have the two sequences of the experiment `combined`."""
    people = write_cohort(folder / "new", subjects_per_centre=10, centres=1, shape=(26, 31, 26), seed=1)
    for unused in folder.glob("new/**/FLAIR.nii.gz"):
        unused.unlink()
    (folder / "new/incoming/north").rename(folder / "incoming/lyon")
    people[CLINICAL].assign(centre="lyon").to_csv(
        folder / "clinical.csv", mode="a", header=False, index=False
    )
    [survival] = STUDY["experiments"]
    combined = {"name": "combined", "sequences": ["T1w", "T2w"], "combine": "sequences", "folds": 2}
    plain = {"harmonizations": ["none"], "penalty": 1}
    experiments = [survival | {"sequences": ["T1wce"]}, survival | combined | plain]
    edit(folder / "study.yaml", normalizations=["zscore"], experiments=experiments)


@pytest.fixture(scope="module")
def enrolled(small, tmp_path_factory):
    """A desk after the example that freezes, takes in lyon's delivery and enrols it."""
    folder = furnish(small, tmp_path_factory.mktemp("enrolled"))
    [text] = [each.values[0] for each in examples("sh") if FREEZE in each.values[0]]
    with chdir(folder):
        for _, arguments in commands(text, folder):
            radlake(*arguments, expect=3 if arguments[0] == "run" else 0)
            if arguments[0] == "freeze":
                deliver_lyon(folder)
    for name, source in {"t1": "T1w", "t2": "T2w", "seg": "seg"}.items():
        shutil.copy(folder / f"incoming/lyon/N001/{source}.nii.gz", folder / f"{name}.nii.gz")
    radlake("export", folder / "study.yaml", "--out", folder / "new.csv", "--sequence", "T1wce", "--cohort")
    return folder


def test_the_example_of_enrolment_scores_the_new_centre(enrolled):
    query = "SELECT count(risk) AS n FROM predictions WHERE centre = 'lyon' AND experiment = 'survival'"
    assert Lake(str(enrolled / "lake")).rows(query) == [{"n": 10}]


@pytest.mark.parametrize(
    "text",
    [
        each
        for each in examples("sh")
        if FREEZE not in each.values[0]
        and not all(line.startswith(LEFT_OUT) for line in each.values[0].splitlines())
    ],
)
def test_shell_examples_run(text, enrolled, tmp_path):
    found = commands(text, enrolled)
    assert found
    for folder, arguments in found:
        with chdir(tmp_path if arguments[0] == "init" else folder):
            outcome = radlake(*arguments)
        assert outcome.out or outcome.err


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_commands_named_in_sentences_exist_with_their_options(page):
    """Most hold placeholders. test_care.py runs `forget` and `maintain`, which are too slow to run twice."""
    known = get_command(app).commands
    for name, rest in re.findall(r"`radlake ([a-z]+)([^`]*)`", page.read_text("utf-8")):
        options = {option for parameter in known[name].params for option in parameter.opts}
        assert set(re.findall(r"--[a-z-]+", rest)) <= options, name


def test_the_example_of_preprocessing_carries_the_tumour():
    [example] = [each for each in examples("python") if each.id == "preprocessing.md"]
    on, move = phantom.grid((4, 4, 4)), heads.random_move(np.random.default_rng(0), 5, 8)
    names = {
        "t1": phantom.scan("T1wce", on),
        "flair": phantom.scan("FLAIR", on, move),
        "mask": phantom.tumour(on),
    }
    exec(example.values[0], names)
    inside = names["moved"].regions["tumour"].array > 0
    assert names["moved"].image.array[inside].mean() == pytest.approx(950, rel=0.07)


def test_the_examples_of_prediction_give_one_risk(small, tmp_path, monkeypatch):
    monkeypatch.chdir(furnish(small, tmp_path))
    with connect(load_study("study.yaml")) as tracker:
        tracker.client.rename_experiment(tracker.experiment_id, "demo")
    import mlflow

    patient = {"image": "t1ce.nii.gz", "mask": "seg.nii.gz", "centre": "north", "age": 61, "sex": "F"}
    risks = []
    try:
        for example in (each for each in examples("python") if each.id == "prediction.md"):
            exec(example.values[0], names := {})
            risks.append(names["model"].predict(patient)["risk"].item())
    finally:
        mlflow.set_tracking_uri(None)
    assert risks == pytest.approx([risks[0]] * 2)


@pytest.mark.parametrize(
    "text", examples("python", skip=["normalization.md", "preprocessing.md", "prediction.md"])
)
def test_python_examples_run(text, desk, monkeypatch):
    monkeypatch.chdir(desk)
    lake = open_lake("study.yaml")
    [row] = lake.rows("SELECT * FROM models")
    query = "SELECT * FROM features WHERE harmonization = 'none' AND normalization = ?"
    features = lake.sql(query, [row["normalization"]]).pivot(
        index="scan_id", columns="feature", values="value"
    )
    centres = lake.sql("SELECT scan_id, centre FROM scans").set_index("scan_id")["centre"]
    covariates = pd.DataFrame(
        {"centre": centres, "scanner": centres, "age": np.linspace(40, 80, len(centres))}
    )
    given = {"row": row, "features": features, "table": features, "covariates": covariates}
    exec(text, names := dict(given))
    assert names.keys() - given.keys() > {"__builtins__"}


PUBLIC = [path for paths in CONTENTS["python"]["python"].values() for path in paths]


@pytest.mark.parametrize("path", [path for path in PUBLIC if ">>>" in pkgutil.resolve_name(path).__doc__])
def test_examples_in_docstrings_run(path, desk, monkeypatch):
    monkeypatch.chdir(desk)
    [test] = doctest.DocTestFinder(recurse=False).find(pkgutil.resolve_name(path))
    assert doctest.DocTestRunner().run(test).failed == 0
