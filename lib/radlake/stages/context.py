"""What a stage works with: the study, the lake, Spark on demand, and the user's terminal."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING

import pyarrow as pa
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from radlake.keys import digest
from radlake.lake import writer
from radlake.lake.jobs import Driver, Job, Workers, is_aggregation
from radlake.lake.reader import Lake, Values
from radlake.lake.record import Record
from radlake.lake.tasks import Outputs, Task, Work
from radlake.lake.writer import Rows

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from radlake.study.study import Study


class Context:
    """One run's access to a lake. Whoever makes it holds the writer's lock.

    Attributes:
        newly_refused: Rows of `deliveries` that this run refused and no earlier run had.
        tasks_run: How many tasks this run has computed.
        before_commit: Called ahead of every change to a table.
        upcoming_modules: This stage's modules, then later stages'; imported while Spark starts.
    """

    def __init__(self, study: Study, *, console: Console | None = None) -> None:
        self.study = study
        self.lake = Lake(study.lake)
        self.console = console or Console(stderr=True)
        self.newly_refused: list[dict[str, str]] = []
        self.tasks_run = 0
        self.before_commit: Callable[[], None] = lambda: None
        self.upcoming_modules: Sequence[str] = ()

    @cached_property
    def record(self) -> Record:
        """The lake's note of its study and of what is up to date."""
        return Record.read(self.study)

    @cached_property
    def spark(self) -> SparkSession:
        """The Spark session, started by the first task that needs it."""
        from radlake.lake.session import get_session

        preload = ["radlake.lake.compute", *self.upcoming_modules[:1]]
        with self.console.status("Starting Spark"), ThreadPoolExecutor(1) as meanwhile:
            for module in self.upcoming_modules:
                meanwhile.submit(import_module, module)
            return get_session(self.study.spark, lake=self.lake.uri, preload=preload)

    @cached_property
    def workers(self) -> Workers:
        """What runs the tasks."""
        from radlake.lake.compute import Cluster

        return Cluster(self.spark, self.lake)

    def say(self, text: str) -> None:
        """Tell the user something."""
        self.console.print(text, markup=False, highlight=False, emoji=False, soft_wrap=True)

    def map(
        self,
        plan: pa.Table,
        task_type: type[Task],
        work: Callable[..., Outputs],
        *,
        into: Sequence[str],
        label: str,
        inputs: Callable[[pa.Table], pa.Table] = lambda batch: batch,
        crashed: Callable[[Task, str], Outputs] | None = None,
        quick: bool = False,
    ) -> dict[str, pa.Table]:
        """Run a pandas UDF over a plan, and append the rows that it yields, a batch of tasks at a time.

        Args:
            plan: One row per task. With a column `vector_keys` the job is a grouped aggregation, and `work`
                also receives those rows of `vectors`, as a DataFrame sorted by key. If `inputs` adds that
                column, the plan counts its keys under `n_vectors`.
            task_type: The dataclass that a row becomes.
            work: Takes a task, and yields typed rows or blocks of rows.
            into: The tables that it adds to, in the order of their commits. The table whose rows show that
                a task is done goes last.
            label: What the progress bar calls the job.
            inputs: Adds to a batch of the plan the columns that would be too large to hold for all of it.
            crashed: Gives the rows that stand for a task which kills its worker, given the reason.
            quick: The whole plan takes less time than starting Spark, so the driver runs it.

        Returns:
            The rows that it yielded for any other table, by table.
        """
        if not len(plan):
            return {}
        workers = Driver(self.lake) if quick else self.workers
        self.before_commit()
        for table in [*into, *(["vectors"] if is_aggregation(plan) else [])]:
            writer.create(self.lake, table)
        what = Work(task_type, work, {table: self.lake.location(table) for table in into})
        with self._progress(label, len(plan)) as progress:
            returned = Job(workers, self.lake, what, inputs, crashed, progress).run(plan)
        self.tasks_run += len(plan)
        if "volumes" in into:
            self.publish("volume_addresses", self.lake.address_rows())
        return returned

    def append(self, table: str, rows: Rows) -> None:
        """Add rows that the driver holds."""
        if data := writer.arrow_of(table, rows):
            self.before_commit()
            writer.store(self.lake, table, [data])

    def publish(self, table: str, rows: Rows, stage: str | None = None, people: Values | None = None) -> None:
        """Replace a table's rows with these, writing only what differs, in at most one commit.

        With `stage` or `people`, only the rows of that stage or of those people are replaced.
        """
        wanted = writer.arrow_of(table, rows, stage)
        fresh, stale = writer.changes(self.lake, table, wanted, stage=stage, people=people)
        if len(fresh) or stale:
            self.before_commit()
            writer.replace(self.lake, table, fresh, stale)

    def publish_fits(self, table: str, keys: Mapping[str, str], stage: str) -> None:
        """Record which fit a stage uses in each slot, in the table `current_fits` or `frozen_fits`."""
        self.publish(table, pa.table({"slot": list(keys), "key": list(keys.values())}), stage)

    def account(self, stage: str, rows: Rows, people: Values | None = None) -> None:
        """Replace a stage's rows of `deliveries`, and add the refusals that are new to `newly_refused`."""
        wanted = writer.arrow_of("deliveries", rows, stage)
        refused = "SELECT centre, item, reason FROM {} WHERE stage = $stage AND status = 'refused'"
        query = f"{refused.format('wanted')} EXCEPT {refused.format('deliveries')} ORDER BY ALL"
        self.newly_refused += self.lake.arrow(query, {"stage": stage}, wanted=wanted).to_pylist()
        self.publish("deliveries", wanted, stage, people)

    def feature_names(self, names: Sequence[str]) -> str:
        """Store an ordered list of feature names if it is new, and return its key."""
        key = digest("names", list(names))
        if self.lake.missing("feature_names", [key], column="names_key"):
            columns = {
                "names_key": [key] * len(names),
                "position": range(1, len(names) + 1),
                "feature": names,
            }
            self.append("feature_names", pa.table(columns))
        return key

    def frozen(self, stage: str) -> dict[str, str]:
        """The key of the fit that is pinned to each of a stage's slots."""
        rows = self.lake.rows("SELECT slot, key FROM frozen_fits WHERE stage = ?", [stage])
        return {row["slot"]: row["key"] for row in rows}

    @contextmanager
    def _progress(self, label: str, total: int) -> Iterator[Callable[[int], None]]:
        title = TextColumn("{task.description:<28}", markup=False)
        columns = title, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(elapsed_when_finished=True)
        with Progress(*columns, console=self.console, speed_estimate_period=3600) as bar:
            line = bar.add_task(label, total=total)
            yield lambda done: bar.update(line, completed=min(done, total - 1))
            bar.update(line, completed=total)
