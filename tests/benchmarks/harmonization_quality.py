"""The batch effects that each method leaves in new patients, on public and synthetic tables.

Each method was fitted on half of every batch and tested on the other half. The table counts the pairs of a
feature and a batch variable that still differ (Anderson–Darling p < 0.05), as a mean over 60 splits. Lower is
better. With the sites shuffled there is nothing to remove, so anything above `none` is harm.

| Data | Chance | `none` | `combat` | `scores+joint` | `shrinkage` |
|---|--:|--:|--:|--:|--:|
| Gliomas: 109 people, 479 features, 4 sites | 24 | 44.4 | 96.5 | 69.5 | 43.5 |
| The same, sites shuffled | 24 | 24.4 | 86.9 | 57.1 | 26.0 |
| Lung: 191 people, 102 features, 3 variables | 15 | 75.9 | 105.1 | 57.6 | 51.7 |
| The same, shuffled | 15 | 16.2 | 58.4 | 30.6 | 17.1 |
| Brains: 1,075 people, 213 features, 22 sites | 11 | 212.4 | 164.4 | 159.4 | 149.4 |
| The same, sites shuffled | 11 | 11.2 | 93.4 | 75.1 | 11.3 |
| Synthetic, shifts of 0.3 SD | 9 | 112.5, 93% | 107.6, 92% | 34.0, 99% | 33.3, 99% |
| Synthetic, shifts of 1.5 SD | 9 | 165.2, 53% | 130.6, 39% | 62.6, 91% | 60.8, 91% |

With 7 to 23 training scans a site, as for the gliomas, little can be learned, and `shrinkage` rightly changes
little. No method reaches chance where sites really differ: the error of an estimated shift is itself a shift.

- *Gliomas* are unnormalized FLAIR scans of TCGA-LGG (Buda et al.), with age protected.
- *Lung* is Horng et al.'s NSCLC-Radiogenomics table (Bakr et al.), with sex, smoking and histology protected.
  ComBat takes the vendor.
- *Brains* are the 1000 Functional Connectomes sites with eight or more people. Age is protected, and the test
  is on what age leaves.
- *Synthetic* is 20 cohorts of 600 people, with 60 skewed features and 3 variables. The percentage is how much
  is left of a planted effect that was not protected.

`python -m tests.benchmarks.harmonization_quality` prints these figures. The splits differ from those on which
`shrinkage` was designed, but the three real tables are the same.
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
