"""Harmonization beside combatlearn, neuroCombat and neuroHarmonize.

The tests under `tests/harmonize` and this benchmark compare the methods with their references:

- Every ComBat variant is within 1e-9 of the published outputs of R's neuroCombat.
- ComBat with `smooth: [age]` was compared with neuroHarmonize 2.5 on 20 features of the 1000 Functional
  Connectomes' brains. The root mean square difference is 0.04 SD, and under 0.1 SD in every feature; without
  the spline it is 0.09 SD. neuroHarmonize penalises its spline, and radlake does not.
- For one feature, the random effects of `shrinkage` are within 0.05 SD of statsmodels' mixed model.
- The Anderson–Darling tests make SciPy's decisions, with ties and missing cells.
- `quantile` is within 1e-6 of scikit-learn's `QuantileTransformer`.
- `covbat` is within 1e-8 of its steps done with neuroCombat and scikit-learn. Its authors' package was
  not run.
- OPNested and its GMM variants give the same orders and counts as the authors' code on their lung table.

These are the affected features, with event, days, sex, smoking and histology protected as in the paper:

| Method | Order | Vendor | Kernel | Contrast |
|---|---|--:|--:|--:|
| `none` | | 21 | 54 | 32 |
| `combat` by contrast | | 20 | 47 | 39 |
| `opnested` | vendor, contrast, kernel | 58 | 22 | 14 |
| `opnested+gmm` | GMM, contrast, kernel, vendor | 12 | 17 | 9 |
| `opnested-gmm` | vendor, contrast, kernel | 55 | 32 | 16 |
"""

import contextlib
import io
import warnings
from importlib.util import find_spec

import numpy as np

from radlake.harmonize import ComBat, JointComBat, OPNestedComBat, ShrinkageComBat
from tests.benchmarks.timing import Row, best_of, print_table
from tests.conftest import SHARED
from tests.harmonize import cohorts

BATCH = ["b0", "b1", "b2", "b3"]


def neuro_combat(values, covariates, variable):
    from neuroCombat import neuroCombat

    with contextlib.redirect_stdout(io.StringIO()):
        return neuroCombat(np.asarray(values).T, covariates[[variable, "sex"]], variable, ["sex"])["data"].T


def opnested_row(features, covariates):
    """combatlearn pools its priors over batches, not features, so its answer is only close to ours."""
    nested = OPNestedComBat(BATCH, "sex", covariates=covariates)
    ours, seconds = nested.fit_transform(features), best_of(lambda: nested.fit_transform(features))
    if find_spec("neuroCombat"):
        expected = features
        for variable in nested.fitted_.search.order:
            expected = neuro_combat(expected, covariates, variable)
        np.testing.assert_allclose(ours, expected, atol=1e-6)
    peer_seconds = None
    if find_spec("combatlearn"):
        from combatlearn import NestedComBat

        warnings.filterwarnings("ignore", "OPNested exhaustive order search")
        peer, answers = NestedComBat(covariates[BATCH], discrete_covariates=covariates[["sex"]]), []
        peer_seconds = best_of(lambda: answers.append(peer.fit_transform(features)), repeats=1)
        assert ours.corrwith(answers[0]).median() > 0.97
    return Row("OPNested, 300 × 1,130, four variables", "combatlearn", peer_seconds, seconds, 20)


def combat_row(features, covariates):
    combat, peer_seconds = ComBat("b0", "sex", covariates=covariates), None
    ours, seconds = combat.fit_transform(features), best_of(lambda: combat.fit_transform(features))
    if find_spec("neuroCombat"):
        np.testing.assert_allclose(ours, neuro_combat(features, covariates, "b0"), atol=1e-6)
        peer_seconds = best_of(lambda: neuro_combat(features, covariates, "b0"))
    return Row("ComBat, 300 × 1,130", "neuroCombat", peer_seconds, seconds)


def shrinkage_row(features, covariates):
    """The peer is radlake's own ComBat on normal scores. The target is at most three times its time."""
    peer = JointComBat("b0", "sex", normal_scores=True, covariates=covariates)
    ours = ShrinkageComBat("b0", "sex", covariates=covariates)
    assert ours.fit_transform(features).corrwith(peer.fit_transform(features)).median() > 0.99
    seconds = [best_of(lambda step=step: step.fit(features)) for step in (peer, ours)]
    return Row("Fitting shrinkage, 300 × 1,130", "scores+combat", *seconds, 0.33)


def smooth_row():
    """neuroHarmonize penalises ten B-splines for each feature, so the two agree closely and not exactly."""
    features, covariates = cohorts.fcon1000(SHARED / "data")
    features, peer_seconds = features.iloc[:, ::11], None
    combat = ComBat("site", "age", smooth="age", covariates=covariates)
    warnings.filterwarnings("ignore", ".* has only . training rows")
    ours, seconds = combat.fit_transform(features), best_of(lambda: combat.fit_transform(features))
    if find_spec("neuroHarmonize"):
        from neuroHarmonize import harmonizationLearn

        table, answers = covariates[["site", "age"]].rename(columns={"site": "SITE"}), []
        with contextlib.redirect_stdout(io.StringIO()):
            peer_seconds = best_of(
                lambda: answers.append(
                    harmonizationLearn(features.to_numpy(), table, smooth_terms=["age"], seed=0)[1]
                ),
                repeats=1,
            )
        squares = (((ours - answers[0]) / features.std()) ** 2).mean()
        assert squares.mean() ** 0.5 < 0.05
        assert squares.max() ** 0.5 < 0.1
    return Row("ComBat with a spline of age, 1,075 × 20", "neuroHarmonize", peer_seconds, seconds)


def timings():
    features, covariates, _ = cohorts.synthetic(rows=300, features=1130, levels=(3, 2, 2, 4))
    yield opnested_row(features, covariates)
    yield combat_row(features, covariates)
    yield shrinkage_row(features, covariates)
    if SHARED.is_dir():
        yield smooth_row()


if __name__ == "__main__":
    print_table("Harmonization", timings())
