"""Fits that release 0.2.0 stored. It made `fits-0.2.0.json` from the synthetic rows below."""

import json
from pathlib import Path

import numpy as np
import pytest

from radlake.harmonize.fitted import Fitted
from tests.harmonize.cohorts import fit, synthetic

STORED = json.loads(Path(__file__).with_name("fits-0.2.0.json").read_text())


@pytest.mark.parametrize("label", STORED)
def test_a_stored_fit_gives_its_values_and_so_does_a_new_fit_of_its_rows(label):
    features, covariates, _ = synthetic(rows=36, features=3, levels=(2, 2), skewed=True)
    old = Fitted.from_json(json.dumps(STORED[label]["fit"]))
    new = fit(label, features[:30], covariates, batch=["b0", "b1"], protect=["age", "sex"])
    np.testing.assert_allclose(old.apply(features[30:], covariates), STORED[label]["values"], rtol=1e-12)
    np.testing.assert_allclose(new.apply(features[30:], covariates), STORED[label]["values"], rtol=1e-9)
