"""Keeps MLflow's logged models in line with the lake's, and deletes those behind a forgotten person."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from radlake.predict.bundle import Bundle, Summary
from radlake.tracking.packaging import DATA_FILE, save_model
from radlake.tracking.runs import (
    KEY_TAG,
    OWNER_TAG,
    PARENT_TAG,
    RESULTS_TAG,
    STATUS_TAG,
    SUMMARY_TAG,
    described,
)
from radlake.tracking.store import TrackingFailure
from radlake.tracking.tracker import Tracker, pages

if TYPE_CHECKING:
    from mlflow.entities import LoggedModel, Run
    from mlflow.store.artifact.artifact_repo import ArtifactRepository

ORIGIN_TAG = "radlake.model_key"
_NOTES = {"current": "The model in use.", "superseded": "**Superseded:** the lake uses another model now."}
_RESULT_KEY = re.compile(rb'"result_key":"(\w+)"')
_MAX_NAME = 250


def sync_models(tracker: Tracker, bundles: Sequence[Bundle], *, sequences: Collection[str] = ()) -> None:
    """Log the models that are new, link them to their runs, and mark the lake's others as superseded.

    Args:
        sequences: The study's sequences, any of which may be given beside a model's own.
    """
    wanted, logged = {bundle.key: bundle for bundle in bundles}, {}
    for model in [model for model in _stored(tracker) if tracker.owns(model.tags)]:
        key = model.tags[KEY_TAG]
        if model.status != "READY":  # Its upload was interrupted.
            _delete(tracker, model)
            continue
        logged[key] = model.model_id
        tags = described(_status(tracker, "current" if key in wanted else "superseded"), model.tags)
        if tags.items() - model.tags.items():
            tracker.client.set_logged_model_tags(model.model_id, tags)
    runs = tracker.runs() if wanted else []
    with TemporaryDirectory(prefix="radlake-") as folder:
        for key, bundle in wanted.items():
            sources = _runs_of(bundle.summary, runs)
            model_id = logged.get(key) or _log(tracker, bundle, sources, sequences, Path(folder))
            _link(tracker, model_id, bundle.summary, sources)


def undeletable(tracker: Tracker, withdrawn: Collection[str]) -> list[str]:
    """Name the folders of these results' models that will stay in the store when the models are purged."""
    stored = () if tracker.deletes_files else _stored(tracker)
    return [model.artifact_location for model in stored if model.tags.get(RESULTS_TAG) in withdrawn]


def purge_models(tracker: Tracker, withdrawn: Collection[str], *, folders: Collection[str] = ()) -> None:
    """Delete the models of these results, with their files.

    MLflow's own deletion only hides a model, so the artifact folders are searched as well as its list.

    Args:
        withdrawn: Keys of results that included a forgotten person.
        folders: Further artifact folders to search, such as that of a store used earlier.

    Raises:
        TrackingFailure: A model's files are still there afterwards.
    """
    listed = list(_stored(tracker))
    for model in listed:
        if model.tags.get(RESULTS_TAG) in withdrawn:
            _delete(tracker, model)
    sound = {model.model_id for model in listed if model.tags.get(RESULTS_TAG) not in withdrawn}
    searched = {tracker.artifact_location, *folders} if tracker.deletes_files else folders
    for root in map(tracker.files, searched):
        for path in list(_holding(root, withdrawn, sound)):
            root.delete_artifacts(path)
        for path in _holding(root, withdrawn, sound):
            raise TrackingFailure(f"the artifact store did not delete {path}")


def _holding(root: ArtifactRepository, withdrawn: Collection[str], sound: Collection[str]) -> Iterator[str]:
    """Yield the folders of models that hold one of these results, without opening the sound ones."""
    for folder in (each.path for each in root.list_artifacts("models")):
        if folder.rpartition("/")[2] in sound:
            continue
        for file in root.list_artifacts(f"{folder}/artifacts/data"):
            if file.path.endswith(DATA_FILE):
                with TemporaryDirectory(prefix="radlake-") as local:
                    found = _RESULT_KEY.search(Path(root.download_artifacts(file.path, local)).read_bytes())
                if found and found[1].decode() in withdrawn:
                    yield folder


def _stored(tracker: Tracker) -> Iterator[LoggedModel]:
    return pages(tracker.client.search_logged_models, tracker.experiment_id)


def _status(tracker: Tracker, status: str) -> dict[str, str]:
    return {STATUS_TAG: status, SUMMARY_TAG: _NOTES[status], OWNER_TAG: tracker.owner.name}


def _delete(tracker: Tracker, model: LoggedModel) -> None:
    artifacts = tracker.files(model.artifact_location)
    if tracker.deletes_files and artifacts.list_artifacts():
        artifacts.delete_artifacts()
    tracker.client.delete_logged_model(model.model_id)


def _runs_of(summary: Summary, runs: Sequence[Run]) -> list[Run]:
    """Find the run of a model's method, unless the results have moved on since, and then its parent run."""
    own = [run for run in runs if run.data.params.get("experiment") == summary.experiment]
    wanted = summary.place | {"normalization": summary.normalization, "harmonization": summary.harmonization}
    children = [
        run
        for run in own
        if (wanted | {"protocol": "nested"}).items() <= run.data.params.items()
        and run.data.tags[STATUS_TAG] == "current"
        and run.data.metrics.get("corrected_value") == summary.corrected_value
    ]
    return children + [run for run in own if PARENT_TAG not in run.data.tags]


def _log(
    tracker: Tracker, bundle: Bundle, sources: Sequence[Run], sequences: Collection[str], folder: Path
) -> str:
    client, summary = tracker.client, bundle.summary
    run_id = sources[0].info.run_id if sources else None
    tags = {KEY_TAG: bundle.key, ORIGIN_TAG: bundle.origin, RESULTS_TAG: summary.result_key}
    model_id: str = client.create_logged_model(
        tracker.experiment_id,
        name=re.sub(r"[^\w+\-]+", "-", summary.name)[:_MAX_NAME],
        source_run_id=run_id,
        tags=described(tags | _status(tracker, "current"), {}),
        params={name: str(value) for name, value in summary.model_dump(exclude_none=True).items()},
        model_type=summary.kind,
    ).model_id
    save_model(bundle, folder, sequences=sequences, model_id=model_id, run_id=run_id)
    client.log_model_artifacts(model_id, str(folder))
    client.finalize_logged_model(model_id, "READY")
    return model_id


def _link(tracker: Tracker, model_id: str, summary: Summary, sources: Sequence[Run]) -> None:
    """Make a model an output of its runs, and its corrected score a metric of the model."""
    from mlflow.entities import LoggedModelOutput

    client = tracker.client
    for run in (client.get_run(run.info.run_id) for run in sources):
        if run.outputs and model_id in [each.model_id for each in run.outputs.model_outputs]:
            continue
        if PARENT_TAG in run.data.tags:
            for name in ("corrected_value", "corrected_ci_low", "corrected_ci_high"):
                if (value := getattr(summary, name)) is not None:
                    client.log_metric(run.info.run_id, name, value, model_id=model_id)
        client.log_outputs(run.info.run_id, [LoggedModelOutput(model_id, 0)])
