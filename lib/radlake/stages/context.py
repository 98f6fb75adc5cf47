"""What a stage works with: the study, the lake, Spark on demand, and the user's terminal."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING

import pandas as pd
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from radlake import storage
from radlake.keys import digest
from radlake.lake import writer
from radlake.lake.reader import Lake
from radlake.lake.tasks import Group, Task
from radlake.lake.writer import Row, Rows

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from radlake.lake.compute import Job
    from radlake.study.study import Study

__all__ = ["Context", "Group", "Row"]


class Context:
    """One run's access to a lake. Whoever makes it holds the writer's lock.

    Attributes:
        newly_refused: Rows of `deliveries` that this run refused and no earlier run had.
        tasks_run: How many tasks Spark has computed for this run.
        before_commit: Called ahead of every change to a table.
        upcoming_modules: This stage's modules, then later stages'; imported while Spark starts.
    """

    def __init__(self, study: Study, *, console: Console | None = None) -> None:
        self.study = study
        self.lake = Lake(study.lake)
        self.console = console or Console(stderr=True)
        self.newly_refused: list[Row] = []
        self.tasks_run = 0
        self.before_commit: Callable[[], None] = lambda: None
        self.upcoming_modules: Sequence[str] = ()

    @cached_property
    def spark(self) -> SparkSession:
        """The Spark session, started by the first task that needs it."""
        from radlake.lake.session import get_session

        preload = ["radlake.lake.compute", *self.upcoming_modules[:1]]
        with self.console.status("Starting Spark"), ThreadPoolExecutor(1) as meanwhile:
            for module in self.upcoming_modules:
                meanwhile.submit(import_module, module)
            return get_session(self.study.spark, s3=storage.is_remote(self.lake.uri), preload=preload)

    def say(self, text: str) -> None:
        """Tell the user something."""
        self.console.print(text, markup=False, highlight=False, emoji=False, soft_wrap=True)

    def compute(
        self, table: str, tasks: Sequence[Task], work: Callable[[Task], Iterable[Row]], *, label: str
    ) -> None:
        """Run `work` on each task in a pandas UDF and append the rows it yields, a task's rows together."""
        if tasks:
            with self._job(table, label, len(tasks)) as job:
                job.map(tasks, work)

    def aggregate(
        self,
        table: str,
        groups: Sequence[Group[Task]],
        work: Callable[[Task, pd.DataFrame], Iterable[Row]],
        *,
        label: str,
        source: str = "vectors",
    ) -> None:
        """Run `work` on each group's task and rows of `source`, sorted by key, and append what it yields."""
        if groups:
            with self._job(table, label, len(groups)) as job:
                job.aggregate(groups, work, source)

    def append(self, table: str, rows: Rows) -> None:
        """Add rows that the driver holds."""
        if data := writer.arrow_of(table, rows):
            self.before_commit()
            writer.append(self.lake, table, data)

    def publish(self, table: str, rows: Rows, stage: str | None = None) -> None:
        """Make these the rows of a table, or of one stage in it; nothing is written if they already are."""
        data = writer.arrow_of(table, rows, stage)
        if not writer.holds(self.lake, table, data, stage):
            self.before_commit()
            writer.replace(self.lake, table, data, stage)

    def account(self, stage: str, rows: Rows) -> None:
        """Publish a stage's whole account in `deliveries`, noting the refusals that are new."""
        query = "SELECT centre, item, reason FROM deliveries WHERE stage = ? AND status = 'refused'"
        before = {tuple(row.values()) for row in self.lake.rows(query, [stage])}
        self.publish("deliveries", rows, stage)
        after = self.lake.rows(query + " ORDER BY ALL", [stage])
        self.newly_refused += [row for row in after if tuple(row.values()) not in before]

    def feature_names(self, names: Sequence[str]) -> str:
        """Store an ordered list of feature names if it is new, and return its key."""
        key = digest("names", list(names))
        if self.lake.missing("feature_names", [key], column="names_key"):
            rows = [{"names_key": key, "position": i, "feature": name} for i, name in enumerate(names, 1)]
            self.append("feature_names", rows)
        return key

    def frozen(self, stage: str) -> dict[str, str]:
        """The key of the fit that is pinned to each of a stage's slots."""
        rows = self.lake.rows("SELECT slot, key FROM frozen_fits WHERE stage = ?", [stage])
        return {row["slot"]: row["key"] for row in rows}

    @contextmanager
    def _job(self, table: str, label: str, total: int) -> Iterator[Job]:
        from radlake.lake.compute import Job

        spark = self.spark
        self.before_commit()
        title = TextColumn("{task.description:<28}", markup=False)
        with Progress(
            title, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), console=self.console
        ) as bar:
            line = bar.add_task(label, total=total)
            yield Job(spark, self.lake, table, lambda done: bar.update(line, completed=min(done, total - 1)))
            bar.update(line, completed=total)
        self.tasks_run += total
