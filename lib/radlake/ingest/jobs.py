"""The work that needs voxels. Each job leaves one outcome in `volumes`, under a key made from its inputs."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Protocol

from radlake.errors import Refusal
from radlake.imaging.geometry import Grid
from radlake.imaging.volume import Volume
from radlake.ingest.inventory import UNREADABLE
from radlake.ingest.listing import Blob, Opener
from radlake.keys import digest
from radlake.lake.reader import Lake
from radlake.lake.voxels import Address
from radlake.readers.dicom_stacks import Incomplete
from radlake.readers.rtstruct import Overhang

ALGORITHM = 1

Row = dict[str, Any]


@dataclass(frozen=True)
class Made:
    """What a recipe returns.

    Attributes:
        facts: JSON values for the driver.
        blank: Of an image, the voxels that hold no measurement, if there are any.
    """

    volume: Volume
    notes: list[str]
    facts: dict[str, Any] = field(default_factory=dict)
    blank: Volume | None = None


class Recipe(Protocol):
    """The settings of a job: a frozen dataclass, all of which goes into the job's key."""

    def make(self, blobs: tuple[Blob, ...], opener: Opener, blank: Volume | None) -> Made:
        """Read the blobs into a volume, or raise a Refusal."""


@dataclass(frozen=True)
class Job:
    """A recipe and its inputs.

    Attributes:
        blank: For a mask, the key of its image's unmeasured voxels.
    """

    person_id: str
    recipe: Recipe
    blobs: tuple[Blob, ...]
    blank: str | None = None

    @cached_property
    def key(self) -> str:
        """Hash the content and settings, but not where the files are."""
        contents = [blob.digest for blob in self.blobs]
        return digest(
            ALGORITHM, self.person_id, type(self.recipe).__name__, self.recipe, contents, self.blank
        )


@dataclass(frozen=True)
class Outcome:
    """A job that went well, or one that has yet to run and is taken to go well.

    Attributes:
        key: The volume's row.
        content: Its hash, which unlike the key is the same for everyone.
        grid: None until the job has run.
    """

    key: str
    content: str
    grid: Grid | None = None
    notes: list[str] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)
    blank: str | None = None


@dataclass(frozen=True)
class Task:
    """The jobs of one person's visit, run together so that equal volumes are stored once."""

    jobs: list[Job]
    stored: set[str]
    cells: dict[str, Address]


def work(task: Task) -> Iterator[Row]:
    """Run jobs on a worker. One whose files cannot be read leaves no row, and the next run retries it."""
    stored = set(task.stored)
    for job in task.jobs:
        with suppress(OSError):
            yield from _rows(job, task.cells[job.blank].load() if job.blank else None, stored)


def _rows(job: Job, blank: Volume | None, stored: set[str]) -> list[Row]:
    common: Row = {"person_id": job.person_id, "task": job.key}
    try:
        with Opener() as opener:
            made = job.recipe.make(job.blobs, opener, blank)
    except Refusal as refusal:
        details = {"refused": str(refusal), "overhang": isinstance(refusal, Overhang)}
        return [common | {"key": job.key, "details": json.dumps(details)}]
    content = made.volume.content_key()
    key = digest(job.person_id, content)
    blank_key = digest(job.person_id, made.blank.content_key()) if made.blank else None
    outcome = Outcome(key, content, Grid.of(made.volume), made.notes, made.facts, blank_key)
    cell: Row = {"key": job.key} if key in stored else {"key": key, "data": made.volume.encode()}
    rows = [common | cell | {"details": json.dumps(asdict(outcome))}]
    if made.blank and blank_key not in stored:
        rows.append(common | {"key": blank_key, "data": made.blank.encode()})
    stored.update(row["key"] for row in rows)
    return rows


class Results:
    """The outcomes that the lake holds, and the jobs that planning has asked for in vain."""

    def __init__(self, lake: Lake) -> None:
        self._lake = lake
        self._asked: dict[tuple[str, str], dict[str, Job]] = defaultdict(dict)
        self._tried: set[str] = set()
        self._details: dict[str, str] = {}
        self._stored: dict[str, set[str]] = defaultdict(set)

    def refresh(self) -> None:
        """Read the outcomes, but none of the voxels."""
        for row in self._lake.rows("SELECT key, person_id, task, details FROM volumes"):
            self._stored[row["person_id"]].add(row["key"])
            if row["details"]:
                self._details[row["task"]] = row["details"]

    def get(self, job: Job, visit: str) -> Outcome:
        """Return a job's outcome, or raise its refusal. A new job is noted for `tasks`."""
        if job.key not in self._details:
            if not all(blob.file for blob in job.blobs):
                raise Incomplete("it must be read again, and has left the source; deliver it again")
            if job.key in self._tried:
                raise Incomplete(UNREADABLE)
            self._asked[job.person_id, visit][job.key] = job
            return Outcome(job.key, job.key)
        details = json.loads(self._details[job.key])
        if "refused" in details:
            raise (Overhang if details["overhang"] else Refusal)(details["refused"])
        return Outcome(
            **details | {"grid": Grid(**{name: tuple(part) for name, part in details["grid"].items()})}
        )

    def tasks(self) -> list[Task]:
        """Hand out the jobs that were asked for since the last call."""
        asked, self._asked = self._asked, defaultdict(dict)
        self._tried.update(key for jobs in asked.values() for key in jobs)
        cells = self._lake.locate(job.blank for jobs in asked.values() for job in jobs.values() if job.blank)
        return [
            Task(
                list(jobs.values()),
                self._stored[person],
                {job.blank: cells[job.blank] for job in jobs.values() if job.blank},
            )
            for (person, _), jobs in sorted(asked.items())
        ]
