"""Tables for the harmonization tests: synthetic ones with known truth, and three public ones."""

import numpy as np
import pandas as pd
import SimpleITK as sitk

import radlake
from radlake.harmonize.effects import affected
from radlake.harmonize.methods import fit_harmonization
from radlake.harmonize.options import Harmonization

BATCH = ["vendor", "KernelResolution", "CE"]
STUDY_COVARIATES = ["sex", "smoking", "histology"]
PAPER_COVARIATES = ["event", "days", *STUDY_COVARIATES]


def synthetic(seed=0, *, rows=120, features=30, levels=(3, 2), shift=0.7, planted=0.0, skewed=False):
    """Return features, covariates and the features without batch effects.

    Batch variables b0, b1, ... shift and scale correlated features, which also depend on age and sex. The
    first half of the features rise by `planted` standard deviations with `disease`. With `skewed`, two thirds
    of the features are log-normal and a tenth are whole numbers.
    """
    rng = np.random.default_rng(seed)
    covariates = pd.DataFrame(
        {
            "age": rng.normal(60, 10, rows),
            "sex": rng.choice(["f", "m"], rows),
            "disease": rng.integers(0, 2, rows),
        },
        index=[f"s{row:05}" for row in range(rows)],
    )
    noise = 0.6 * rng.normal(size=(rows, 4)) @ rng.normal(size=(4, features)) / 2
    noise += 0.8 * rng.normal(size=(rows, features))
    noise[:, : features // 2] += planted * (covariates[["disease"]].to_numpy() - 0.5)
    biology = (covariates[["age"]].to_numpy() - 60) * 0.02 + 0.3 * (covariates[["sex"]].to_numpy() == "m")
    location, scale = np.zeros_like(noise), np.ones_like(noise)
    for number, count in enumerate(levels):
        codes = rng.permutation(np.arange(rows) % count)
        covariates[f"b{number}"] = [chr(ord("A") + code) for code in codes]
        location += rng.normal(0, shift, (count, features))[codes]
        scale *= np.exp(rng.normal(0, shift / 3, (count, features)))[codes]
    tables = []
    for values in (biology + location + scale * noise, biology + noise):
        if skewed:
            heavy = np.arange(features) % 3 > 0
            values[:, heavy] = np.exp(values[:, heavy])
            values[:, ::10] = np.round(2 * values[:, ::10])
        tables.append(pd.DataFrame(values, covariates.index, [f"f{column}" for column in range(features)]))
    return tables[0], covariates, tables[1]


def radiogenomics(data):
    """Return the 191 × 102 NSCLC-Radiogenomics table and its covariates, read without radlake."""
    folder = data / "opnested-radiogenomics"
    features = pd.read_csv(folder / "Sandy-Captk.csv", index_col="SubjectID")
    scans = pd.read_excel(folder / "Sandy-CT-parameters.xlsx")
    scans.index = scans["clc"].str[:7]
    scans["vendor"] = scans["Manufacturer"].map({"GE MEDICAL SYSTEMS": "GE", "SIEMENS": "Siemens"})
    clinical = pd.read_csv(folder / "clinical-demographics.csv", index_col=0)
    covariates = scans[BATCH].dropna().join(clinical[PAPER_COVARIATES], how="inner").drop("R01-159")
    covariates = covariates.astype(dict.fromkeys(["event", *STUDY_COVARIATES], object))
    features = features[features.index.isin(covariates.index)].astype(float)
    return features, covariates.loc[features.index]


def lgg(data):
    """Return 109 × 479 features of unnormalized FLAIR scans from four sites, and their covariates."""
    covariates = pd.read_csv(data / "tcga-lgg/clinical.csv", index_col="subject").drop("TCGA-EZ-7264")
    params = {"setting": {"force2D": True, "binCount": 32}, "imageType": {"Original": {}, "Wavelet": {}}}
    rows = {}
    for subject, centre in covariates["centre"].items():
        folder = data / "tcga-lgg/images" / centre / subject
        image = sitk.ReadImage(folder / "FLAIR.nii.gz", sitk.sitkFloat64)
        rows[subject] = radlake.extract_features(image, folder / "mask.nii.gz", params)
    return pd.DataFrame(rows).T, covariates


def fcon1000(data):
    """Return the thicknesses and volumes of the people at sites of eight or more, and their covariates."""
    table = pd.read_csv(data / "fcon1000/fcon1000.csv", index_col="sub_id")
    table = table[table.groupby("site")["site"].transform("size") >= 8]
    features = table.drop(columns=["age", "sex", "site", "avg_en"]).astype(float)
    return features.loc[:, features.std() > 0], table[["age", "sex", "site"]]


def fit(label, features, covariates, *, seed=0, **settings):
    return fit_harmonization(label, Harmonization(**settings), features, covariates, seed=seed)


def harmonized(label, features, covariates, **settings):
    return fit(label, features, covariates, **settings).apply(features, covariates)


def out_of_fold(label, features, covariates, *, seed, **settings):
    """Harmonize each of five random folds with the fit of the other four."""
    fold = np.random.default_rng(seed).permutation(len(features)) % 5
    parts = [
        fit(label, features[fold != k], covariates, seed=seed, **settings).apply(
            features[fold == k], covariates
        )
        for k in range(5)
    ]
    return pd.concat(parts).loc[features.index]


def counts(features, covariates, batch):
    return [int(affected(features, covariates[variable]).sum()) for variable in batch]


def effect_size(features, covariates):
    """Return Cohen's d of `disease` on the ranks, averaged over the features that it was planted in."""
    ranks = features.iloc[:, : features.shape[1] // 2].rank().groupby(covariates["disease"])
    return (ranks.mean().diff().iloc[1] / ranks.var().mean() ** 0.5).mean()
