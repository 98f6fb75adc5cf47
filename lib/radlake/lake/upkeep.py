"""Rewrites tables in place: deleting rows, compacting files and dropping history."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
from delta.tables import DeltaTable
from pyspark.sql import SparkSession

from radlake.lake.reader import Lake
from radlake.lake.session import spark_path

SMALL_FILE_BYTES = 16 << 20
_SETTINGS = {
    # Spark's usual 4,096 rows at a time would exhaust the JVM on voxels.
    "spark.sql.parquet.columnarReaderBatchSize": "4",
    "spark.databricks.delta.optimize.minFileSize": str(SMALL_FILE_BYTES),
    "spark.databricks.delta.optimize.maxFileSize": str(8 * SMALL_FILE_BYTES),
    "spark.databricks.delta.optimize.maxThreads": "2",
}


@contextmanager
def rewriting(spark: SparkSession, lake: Lake, table: str) -> Iterator[DeltaTable]:
    """Open a table in a copy of the session, so that the user's own settings stay as they are."""
    session = spark.newSession()
    for key, value in _SETTINGS.items():
        session.conf.set(key, value)
    try:
        yield DeltaTable.forPath(session, spark_path(lake.location(table)))
    finally:
        spark._jvm.SparkSession.setActiveSession(spark._jsparkSession)  # type: ignore[union-attr]


def delete_keys(spark: SparkSession, lake: Lake, name: str, keys: pa.Table) -> None:
    """Delete the rows that match a one-column table, without its values entering the commit."""
    [column] = keys.column_names
    with rewriting(spark, lake, name) as table:
        unwanted = table.toDF().sparkSession.createDataFrame(keys).hint("broadcast").alias("unwanted")
        table.alias("held").merge(
            unwanted, f"held.{column} = unwanted.{column}"
        ).whenMatchedDelete().execute()


def count_small_files(lake: Lake, table: str) -> int:
    """Count the files that compaction would merge."""
    delta = lake.delta(table)
    sizes = [] if delta is None else pa.table(delta.get_add_actions())["size_bytes"].to_pylist()
    return sum(size < SMALL_FILE_BYTES for size in sizes)


def vacuum(lake: Lake, table: str, *, keep_hours: int) -> int:
    """Remove files that left the table longer ago than this, and killed runs' files; return their number."""
    delta = lake.delta(table)
    if delta is None:
        return 0
    return len(delta.vacuum(keep_hours, dry_run=False, enforce_retention_duration=False, full=True))
