"""The robustness step on synthetic brains, and on imported tables whose repeats have planted errors."""

import shutil

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
import yaml

from radlake.demo.brains import write_cohort
from radlake.errors import StudyError
from radlake.lake.record import settings_keys
from radlake.report.answers import read_answers
from radlake.robustness.icc import two_way
from radlake.stages import maintain
from radlake.study.file import study_from
from radlake.tracking.results import parent_runs

STUDY = {
    "name": "repeats",
    "lake": "lake",
    "sources": {
        "path": "incoming",
        "images": "{centre}/{subject}/{sequence}.nii.gz",
        "masks": "{centre}/{subject}/seg-{region}.nii.gz",
    },
    "regions": {"tumour": {}, "redrawn": {}},
    "normalizations": ["none", "nyul"],
    "extraction": {
        "params": {"featureClass": {"firstorder": ["Mean", "Skewness"], "shape": ["MeshVolume"]}},
        "bin_counts": 16,
    },
    "robustness": {"perturbations": 4, "readers": ["tumour", "redrawn"], "strength": {"gain": 1}},
}
STEPS = ("images", "preprocess", "extract", "robustness")
ORDERED = "FROM robustness ORDER BY ALL"


@pytest.fixture
def run(tmp_path, run_study):
    def run(study, *modules, spark=False):
        (tmp_path / "study.yaml").write_text(yaml.safe_dump(study))
        return run_study(tmp_path / "study.yaml", *modules, spark=spark)

    return run


def deliver_brains(folder):
    write_cohort(folder, shape=(26, 31, 26), subjects_per_centre=4, centres=2)
    for home in folder.glob("incoming/*/*"):
        drawn = sitk.ReadImage(home / "seg.nii.gz")
        for unused in set(home.iterdir()) - {home / "T2w.nii.gz"}:
            unused.unlink()
        sitk.WriteImage(drawn, home / "seg-tumour.nii.gz")
        sitk.WriteImage(sitk.BinaryDilate(drawn, [1, 0, 0]), home / "seg-redrawn.nii.gz")


@pytest.mark.parametrize("spark", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_new_scan_adds_only_its_own_perturbations(run, tmp_path, spark):
    deliver_brains(tmp_path)
    study = STUDY | {"reference": {"centres": "north"}}
    shutil.move(tmp_path / "incoming/south/S001", tmp_path / "late")
    lake = run(study, *STEPS, spark=spark).lake
    before = lake.sql("FROM perturbed")
    shutil.move(tmp_path / "late", tmp_path / "incoming/south/S001")
    context = run(study, *STEPS, spark=spark)
    assert (len(before), len(lake.sql("FROM perturbed"))) == (7 * 2 * 2, 8 * 2 * 2)

    found = lake.sql(ORDERED).set_index(["region", "source", "normalization", "feature"]).sort_index()
    assert len(found) == 3 * 2 * 3 and set(found["n_people"]) == {8}
    means = found["icc"].loc["tumour", "perturbations", :, "original_firstorder_Mean"]
    assert means["none"] < means["nyul"]
    values = lake.sql("FROM features WHERE normalization = 'none' AND feature LIKE '%MeshVolume'")
    table = values.pivot(index=["centre", "subject"], columns="region", values="value")
    expected = two_way(table.to_numpy()[:, :, None], table.index.get_level_values("centre"))
    readers = found.loc["tumour", "readers", "none", "original_shape_MeshVolume"]
    assert [readers["icc"], readers["ci_low"]] == pytest.approx([*expected.icc, *expected.ci_low])

    (answer, _) = read_answers(run(study, "evaluate").lake)
    assert "because no outcome was modelled, and it keeps" in answer.sentence
    assert "simulated ones are no real scanner" in answer.remarks[-1]
    (parent,) = parent_runs(context.study, lake)
    (logged,) = (each.metrics for each in parent.children if each.name.endswith("tumour · nyul · none"))
    robust = found["ci_low"].loc["tumour", "readers", "nyul"] > 0.75
    assert logged["robust_readers"] == logged["robust_readers_filter_original"] == robust.mean()
    assert logged["robust_readers_family_shape"] == robust["original_shape_MeshVolume"]

    shown, context.record.stages = lake.sql(ORDERED), settings_keys(context.study)
    maintain.run(context, context.record, keep_hours=0)
    assert run(study, "robustness").tasks_run == 0
    assert not lake.missing("vectors", lake.sql("FROM perturbed")["sd_key"])
    pd.testing.assert_frame_equal(lake.sql(ORDERED), shown)
    assert run(study | {"robustness": None}, "robustness").lake.rows(ORDERED) == []


@pytest.mark.slow
def test_perturbations_that_empty_a_region_are_counted(run, tmp_path):
    deliver_brains(tmp_path)
    for file in tmp_path.rglob("seg-redrawn.nii.gz"):
        speck = sitk.ReadImage(file) * 0
        speck[11:15, 13:17, 8] = 1
        sitk.WriteImage(speck, file)
    settings = {"perturbations": 8, "strength": {"grow_mm": 10}}
    lake = run(STUDY | {"robustness": settings, "normalizations": "none"}, *STEPS).lake
    rows = lake.sql("FROM perturbed WHERE region = 'redrawn'")
    assert (rows["n_perturbations"] + rows["n_skipped"] == 8).all() and rows["n_skipped"].sum() > 3
    shown = lake.sql("FROM robustness WHERE region = 'redrawn'")
    assert set(shown["n_skipped"]) == {rows["n_skipped"].sum()} and shown["icc"].notna().all()
    said = lake.sql("FROM deliveries WHERE stage = 'perturb' AND item LIKE '%redrawn'")["reason"]
    assert said.str.contains("of its 8 perturbations were skipped").sum() == (rows["n_skipped"] > 0).sum()


def deliver_table(folder, column, levels, **keys):
    """Write 30 people twice. The second scanner adds 3 to `f_shifted`."""
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(30, 3))
    tables = [
        pd.DataFrame(truth + rng.normal(size=(30, 3)) * [0.1, 2, 0.1] + [0, 0, 3 * number])
        .set_axis(["f_steady", "f_noisy", "f_shifted"], axis=1)
        .assign(f_flat=1.0, subject=[f"P{n}" for n in range(30)], centre="lyon", visit="first")
        .assign(**{column: level})
        for number, level in enumerate(levels)
    ]
    pd.concat(tables).to_csv(folder / "features.csv", index=False)
    source = {"features": "features.csv", "select": "f_*", "sequence": "T1w"}
    return {"name": "tables", "lake": "lake", "sources": source, **keys}


