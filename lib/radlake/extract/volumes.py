"""The row in which ingestion, preprocessing and derived regions store voxels."""

from dataclasses import dataclass
from typing import ClassVar


@dataclass(frozen=True)
class VolumeRow:
    """A row of `volumes`: an encoded image or mask."""

    table: ClassVar[str] = "volumes"

    key: str
    person_id: str
    data: bytes
