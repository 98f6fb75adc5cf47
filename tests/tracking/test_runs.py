"""The status of runs in a real MLflow store, as the lake changes."""

from collections import Counter

import pytest

from radlake.stages import track
from radlake.tracking.tracker import connect
from tests.report.lakes import Grid, write_lake

GRID = Grid(normalizations=("none",), bin_counts=(32,), experiments=("survival",), protocols=("nested",))


@pytest.mark.filterwarnings("ignore:::mlflow", "ignore:::sqlalchemy")
def test_no_run_stays_current_once_its_result_is_withdrawn_or_gone(tmp_path, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    context = write_lake(tmp_path, GRID)

    def statuses():
        track.run(context)
        with connect(context.study) as tracker:
            return Counter(run.data.tags["radlake.status"] for run in tracker.runs.values())

    cells = context.lake.rows("FROM experiment_cells WHERE role = 'cell'")
    assert statuses() == {"current": 3}
    context.publish("experiment_cells", [])
    assert statuses() == {"superseded": 3}

    context.publish("experiment_cells", cells)
    context.append("withdrawn_results", [{"result_key": cells[0]["result_key"]}])
    assert statuses() == {"current": 2, "withdrawn": 1}
    (baselines,) = tmp_path.rglob("baselines.csv")
    assert "clinical" not in baselines.read_text("utf-8")
