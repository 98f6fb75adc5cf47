"""A fitted recipe as data."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from radlake.errors import Refusal
from radlake.models.recipe import Recipe
from radlake.models.validation import Validator
from tests.models.cohorts import make_cell, noise, survival

SCORE_ELSEWHERE = """
import sys, pathlib, pandas as pd
from radlake.models.recipe import Recipe
folder = pathlib.Path(sys.argv[1])
tables = [pd.read_parquet(folder / name) for name in ("features", "covariates")]
Recipe.from_json((folder / "recipe").read_text()).predict(*tables).to_parquet(folder / "scores")
print(*{"sklearn", "pyspark"}.intersection(sys.modules))
"""


def cell_of(kind, harmonization):
    rng, centres = np.random.default_rng(0), np.arange(90) % 3
    x = noise(rng, (90, 12), "log-normal") + centres[:, None]
    time, event = survival(rng, np.log(x[:, 0]))
    covariates = {"age": rng.normal(60, 9, 90), "sex": rng.choice(["F", "M"], 90).astype(object)}
    outcome = {"time": time} if kind == "survival" else {"trees": 20}
    return make_cell(
        x,
        centres,
        classes=event,
        covariates=covariates,
        harmonization=harmonization,
        clinical=["age", "sex"],
        **outcome,
    )


@pytest.mark.parametrize(
    ("kind", "harmonization"), [("survival", "opnested+gmm"), ("classification", "scores+joint")]
)
def test_a_stored_recipe_scores_alike_alone_and_in_a_light_process(tmp_path, kind, harmonization):
    cell = cell_of(kind, harmonization)
    recipe, covariates = Validator(cell).recipe(), cell.subjects.covariates
    final = Validator(cell).final()
    expected = recipe.predict(cell.features, covariates)
    np.testing.assert_allclose(expected, next(iter(final.models.values())).model.predict(final.x))
    pd.testing.assert_frame_equal(
        recipe.predict(cell.features.iloc[[7], ::-1], covariates), expected.iloc[[7]]
    )
    (tmp_path / "recipe").write_text(recipe.to_json())
    cell.features.to_parquet(tmp_path / "features")
    covariates[recipe.variables()].to_parquet(tmp_path / "covariates")
    run = subprocess.run(
        [sys.executable, "-c", SCORE_ELSEWHERE, tmp_path], capture_output=True, text=True, check=True
    )
    assert run.stdout.split() == []
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "scores"), expected)


def test_a_new_centre_is_refused_until_enrolled_and_moves_no_earlier_score():
    cell = cell_of("survival", "combat")
    recipe, known = Recipe.from_json(Validator(cell).recipe().to_json()), cell.subjects.covariates
    shifted, new = cell.features[::3] + 10, known[::3].assign(centre="new")
    with pytest.raises(Refusal, match="'new' is not in the fit"):
        recipe.predict(shifted, new)
    with pytest.raises(Refusal, match="the features lack original_firstorder_F0"):
        recipe.predict(cell.features.iloc[:, 1:], known)
    enrolled, before = recipe.enrol(shifted, new), recipe.predict(cell.features, known)
    pd.testing.assert_frame_equal(enrolled.predict(cell.features, known), before)
    np.testing.assert_allclose(enrolled.predict(shifted, new), before[::3], atol=0.2)


def test_a_blank_category_is_no_level_and_counts_as_the_average_of_those_known():
    rng = np.random.default_rng(0)
    stage = np.array([None, *rng.choice(["I", "II"], 89)], object)
    time, event = survival(rng, 1.0 * (stage == "II"))
    time[0], event[0] = 1, True
    keys = {"time": time, "classes": event, "covariates": {"stage": stage}, "clinical": "stage"}
    cell = make_cell(noise(rng, (90, 6)), [0] * 90, **keys)
    recipe, features = Validator(cell).recipe(), cell.features.iloc[[1]]
    assert recipe.transform.predictor_names()[5:] == ["stage=II"]
    blank, first, second = (
        recipe.predict(features, pd.DataFrame({"stage": [level]}, features.index))["risk"].item()
        for level in (None, "I", "II")
    )
    assert blank == pytest.approx(first + (second - first) * np.mean(stage[1:] == "II"))


def test_a_feature_that_cannot_be_harmonized_enters_no_model():
    cell = cell_of("survival", "combat")
    name = cell.features.columns[0]
    cell.features[name] = cell.features[name].mask(cell.subjects.centres == "c0")
    transform = Validator(cell).recipe().transform
    assert list(transform.blocks[0].harmonization.set_aside) == [name]
    assert transform.kept_features() == cell.features.columns[1:].tolist()
