"""Sites that differ only in a protected covariate leave no centre signal."""

import numpy as np
import pandas as pd

from radlake.harmonize.held_out import count_held_out
from radlake.harmonize.options import Harmonization


def test_held_out_residuals_see_a_scanner_but_not_a_protected_case_mix():
    rng, site = np.random.default_rng(0), np.arange(150) % 3
    age = site + rng.normal(size=150)
    covariates = pd.DataFrame({"centre": site.astype(str), "age": age, "person_id": np.arange(150)})
    mixed = pd.DataFrame(age[:, None] + rng.normal(size=(150, 100)))
    settings = Harmonization(protect="age")
    case_mix, scanner = (
        count_held_out("none", settings, features, covariates, seed=0)
        for features in (mixed, mixed.add(2.0 * (site == 1), axis="index"))
    )
    assert case_mix.residualised[0] < 10 < 80 < case_mix.harmonized[0]
    assert scanner.residualised[0] > 80
