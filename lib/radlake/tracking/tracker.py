"""Brings a study's MLflow experiment into line with the lake. Every step can be repeated."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from radlake import storage
from radlake.errors import RadlakeError
from radlake.study.study import Study
from radlake.tracking import store
from radlake.tracking.runs import RESULTS_TAG, STATUS_TAG, Run

if TYPE_CHECKING:
    from mlflow import MlflowClient, entities

_KEY_TAG = "radlake.key"
_PARENT_TAG = "mlflow.parentRunId"
_MAX_NAME = 250


class TrackingFailure(RadlakeError):
    """The MLflow store could not be reached, or refused a write."""


@contextmanager
def connect(study: Study) -> Iterator[Tracker]:
    """Open the MLflow experiment named after a study, creating it if need be."""
    store.set_environment()
    from mlflow import MlflowClient
    from mlflow.exceptions import MlflowException
    from sqlalchemy.exc import SQLAlchemyError

    try:
        artifacts = store.artifact_root(study)
        client = MlflowClient(store.tracking_uri(study))
        if (experiment := client.get_experiment_by_name(study.name)) is None:
            experiment = client.get_experiment(client.create_experiment(study.name, artifacts))
        yield Tracker(client, experiment.experiment_id)
    except (MlflowException, SQLAlchemyError, OSError) as error:
        cause = store.without_credentials(str(error).partition("\n")[0])[:300]
        raise TrackingFailure(cause) from error


def _metric_name(name: str) -> str:
    """Keep the characters that MLflow allows in a name on every platform, and that make no path."""
    return re.sub(r"[^\w\-]+", "_", name)[:_MAX_NAME]


class Tracker:
    """The runs of one study.

    Attributes:
        runs: The stored runs, by key.
    """

    def __init__(self, client: MlflowClient, experiment_id: str) -> None:
        self.client, self.experiment_id = client, experiment_id
        self.runs = {run.data.tags[_KEY_TAG]: run for run in self._stored() if _KEY_TAG in run.data.tags}

    def sync(
        self, parents: Sequence[Run], *, versions: Mapping[str, int], withdrawn: Collection[str]
    ) -> None:
        """Log these runs and their children, and mark every other run as superseded or withdrawn.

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
        others = dict(self.runs)
        for parent in parents:
            parent_id = self._log(parent, read | {STATUS_TAG: "current"}, {})
            others.pop(parent.key, None)
            for child in parent.children:
                self._log(child, {_PARENT_TAG: parent_id, STATUS_TAG: status_of(child.tags, "current")}, read)
                others.pop(child.key, None)
        for run in others.values():
            status = status_of(run.data.tags, "superseded")
            if run.data.tags.get(STATUS_TAG) != status:
                self.client.set_tag(run.info.run_id, STATUS_TAG, status)

    def current_parents(self) -> dict[str, str]:
        """The run id of each current parent run, by the name of its experiment."""
        stored = [run for run in self._stored() if run.data.tags.get(STATUS_TAG) == "current"]
        return {run.info.run_name: run.info.run_id for run in stored if _PARENT_TAG not in run.data.tags}

    def attach(self, folder: str, files: Mapping[str, bytes]) -> None:
        """Replace an artifact folder of each current parent run by these files, given by relative path."""
        from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

        with TemporaryDirectory(prefix="radlake-") as local:
            for name, content in files.items():
                storage.write_bytes(f"{local}/{name}", content)
            for run_id in self.current_parents().values():
                uri = self.client.get_run(run_id).info.artifact_uri
                artifacts = get_artifact_repository(uri, self.client.tracking_uri)
                if artifacts.list_artifacts(folder):
                    artifacts.delete_artifacts(folder)
                artifacts.log_artifacts(local, folder)

    def _stored(self) -> Iterator[entities.Run]:
        page = self.client.search_runs([self.experiment_id])
        yield from page
        while page.token:
            page = self.client.search_runs([self.experiment_id], page_token=page.token)
            yield from page

    def _log(self, run: Run, more_tags: dict[str, str], more_params: dict[str, str]) -> str:
        from mlflow.entities import Metric, Param, RunTag

        tags = run.tags | more_tags | {_KEY_TAG: run.key}
        stored = self.runs.get(run.key) or self.client.create_run(
            self.experiment_id, tags=tags, run_name=run.name
        )
        run_id, now = str(stored.info.run_id), int(time.time() * 1000)
        # MLflow cannot delete a metric, such as the corrected score of a method that is no longer the best.
        metrics = {name: math.nan for name, value in stored.data.metrics.items() if not math.isnan(value)}
        metrics |= {_metric_name(name): value for name, value in run.metrics.items()}
        self.client.log_batch(
            run_id,
            [
                Metric(name, value, now, 0)
                for name, value in metrics.items()
                if stored.data.metrics.get(name) != value
            ],
            [
                Param(name, value)
                for name, value in (run.params | more_params).items()
                if name not in stored.data.params
            ],
            [RunTag(name, value) for name, value in tags.items() if stored.data.tags.get(name) != value],
        )
        for name, text in run.artifacts.items():
            self.client.log_text(run_id, text, name)
        if stored.info.status != "FINISHED":
            self.client.set_terminated(run_id)
        return run_id
