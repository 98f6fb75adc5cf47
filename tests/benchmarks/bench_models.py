"""Feature selection and Cox models against scikit-survival, on synthetic data with tied times."""

import numpy as np
from sksurv.ensemble import RandomSurvivalForest
from sksurv.linear_model import CoxnetSurvivalAnalysis, CoxPHSurvivalAnalysis
from sksurv.util import Surv

from radlake.models.concordance import concordance
from radlake.models.cox import fit_cox, wald_scores
from radlake.models.lasso import Lasso
from radlake.models.predictor_options import Selection
from radlake.models.selection import make_selector, subsamples
from radlake.models.survival_forest import LEAF_SIZE, SurvivalForests
from tests.benchmarks.timing import Row, best_of, print_table
from tests.models.cohorts import survival

ROUNDS = 100
FITS = 10_000
PEER_FITS = 100


def cohort(n_subjects, n_features):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n_subjects, n_features))
    return x, *survival(rng, 0.7 * x[:, 0] - 0.7 * x[:, 1])


def selection_round():
    """The peer runs one round; radlake runs 100 with no early stop, the tuning of the lasso included."""
    x, time, event = cohort(197, 150)
    settings, people = Selection(), np.arange(197)
    drawn = subsamples(people, event, count=ROUNDS, fraction=0.9, seed=0)
    rows = np.flatnonzero(drawn[0])
    sample, outcome, fitted = x[rows], Surv.from_arrays(event[rows], time[rows]), {}

    def peer():
        fitted["cox"] = [CoxPHSurvivalAnalysis().fit(sample[:, [j]], outcome).coef_[0] for j in range(150)]
        forest = RandomSurvivalForest(settings.trees, min_samples_leaf=LEAF_SIZE, random_state=0)
        fitted["forest"] = forest.fit(sample, outcome)
        fitted["lasso"] = CoxnetSurvivalAnalysis(l1_ratio=1, alpha_min_ratio=0.05).fit(sample, outcome)

    def ours():
        for name in settings.selectors:
            selector = make_selector(name, x, time, event, people, drawn, settings, seed=0)
            for subsample in range(ROUNDS):
                selector(subsample, np.arange(150))

    seconds = best_of(peer, repeats=2), best_of(ours) / ROUNDS
    data = sample, time[rows], event[rows]
    assert np.array_equal(np.sign(wald_scores(*data)), np.sign(fitted["cox"]))
    np.testing.assert_allclose(
        [fit_cox(sample[:, [j]], *data[1:]).coefficients[0] for j in range(150)], fitted["cox"], atol=1e-5
    )
    np.testing.assert_allclose(
        Lasso.of(*data).solve(fitted["lasso"].alphas_[30]), fitted["lasso"].coef_[:, 30], atol=5e-3
    )
    roots = np.bincount([tree.tree_.feature[0] for tree in fitted["forest"].estimators_])
    depths = SurvivalForests(x, time, event).minimal_depths(drawn[0], trees=100, seed=0)
    assert roots.argmax() in np.argsort(depths)[:2]
    return Row(f"One selection round, {len(rows)} × 150", "scikit-survival", *seconds, target=30)


def cox_fits():
    """Each fit has a subsample of its own. The peer's time is scaled from the first hundred."""
    x, time, event = cohort(197, 5)
    drawn = subsamples(np.arange(197), event, count=FITS, fraction=0.9, seed=0)
    samples = [(x[rows], time[rows], event[rows]) for rows in drawn]
    outcomes, found = [Surv.from_arrays(e, t) for _, t, e in samples[:PEER_FITS]], {}

    def peer():
        pairs = zip(samples, outcomes, strict=False)
        found["peer"] = [CoxPHSurvivalAnalysis().fit(x, y).score(x, y) for (x, _, _), y in pairs]

    def ours():
        found["ours"] = [concordance(t, e, x @ fit_cox(x, t, e).coefficients) for x, t, e in samples]

    seconds = best_of(peer, repeats=2) * FITS / PEER_FITS, best_of(ours)
    np.testing.assert_allclose(found["ours"][:PEER_FITS], found["peer"], atol=1e-4)
    return Row(
        f"{FITS:,} Cox fits with concordance, five predictors", "scikit-survival", *seconds, target=100
    )


if __name__ == "__main__":
    print_table("Models", (measure() for measure in (selection_round, cox_fits)))
