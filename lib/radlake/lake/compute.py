"""Runs a stage's work on Spark as pandas UDFs, and commits the rows it yields to a Delta table."""

from __future__ import annotations

import gc
import json
import pickle
import re
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import pandas as pd
import pyarrow as pa
from py4j.protocol import Py4JJavaError
from pyspark import cloudpickle
from pyspark.errors import PythonException
from pyspark.sql import DataFrame, SparkSession, functions
from pyspark.sql.pandas.types import from_arrow_schema

from radlake.errors import RadlakeError
from radlake.lake import parts, schemas, writer
from radlake.lake.reader import Lake
from radlake.lake.session import spark_path
from radlake.lake.tasks import Group
from radlake.lake.writer import Row

FIRST_BATCH_PER_CORE = 64
BATCH_SECONDS = 120
"""Later batches are sized to take this long, which bounds the work that a killed run loses."""
PARTITIONS_PER_CORE = 6

_MESSAGE = re.compile(r'RuntimeError: radlake says (".*")')
_GLOB = re.compile(r"[][{}*?\\]")


@dataclass(frozen=True)
class Job:
    """One pass over tasks that fills one table.

    Attributes:
        report: Called now and then with the number of finished tasks.
    """

    spark: SparkSession
    lake: Lake
    table: str
    report: Callable[[int], None]

    def map(self, tasks: Sequence[Any], work: Callable[[Any], Iterable[Row]]) -> None:
        """Run `work` on each task through `mapInPandas`."""
        table, folder = self.table, self.lake.location(self.table)
        done = self.spark.sparkContext.accumulator(0)

        def pieces(frames: Iterable[pd.DataFrame]) -> Iterator[pa.Table]:
            for share in [share for frame in frames for share in frame["tasks"]]:
                for task in pickle.loads(share):
                    yield writer.arrow_of(table, work(task))
                    done.add(1)

        def udf(frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
            with _on_worker():
                yield pd.DataFrame(parts.write(folder, table, pieces(frames)), columns=parts.Part._fields)

        def commit(batch: Sequence[Any], partitions: int) -> None:
            shares = [cloudpickle.dumps(list(batch[share::partitions])) for share in range(partitions)]
            numbered = pa.table({"share": pa.array(range(partitions), pa.int32()), "tasks": shares})
            spread = self.spark.createDataFrame(numbered).repartitionById(partitions, "share")
            written = spread.mapInPandas(udf, parts.PART_COLUMNS).collect()
            parts.commit(self.lake, table, map(parts.Part._make, written))

        self._commit_in_batches(tasks, commit, lambda: done.value)

    def aggregate(
        self, groups: Sequence[Group[Any]], work: Callable[[Any, pd.DataFrame], Iterable[Row]], source: str
    ) -> None:
        """Run `work` on each group's rows of `source` through `groupBy().applyInPandas`."""
        table, done = self.table, self.spark.sparkContext.accumulator(0)
        rows = self._read(source, {key for group in groups for key in group.keys})
        struct = from_arrow_schema(schemas.tables()[table].schema)

        def commit(batch: Sequence[Group[Any]], partitions: int) -> None:
            tasks = [cloudpickle.dumps(group.task) for group in batch]

            def udf(frame: pd.DataFrame) -> pd.DataFrame:
                task = pickle.loads(tasks[frame.pop("_group").iloc[0]])
                members = frame.dropna(subset="key").drop_duplicates("key")
                done.add(1)
                with _on_worker():
                    return writer.frame_of(table, work(task, members.sort_values("key", ignore_index=True)))

            members = rows.join(functions.broadcast(self._members(batch)), "key")
            # One empty row for each group, so that a group without members still runs.
            every_group = self.spark.range(0, len(batch), 1, 1).selectExpr("int(id) AS _group")
            grouped = members.unionByName(every_group, allowMissingColumns=True)
            spread = grouped.repartitionById(partitions, "_group")
            computed = spread.groupBy("_group").applyInPandas(udf, struct)
            computed.write.format("delta").mode("append").save(spark_path(self.lake.location(table)))

        self._commit_in_batches(groups, commit, lambda: done.value)

    def _read(self, table: str, keys: set[str]) -> DataFrame:
        """Read only the files with these keys: a table has no statistics by which Delta could skip any."""
        struct = from_arrow_schema(schemas.tables()[table].schema)
        files = [_GLOB.sub(r"\\\g<0>", spark_path(file)) for file in self.lake.files_with(table, keys)]
        return self.spark.read.schema(struct).parquet(*files)

    def _members(self, groups: Sequence[Group[Any]]) -> DataFrame:
        keys = pa.array([list(set(group.keys)) for group in groups], pa.list_(pa.string()))
        lists = pa.table({"_group": pa.array(range(len(groups)), pa.int32()), "keys": keys})
        return self.spark.createDataFrame(lists).select("_group", functions.explode("keys").alias("key"))

    def _commit_in_batches(
        self, tasks: Sequence[Any], commit: Callable[[Sequence[Any], int], None], done: Callable[[], int]
    ) -> None:
        writer.create(self.lake, self.table)
        cores = self.spark.sparkContext.defaultParallelism
        start, size = 0, FIRST_BATCH_PER_CORE * cores
        with _watching(lambda: self.report(done())), _plain_errors():
            while start < len(tasks):
                # A short remainder joins this batch: it would not repay a commit of its own.
                batch = tasks[start:] if len(tasks) - start < 2 * size else tasks[start : start + size]
                began = time.monotonic()
                commit(batch, min(len(batch), PARTITIONS_PER_CORE * cores))
                start += len(batch)
                size = max(4 * cores, int(len(batch) * BATCH_SECONDS / (time.monotonic() - began)))
                cores = self.spark.sparkContext.defaultParallelism


@contextmanager
def _on_worker() -> Iterator[None]:
    """Mark radlake's own errors so that the driver can quote them."""
    try:
        yield
    except RadlakeError as error:
        raise RuntimeError("radlake says " + json.dumps(str(error))) from None
    _freeze_heap(len(sys.modules))


@cache
def _freeze_heap(n_modules: int) -> None:
    """Spark collects garbage after every partition; keep what the imports so far created out of that."""
    gc.collect()
    gc.freeze()


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except (PythonException, Py4JJavaError) as error:
        if said := _MESSAGE.search(str(error)):
            raise RadlakeError(json.loads(said[1])) from None
        raise


@contextmanager
def _watching(look: Callable[[], None]) -> Iterator[None]:
    stop = threading.Event()

    def watch() -> None:
        while not stop.wait(0.25):
            look()

    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
