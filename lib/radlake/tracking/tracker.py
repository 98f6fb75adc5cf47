"""Brings a study's MLflow experiment into line with the lake. Every step can be repeated."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from radlake import storage
from radlake.keys import digest
from radlake.study.study import Study
from radlake.tracking import store
from radlake.tracking.runs import KEY_TAG, OWNER_TAG, PARENT_TAG, RESULTS_TAG, STATUS_TAG, Run, described

if TYPE_CHECKING:
    from mlflow import MlflowClient, entities
    from mlflow.store.artifact.artifact_repo import ArtifactRepository

_NAME_TAG = "mlflow.runName"
_FILES_TAG = "radlake.files"
_FOR_MODELS = {"mlflow.experimentKind": "custom_model_development"}
"""Without it, MLflow's UI opens on the tracing of language models."""
_MAX_NAME = 250


@dataclass(frozen=True)
class Owner:
    """Tells one lake's runs and models from those of other lakes with the same study name.

    Attributes:
        name: The value of their `radlake.lake` tag.
        results: Lists every result that the lake has computed, to recognise what was logged without the tag.
    """

    name: str = ""
    results: Callable[[], Collection[str]] = tuple

    def logged(self, tags: Mapping[str, str]) -> bool:
        """Tell whether a run or model with these tags is this lake's."""
        if OWNER_TAG in tags:
            return tags[OWNER_TAG] == self.name
        return RESULTS_TAG in tags and self._results.issuperset(tags[RESULTS_TAG].split(","))

    @cached_property
    def _results(self) -> set[str]:
        return set(self.results())


@contextmanager
def connect(study: Study, owner: Owner | None = None) -> Iterator[Tracker]:
    """Open the MLflow experiment named after a study, creating or restoring it if need be."""
    title = store.experiment_name(study)
    store.set_environment()
    from mlflow import MlflowClient
    from mlflow.exceptions import MlflowException
    from sqlalchemy.exc import SQLAlchemyError

    try:
        artifacts = store.artifact_root(study)
        client = MlflowClient(store.tracking_uri(study))
        if (experiment := client.get_experiment_by_name(title)) is None:
            experiment = client.get_experiment(client.create_experiment(title, artifacts))
        if experiment.lifecycle_stage != "active":
            client.restore_experiment(experiment.experiment_id)
        for name in _FOR_MODELS.keys() - experiment.tags.keys():
            client.set_experiment_tag(experiment.experiment_id, name, _FOR_MODELS[name])
        deletes_files = not store.on_databricks(study)
        yield Tracker(
            client, experiment, owner or Owner(), shared=artifacts is None, deletes_files=deletes_files
        )
    except (MlflowException, SQLAlchemyError, OSError) as error:
        cause = store.without_credentials(str(error).partition("\n")[0])[:300]
        raise store.TrackingFailure(cause) from error


def pages(search: Callable[..., Any], experiment_id: str) -> Iterator[Any]:
    """Yield everything that one of the client's searches finds."""
    page = search([experiment_id])
    yield from page
    while page.token:
        page = search([experiment_id], page_token=page.token)
        yield from page


def _upload(artifacts: ArtifactRepository, files: Mapping[str, bytes], folder: str | None = None) -> None:
    with TemporaryDirectory(prefix="radlake-") as local:
        for name, content in files.items():
            storage.write_bytes(f"{local}/{name}", content)
        artifacts.log_artifacts(local, folder)


def _metric_name(name: str) -> str:
    """Keep the characters that MLflow allows in a name on every platform, and that make no path."""
    return re.sub(r"[^\w\-]+", "_", name)[:_MAX_NAME]


def _marked(name: str, status: str) -> dict[str, str]:
    """Return the tags that show a status, in the run's name too."""
    plain = re.sub(r"^\[(superseded|withdrawn)\] ", "", name)
    return {STATUS_TAG: status, _NAME_TAG: plain if status == "current" else f"[{status}] {plain}"}


