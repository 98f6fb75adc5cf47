"""Runs one batch of a plan on Spark, as a pandas UDF over the plan's columns."""

from __future__ import annotations

import gc
import inspect
import json
import re
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, is_dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from py4j.protocol import Py4JJavaError
from pyspark import Accumulator, cloudpickle
from pyspark.errors import PythonException
from pyspark.sql import DataFrame, SparkSession, functions

from radlake import registry
from radlake.errors import DamageError, RadlakeError, WorkerLost
from radlake.lake.reader import Lake
from radlake.lake.session import spark_path
from radlake.lake.tasks import RECEIPT_COLUMNS, VECTOR_KEYS, Receipt, Work

SHARES_PER_CORE = 4
VECTORS_PER_SHARE = 20_000
"""What a worker holds at once, unless a single task reads more."""

_MESSAGE = re.compile(r'RuntimeError: radlake says (".*")')
_UNREADABLE = re.compile(r"FAILED_READ_FILE.*?reading file (\S+\.parquet)")
_LOST = re.compile(r"Python worker exited unexpectedly|ExecutorLostFailure|\bMemoryError\b")
_SHARE, _TASK = "_share", "_task"


@dataclass(frozen=True)
class Cluster:
    """A Spark session at work on a lake."""

    spark: SparkSession
    lake: Lake

    @property
    def cores(self) -> int:
        """How many tasks run at once."""
        return self.spark.sparkContext.defaultParallelism

    def run(self, batch: pa.Table, work: Work[Any], progress: Callable[[int], None]) -> list[Receipt]:
        """Run some rows of a plan, now and then calling `progress` with the number that are done.

        Raises:
            WorkerLost: If a worker died, or ran out of memory.
        """
        done = self.spark.sparkContext.accumulator(0)
        run_share = _share_runner(work, done)
        job = self._aggregation if VECTOR_KEYS in batch.column_names else self._map
        with _watching(lambda: progress(done.value)), _plain_errors():
            return [Receipt._make(row) for row in job(batch, run_share).collect()]

    def _map(self, batch: pa.Table, run_share: Callable[..., pd.DataFrame]) -> DataFrame:
        def udf(frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
            # All the tasks are read first, so that the JVM is not kept waiting while they run.
            tables = [frame.astype(object).where(frame.notna(), None) for frame in frames]
            yield run_share([row for table in tables for row in table.to_dict("records")])

        count = min(len(batch), SHARES_PER_CORE * self.cores)
        return self._spread(self._frame(batch, np.arange(len(batch)) % count), count).mapInPandas(
            udf, RECEIPT_COLUMNS
        )

    def _aggregation(self, batch: pa.Table, run_share: Callable[..., pd.DataFrame]) -> DataFrame:
        def udf(frame: pd.DataFrame) -> pd.DataFrame:
            return run_share(frame.pop(_TASK).dropna(), frame.drop(columns=_SHARE).dropna(subset="key"))

        # Neighbouring tasks often read the same vectors, which their share then receives once.
        count = min(len(batch), SHARES_PER_CORE * self.cores)
        reads = np.cumsum(pc.list_value_length(batch[VECTOR_KEYS]).to_numpy())
        breaks = np.diff(np.arange(len(batch)) * count // len(batch)) | np.diff(reads // VECTORS_PER_SHARE)
        shares = np.concatenate([[0], np.cumsum(breaks > 0)])
        keys = batch[VECTOR_KEYS].combine_chunks()
        pairs = {
            "key": keys.flatten().cast(pa.string()),
            _SHARE: shares[pc.list_parent_indices(keys)].astype(np.int32),
        }
        members = pa.table(pairs).group_by(list(pairs)).aggregate([])
        tasks = self._frame(batch, shares).select(_SHARE, functions.struct(*batch.column_names).alias(_TASK))
        rows = self._vectors(members["key"]).join(
            functions.broadcast(self.spark.createDataFrame(members)), "key"
        )
        grouped = self._spread(rows.unionByName(tasks, allowMissingColumns=True), count).groupBy(_SHARE)
        return grouped.applyInPandas(udf, RECEIPT_COLUMNS)

    def _frame(self, batch: pa.Table, shares: np.ndarray) -> DataFrame:
        return self.spark.createDataFrame(batch.append_column(_SHARE, pa.array(shares, pa.int32())))

    def _spread(self, rows: DataFrame, partitions: int) -> DataFrame:
        return rows.repartitionById(partitions, _SHARE)

    def _vectors(self, keys: pa.ChunkedArray) -> DataFrame:
        """Read the Delta table's files that hold these keys. It has no statistics by which to skip any."""
        self.spark.conf.set("parquet.page.verify-checksum.enabled", "true")
        table = self.spark.read.format("delta").load(spark_path(self.lake.location("vectors")))
        return table.where(functions.col("_metadata.file_name").isin(self.lake.files_with("vectors", keys)))


def _share_runner(work: Work[Any], done: Accumulator[int]) -> Callable[..., pd.DataFrame]:
    """Return the body of the UDF. Users' own methods travel with it, as a worker may lack their modules."""
    files = dict(registry.FILES)
    methods = [own.method for own in registry.LOADED.values()]
    # A method may be one of radlake's own classes, holding the user's functions.
    held = [part for each in methods if is_dataclass(type(each)) for part in vars(each).values()]
    for module in filter(None, map(inspect.getmodule, [*methods, *filter(inspect.isfunction, held)])):
        if module.__name__ not in files and not module.__name__.startswith("radlake."):
            cloudpickle.register_pickle_by_value(module)
    packed = cloudpickle.dumps((work, registry.LOADED))

    def counted(rows: Iterable[Mapping[str, Any]]) -> Iterator[Mapping[str, Any]]:
        for row in rows:
            yield row
            done.add(1)

    def run_share(rows: Iterable[Mapping[str, Any]], vectors: pd.DataFrame | None = None) -> pd.DataFrame:
        for file, source in files.values():
            registry.run_source(file, source)
        work, own_methods = cloudpickle.loads(packed)
        registry.RECEIVED.clear()
        registry.RECEIVED.update(own_methods)
        try:
            receipts = work.store(work.outputs(counted(rows), vectors))
        except RadlakeError as error:
            raise RuntimeError("radlake says " + json.dumps(str(error))) from None
        _freeze_heap(len(sys.modules))
        return pd.DataFrame(receipts, columns=Receipt._fields)

    return run_share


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
        if unreadable := _UNREADABLE.search(str(error)):
            raise DamageError(f"{unreadable[1]} cannot be read") from None
        if _LOST.search(str(error)):
            raise WorkerLost from None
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
