"""Runs one batch of a plan on Spark, as a pandas UDF over the plan's columns."""

from __future__ import annotations

import gc
import inspect
import json
import re
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, is_dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyspark
from py4j.protocol import Py4JJavaError
from pyspark import Accumulator, cloudpickle
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import DataFrame, SparkSession, functions
from pyspark.sql.pandas.types import from_arrow_schema

from radlake import registry
from radlake.errors import DamageError, RadlakeError, WorkerLost
from radlake.lake import schemas
from radlake.lake.partitions import partition_labels
from radlake.lake.reader import Lake
from radlake.lake.session import is_local, spark_path
from radlake.lake.tasks import RECEIPT_COLUMNS, VECTOR_KEYS, Receipt, Work

SHARES_PER_CORE = 4
VECTORS_PER_SHARE = 20_000
"""What a worker holds at once, unless a single task reads more."""

_MESSAGE = re.compile(r'RuntimeError: radlake says (".*")')
_UNREADABLE = re.compile(r"(?:error while reading file|read footer for file:) (\S+\.parquet)")
_UNSEEN = re.compile(r"\[PATH_NOT_FOUND\] Path does not exist: (.*?/vectors)")
_NO_DELTA = re.compile(r"DATA_SOURCE_NOT_FOUND|DELTA_CONFIGURE_SPARK_SESSION")
_LOST = re.compile(r"Python worker exited unexpectedly|ExecutorLostFailure|\bMemoryError\b")
_GLOB = re.compile(r"[][{}*?\\]")
"""What Hadoop takes for a pattern in a path, unless it is escaped."""
_SHARE = "_share"


@dataclass(frozen=True)
class Cluster:
    """A Spark session at work on a lake."""

    spark: SparkSession
    lake: Lake

    @property
    def _is_remote(self) -> bool:
        """Whether this is a Spark Connect session, which has no `SparkContext`."""
        return not isinstance(self.spark, SparkSession)

    @property
    def cores(self) -> int:
        """How many tasks run at once."""
        return self._remote_cores if self._is_remote else self.spark.sparkContext.defaultParallelism

    @cached_property
    def _remote_cores(self) -> int:
        """Count the partitions of a range, which has one for each core."""
        return self.spark.range(1 << 16).select(functions.spark_partition_id()).distinct().count()

    def run(self, batch: pa.Table, work: Work[Any], progress: Callable[[int], None]) -> list[Receipt]:
        """Run some rows of a plan, now and then calling `progress` with the number that are done.

        Raises:
            WorkerLost: If a worker died, or ran out of memory.
        """
        # Spark Connect has no accumulators, so there the progress bar moves a batch at a time.
        done = None if self._is_remote else self.spark.sparkContext.accumulator(0)
        run_share = _share_runner(work, done)
        job = self._aggregation if VECTOR_KEYS in batch.column_names else self._map
        with _watching(lambda: progress(done.value if done else 0)), _plain_errors():
            return [Receipt._make(row) for row in job(batch, run_share).collect()]

    def _map(self, batch: pa.Table, run_share: Callable[..., pd.DataFrame]) -> DataFrame:
        def udf(frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
            # All the tasks are read first, so that the JVM is not kept waiting while they run.
            yield run_share([row for frame in frames for row in _rows(frame)])

        count = min(len(batch), SHARES_PER_CORE * self.cores)
        shares = partition_labels(np.arange(len(batch)) % count, count)
        return self._plan(batch, shares).repartition(count, _SHARE).mapInPandas(udf, RECEIPT_COLUMNS)

    def _aggregation(self, batch: pa.Table, run_share: Callable[..., pd.DataFrame]) -> DataFrame:
        def udf(tasks: pd.DataFrame, vectors: pd.DataFrame) -> pd.DataFrame:
            return run_share(_rows(tasks), vectors.drop(columns=_SHARE))

        # Neighbouring tasks often read the same vectors, which their share then receives once.
        count = min(len(batch), SHARES_PER_CORE * self.cores)
        reads = np.cumsum(pc.list_value_length(batch[VECTOR_KEYS]).to_numpy())
        breaks = np.diff(np.arange(len(batch)) * count // len(batch)) | np.diff(reads // VECTORS_PER_SHARE)
        shares = partition_labels(np.concatenate([[0], np.cumsum(breaks > 0)]), count)
        keys = batch[VECTOR_KEYS].combine_chunks()
        pairs = {
            "key": keys.flatten().cast(pa.string()),
            _SHARE: shares[pc.list_parent_indices(keys)],
        }
        members = pa.table(pairs).group_by(list(pairs)).aggregate([])
        rows = self._vectors(members["key"]).join(functions.broadcast(self._frame(members)), "key")
        tasks, vectors = (
            each.repartition(count, _SHARE).groupBy(_SHARE) for each in (self._plan(batch, shares), rows)
        )
        return tasks.cogroup(vectors).applyInPandas(udf, RECEIPT_COLUMNS)

    def _plan(self, batch: pa.Table, shares: np.ndarray) -> DataFrame:
        return self._frame(batch.append_column(_SHARE, pa.array(shares)))

    def _frame(self, table: pa.Table) -> DataFrame:
        # Spark 3.5 takes no Arrow table, and Spark Connect no empty one.
        if len(table) and not pyspark.__version__.startswith("3."):
            return self.spark.createDataFrame(table)
        rows = table.to_pylist(maps_as_pydicts="strict")
        return self.spark.createDataFrame(rows, from_arrow_schema(table.schema))

    def _vectors(self, keys: pa.ChunkedArray) -> DataFrame:
        """Read the files of `vectors` that hold these keys. It has no statistics by which to skip any."""
        with suppress(AnalysisException):  # A managed service may allow no such setting.
            self.spark.conf.set("parquet.page.verify-checksum.enabled", "true")
        folder, files = spark_path(self.lake.location("vectors")), self.lake.files_with("vectors", keys)
        if self._is_remote or not is_local(self.spark.sparkContext.getConf()):
            table = self.spark.read.format("delta").load(folder)
            return table.where(functions.col("_metadata.file_name").isin(files))
        # Spark would take seconds to read the log that the driver has just read.
        reader = self.spark.read.schema(from_arrow_schema(schemas.tables()["vectors"].schema))
        return reader.parquet(*(_GLOB.sub(r"\\\g<0>", f"{folder}/{name}") for name in files))


def _rows(frame: pd.DataFrame) -> list[dict[Any, Any]]:
    return list(frame.astype(object).where(frame.notna(), None).to_dict("records"))


def _share_runner(work: Work[Any], done: Accumulator[int] | None) -> Callable[..., pd.DataFrame]:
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
            if done:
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
    except (PySparkException, Py4JJavaError) as error:
        if said := _MESSAGE.search(str(error)):
            raise RadlakeError(json.loads(said[1])) from None
        if unreadable := _UNREADABLE.search(str(error)):
            raise DamageError(f"{unreadable[1]} cannot be read") from None
        if _LOST.search(str(error)):
            raise WorkerLost from None
        if unseen := _UNSEEN.search(str(error)):
            raise RadlakeError(
                f"Spark cannot see {unseen[1]}. Every Spark node needs the lake at that path, or a sign-in "
                "to its store."
            ) from None
        if _NO_DELTA.search(str(error)):
            raise RadlakeError(
                "This Spark session has no Delta Lake. Start it, or the Spark Connect server, with the jars "
                "that `radlake jars` lists and with Delta's extension and catalogue."
            ) from None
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