class Tracker:
    """One lake's runs.

    Attributes:
        shared: Whether other lakes may log to this store.
        deletes_files: Whether MLflow can delete artifacts. On Databricks it fails, or silently does nothing.
    """

    def __init__(
        self,
        client: MlflowClient,
        experiment: entities.Experiment,
        owner: Owner,
        *,
        shared: bool,
        deletes_files: bool,
    ) -> None:
        self.client, self.owner, self.shared, self.deletes_files = client, owner, shared, deletes_files
        self.experiment_id: str = experiment.experiment_id
        self.artifact_location: str = experiment.artifact_location

    def owns(self, tags: Mapping[str, str]) -> bool:
        """Tell whether this lake logged a run or model."""
        return KEY_TAG in tags and (not self.shared or self.owner.logged(tags))

    def runs(self) -> list[entities.Run]:
        """Fetch this lake's runs. A parent that names no lake goes with its children."""
        stored = list(pages(self.client.search_runs, self.experiment_id))
        parents = {run.data.tags.get(PARENT_TAG) for run in stored if self.owns(run.data.tags)}
        return [
            run
            for run in stored
            if self.owns(run.data.tags) or (run.info.run_id in parents and OWNER_TAG not in run.data.tags)
        ]

    def sync(
        self, parents: Sequence[Run], *, versions: Mapping[str, int], withdrawn: Collection[str]
    ) -> None:
        """Log these runs and their children, and mark the lake's other runs as superseded or withdrawn.

        Args:
            parents: The current runs.
            versions: The Delta version of each table read, logged with a new run.
            withdrawn: Keys of results that included a forgotten person. Until `evaluate` runs again, a
                current run may be among them.
        """

        def status_of(tags: Mapping[str, str], otherwise: str) -> str:
            tainted = any(key in withdrawn for key in tags.get(RESULTS_TAG, "").split(","))
            return "withdrawn" if tainted else otherwise

        read = {f"delta_version.{table}": str(version) for table, version in versions.items()}
        runs, logged = self.runs(), set()
        stored = {run.data.tags[KEY_TAG]: run for run in reversed(runs)}
        for parent in parents:
            parent_id = self._log(parent, stored.get(parent.key), read | _marked(parent.name, "current"), {})
            logged.add(parent_id)
            for child in parent.children:
                tags = {PARENT_TAG: parent_id} | _marked(child.name, status_of(child.tags, "current"))
                logged.add(self._log(child, stored.get(child.key), tags, read))
        for run in (run for run in runs if run.info.run_id not in logged):
            marks = _marked(run.info.run_name, status_of(run.data.tags, "superseded"))
            for name, value in marks.items() - run.data.tags.items():
                self.client.set_tag(run.info.run_id, name, value)

    def current_parents(self) -> dict[str, entities.Run]:
        """Fetch each current parent run, by the name of its experiment."""
        current = [run for run in self.runs() if run.data.tags.get(STATUS_TAG) == "current"]
        return {run.info.run_name: run for run in current if PARENT_TAG not in run.data.tags}

    def attach(self, folder: str, files: Mapping[str, bytes]) -> None:
        """Replace an artifact folder of each current parent run by these files, given by relative path."""
        tag, key = f"{_FILES_TAG}.{folder}", digest({name: data.hex() for name, data in files.items()})
        for run in self.current_parents().values():
            if run.data.tags.get(tag) != key:
                artifacts = self.files(run.info.artifact_uri)
                if self.deletes_files and artifacts.list_artifacts(folder):
                    artifacts.delete_artifacts(folder)
                _upload(artifacts, files, folder)
                self.client.set_tag(run.info.run_id, tag, key)

    def files(self, location: str) -> ArtifactRepository:
        """Open a folder of artifacts."""
        from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

        return get_artifact_repository(location, self.client.tracking_uri)

    def _log(
        self, run: Run, stored: entities.Run | None, more_tags: dict[str, str], more_params: dict[str, str]
    ) -> str:
        from mlflow.entities import Metric, Param, RunTag

        tags = run.tags | more_tags | {KEY_TAG: run.key, OWNER_TAG: self.owner.name}
        tags = described(tags, stored.data.tags if stored else {})
        stored = stored or self.client.create_run(self.experiment_id, tags=tags)
        run_id, held, now = str(stored.info.run_id), stored.data, int(time.time() * 1000)
        if run.artifacts and held.tags.get(_FILES_TAG) != (files := digest(run.artifacts)):
            _upload(
                self.files(stored.info.artifact_uri),
                {name: text.encode() for name, text in run.artifacts.items()},
            )
            tags[_FILES_TAG] = files
        # MLflow cannot delete a metric, such as the corrected score of a method that is no longer chosen.
        metrics = {name: math.nan for name, value in held.metrics.items() if not math.isnan(value)}
        metrics |= {_metric_name(name): value for name, value in run.metrics.items()}
        self.client.log_batch(
            run_id,
            [Metric(name, value, now, 0) for name, value in metrics.items() - held.metrics.items()],
            [Param(*each) for each in (run.params | more_params).items() if each[0] not in held.params],
            [RunTag(*each) for each in tags.items() - held.tags.items()],
        )
        if stored.info.status != "FINISHED":
            self.client.set_terminated(run_id)
        return run_id
