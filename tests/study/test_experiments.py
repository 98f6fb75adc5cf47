from pathlib import Path

import pytest

from radlake.errors import StudyError
from radlake.evaluate.cost import estimate_seconds
from radlake.study.file import study_from

SURVIVAL = {"name": "os", "kind": "survival", "time": "days", "event": "dead"}


def study_with(experiment, **keys):
    given = {
        "name": "s",
        "lake": "lake",
        "sources": [{"centre": "a", "path": "in"}],
        "experiments": [experiment],
    }
    return study_from(given | keys, Path.cwd())


def test_a_survival_experiment_defaults_to_five_components_and_five_nested_folds():
    (experiment,) = study_with(SURVIVAL).experiments
    assert (experiment.predictors.pca, experiment.folds, experiment.protocols("nested")) == (
        5,
        5,
        ("nested",),
    )


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"fold": 3}, "did you mean 'folds'"),
        ({"predictors": {"selection": {"subsamples": 200}}}, "keep is 950 but subsamples is 200"),
        ({"predictors": {"selection": {"selectors": "lasso", "agreement": 2}}}, "more than the selectors"),
        ({"baselines": "clinical"}, "list them under 'clinical'"),
        ({"stability": {}}, "add predictors.selection"),
        ({"rank_by": "c_index_unseen"}, "needs leave_one_centre_out"),
        ({"rank_by": "c_index_pooled"}, "'c_index_pooled' is not known"),
        ({"leave_one_centre_out": True, "train_centres": "a"}, "keep one"),
        ({"harmonizations": "combat"}, "not among harmonization.methods"),
        ({"clinical": ["age", "short_life"]}, "'short_life', which gives the outcome away"),
    ],
)
def test_a_wrong_experiment_is_explained(keys, message):
    with pytest.raises(StudyError, match=message):
        study_with(SURVIVAL | keys, variables={"short_life": {"from": "days", "groups": {"yes": [0, 90]}}})


def test_the_estimate_grows_with_the_cells_and_the_work_in_each():
    def seconds(experiment=SURVIVAL, n_sequences=1, **keys):
        return estimate_seconds(study_with(experiment, **keys), 200, 1_000, n_sequences=n_sequences)

    assert seconds(n_sequences=4, normalizations=["none", "zscore"]) == pytest.approx(8 * seconds())
    assert seconds(harmonization={"methods": ["none", "combat"]}) > 2 * seconds()
    assert seconds(SURVIVAL | {"predictors": {"selection": {}}}) > 5 * seconds()
