"""The papers' experiments through Spark, on public tables and on synthetic hearts.

**Lower-grade glioma.** TCGA-LGG: FLAIR of 109 patients from four sites, 479 features, four normalizations
with `none`, `combat` and `scores+joint`, age protected, and five folds repeated five times.

- For IDH status (106 patients), z-score with `scores+joint` scores best, and all 11 other methods are tied.
  Its corrected AUC is 0.74 [0.57, 0.86]. Volume (0.77) and age (0.72) do as well. A new centre is unclear,
  with a mean drop of −0.04 [−0.33, 0.24].
- For survival no model beats chance, so the least centre signal wins: no normalization or harmonization. The
  corrected concordance is 0.49 [0.33, 0.66], and volume (0.55) does as well.

**Sarcoma.** Lung metastases in 6 of 23 patients (Vallières et al. 2015, TCIA), from T1 MR of three vendors:
`radlake run tests/studies/sts-lung-metastases.yaml`. No method beats chance. The unprocessed features show no
vendor signal (5%), so they are recommended, with an AUC of 0.62 [0.32, 0.85]. Nyúl's normalization has the
top score, 0.73, and volume alone reaches 0.80 [0.54, 0.93]. There is one centre, so a new one is not tested.

**Lung CT.** The NSCLC-Radiogenomics CaPTk table of Horng et al. (Bakr et al., TCIA): 191 patients, 102
features, five principal components, five folds repeated 200 times. The run used `protocol: [nested,
as-published]` and `protect_outcome: true`, with sex, smoking and histology protected. The paper's column has
the figures that its text gives.

| Concordance | Paper | As published | Nested |
|---|--:|--:|--:|
| Unharmonized | 0.58 | 0.582 | 0.585 |
| ComBat by vendor | 0.58 | 0.583 | 0.572 |
| ComBat by kernel | | 0.555 | 0.578 |
| ComBat by contrast | | 0.550 | 0.571 |
| OPNested | 0.54 | 0.536 | 0.561 |
| OPNested+GMM | | 0.554 | 0.572 |
| OPNested−GMM | | 0.546 | 0.566 |
| Unharmonized, after DROP | | 0.543 | 0.543 |
| OPNested, after DROP | | 0.540 | 0.555 |

The unharmonized risk groups differ in sample, as in the paper (log-rank p = 0.015).

**Glioblastoma.** UPENN-GBM (Bakas et al. 2022, TCIA): 604 patients and 144 CaPTk features of the enhancing
tumour per sequence, with the default filter and selection and five folds. The command is `radlake run
tests/studies/upenn-sources.yaml`. The paper's column is Salome et al.'s best image normalization in their two
cohorts of 197 and 141 other patients.

| Cox concordance | Paper | As published | Nested [95% interval] | Signature size | Nested Poisson MSE |
|---|--:|--:|---|--:|--:|
| T1w | 0.66, 0.65 | 0.580 | 0.561 [0.52, 0.60] | 14 | 1.91 |
| T1wce | 0.71, 0.65 | 0.560 | 0.543 [0.51, 0.58] | 10 | 2.07 |
| T2w | 0.65, 0.67 | 0.601 | 0.582 [0.54, 0.62] | 12 | 1.92 |
| FLAIR | 0.67, 0.72 | 0.575 | 0.564 [0.53, 0.60] | 7 | 1.87 |
| Volume alone | | | 0.544 [0.52, 0.57] | | |
| Age, sex, IDH1 and resection alone | | | 0.635 [0.61, 0.66] | | |
| Those with all four sequences | | | 0.636 [0.60, 0.67] | 28 | 1.51 |

The features add 0.001 [−0.028, 0.029] to the clinical variables. The paper's MSE of 0.13 to 0.42 is not
comparable: with 579 deaths in 604 patients, even a correct model has an MSE near 1 under radlake's
definition.

UPENN-GBM comes without images or scanners. The ranking, stability and ComBat steps are therefore tested on a
synthetic table, and the cardiac preset on synthetic hearts from five centres, with three regions and two
phases.
"""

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
