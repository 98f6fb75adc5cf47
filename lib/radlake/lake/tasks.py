"""The unit of a grouped aggregation, kept apart so that planning one does not import Spark."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Generic, TypeVar

Task = TypeVar("Task")


@dataclass(frozen=True)
class Group(Generic[Task]):
    """A task, and the keys of the stored rows that it reads."""

    task: Task
    keys: Collection[str]
