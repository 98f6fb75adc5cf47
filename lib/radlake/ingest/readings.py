"""Reads images and masks, each only once: `readings` keeps the outcome under a key made from the inputs."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from tempfile import SpooledTemporaryFile
from typing import Any, Protocol

from radlake.errors import Refusal
from radlake.extract.volumes import VolumeRow
from radlake.imaging.geometry import Grid
from radlake.imaging.volume import Volume
from radlake.ingest.background import on_background
from radlake.ingest.listing import UNREADABLE, Blob, Opener
from radlake.ingest.rows import VERSION, Reading
from radlake.keys import digest
from radlake.readers.dicom_stacks import Incomplete
from radlake.readers.rtstruct import Overhang

SPOOL_BYTES = 64 << 20
"""A person's new volumes wait in memory up to this size, and beyond it in an unnamed temporary file."""


@dataclass(frozen=True)
class Assembled:
    """A volume that has just been read.

    Attributes:
        notes: Its repairs and flags.
        facts: What was measured of it, as JSON values.
        blank: Of an image, the voxels that hold no measurement, if there are any.
    """

    volume: Volume
    notes: list[str]
    facts: dict[str, Any] = field(default_factory=dict)
    blank: Volume | None = None


class Assembly(Protocol):
    """How to read an image or a mask: a frozen dataclass, all of which goes into the reading's key."""

    def assemble(self, blobs: tuple[Blob, ...], opener: Opener, blank: Volume | None) -> Assembled:
        """Read the files into a volume, or raise a Refusal."""


@dataclass(frozen=True)
class Job:
    """Some files, and how to read them.

    Attributes:
        blank: For a mask, the key of its image's unmeasured voxels.
    """

    person_id: str
    assembly: Assembly
    blobs: tuple[Blob, ...]
    blank: str | None = None

    @cached_property
    def key(self) -> str:
        """Hash the content and settings, but not where the files are."""
        contents = [blob.digest for blob in self.blobs]
        return digest(1, self.person_id, type(self.assembly).__name__, self.assembly, contents, self.blank)


@dataclass(frozen=True)
class StoredVolume:
    """A volume that was read.

    Attributes:
        key: Its row of `volumes`.
        content: Its hash, which unlike the key is the same for everyone.
        grid: None in a preview, which takes it that reading will go well.
        blank: The key of its unmeasured voxels.
    """

    key: str
    content: str
    grid: Grid | None = None
    notes: list[str] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)
    blank: str | None = None


