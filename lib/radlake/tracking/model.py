"""Logs models in the pyfunc flavour: a JSON file, and the name of the module that loads it."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from radlake.predict.bundle import Bundle
from radlake.tracking.runs import RESULTS_TAG, STATUS_TAG
from radlake.tracking.tracker import Tracker

if TYPE_CHECKING:
    from mlflow.entities import LoggedModel

LOADER = "radlake.predict.model"
KEY_TAG = "radlake.key"
ORIGIN_TAG = "radlake.model_key"
_MAX_NAME = 250


def sync_models(tracker: Tracker, bundles: Sequence[Bundle], *, withdrawn: Collection[str]) -> None:
    """Log the models that are new, and mark the others as superseded.

    Args:
        withdrawn: Keys of results that included a forgotten person. Their models and files are deleted.
    """
    wanted = {bundle.key: bundle for bundle in bundles if bundle.summary.result_key not in withdrawn}
    logged = set()
    for model in [model for model in _stored(tracker) if KEY_TAG in model.tags]:
        key = model.tags[KEY_TAG]
        status = "current" if key in wanted else "superseded"
        interrupted = key in wanted and model.status != "READY"
        if interrupted or model.tags.get(RESULTS_TAG) in withdrawn:
            _delete(tracker, model)
            continue
        logged.add(key)
        if model.tags.get(STATUS_TAG) != status:
            tracker.client.set_logged_model_tags(model.model_id, {STATUS_TAG: status})
    parents = tracker.current_parents()
    for key, bundle in wanted.items():
        if key not in logged:
            _log(tracker, bundle, parents.get(bundle.summary.experiment))


def _stored(tracker: Tracker) -> Iterator[LoggedModel]:
    page = tracker.client.search_logged_models([tracker.experiment_id])
    yield from page
    while page.token:
        page = tracker.client.search_logged_models([tracker.experiment_id], page_token=page.token)
        yield from page


def _delete(tracker: Tracker, model: LoggedModel) -> None:
    """MLflow's own deletion only hides a model, so its files go first."""
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    artifacts = get_artifact_repository(model.artifact_location, tracker.client.tracking_uri)
    if artifacts.list_artifacts():
        artifacts.delete_artifacts()
    tracker.client.delete_logged_model(model.model_id)


def _log(tracker: Tracker, bundle: Bundle, run_id: str | None) -> None:
    from mlflow.entities import LoggedModelOutput

    client, summary = tracker.client, bundle.summary
    tags = {KEY_TAG: bundle.key, ORIGIN_TAG: bundle.origin, RESULTS_TAG: summary.result_key}
    model = client.create_logged_model(
        tracker.experiment_id,
        name=re.sub(r"[^\w+\-]+", "-", summary.name)[:_MAX_NAME],
        source_run_id=run_id,
        tags=tags | {STATUS_TAG: "current"},
        params={name: str(value) for name, value in summary.model_dump(exclude_none=True).items()},
        model_type=summary.kind,
    )
    with TemporaryDirectory(prefix="radlake-") as folder:
        client.log_model_artifacts(model.model_id, str(_save(bundle, Path(folder), model.model_id, run_id)))
    if run_id:
        client.log_outputs(run_id, [LoggedModelOutput(model.model_id, 0)])
    client.finalize_logged_model(model.model_id, "READY")


def _save(bundle: Bundle, folder: Path, model_id: str, run_id: str | None) -> Path:
    from mlflow import pyfunc
    from mlflow.models import Model

    # MLflow would otherwise copy the uv project of whichever folder the command was run from.
    os.environ.setdefault("MLFLOW_UV_AUTO_DETECT", "false")
    data, saved = folder / "model.json", folder / "model"
    data.write_text(bundle.to_json(), "utf-8")
    extra = "[pyradiomics]" if bundle.method and bundle.method.extraction.engine == "pyradiomics" else ""
    pyfunc.save_model(
        str(saved),
        loader_module=LOADER,
        data_path=str(data),
        mlflow_model=Model(run_id=run_id, model_id=model_id),
        pip_requirements=[f"radlake{extra}=={version('radlake')}"],
    )
    return saved
