"""Two studies of public data with a test set, and the rows that their author can export."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from radlake import open_lake
from radlake.models.recipe import Recipe

UPENN = Path(__file__).parents[1] / "studies/upenn-sources.yaml"


def write_upenn(data, folder):
    """UPENN-GBM with a random third of the people held out."""
    study = yaml.safe_load(UPENN.read_text("utf-8").replace("../../../shared/data", str(data)))
    people = pd.read_csv(study["clinical"][0]["path"])["ID"].str.partition("_")[0].unique()
    sides = np.where(np.random.default_rng(0).permutation(len(people)) % 3, "train", "test")
    pd.DataFrame({"subject": people, "split": sides}).to_csv(folder / "split.csv", index=False)
    study["clinical"].append({"path": "split.csv", "columns": ["split"]})
    shared = {"test": {"split": "test"}, "sequences": ["T1wce"], "repeats": 2}
    survival = {key: study["experiments"][0][key] for key in ("kind", "time", "event", "clinical")}
    survival |= shared | {"horizons": [365, 730]}
    selection = {"redundancy": {}, "selection": {"selectors": ["univariate"]}}
    mgmt = {"kind": "classification", "target": "mgmt", "models": "logistic", "clinical": ["age", "sex"]}
    study["experiments"] = [
        survival | {"name": "selected", "predictors": selection, "penalty": 0},
        survival | {"name": "net", "models": "elastic-net-cox"},
        shared | mgmt | {"name": "mgmt", "predictors": {"pca": 5}, "penalty": 0},
    ]
    return _write(study, folder)


def write_lgg(data, folder):
    """TCGA-LGG with the site CS held out."""
    given = (data.parent / "studies/lgg.yaml").read_text("utf-8")
    study = yaml.safe_load(given.replace("../data", str(data)))
    study["normalizations"], study["harmonization"]["methods"] = ["zscore", "nyul"], ["combat"]
    study["extraction"]["params"]["imageType"] = {"Original": {}}
    idh, survival = (each | {"test": {"centre": "CS"}, "repeats": 2} for each in study["experiments"])
    net = {"name": "idh-net", "models": "elastic-net-logistic", "leave_one_centre_out": False}
    net |= {key: idh[key] for key in ("kind", "target", "test", "repeats")}
    study["experiments"] = [idh, net, survival | {"horizons": [730]}]
    return _write(study, folder)


def _write(study, folder):
    (folder / "study.yaml").write_text(yaml.safe_dump(study | {"lake": "lake"}), "utf-8")
    return folder / "study.yaml"


@dataclass
class Paper:
    """One experiment of a study that has been run, read as its author would read it."""

    study: Path
    experiment: str

    @cached_property
    def lake(self):
        return open_lake(self.study)

    def view(self, name, condition="true"):
        rows = self.lake.sql(f"FROM {name} WHERE experiment = ? AND {condition}", [self.experiment])
        assert len(rows), f"{name} has no row where {condition}"
        return rows

    @cached_property
    def model(self):
        (row,) = self.view("models").to_dict("records")
        return row

    def chosen(self, name, condition="true"):
        """The rows of the recommended cell."""
        cell = [f"{part} = '{self.model[part]}'" for part in ("normalization", "harmonization")]
        return self.view(name, " AND ".join([*cell, condition]))

    @cached_property
    def scores(self):
        return self.chosen("results").set_index("metric")

    @cached_property
    def training(self):
        return self._with_event(self.chosen("out_of_fold"))

    @cached_property
    def test(self):
        return self._with_event(self.view("test_predictions"))

    def _with_event(self, rows):
        positive = "event" if self.model["kind"] == "survival" else self.recipe.outputs[-1]
        return rows.assign(event=rows["observed"] == positive).set_index("scan_id")

    @cached_property
    def features(self):
        """The unharmonized features and the clinical columns."""
        cell = {part: self.model[part] for part in ("sequence", "normalization", "discretization")}
        return self.lake.features(**cell).set_index("scan_id")

    @cached_property
    def recipe(self):
        return Recipe.from_json(self.model["recipe"])

    @cached_property
    def design(self):
        """The training rows' predictors, harmonized, standardised and projected as the model has them."""
        rows, transform = self.features.loc[self.training.index], self.recipe.transform
        return pd.DataFrame(transform.apply(rows, rows), rows.index, transform.predictor_names())

    def curve(self, name, *, sample="test", series="model", day=None):
        condition = f"sample = '{sample}' AND curve = '{name}' AND series = '{series}'"
        return self.view("curves", condition + (f" AND day = {day}" if day else "")).sort_values("x")
