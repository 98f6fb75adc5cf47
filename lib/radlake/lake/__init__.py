"""The Delta tables: their schemas, how they are written and read, and how Spark computes their rows.

| Path in the lake | Content |
|---|---|
| `tables/NAME/` | One Delta table each, created when first written |
| `study.json` | The study's name, the settings each stage last ran with, and the last run |
| `copy/` | A second copy of `study.json`, the frozen fits and the list of forgotten people |
| `mlflow.db`, `mlflow-artifacts/`, `mlflow-logged.json` | The default MLflow store, and what has reached it |
| `report/` | The report, its figures and the mask overlays |
| `writer.lock` | The writer's lock |

A study's folder can be moved or copied with its lake.
"""
