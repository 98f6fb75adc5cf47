"""Scoring from features and raw values."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from radlake.errors import RadlakeError, Refusal
from radlake.harmonize.design import Term
from radlake.models.predictors import Linear
from radlake.models.recipe import Reduction
from radlake.predict import Model
from radlake.predict.bundle import Bundle
from radlake.predict.inputs import column_for
from radlake.predict.tables import read_patients
from tests.predict.bundles import fitted

VARIABLES = {"grade": {"from": "who", "map": {"4*": "High", "*": "low"}}}


@pytest.fixture(scope="module")
def trained():
    bundle, rows = fitted(harmonization="scores+combat", variables=VARIABLES)
    return Model(Bundle.from_json(bundle.to_json())), rows


def test_without_harmonization_the_risk_is_the_linear_predictor_in_the_json():
    bundle, rows = fitted(harmonization="none")
    stored = json.loads(bundle.to_json())["recipe"]
    features = rows.drop(columns=["centre", "age", "grade"])
    components = (
        (features - features.mean()) / features.std(ddof=0) @ stored["transform"]["reduction"]["axes"]
    )
    age, low = (rows["age"] - rows["age"].mean()) / rows["age"].std(ddof=0), (rows["grade"] == "low") - 0.5
    expected = np.column_stack([components, age, low]) @ stored["model"]["coefficients"][0]
    np.testing.assert_allclose(Model(bundle).predict(rows)["risk"], expected, atol=1e-12)


def test_a_tied_patient_has_one_risk_under_any_name_and_in_any_company(trained):
    model, rows = trained
    recipe, renamed = model.bundle.recipe, rows.set_axis("other " + rows.index)
    assert (
        np.abs(recipe.predict(rows, rows).to_numpy() - recipe.predict(renamed, renamed).to_numpy()).max()
        > 0.01
    )
    risks = model.predict(rows)["risk"]
    alone = [model.predict(row)["risk"].item() for row in rows.head(5).to_dict("records")]
    np.testing.assert_allclose(alone, risks.head(5), atol=1e-12)
    np.testing.assert_allclose(model.predict(renamed[::-1].iloc[[0, 0, 1]])["risk"], risks.iloc[[-1, -1, -2]])
    numbers = rows.select_dtypes("number")
    np.testing.assert_allclose(model.predict(rows.assign(**numbers * (1 + 1e-15)))["risk"], risks, atol=1e-9)


def test_raw_values_and_other_spellings_give_the_same_risk(trained):
    model, rows = trained
    raw = rows.drop(columns="grade").assign(who=np.where(rows["grade"] == "High", "4 (GBM)", "2"))
    typed = rows.assign(grade=rows["grade"].str.upper(), age=rows["age"].map(repr))
    for variant in (raw, typed):
        pd.testing.assert_frame_equal(model.predict(variant), model.predict(rows))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"centre": "lyon"}, "centre 'lyon' is not in the fit, which knows c0, c1, c2; enrol"),
        ({"centre": ""}, "centre is missing; supply it"),
        ({"age": "sixty"}, "age is 'sixty', which is not a number"),
        ({"image": "scan.nii", "drop": 0}, "trained on imported features"),
        ({"drop": 0}, "the model reads the features"),
        ({"drop": -1}, "the model needs grade or who"),
    ],
)
def test_refusals_name_the_cause(trained, change, message):
    model, rows = trained
    patient = rows.iloc[0].to_dict() | change
    if "drop" in change:
        del patient[rows.columns[change["drop"]]]
    with pytest.raises(Refusal, match=message):
        model.predict(patient)


def test_what_counts_as_average_is_noted(trained):
    model, rows = trained
    note = model.predict(rows.iloc[0].to_dict() | {"age": "", "grade": "mid", rows.columns[0]: None})["note"]
    assert [part.split(",")[0] for part in note.item().split("; ")] == [
        "age is missing",
        "grade is missing",
        "1 of the model's features are undefined",
    ]


def test_a_blank_category_counts_as_average_though_a_training_patient_had_one():
    bundle, rows = fitted(harmonization="none", blanks=1)
    patients = rows.iloc[[5] * 3].assign(grade=["", "High", "low"])
    scores = Model(bundle).predict(patients)
    assert scores["risk"].iloc[0] == pytest.approx(np.average(scores["risk"][1:], weights=[45, 44]), abs=0.01)
    assert scores["note"].iloc[0].startswith("grade is missing") and scores["note"][1:].isna().all()

    # Release 0.2.0 gave the blank a level of its own, which a frozen model keeps.
    transform, level = bundle.recipe.transform, Term("grade", ("", "High"), (0.1, 0.9))
    recipe = replace(bundle.recipe, transform=replace(transform, clinical=(transform.clinical[0], level)))
    note = Model(bundle.model_copy(update={"format": 1, "recipe": recipe})).predict(patients[:1])["note"]
    assert note.item() == "grade is missing, and counts as it did for training patients without one"


def test_a_file_in_another_locale_is_scored_around_its_bad_rows(trained, tmp_path):
    model, rows = trained
    table = rows.head(5).assign(PatientID=list("abcde")).astype({rows.columns[1]: object})
    table.iloc[1, 1], table.iloc[3, :8] = "broken", np.nan
    table.loc[table.index[2], "centre"] = "lyon"
    (tmp_path / "new.csv").write_text("Export\n" + table.to_csv(sep=";", decimal=",", index=False))
    identifiers, patients, repairs = read_patients(str(tmp_path / "new.csv"), model.bundle)
    assert repairs == ("the header is in row 2",)
    scores = identifiers.join(model.predict(patients, strict=False)).set_index("subject")
    np.testing.assert_allclose(scores["risk"].dropna(), model.predict(rows.iloc[[0, 4]])["risk"], atol=1e-9)
    for subject, why in {"b": "is not a number", "c": "'lyon'", "d": "there are no features"}.items():
        assert why in scores["reason"][subject]


def test_text_in_one_patients_age_refuses_that_patient_alone(trained):
    model, rows = trained
    table = rows.head(5).assign(age=[*rows["age"][:3], ">89", rows["age"].iloc[4]])
    scores = model.predict(table, strict=False)
    assert scores["reason"].dropna().to_dict() == {
        rows.index[3]: "age is '>89', which is not a number; correct it"
    }
    np.testing.assert_allclose(scores["risk"].dropna(), model.predict(rows.iloc[[0, 1, 2, 4]])["risk"])
    with pytest.raises(Refusal, match="the model needs age"):
        model.predict(table.drop(columns="age"), strict=False)


def test_a_classifier_gives_each_class_its_probability():
    bundle, rows = fitted(harmonization="none", classes=True)
    scores = Model(Bundle.from_json(bundle.to_json())).predict(rows)
    expected = bundle.recipe.predict(rows, rows)
    np.testing.assert_array_equal(
        scores[["probability:False", "probability:True"]], expected[["False", "True"]]
    )


@pytest.mark.parametrize("harmonization", ["none", "scores+combat", "shrinkage", "covbat"])
def test_a_model_asks_only_for_the_features_that_move_its_score(harmonization):
    bundle, rows = fitted(harmonization=harmonization)
    transform, names = bundle.recipe.transform, list(rows.columns[:8])
    reduction = Reduction(np.array([1, 5, 6]), np.zeros(3), np.ones(3))
    model = Linear(np.array([[0.5, -1, 0, 0.1, 0.2]]), np.zeros(1), "log")
    recipe = replace(bundle.recipe, transform=replace(transform, reduction=reduction), model=model)
    narrow = bundle.model_copy(update={"recipe": recipe})
    assert narrow.features == (names if harmonization == "covbat" else [names[1], names[5]])
    assert narrow.model_copy(update={"format": 1}).features == names
    few = Model(narrow).predict(rows[[*narrow.features, "centre", "age", "grade"]])
    pd.testing.assert_frame_equal(few, Model(narrow).predict(rows))
    if harmonization in ("none", "covbat"):  # The others break ties by a row's name.
        np.testing.assert_allclose(few["risk"], recipe.predict(rows, rows)["risk"], atol=1e-12)
    assert few["note"].isna().all() and few["risk"].corr(recipe.predict(rows, rows)["risk"]) > 0.95


def test_another_format_is_refused():
    with pytest.raises(RadlakeError, match="has format 3, and this radlake reads up to 2"):
        Bundle.from_json('{"format": 3, "anything": []}')


def test_the_most_specific_input_serves_a_block():
    columns = ["mask", "mask:T2w", "mask:T2w/core", "mask:ED", "brain_mask"]
    assert column_for("mask", columns, ("T1w", "none", "core")) == "mask"
    assert column_for("mask", columns, ("T2w", "none", "rim")) == "mask:T2w"
    assert column_for("mask", columns, ("T2w", "ED", "core")) == "mask:T2w/core"
    with pytest.raises(Refusal, match="mask:T2w and mask:ED both fit"):
        column_for("mask", columns, ("T2w", "ED", "rim"))
