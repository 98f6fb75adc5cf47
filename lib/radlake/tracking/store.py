"""Where a study's runs are kept. Importing this module does not import MLflow."""

import os
import re
import shutil
import sqlite3
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import quote, urlencode

from radlake import storage
from radlake.errors import RadlakeError
from radlake.study.study import Study
from radlake.tracking.runs import OWNER_TAG, PARENT_TAG, STATUS_TAG

DATABASE = "mlflow.db"
ARTIFACTS = "mlflow-artifacts"
_ADDRESSES = {
    "experiments": "artifact_location",
    "runs": "artifact_uri",
    "logged_models": "artifact_location",
}

ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # An unreachable server should cost seconds: the next run catches up.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
}
"""Defaults for MLflow's own variables; what the user has set stands."""

SERVER_ENVIRONMENT = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
"""Browsing runs needs none of the server's background workers."""

_LOCK_WAIT_SECONDS = 5
_CENSUS = " UNION ALL ".join(
    f"SELECT count(*) FROM {table} WHERE lifecycle_stage = 'active'" for table in _ADDRESSES
)
_CURRENT_PARENTS = f"""
SELECT run_uuid FROM runs JOIN experiments e USING (experiment_id) JOIN tags USING (run_uuid)
WHERE e.name = ? AND runs.lifecycle_stage = 'active' AND key = '{STATUS_TAG}' AND value = 'current'
  AND run_uuid NOT IN (SELECT run_uuid FROM tags WHERE key = '{PARENT_TAG}')
"""


class TrackingFailure(RadlakeError):
    """The MLflow store could not be reached, or refused a write."""


def without_credentials(text: str) -> str:
    """Remove the user name and password from any address in a text."""
    return re.sub(r"://[^/\s]*@", "://", text)


def set_environment() -> None:
    """Give MLflow its defaults. Call this before importing it."""
    for name, value in ENVIRONMENT.items():
        os.environ.setdefault(name, value)


def chosen_uri(study: Study) -> str | None:
    """The store that the study file or MLFLOW_TRACKING_URI names."""
    return study.mlflow.tracking_uri or os.environ.get("MLFLOW_TRACKING_URI")


def on_databricks(study: Study) -> bool:
    """Tell whether the store is a Databricks workspace, from which MLflow cannot delete a file."""
    return (chosen_uri(study) or "").partition("://")[0] == "databricks"


def experiment_name(study: Study) -> str:
    """The study's name; on Databricks, a path in the workspace that ends in it."""
    if not on_databricks(study):
        return study.name
    if not (folder := study.mlflow.folder or "").startswith("/"):
        raise TrackingFailure(
            "Databricks keeps an experiment in a workspace folder; set mlflow.folder to one, such as "
            "/Users/NAME"
        )
    return f"{folder.rstrip('/')}/{study.name}"


def own_database(study: Study) -> Path | None:
    """The SQLite file in the lake's folder, unless another store is chosen or the lake is remote."""
    return None if chosen_uri(study) or storage.is_remote(study.lake) else Path(study.lake, DATABASE)


def tracking_uri(study: Study) -> str | None:
    """The store to log to; None for a lake on an object store when no server is named."""
    database = own_database(study)
    return f"sqlite:///{quote(str(database))}" if database else chosen_uri(study)


def census(database: Path, say: Callable[[str], None]) -> str | None:
    """Count what the lake's own store holds; None if there is none. A corrupt one is set aside.

    Raises:
        TrackingFailure: Another program has locked it.
    """
    if not database.exists():
        return None
    try:
        with closing(sqlite3.connect(database, timeout=_LOCK_WAIT_SECONDS)) as connection:
            if connection.execute("PRAGMA quick_check(1)").fetchone() == ("ok",):
                return str(connection.execute(_CENSUS).fetchall())
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorname == "SQLITE_ERROR":  # MLflow has not made its tables yet.
            return None
        if error.sqlite_errorname not in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
            raise TrackingFailure(f"{database}: {error}") from error
    aside = database.replace(database.with_name(f"{DATABASE}.damaged"))
    say(f"MLflow: {database} is damaged. It is kept as {aside.name}, and today's results are logged again.")
    return None


def attach(database: Path, experiment: str, folder: str, files: Mapping[str, bytes]) -> None:
    """Do what `Tracker.attach` does, in the lake's own store. Its artifacts are plain files beside it."""
    with closing(sqlite3.connect(database, timeout=_LOCK_WAIT_SECONDS)) as connection:
        parents = connection.execute(_CURRENT_PARENTS, [experiment]).fetchall()
    for (run_id,) in parents:
        target = database.with_name(ARTIFACTS) / run_id / "artifacts" / folder
        if target.exists():
            shutil.rmtree(target)
        for name, content in files.items():
            storage.write_bytes(str(target / name), content)


def runs_page(address: str, experiment_id: str | None, owner: str | None = None) -> str:
    """Link to a study's current runs in MLflow's UI; with an `owner`, to those of one lake."""
    if experiment_id is None:
        return address
    tags = {STATUS_TAG: "current"} | ({OWNER_TAG: owner} if owner else {})
    wanted = " and ".join(f"tags.`{name}` = '{value}'" for name, value in tags.items())
    query = urlencode({"searchFilter": wanted, "workflowType": "machine_learning"}, quote_via=quote)
    return f"{address.rstrip('/')}/#/experiments/{experiment_id}/runs?{query}"


def artifact_root(study: Study) -> str | None:
    """The folder for the artifacts of the lake's own store; None for another store, which has its own.

    MLflow records absolute addresses, so those of a lake that was moved or copied are corrected first.
    """
    database = own_database(study)
    if database is None:
        return None
    root = database.with_name(ARTIFACTS).as_uri()
    if database.exists():
        with closing(sqlite3.connect(database)) as connection, suppress(sqlite3.OperationalError), connection:
            query = "SELECT artifact_location FROM experiments WHERE name = ? AND artifact_location <> ?"
            for (old,) in connection.execute(query, [study.name, root]).fetchall():
                for table, column in _ADDRESSES.items():
                    connection.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", [old, root])
    return root
