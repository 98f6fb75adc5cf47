"""The papers' experiments through Spark, on public tables and on synthetic hearts."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
import yaml
from scipy import ndimage

from radlake.resources import locate
from radlake.study.file import study_from

pytestmark = pytest.mark.slow

CENTRES = {"centre-a": 24, "centre-b": 24, "centre-c": 14, "centre-d": 14, "centre-e": 14}


def study_in(file, lake, change, folder=None):
    """Load a study file, replacing its experiments by what `change` makes of them."""
    given = yaml.safe_load(file.read_bytes())
    return study_from(
        given | {"lake": str(lake), "experiments": change(given["experiments"])}, folder or file.parent
    )


def test_unharmonized_radiogenomics_scores_as_in_the_lung_paper(data, run_study, tmp_path):
    def change(experiments):
        (survival,) = experiments
        drop = {"name": "drop", "repeats": 2, "predictors": {"drop_affected": True, "pca": 5}}
        return [survival | {"harmonizations": "none"}, survival | drop]

    study = study_in(data.parent / "studies" / "radiogenomics.yaml", tmp_path, change)
    lake = run_study(study, "sheets", "evaluate").lake
    (row,) = lake.rows("FROM ranking WHERE experiment = 'survival'")
    assert row["value"] == pytest.approx(0.58, abs=0.02)
    assert len(lake.rows("FROM ranking WHERE experiment = 'drop' AND gain_p IS NOT NULL")) == 7


def test_upenn_signatures_beat_chance_but_not_the_clinical_baseline(data, run_study, tmp_path):
    file = Path(__file__).parents[1] / "studies" / "upenn-sources.yaml"
    study = study_in(file, tmp_path, lambda experiments: [experiments[0] | {"protocol": "nested"}])
    lake = run_study(study, "sheets", "evaluate").lake
    ranking = lake.sql("FROM ranking")
    assert ranking["n_subjects"].tolist() == [604] * 4
    assert (ranking["ci_low"] > 0.5).all()
    assert (ranking["clinical_gain_ci_high"] < 0).all()
    assert ranking["deviance"].notna().all()
    censored = "SELECT count(DISTINCT person_id) AS n FROM out_of_fold WHERE observed = 'censored'"
    assert lake.rows(censored) == [{"n": 25}]


def write_hearts(folder):
    """Each centre has its own gain and blur; hypertrophy thickens and mottles the myocardium."""
    rng, rows = np.random.default_rng(0), []
    _, y, x = np.indices((4, 40, 40))
    for number, (centre, size) in enumerate(CENTRES.items()):
        for subject in range(size):
            ill = subject % 2
            rows.append({"centre": centre, "subject": f"P{subject}", "diagnosis": ["healthy", "HCM"][ill]})
            (place := folder / "incoming" / centre / f"P{subject}").mkdir(parents=True)
            for phase, cavity in (("ED", rng.normal(6, 0.4)), ("ES", rng.normal(4.5, 0.4))):
                radius, right = np.hypot(y - 20, x - 25), np.hypot(y - 20, x - 8)
                labels = np.select(
                    [radius < cavity, radius < cavity + 3 + 2 * ill, right < cavity], [1, 2, 3]
                )
                mottle = rng.normal(size=labels.shape) * np.where(labels == 2, 0.08 + 0.2 * ill, 0.1)
                image = ndimage.gaussian_filter(
                    np.array([0.5, 1.0, 0.4, 0.9])[labels] + mottle, (0, *[0.3 + 0.04 * number] * 2)
                )
                for name, array in (
                    (phase, (400 * 1.8**number * np.abs(image)).astype(np.int16)),
                    (f"{phase}_seg", labels.astype(np.uint8)),
                ):
                    volume = sitk.GetImageFromArray(array)
                    volume.SetSpacing((1.3, 1.3, 10))
                    sitk.WriteImage(volume, place / f"{name}.nii.gz")
    pd.DataFrame(rows).to_csv(folder / "clinical.csv", index=False)


def test_the_cardiac_preset_runs_on_five_centres_three_regions_and_two_phases(run_study, tmp_path):
    def change(experiments):
        *about_centres, diagnosis = experiments
        fewer = {"normalizations": ["none", "zscore:region"], "permutations": 3, "bootstraps": 100}
        return [*(each | fewer for each in about_centres), diagnosis | {"repeats": 1, "trees": 30}]

    write_hearts(tmp_path)
    context = run_study(
        study_in(locate("conf") / "presets" / "cardiac.yaml", tmp_path / "lake", change, tmp_path)
    )
    lake = context.lake
    assert context.newly_refused == []
    query = """SELECT normalization, avg(value) AS value FROM ranking
        WHERE experiment = ? AND harmonization = 'none' GROUP BY ALL"""
    similar, identified, diagnosed = (
        lake.sql(query, [name]).set_index("normalization")["value"]
        for name in ("divergence", "centre-from-first-order", "diagnosis")
    )
    assert identified["none"] > 0.9 > identified["zscore:region"]
    assert similar["none"] < similar["zscore:region"]
    assert diagnosed["zscore:region"] > 0.8 > diagnosed["none"]
    assert (
        len(lake.rows("SELECT DISTINCT first_centre, second_centre, region, phase FROM divergences"))
        == 10 * 3 * 2
    )
    assert len(lake.rows("SELECT DISTINCT cohort, centre FROM unseen_centres WHERE n_subjects > 0")) == 2 * 4
    assert set(lake.sql("FROM reference_sensitivity")["method"]) == {"nyul:image", "histogram-matching:image"}
    notes = lake.sql(
        "SELECT DISTINCT cohort, note FROM unseen_centres WHERE normalization = ? ORDER BY cohort",
        ["nyul:image:centre-a"],
    )["note"]
    assert notes.tolist() == [None, "its landmarks' reference set includes the held-out centre-a"]
    leading = lake.rows(
        "FROM importances WHERE experiment = 'diagnosis' AND normalization = ? ORDER BY importance DESC",
        ["zscore:region"],
    )
    assert "/MYO/" in leading[0]["feature"]
