"""What radlake needs of an object store.

Four libraries reach one: Arrow for files, `deltalake` for commits, the vendor's client for the writer's lock,
and Hadoop for Spark's reads. A store gives each of them the same endpoint and the same way of signing in.
"""

from abc import ABC, abstractmethod
from typing import ClassVar, Protocol

from pyarrow import fs


class TaggedObject(Protocol):
    """One small object, with the tag that changes on each write. Any failure raises `OSError` at once."""

    def read(self) -> tuple[str | None, bytes]:
        """Return the tag and the content; the tag of a missing object is None."""

    def write(self, content: bytes, tag: str | None) -> bool:
        """Write if the object still has this tag, and tell whether it had."""

    def list_folder(self) -> None:
        """Ask for one name in the object's folder."""


class ObjectStore(ABC):
    """The store that holds a location.

    Attributes:
        name: Also the name of radlake's extra, and of the set of jars, that it needs.
        remedy: What to check when it cannot be used.
    """

    name: ClassVar[str]
    remedy: ClassVar[str]

    def __init__(self, location: str) -> None:
        self.location = location

    def delete(self) -> None:
        """Delete the object at the location."""
        system, path = self.filesystem()
        system.delete_file(path)

    @abstractmethod
    def filesystem(self) -> tuple[fs.FileSystem, str]:
        """Return Arrow's file system, and the location's path within it."""

    @abstractmethod
    def delta_options(self) -> dict[str, str]:
        """Return the `storage_options` of `deltalake`."""

    @abstractmethod
    def hadoop_address(self) -> str:
        """Spell the location as Hadoop does."""

    @abstractmethod
    def hadoop_properties(self, hadoop: tuple[int, ...]) -> dict[str, str]:
        """Return the settings for this version of Hadoop. They hold no secret, since Spark shows them."""

    @abstractmethod
    def tagged(self, timeout_seconds: float) -> TaggedObject:
        """Open the location as one object."""
