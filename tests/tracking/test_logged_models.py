"""Models in a real MLflow store."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from radlake.errors import RadlakeError, Refusal
from radlake.predict import Model
from radlake.predict.bundling import Bundler
from radlake.stages import track
from radlake.study.file import study_from
from radlake.tracking import store
from radlake.tracking.privacy import personal_content
from tests.predict.bundles import fitted
from tests.tracking.conftest import REFIT, held, purge

pytestmark = pytest.mark.filterwarnings("ignore:::mlflow", "ignore:::sqlalchemy")

ON_ITS_OWN = """
import json, sys, mlflow.pyfunc
risk = mlflow.pyfunc.load_model(sys.argv[1]).predict(json.loads(sys.argv[2]))["risk"].item()
print(json.dumps([risk, sys.modules["radlake"].__file__]))
"""


def study_in(folder, **keys):
    sources = [{"features": "features.csv", "centre": "a", "sequence": "CT"}]
    return study_from({"name": "s", "lake": str(folder), "sources": sources, **keys}, folder)


def model_files(context):
    return list(Path(context.lake.uri).rglob("model.json"))


def test_the_recommended_run_links_to_a_model_with_its_score_and_signature(logged):
    from mlflow import pyfunc

    track.run(logged)
    client, runs, (model,) = held(logged)
    (chosen,) = logged.lake.rows("FROM recommendations WHERE kind = 'survival'")
    linked = [run for run in runs if client.get_run(run.info.run_id).outputs.model_outputs]
    assert {run.data.metrics.get("place") for run in linked} == {1, None}
    assert {each.key: each.value for each in model.metrics}["corrected_value"] == chosen["corrected_value"]

    (bundle, rows), loaded = fitted(), pyfunc.load_model(model.artifact_location)
    assert set(rows.columns) <= set(loaded.metadata.get_input_schema().input_names())
    np.testing.assert_array_equal(loaded.predict(rows)["risk"], Model(bundle).predict(rows)["risk"])
    with pytest.raises(Refusal, match="centre 'lyon' is not in the fit"):
        loaded.predict(rows.assign(centre="lyon"))


@pytest.mark.slow
def test_a_logged_model_scores_with_its_own_code(logged):
    (bundle, rows), folder = fitted(), model_files(logged)[0].parents[1]
    assert "radlake" not in (folder / "requirements.txt").read_text()
    command = [sys.executable, "-I", "-c", ON_ITS_OWN, folder, rows.iloc[0].to_json(double_precision=15)]
    risk, code = json.loads(subprocess.check_output(command, env=os.environ | store.ENVIRONMENT))
    assert Path(code).is_relative_to(folder)
    assert risk == pytest.approx(Model(bundle).predict(rows)["risk"].iloc[0], abs=1e-12)


@pytest.mark.parametrize("mishap", ["none", "deleted in MLflow", "store replaced"])
def test_a_purge_leaves_no_file_of_a_withdrawn_model(logged, mishap):
    (file,) = model_files(logged)
    if mishap == "deleted in MLflow":
        held(logged)[0].delete_logged_model(file.parents[2].name)
    if mishap == "store replaced":
        Path(logged.lake.uri, "mlflow.db").write_bytes(b"junk" * 2000)
    logged.append("withdrawn_results", [{"result_key": "another"}])
    purge(logged)
    assert file.exists()
    logged.append("withdrawn_results", [{"result_key": REFIT}])
    purge(logged)
    assert model_files(logged) == held(logged)[2] == []


def test_a_purge_fails_while_mlflow_is_locked(logged, monkeypatch):
    monkeypatch.setattr(store, "_LOCK_WAIT_SECONDS", 0.1)
    logged.append("withdrawn_results", [{"result_key": REFIT}])
    with closing(sqlite3.connect(f"{logged.lake.uri}/mlflow.db")) as other:
        other.execute("BEGIN EXCLUSIVE")
        with pytest.raises(RadlakeError, match=r"may still hold models .*locked.*`radlake forget` again"):
            purge(logged)
    purge(logged)
    assert model_files(logged) == []


def test_a_model_that_copies_people_stays_in_the_lake(tmp_path):
    small, rows = fitted(harmonization="quantile", per_centre=20)
    (step,) = small.blocks[0].harmonization.steps
    np.testing.assert_allclose(step.knots[0][0], np.sort(rows.iloc[:20, 0]))
    assert "those scans' own values" in personal_content(study_in(tmp_path), small)
    assert personal_content(study_in(tmp_path), fitted(harmonization="quantile")[0]) is None

    renamed = study_in(tmp_path, variables={"grade": {"from": "subject"}})
    grouped = study_in(tmp_path, variables={"grade": {"from": "subject", "map": {"A*": "low", "*": "High"}}})
    assert personal_content(renamed, fitted()[0]) == "the levels of grade identify subjects"
    assert personal_content(grouped, fitted()[0]) is None


@pytest.mark.parametrize(("origin", "kept"), [("subject", False), ("scanner", True)])
def test_a_model_names_no_subject_through_a_copied_column(tmp_path, origin, kept):
    variables = {"copy": {"from": origin}, "grade": {"from": "copy", "map": {"P-17": "low", "*": "High"}}}
    study, trained = study_in(tmp_path, variables=variables), fitted()[0]
    bundle = Bundler(study, {}, lambda *_: None, {}).bundle(trained.summary, trained.recipe)
    assert ("P-17" in bundle.to_json()) is kept
