"""The generated reference pages, and the study file's JSON Schema."""

import json
import re

import pytest
import yaml
from jsonschema import Draft202012Validator

from docs.generate import ROOT
from docs.generate.pages import generated
from radlake.study.presets import write_preset

SCHEMA = json.loads((ROOT / "conf/study.schema.json").read_bytes())
LEAST = {"name": "s", "lake": "lake", "sources": {"centre": "a", "path": "a"}}


def test_the_generated_files_are_up_to_date():
    files = generated()
    stale = [path.name for path, text in files.items() if path.read_text("utf-8") != text]
    assert not stale, "run `make docs`"
    assert set((ROOT / "docs/reference").glob("*.md")) <= files.keys()


def test_every_key_is_described():
    classes = {"Study": SCHEMA} | SCHEMA["$defs"]
    del classes["BaseExperiment"]  # It only chooses among the kinds.
    keys = [(name, key, it) for name, cls in classes.items() for key, it in cls.get("properties", {}).items()]
    assert len(keys) > 200
    assert not [(name, key) for name, key, it in keys if not it["description"]], "add it under Attributes:"


def test_the_schema_accepts_every_study_and_example():
    files = [*ROOT.glob("conf/presets/*.yaml"), ROOT / "conf/demo.yaml", *ROOT.glob("tests/studies/*.yaml")]
    texts = [file.read_text("utf-8") for file in files]
    for page in ROOT.glob("docs/*.md"):
        texts += re.findall(r"```yaml\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    Draft202012Validator.check_schema(SCHEMA)
    for text in texts:
        Draft202012Validator(SCHEMA).validate(LEAST | yaml.safe_load(text))


@pytest.mark.parametrize(
    "mistake",
    [
        "normalisations: [zscore]",
        "harmonization: {protects: [age]}",
        "harmonization: {held_out_folds: 21}",
        "sources: [{centre: a, path: a, mask: seg.nii}]",
        "sources: [{centre: a, path: a, prefer: [newest]}]",
        "regions: {core: {label: 1}}",
        "normalizations: [{method: zscore, over: tumour}]",
        "experiments: [{name: os, kind: survival, time: days}]",
        "experiments: [{name: os, kind: survival, time: days, event: dead, target: grade}]",
    ],
)
def test_the_schema_finds_a_mistake(mistake):
    assert not Draft202012Validator(SCHEMA).is_valid(LEAST | yaml.safe_load(mistake))


def test_init_points_editors_to_the_schema(tmp_path):
    write_preset("starter", tmp_path / "study.yaml")
    named = re.match(r"# yaml-language-server: \$schema=(.*)", (tmp_path / "study.yaml").read_text())[1]
    assert json.loads((tmp_path / named).read_bytes()) == SCHEMA