class Readings(ExitStack):
    """One person's volumes: those that the lake holds, and those that are read on request.

    Args:
        person_id: The person.
        readings: Their stored rows. One whose volume has been lost is done again.
        in_use: The key of each volume that the lake shows of them, by scan and use.
        addresses: The address of each stored volume, by key.
        load: Reads the volume at an address; None in a preview.
        is_new: `in_use` comes from an earlier version of the readers, if from any.
        excuse: Why whatever has yet to be read is refused instead.

    Attributes:
        must_retry: A file could not be opened, so the next run must try again.
    """

    def __init__(
        self,
        person_id: str,
        readings: list[Reading],
        in_use: dict[tuple[str, str], str],
        addresses: dict[str, dict[str, Any]],
        load: Callable[[dict[str, Any]], Volume] | None,
        *,
        is_new: bool,
        excuse: str | None,
    ) -> None:
        super().__init__()
        self._person, self._in_use, self._addresses, self._load = person_id, in_use, addresses, load
        self._is_new, self._excuse, self.must_retry = is_new, excuse, False
        whole = (
            one for one in readings if all(key in addresses for key in (one.volume_key, one.gaps_key) if key)
        )
        self._readings = {one.key: one for one in sorted(whole, key=lambda one: (one.version, one.key))}
        self._stored, self._added = set(readings), dict[str, Reading]()
        self._spool = self.enter_context(SpooledTemporaryFile(SPOOL_BYTES))  # noqa: SIM115
        self._spans: dict[str, tuple[int, int]] = {}
        self._recent: dict[str, Volume] = {}

    def get(self, job: Job, scan: str, *uses: str, grid: Grid | None = None) -> StoredVolume:
        """Return a job's outcome, or raise its refusal.

        Args:
            job: What to read.
            scan: The `scan_id` that it is for.
            uses: What it may be to that scan: `image`, `stack` and a plane, `region` and a name, or a role.
            grid: For a mask, its image's grid.
        """
        reading = self._readings.get(job.key)
        if not all(blob.file for blob in job.blobs):
            reading = reading or self._inherit(job, [self._in_use.get((scan, use)) for use in uses], grid)
        elif self._load and (reading is None or reading.version < VERSION):
            reading = self._add(self._read(job))
        if reading is None and self._excuse:
            raise Refusal(self._excuse)
        return _volume(reading) if reading else StoredVolume(job.key, job.key)

    def check_region(self, scan: str, use: str, image: str, mask: str) -> None:
        """Refuse a mask that lies wholly on its image's background."""
        stored = self._in_use.get((scan, "image")), self._in_use.get((scan, use))
        unchecked = self._load and (self._is_new or stored != (image, mask))
        if unchecked and on_background(self._voxels(image).array, self._voxels(mask).array):
            raise Refusal(
                "it lies wholly on the image's empty background, so it is misplaced or belongs to another "
                "image; deliver the mask that was drawn on this one"
            )

    def rows(self) -> Iterator[VolumeRow | Reading]:
        """Yield what has been read and is not stored yet."""
        self._recent.clear()
        yield from (VolumeRow(key, self._person, self._encoded(key)) for key in self._spans)
        yield from (reading for reading in self._added.values() if reading not in self._stored)

    def _add(self, reading: Reading) -> Reading:
        self._readings[reading.key] = self._added[reading.key] = reading
        return reading

    def _inherit(self, job: Job, keys: list[str | None], grid: Grid | None) -> Reading:
        """Give departed files the volume that an earlier version made of them under another key."""
        for key in filter(None, keys if self._is_new else ()):
            for reading in self._readings.values():
                if reading.volume_key == key and grid in (None, _volume(reading).grid):
                    details = json.loads(reading.details)
                    details["notes"].append("it is as an earlier release read it")
                    return self._add(replace(reading, key=job.key, details=json.dumps(details)))
        raise Incomplete("it must be read again, and has left the source; deliver it again")

    def _read(self, job: Job) -> Reading:
        blank = self._voxels(job.blank) if job.blank else None
        try:
            with Opener() as opener:
                made = job.assembly.assemble(job.blobs, opener, blank)
        except Refusal as refusal:
            details = json.dumps({"overhang": isinstance(refusal, Overhang)})
            return Reading(job.key, self._person, VERSION, None, None, str(refusal), details)
        except OSError:
            self.must_retry = True
            raise Incomplete(UNREADABLE) from None
        gaps = self._keep(made.blank, made.blank.content_key()) if made.blank else None
        key = self._keep(made.volume, content := made.volume.content_key())
        facts = {
            "content": content,
            "grid": asdict(Grid.of(made.volume)),
            "notes": made.notes,
            "facts": made.facts,
        }
        return Reading(job.key, self._person, VERSION, key, gaps, None, json.dumps(facts))

    def _keep(self, volume: Volume, content: str) -> str:
        key = digest(self._person, content)
        if key not in self._addresses and key not in self._spans:
            self._spans[key] = self._spool.seek(0, 2), self._spool.write(volume.encode())
        self._remember(key, volume)
        return key

    def _encoded(self, key: str) -> bytes:
        start, size = self._spans[key]
        self._spool.seek(start)
        return self._spool.read(size)

    def _voxels(self, key: str) -> Volume:
        assert self._load
        if key not in self._recent:
            stored = key in self._addresses
            return self._remember(
                key, self._load(self._addresses[key]) if stored else Volume.decode(self._encoded(key))
            )
        return self._remember(key, self._recent.pop(key))

    def _remember(self, key: str, volume: Volume) -> Volume:
        """Hold on to the last two volumes, which are usually an image and its mask."""
        self._recent = dict([*self._recent.items()][-1:]) | {key: volume}
        return volume


def _volume(reading: Reading) -> StoredVolume:
    details = json.loads(reading.details)
    if reading.volume_key is None:
        raise (Overhang if details["overhang"] else Refusal)(reading.refusal)
    grid = Grid(**{name: tuple(part) for name, part in details["grid"].items()})
    return StoredVolume(
        reading.volume_key, details["content"], grid, details["notes"], details["facts"], reading.gaps_key
    )