def test_travelling_people_measure_a_harmonization_against_the_truth(run, tmp_path):
    keys = {"robustness": {"centres": ["lyon", "oslo"]}, "harmonization": {"methods": ["none", "shrinkage"]}}
    lake = run(
        deliver_table(tmp_path, "centre", ["lyon", "oslo"], **keys), "sheets", "harmonize", "robustness"
    ).lake
    found = lake.sql(ORDERED).set_index(["harmonization", "feature"])
    assert found["icc"]["none", "f_shifted"] < 0.3 and found["ci_low"]["shrinkage", "f_shifted"] > 0.75
    assert found["ci_low"]["none", "f_steady"] > 0.9 and found["ci_low"]["shrinkage", "f_noisy"] < 0.5
    assert "constant" in found["reason"]["none", "f_flat"] and np.isnan(found["icc"]["none", "f_flat"])


def test_a_retest_may_lie_outside_the_cohort_and_a_misspelt_visit_is_refused(run, tmp_path):
    keys = {"robustness": {"retest": ["first", "again"], "scanners": ["first", "agian"]}}
    study = deliver_table(tmp_path, "visit", ["first", "again"], cohort={"where": {"visit": "first"}}, **keys)
    context = run(study, "sheets", "robustness")
    robust = context.lake.rows("SELECT source, feature, n_people FROM robustness WHERE ci_low > 0.75")
    assert robust == [{"source": "retest", "feature": "f_steady", "n_people": 30}]
    (refusal,) = context.newly_refused
    assert "nobody in the cohort has features for every visit of first, agian" in refusal["reason"]


def test_predictors_are_judged_on_each_training_folds_people(run, tmp_path):
    """One person's retest is far off, so that f_steady is robust only in the folds that leave them out."""
    experiment = {
        "name": "grade",
        "kind": "classification",
        "target": "grade",
        "models": "logistic",
        "folds": 3,
    }
    experiment |= {"repeats": 1, "bootstraps": 100, "predictors": {"robust": 0.75}}
    keys = {"robustness": {"retest": ["first", "again"]}, "cohort": {"where": {"visit": "first"}}}
    keys |= {
        "clinical": {"path": "clinical.csv", "columns": "grade", "centre": "lyon"},
        "experiments": experiment,
    }
    study = deliver_table(tmp_path, "visit", ["first", "again"], **keys)
    table = pd.read_csv(tmp_path / "features.csv")
    table[:30].assign(grade=[0, 1] * 15)[["subject", "grade"]].to_csv(tmp_path / "clinical.csv", index=False)
    table.loc[30, "f_steady"] += 20
    table.to_csv(tmp_path / "features.csv", index=False)
    lake = run(study, "sheets", "robustness", "evaluate").lake
    (held_out,) = lake.rows(
        "SELECT folds[1] AS fold FROM out_of_fold JOIN scans USING (scan_id) WHERE subject = 'P0'"
    )
    kept = dict(lake.sql("SELECT fold, n_predictors FROM folds").to_numpy())
    assert kept == {1: 0, 2: 0, 3: 0} | {held_out["fold"]: 1}

    tested = experiment | {"test": {"subject": ["P0", "P1"]}}
    lake = run(study | {"experiments": tested}, "robustness").lake
    assert lake.rows("SELECT feature, n_people FROM robustness WHERE ci_low > 0.75") == [
        {"feature": "f_steady", "n_people": 28}
    ]

    table[:35].to_csv(tmp_path / "features.csv", index=False)
    context = run(study | {"lake": "few"}, "sheets", "robustness", "evaluate")
    assert "cannot judge robustness.retest from a training fold's" in context.newly_refused[0]["reason"]
    with pytest.raises(StudyError, match="robust needs perturbations, readers, retest or scanners"):
        study_from(study | {"robustness": {}}, tmp_path)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"perturbations": 1}, "one perturbation shows no variation"),
        ({"readers": ["tumour"]}, "two or more different names"),
        ({"retest": ["a", "a"]}, "two or more different names"),
        ({"readers": [["tumour", "redrwan"]]}, "'redrwan' is no region.*redrawn"),
        ({"perturbations": 9, "strength": {"rotation": 5}}, "unknown key 'rotation'.*rotation_degrees"),
    ],
)
def test_wrong_settings_stop_with_the_study_file(tmp_path, settings, message):
    with pytest.raises(StudyError, match=message):
        study_from(STUDY | {"robustness": settings}, tmp_path)
