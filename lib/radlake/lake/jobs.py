"""Runs and commits a plan batch by batch, and isolates any task that kills its worker.

A run may be killed at any point: the next one continues from the last commit, and ends with the rows of one
clean run. Work is committed in batches of about two minutes. The same holds after Ctrl-C or a full disk.

A region that would need more than `worker_memory_gb` (3 by default) is refused by name before it is
resampled. If a worker dies all the same, radlake halves the batch until the visit at fault runs alone,
refuses that visit, and carries on. Changing `worker_memory_gb` has such visits tried again.
"""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from radlake.errors import RadlakeError, WorkerLost
from radlake.lake import schemas, writer
from radlake.lake.reader import Lake
from radlake.lake.tasks import VECTOR_KEYS, Outputs, Receipt, Task, Work

FIRST_BATCH_PER_CORE = 128
BATCH_SECONDS = 120
"""Later batches are sized to take this long, which bounds the work that a killed run loses."""
MOST_TASKS = 2_000
MOST_VECTORS = 500_000
"""These two bound what the driver holds of one batch."""
MOST_LOST_IN_A_ROW = 5

KILLED_ITS_WORKER = (
    "the worker that took it died twice, most likely for lack of memory; give the workers more and raise "
    "worker_memory_gb, which has it tried again"
)


class Workers(Protocol):
    """What runs a batch; `radlake.lake.compute.Cluster`, or the `Driver`."""

    @property
    def cores(self) -> int: ...

    def run(self, batch: pa.Table, work: Work[Any], progress: Callable[[int], None]) -> list[Receipt]: ...


@dataclass(frozen=True)
class Driver:
    """Runs a batch in this process, for work that takes less time than starting Spark does."""

    lake: Lake
    cores: int = 1

    def run(self, batch: pa.Table, work: Work[Any], progress: Callable[[int], None]) -> list[Receipt]:
        """Run some rows of a plan as one worker would, holding all their vectors at once."""
        vectors = None
        if VECTOR_KEYS in batch.column_names:
            keys, columns = pc.list_flatten(batch[VECTOR_KEYS]), schemas.tables()["vectors"].schema.names
            vectors = self.lake.select("vectors", keys, columns).to_pandas()
        return work.store(work.outputs(batch.to_pylist(maps_as_pydicts="strict"), vectors))


@dataclass
class Job(Generic[Task]):
    """One pass over a plan.

    Attributes:
        inputs: Adds to a batch of the plan the columns that would be too large to hold for all of it.
        crashed: Gives the rows that stand for a task which kills its worker, given the reason to record.
        progress: Called now and then with the number of finished tasks.
    """

    workers: Workers
    lake: Lake
    work: Work[Task]
    inputs: Callable[[pa.Table], pa.Table]
    crashed: Callable[[Task, str], Outputs] | None
    progress: Callable[[int], None]
    _done: int = 0
    _lost_in_a_row: int = 0
    _returned: dict[str, list[pa.Table]] = field(default_factory=lambda: defaultdict(list))

    def run(self, plan: pa.Table) -> dict[str, pa.Table]:
        """Run every task, and return the rows of the tables that workers do not write."""
        size = FIRST_BATCH_PER_CORE * self.workers.cores
        while len(rest := plan.slice(self._done)):
            # A short remainder joins this batch: it would not repay a commit of its own.
            batch = _affordable(rest if len(rest) < 2 * size else rest.slice(0, size))
            began = time.monotonic()
            self._run_batch(self.inputs(batch))
            size = max(4 * self.workers.cores, int(len(batch) * BATCH_SECONDS / (time.monotonic() - began)))
        return {table: pa.concat_tables(pieces) for table, pieces in self._returned.items()}

    def _run_batch(self, batch: pa.Table, *, again: bool = False) -> None:
        """Run and commit a batch. If a worker dies, halve the batch until the task at fault runs alone."""
        try:
            receipts = self.workers.run(batch, self.work, lambda done: self.progress(self._done + done))
            self._lost_in_a_row = 0
        except WorkerLost:
            if len(batch) > 1 or not again:
                for half in filter(len, (batch.slice(0, len(batch) // 2), batch.slice(len(batch) // 2))):
                    self._run_batch(half, again=True)
                return
            receipts = self._refuse(batch)
        for table in self.work.folders:
            writer.commit(self.lake, table, add=[each.file for each in receipts if each.table == table])
        for each in receipts:
            if each.table not in self.work.folders:
                self._returned[each.table].append(pa.ipc.open_stream(each.rows).read_all())
        self._done += len(batch)

    def _refuse(self, single: pa.Table) -> list[Receipt]:
        self._lost_in_a_row += 1
        if self.crashed is None or self._lost_in_a_row > MOST_LOST_IN_A_ROW:
            raise RadlakeError(
                "Spark's Python workers keep dying, most likely for lack of memory. Give them more, or run "
                "fewer at once (spark.master: local[1]); --verbose shows Spark's own log."
            ) from None
        (row,) = single.to_pylist(maps_as_pydicts="strict")
        return self.work.store([self.crashed(self.work.task(row), KILLED_ITS_WORKER)])


def is_aggregation(plan: pa.Table) -> bool:
    """Tell whether a plan lists each task's vectors, or counts those that its `inputs` will list."""
    return not {VECTOR_KEYS, "n_vectors"}.isdisjoint(plan.column_names)


def _affordable(batch: pa.Table) -> pa.Table:
    batch = batch.slice(0, MOST_TASKS)
    if not is_aggregation(batch):
        return batch
    listed = VECTOR_KEYS in batch.column_names
    reads = np.cumsum((pc.list_value_length(batch[VECTOR_KEYS]) if listed else batch["n_vectors"]).to_numpy())
    return batch.slice(0, max(1, int(np.searchsorted(reads, MOST_VECTORS, "right"))))
