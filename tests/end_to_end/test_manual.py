"""Runs the manual's examples. Those of normalization.md have their own test, beside its phantom."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from radlake import open_lake
from radlake.study.file import load_study
from tests.end_to_end.small import STUDY, copy_of, radlake

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
READING = ("sql", "export", "status", "features", "check")


def examples(language, skip=()):
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.DOTALL | re.MULTILINE)
    found = [(page.name, text) for page in PAGES for text in pattern.findall(page.read_text("utf-8"))]
    return [pytest.param(text, id=name) for name, text in found if name not in skip]


@pytest.fixture(scope="module")
def desk(small, tmp_path_factory):
    """A folder with the files that the examples name."""
    folder = copy_of(small, tmp_path_factory.mktemp("desk")).parent
    (folder / "radlake-demo").symlink_to(folder)
    subject = min(folder.glob("incoming/*/*"))
    for name, source in {"image": "T1wce", "mask": "seg"}.items():
        shutil.copy(subject / f"{source}.nii.gz", folder / f"{name}.nii.gz")
    (folder / "Params.yaml").write_text("setting: {binCount: 32}")
    return folder


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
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


def test_reading_commands_run(desk, monkeypatch):
    monkeypatch.chdir(desk)
    lines = [
        line for example in examples("sh") for line in example.values[0].splitlines() if "\\" not in line
    ]
    commands = [words[1:] for line in lines if (words := shlex.split(line, comments=True))[:1] == ["radlake"]]
    reading = [command for command in commands if command[0] in READING]
    assert len(reading) >= 10
    for command in reading:
        assert radlake(*command).out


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
