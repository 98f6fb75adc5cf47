"""Models in a real MLflow store."""

import numpy as np
import pytest

from radlake.errors import Refusal
from radlake.lake.reader import Lake
from radlake.predict import Model
from radlake.stages.models.bundling import Bundler
from radlake.stages.models.sharing import personal_content
from radlake.study.file import study_from
from radlake.tracking.model import sync_models
from radlake.tracking.runs import Run
from radlake.tracking.tracker import connect
from tests.predict.bundles import fitted


def study_in(folder, **keys):
    sources = [{"features": "features.csv", "centre": "a", "sequence": "CT"}]
    return study_from({"name": "s", "lake": str(folder), "sources": sources, **keys}, folder)


def test_models_are_logged_once_then_superseded_then_deleted(tmp_path):
    (first, rows), (second, _) = fitted(), fitted(harmonization="none", result="r2")
    with connect(study_in(tmp_path)) as tracker:
        from mlflow import pyfunc

        def statuses():
            found = tracker.client.search_logged_models([tracker.experiment_id])
            return sorted((model.params["result_key"], model.tags["radlake.status"]) for model in found)

        tracker.sync([Run("k", "x")], versions={}, withdrawn=())
        for _ in range(2):
            sync_models(tracker, [first], withdrawn=())
        (logged,) = tracker.client.search_logged_models([tracker.experiment_id])
        outputs = tracker.client.get_run(tracker.current_parents()["x"]).outputs.model_outputs
        assert [output.model_id for output in outputs] == [logged.model_id]
        assert logged.params["corrected_value"] == "0.625"
        files = {file.name for file in (tmp_path / "mlflow-artifacts/models").rglob("*") if file.is_file()}
        assert files == {"MLmodel", "model.json", "requirements.txt", "conda.yaml", "python_env.yaml"}

        loaded = pyfunc.load_model(logged.artifact_location)
        np.testing.assert_array_equal(loaded.predict(rows)["risk"], Model(first).predict(rows)["risk"])
        with pytest.raises(Refusal, match="centre 'lyon' is not in the fit"):
            loaded.predict(rows.assign(centre="lyon"))

        sync_models(tracker, [second], withdrawn=())
        assert statuses() == [("r1", "superseded"), ("r2", "current")]
        sync_models(tracker, [first, second], withdrawn={"r1"})
        assert statuses() == [("r2", "current")]
        assert [logged.model_id in str(file) for file in tmp_path.rglob("model.json")] == [False]


def test_a_metric_that_a_run_no_longer_has_is_blanked_once(tmp_path):
    for metrics in ({"place": 1, "corrected_value": 0.7}, {"place": 2}, {"place": 2}):
        with connect(study_in(tmp_path)) as tracker:
            tracker.sync([Run("k", "x", metrics=metrics)], versions={}, withdrawn=())
    run = tracker.client.get_run(tracker.current_parents()["x"])
    assert run.data.metrics == pytest.approx({"place": 2, "corrected_value": np.nan}, nan_ok=True)
    assert len(tracker.client.get_metric_history(run.info.run_id, "corrected_value")) == 2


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
    bundle = Bundler(study, Lake(study.lake)).bundle(trained.summary, trained.recipe)
    assert ("P-17" in bundle.to_json()) is kept
