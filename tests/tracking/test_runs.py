"""Runs in a real MLflow store, as the lake changes and things go wrong."""

import shutil
import sqlite3
import sys
from collections import Counter
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pytest

from radlake.stages import report, track
from radlake.tracking.ledger import Ledger
from radlake.tracking.runs import Run
from radlake.tracking.store import runs_page
from radlake.tracking.tracker import connect
from tests.report.lakes import write_lake
from tests.tracking.conftest import GRID, at, held, said

pytestmark = pytest.mark.filterwarnings("ignore:::mlflow", "ignore:::sqlalchemy")


def statuses(context):
    track.run(context)
    return Counter(run.data.tags["radlake.status"] for run in held(context)[1])


def on_server(context, tmp_path):
    """Point a lake at a store that lies outside it, and that already has MLflow's tables."""
    if not (server := tmp_path / "server.db").exists():
        shutil.copy(tmp_path / "lake/mlflow.db", server)
    return at(context, context.lake.uri, mlflow={"tracking_uri": f"sqlite:///{server}"})


def test_no_run_stays_current_once_its_result_is_withdrawn_or_gone(logged):
    cells = logged.lake.rows("FROM experiment_cells WHERE role = 'cell'")
    logged.publish("experiment_cells", [])
    assert statuses(logged) == {"superseded": 3}
    assert all(run.info.run_name.startswith("[superseded] survival") for run in held(logged)[1])

    logged.publish("experiment_cells", cells)
    logged.append("withdrawn_results", [{"result_key": cells[0]["result_key"]}])
    assert statuses(logged) == {"current": 2, "withdrawn": 1}
    assert {run.info.run_name for run in held(logged)[1]} == {
        "survival",
        "[withdrawn] survival · T1wce tumour · none · none",
        "survival · T1wce tumour · none · combat",
    }


def test_a_quiet_night_leaves_the_store_alone_but_a_deleted_run_is_logged_again(logged, monkeypatch):
    client, runs, _ = held(logged)
    track.run(logged)
    with monkeypatch.context() as patch:
        patch.delattr(track, "connect")
        track.run(logged)
    client.delete_run(runs[0].info.run_id)
    assert statuses(logged) == {"current": 3}


def test_the_link_that_ui_prints_finds_the_current_runs(logged):
    (cell, _) = logged.lake.rows("FROM experiment_cells WHERE role = 'cell'")
    logged.append("withdrawn_results", [{"result_key": cell["result_key"]}])
    assert statuses(logged) == {"current": 2, "withdrawn": 1}
    ledger = Ledger.read(logged.lake.uri)
    page = urlsplit(urlsplit(runs_page("http://127.0.0.1:5000", ledger.experiment_id, ledger.owner)).fragment)
    query, experiment = dict(parse_qsl(page.query)), page.path.split("/")[2]
    assert len(held(logged)[0].search_runs([experiment], query["searchFilter"])) == 2
    assert query["workflowType"] == "machine_learning"


def test_deliveries_add_no_run_to_a_study_without_experiments(logged):
    context = at(logged, logged.lake.uri, experiments=[])
    before = statuses(context)
    rows = context.lake.rows("FROM batch_effects")
    context.publish("batch_effects", [row | {"n_scans": 40} for row in rows])
    assert statuses(context) == before
    current = [run.data for run in held(context)[1] if run.data.tags["radlake.status"] == "current"]
    assert {run.metrics.get("n_scans_centre") for run in current} == {40, None}


@pytest.mark.parametrize(("name", "damage"), [("mlflow-logged.json", b""), ("mlflow.db", b"junk" * 2000)])
def test_a_damaged_file_is_named_and_healed(logged, name, damage):
    Path(logged.lake.uri, name).write_bytes(damage)
    assert statuses(logged) == {"current": 3} and len(held(logged)[2]) == 1
    track.run(logged)
    assert said(logged).count(f"{name} is damaged") == 1


def test_lakes_of_one_name_keep_their_own_runs_and_models_on_one_server(logged, tmp_path):
    first = on_server(logged, tmp_path)
    with closing(sqlite3.connect(tmp_path / "server.db")) as store, store:  # As release 0.2.0 logged them.
        store.execute("DELETE FROM tags WHERE key = 'radlake.lake'")
        store.execute("DELETE FROM logged_model_tags WHERE tag_key = 'radlake.lake'")
    other = write_lake(tmp_path / "other", replace(GRID, sequences=("T2w",)))
    assert statuses(on_server(other, tmp_path)) == {"current": 6}
    assert statuses(first) == {"current": 6}

    shutil.copytree(first.lake.uri, tmp_path / "copy")
    copy = at(first, tmp_path / "copy")
    assert statuses(copy) == {"current": 9}
    shutil.move(tmp_path / "copy", tmp_path / "moved")
    moved = at(first, tmp_path / "moved")
    for table in ("experiment_cells", "current_fits"):
        moved.publish(table, [])
    assert statuses(moved) == {"current": 6, "superseded": 3}
    assert sorted(model.tags["radlake.status"] for model in held(first)[2]) == ["current", "superseded"]


def test_a_metric_that_a_run_no_longer_has_is_blanked_once(logged):
    with connect(logged.study) as tracker:
        for metrics in ({"place": 1, "corrected_value": 0.7}, {"place": 2}, {"place": 2}):
            tracker.sync([Run("k", "x", metrics=metrics)], versions={}, withdrawn=())
        run = tracker.current_parents()["x"]
    assert run.data.metrics == pytest.approx({"place": 2, "corrected_value": np.nan}, nan_ok=True)
    assert len(tracker.client.get_metric_history(run.info.run_id, "corrected_value")) == 2


def test_a_second_process_logs_the_results_while_the_report_is_drawn(logged, monkeypatch):
    Path(logged.lake.uri, "mlflow.db").write_bytes(b"junk" * 2000)
    logged.upcoming_modules = [track.__name__, report.__name__]
    with monkeypatch.context() as patch:
        patch.delitem(sys.modules, "mlflow", raising=False)
        patch.delattr(track, "connect")
        track.run(logged)
        assert track.is_due_apart(logged)
        logged.upcoming_modules = [report.__name__]
        report.run(logged)
        assert not track.is_due_apart(logged)
    assert said(logged).count("mlflow.db is damaged") == 1
    assert len(held(logged)[2]) == 1
