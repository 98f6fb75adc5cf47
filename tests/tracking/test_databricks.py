"""Databricks' rules, kept on a real SQLite store. No workspace is reached."""

import pytest

from radlake.errors import RadlakeError
from radlake.stages import track
from radlake.stages.preview import preview
from radlake.tracking import store
from radlake.tracking.tracker import connect
from tests.tracking.conftest import REFIT, at, held, purge

pytestmark = pytest.mark.filterwarnings("ignore:::mlflow", "ignore:::sqlalchemy")


@pytest.mark.parametrize("uri", ["databricks", "databricks://profile"])
@pytest.mark.parametrize("folder", [None, "studies"])
def test_check_asks_for_an_absolute_folder(logged, uri, folder):
    context = at(logged, logged.lake.uri, mlflow={"tracking_uri": uri, "folder": folder})
    with pytest.raises(RadlakeError, match=r"set mlflow\.folder"):
        preview(context.study, context.lake)


def test_mlflow_still_cannot_delete_a_logged_models_files_there():
    from mlflow.store.artifact.artifact_repo import ArtifactRepository
    from mlflow.store.artifact.databricks_logged_model_artifact_repo import (
        DatabricksLoggedModelArtifactRepository,
    )

    assert DatabricksLoggedModelArtifactRepository.delete_artifacts is ArtifactRepository.delete_artifacts


def test_forget_names_the_files_that_stay_and_runs_carry_on(logged, tmp_path, monkeypatch):
    monkeypatch.setattr(store, "on_databricks", lambda study: True)
    (tmp_path / "lake/mlflow.db").rename(tmp_path / "workspace.db")
    workspace = {"tracking_uri": f"sqlite:///{tmp_path}/workspace.db", "folder": "/Users/lab/"}
    context = at(logged, logged.lake.uri, mlflow=workspace)
    track.run(context)
    with connect(context.study) as tracker:
        assert tracker.client.get_experiment(tracker.experiment_id).name == f"/Users/lab/{context.study.name}"
    (model,) = held(context)[2]

    keys = context.lake.rows("SELECT result_key FROM recommendations")
    context.append("withdrawn_results", [*keys, {"result_key": REFIT}])
    track.run(context)  # A night's run may be the first to reach the store.
    _, runs, models = held(context)
    assert not models and "withdrawn" in {run.data.tags["radlake.status"] for run in runs}
    with pytest.raises(RadlakeError, match=f"cannot delete files on Databricks.*{model.model_id}"):
        purge(context)
