import shutil

import pytest

from radlake.stages import track
from radlake.study.file import study_from
from radlake.tracking.tracker import connect
from tests.predict.bundles import fitted
from tests.report.lakes import Grid, context_of, write_lake

GRID = Grid(normalizations=("none",), bin_counts=(32,), experiments=("survival",), protocols=("nested",))
REFIT = "refit"
"""The result key of the model, which is not that of the cell that it refits."""


@pytest.fixture(autouse=True)
def _own_store(tmp_path, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.chdir(tmp_path)


def give_model(context):
    """Store a model as that of the lake's recommended cell, and return it with its training rows."""
    (chosen,) = context.lake.rows("FROM recommendations WHERE kind = 'survival'")
    bundle, rows = fitted()
    about = {name: chosen[name] for name in type(bundle.summary).model_fields} | {"result_key": REFIT}
    bundle = bundle.model_copy(update={"summary": bundle.summary.model_copy(update=about)})
    details = f'{{"summary": {bundle.summary.model_dump_json()}}}'
    context.append("result_scans", [{"key": REFIT}])
    context.append("fits", [{"key": bundle.key, "estimates": bundle.to_json(), "details": details}])
    context.publish("current_fits", [{"slot": bundle.slot, "key": bundle.key}], "models")
    return bundle, rows


def at(context, folder, **changes):
    """Return a context on a lake in another folder."""
    settings = context.study.model_dump(mode="json", by_alias=True) | {"lake": str(folder)} | changes
    return context_of(study_from(settings, folder))


@pytest.fixture(scope="session")
def _logged_once(tmp_path_factory):
    context = write_lake(tmp_path_factory.mktemp("logged"), GRID)
    give_model(context)
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        track.run(context)
    return context


@pytest.fixture
def logged(_logged_once, tmp_path):
    """A context on a copy of a lake whose three runs and one model are in its own store."""
    shutil.copytree(_logged_once.lake.uri, tmp_path / "lake")
    return at(_logged_once, tmp_path / "lake")


def held(context):
    """Return the client, and every run and model in the study's experiment."""
    with connect(context.study) as tracker:
        client, ids = tracker.client, [tracker.experiment_id]
        return client, list(client.search_runs(ids)), list(client.search_logged_models(ids))


def purge(context):
    """Clear MLflow as `forget` does when no stage has to run again."""
    with track.purging(context):
        pass


def said(context):
    return context.console.file.getvalue()
