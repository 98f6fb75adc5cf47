"""The batch effects that each method leaves in new patients, on public and synthetic tables.

Run `python -m tests.benchmarks.harmonization_quality`; it takes about a minute.
"""

import numpy as np
import pandas as pd

from radlake.harmonize.held_out import count_held_out
from radlake.harmonize.options import Harmonization
from radlake.harmonize.registry import HARMONIZATIONS
from tests.conftest import SHARED
from tests.harmonize import cohorts

STUDIES = {
    "lgg": (cohorts.lgg, ["centre"], ["age"]),
    "Radiogenomics": (cohorts.radiogenomics, cohorts.BATCH, cohorts.STUDY_COVARIATES),
    "fcon1000": (cohorts.fcon1000, ["site"], ["age"]),
}
LABELS = ["none", "combat", "scores+joint", "shrinkage"]
FIRST_SEED = 1000
"""Lower seeds were used to design `shrinkage`."""


def shuffled(covariates, batch, seed):
    order = np.random.default_rng(seed).permutation(len(covariates))
    return covariates.assign(**{name: covariates[name].to_numpy()[order] for name in batch})


def other_half(label, features, covariates, batch, protect, *, seed):
    """Fit on half of each batch, and return the other half harmonized. ComBat takes the first variable."""
    dealt = covariates.sample(frac=1, random_state=seed).sort_values(batch, kind="stable").index
    label = f"combat:{batch[0]}" if label == "combat" else label
    fitted = cohorts.fit(label, features.loc[dealt[::2]], covariates, seed=seed, batch=batch, protect=protect)
    return fitted.apply(features.loc[dealt[1::2]], covariates)


def affected_pairs(name, features, covariates, *, shuffle, labels=LABELS, splits=60):
    """Average each method's affected pairs over half splits. On fcon1000, test what age leaves."""
    (_, batch, protect), found = STUDIES[name], []
    for seed in range(FIRST_SEED, FIRST_SEED + splits):
        table = shuffled(covariates, batch, seed + splits) if shuffle else covariates
        found.append({})
        for label in labels:
            half = other_half(label, features, table, batch, protect, seed=seed)
            if name == "fcon1000":
                design = np.vander(table.loc[half.index, "age"], 2)
                half -= design @ np.linalg.lstsq(design, half.to_numpy(), rcond=None)[0]
            found[-1][label] = sum(cohorts.counts(half, table, batch))
    return pd.DataFrame(found).mean()


def reported_with_shuffled_sites(name, features, covariates, *, shuffles=20):
    """Return shuffles × methods: the held-out count that `batch_effects` would hold, less that of `none`."""
    _, batch, protect = STUDIES[name]
    methods = list(HARMONIZATIONS.built_in)[1:]
    settings = Harmonization(methods=methods, batch=batch, protect=protect, held_out_folds=1)
    labels = [label for label in settings.labels() if settings.batch_of(label)[0] == batch[0]]
    found = []
    for seed in range(FIRST_SEED, FIRST_SEED + shuffles):
        table = shuffled(covariates, batch, seed).assign(person_id=covariates.index)
        counts = {label: count_held_out(label, settings, features, table, seed=seed) for label in labels}
        found.append({label: (own.harmonized - own.unharmonized).sum() for label, own in counts.items()})
    return pd.DataFrame(found)


def simulated(label, shift, *, cohort_count=20):
    """Return the affected pairs of 180 in the other half, and the share kept of an unprotected effect."""
    batch, found = ["b0", "b1", "b2"], []
    for seed in range(FIRST_SEED, FIRST_SEED + cohort_count):
        features, covariates, truth = cohorts.synthetic(
            seed, rows=600, features=60, levels=(3, 2, 2), shift=shift, planted=0.8, skewed=True
        )
        half = other_half(label, features, covariates, batch, ["age", "sex"], seed=seed)
        kept = cohorts.effect_size(half, covariates) / cohorts.effect_size(truth.loc[half.index], covariates)
        found.append((sum(cohorts.counts(half, covariates, batch)), kept))
    return np.mean(found, axis=0)


def main():
    print("| Data | " + " | ".join(f"`{label}`" for label in LABELS) + " |\n|---|" + "--:|" * len(LABELS))
    studies = {name: load(SHARED / "data") for name, (load, _, _) in STUDIES.items() if SHARED.is_dir()}
    for name, tables in studies.items():
        for shuffle in (False, True):
            counts = " | ".join(f"{count:.1f}" for count in affected_pairs(name, *tables, shuffle=shuffle))
            print(f"| {name}{', sites shuffled' * shuffle} | {counts} |", flush=True)
    for shift in (0.3, 1.5):
        cells = " | ".join("{:.1f}, {:.0%}".format(*simulated(label, shift)) for label in LABELS)
        print(f"| Synthetic, shifts of {shift} SD | {cells} |", flush=True)
    for name, tables in studies.items():
        print(f"\n{name}, sites shuffled: the reported held-out count less that of `none`")
        print(reported_with_shuffled_sites(name, *tables).agg(["mean", "sem"]).T.round(1).to_string())


if __name__ == "__main__":
    main()
