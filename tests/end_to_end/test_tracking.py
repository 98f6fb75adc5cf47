import socket

import pytest

from radlake import open_lake
from tests.end_to_end.small import copy_of, edit, logged, radlake


def test_each_method_is_a_child_with_its_score_and_delta_versions(small):
    client, [parent], children = logged(small)
    lake = open_lake(small)
    rows = lake.rows("SELECT normalization, harmonization, value FROM results WHERE metric = 'c_index'")
    scores = {
        (r.data.params["normalization"], r.data.params["harmonization"]): r.data.metrics["c_index"]
        for r in children
    }
    assert len(children) == 3 * 2
    assert scores == pytest.approx(
        {(row["normalization"], row["harmonization"]): row["value"] for row in rows}
    )
    for child in children:
        assert child.data.tags["mlflow.parentRunId"] == parent.info.run_id
        assert child.data.params["delta_version.vectors"] == str(lake.versions(["vectors"])["vectors"])
        assert "n_affected_centre" in child.data.metrics
    assert {"study.yaml", "ranking.csv"} <= {file.path for file in client.list_artifacts(parent.info.run_id)}


def test_an_unreachable_server_loses_nothing_and_later_runs_add_no_duplicates(small, tmp_path, monkeypatch):
    study = copy_of(small, tmp_path)
    edit(study, normalizations=["none", "zscore"])
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        edit(study, mlflow={"tracking_uri": f"http://user:SECRET@127.0.0.1:{closed.getsockname()[1]}"})
        said = radlake("run", study).err
    assert "the next run catches up" in said
    assert "SECRET" not in said

    edit(study, mlflow={})
    radlake("evaluate", study)
    _, [parent], children = logged(study)
    assert parent.info.artifact_uri.startswith(tmp_path.as_uri())
    assert sorted(run.data.tags["radlake.status"] for run in children) == ["current"] * 4 + ["superseded"] * 2
