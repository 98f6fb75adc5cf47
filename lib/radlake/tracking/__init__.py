"""Logging to MLflow. No other package imports it.

The MLflow experiment has the study's name. Each of the study's experiments is a parent run, with its answers,
the resolved study file, the result tables and the report. Each sequence × normalization × harmonization is a
child, and so is each protocol, cohort, phase and region when there are several. A study without experiments
logs its batch effects under the parent `batch-effects`. A child run holds:

- **Parameters.** `sequence`, `normalization`, `harmonization`, `protocol` and the rest of the cell;
  `delta_version.TABLE` for the tables read.
- **Metrics.** Scores and their intervals, averaged over discretizations; place and gain; batch effects per
  variable. One that no longer applies is NaN.
- **Tag `radlake.status`.** `current`; `superseded` once its inputs or settings have changed; `withdrawn` if
  it included a forgotten subject. The run's name says so too.
- **Tags `standing`, `new_centre`.** `recommended`, `tied` or `behind`; and whether the recommended model
  holds elsewhere.
- **Tag `radlake.lake`.** The lake that logged it.
- **Tag `radlake.result_keys`.** Its `result_key` values in the lake.

MLflow gets aggregates only, and its telemetry is off. A night whose results have not changed adds no run.
`radlake run` logs to the lake's own store in a second process, while it draws the report.

Things that go wrong are mended as follows:

- **The server cannot be reached.** The run says so, keeps everything in the lake, and catches up next time.
- **A current run or model is deleted.** The next run logs it again.
- **`mlflow.db` is corrupt.** It is kept as `mlflow.db.damaged`, and today's results are logged to a new one.
- **Lakes with one study name share a server.** Each keeps its own runs. A moved lake keeps its runs, and a
  copy starts its own if the original is still there to see. Give a copy on another machine another path, and
  delete its `mlflow-logged.json`.
"""
