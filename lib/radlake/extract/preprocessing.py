"""What a worker does with one visit of the preprocess stage: run the steps whose outcome is not stored.

A refused scan is listed in `deliveries` with stage `preprocess`, and has no features. A failed brain
extraction refuses every scan that relied on that mask. When the CT is refused, its regions reach no MR scan.

The view `preprocessing_quality` has these figures. Registration has them for each scan, and for each further
stack of a reconstruction, with its plane in `part`.

- `changed` (reorientation): 1 if any axis was flipped or moved.
- `supplied`: 1 if a supplied transform was used.
- `mutual_information`: at the match, in nats.
- `overlap`: the larger share of either image that lies in the other. Refused below 0.25.
- `sharpness`: the least information lost by moving 5 mm along or about an axis, in nats. Refused below 0.03.
- `disagreement_mm`: the mean distance from a second registration, run the other way on other points. Refused
  above 1 mm and a third of the thickest voxel side.
- `displacement_mm`: the mean distance from the headers' own alignment.
- `agreement`: the share of the information shared with the target that the best 5 mm shift loses, supplied
  transforms included. Under the step `brain_mask`, the same between the image and its brain mask.
- `coverage`: the share of the target's grid that the scan covers. Refused below 0.1 with a supplied
  transform.
- `volume_ml`: the brain mask's volume. An extracted one is refused outside `brain_volume_ml`.
- `already_stripped`: 1 if the image had no skull.
- `field_sd`: the standard deviation of the log bias field; 0.1 is about 10%.
- `stacks`, `residual`: the number of stacks in a reconstruction, and the relative root mean square misfit to
  them.
- `covered`: the share of the region named in `part` that both fields of view hold. Refused below 0.95.
- `volume_ratio`: that region's volume after moving, over its volume as drawn. Refused at 0.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any, ClassVar
from weakref import WeakKeyDictionary

import numpy as np

from radlake.errors import Refusal
from radlake.extract.scans import Read
from radlake.extract.volumes import VolumeRow
from radlake.imaging.options import ALGORITHM, Preprocessing
from radlake.imaging.series import Series, with_gaps
from radlake.imaging.volume import Volume
from radlake.keys import digest

if TYPE_CHECKING:
    from radlake.imaging.steps import Outcome


@dataclass(frozen=True)
class Companion:
    """A row of `companions`."""

    role: str
    details: str | None
    key: str


@dataclass(frozen=True)
class DeliveredScan:
    """The keys of what was delivered for one scan."""

    scan_id: str
    sequence: str
    modality: str | None
    image: str
    regions: dict[str, str]
    companions: list[Companion]


@dataclass(frozen=True)
class RawVisit:
    """A task: the scans of one person, visit and phase.

    Attributes:
        stored_volumes: The keys of the person's volumes.
        stored_steps: The outcome of each step that has run for the person, by its key.
    """

    key: str
    person_id: str
    visit: str
    phase: str
    scans: list[DeliveredScan]
    stored_volumes: list[str]
    stored_steps: dict[str, str]


@dataclass(frozen=True)
class StepRow:
    """A row of `preprocessing_steps`."""

    table: ClassVar[str] = "preprocessing_steps"

    key: str
    person_id: str
    outcome: str


@dataclass(frozen=True)
class FigureRow:
    """A row of `preprocessing_figures`."""

    table: ClassVar[str] = "preprocessing_figures"

    task: str
    person_id: str
    scan_id: str
    step: str
    part: str | None
    figure: str
    value: float


@dataclass(frozen=True)
class OutputRow:
    """A row of `preprocessing_outputs`."""

    table: ClassVar[str] = "preprocessing_outputs"

    task: str
    person_id: str
    scan_id: str
    role: str
    name: str
    key: str | None = None
    reason: str | None = None


def preprocess(
    visit: RawVisit, read: Read, *, settings: Preprocessing, seed: int
) -> Iterator[VolumeRow | StepRow | FigureRow | OutputRow]:
    """Give a visit's outputs and quality figures, with the volumes and step outcomes that are new."""
    from radlake.imaging.visit import preprocess_visit  # Slow to import, and only workers need it.

    store = _Store(visit, read)
    results = preprocess_visit(list(map(store.series, visit.scans)), settings, seed=seed, run=store.run)
    for scan, result in zip(visit.scans, results, strict=True):
        output = partial(OutputRow, visit.key, visit.person_id, scan.scan_id)
        yield output("image", "image", store.saved(result.image) if result.image else None, result.refusal)
        yield from (output(role, role, store.saved(volume)) for role, volume in result.companions.items())
        yield from (output("region", name, store.saved(mask)) for name, mask in result.regions.items())
        yield from (output("region", name, None, why) for name, why in result.refused_regions.items())
        yield from (FigureRow(visit.key, visit.person_id, scan.scan_id, *each) for each in result.figures)
    yield from store.new.values()


def refused(visit: RawVisit, reason: str) -> Iterator[OutputRow]:
    """Refuse every scan of a visit."""
    for scan in visit.scans:
        yield OutputRow(visit.key, visit.person_id, scan.scan_id, "image", "image", None, reason)


class _Store:
    """The volumes and step outcomes that a task can read, and those that it adds."""

    def __init__(self, visit: RawVisit, read: Read) -> None:
        self._visit, self._read = visit, read
        # Part of every key that the task writes, so that no two tasks write the same row.
        self._scope = digest(visit.person_id, visit.visit, visit.phase)
        self._keys: WeakKeyDictionary[Volume, str] = WeakKeyDictionary()
        self._load = cache(self._remembered)
        self.new: dict[str, VolumeRow | StepRow] = {}

    def series(self, scan: DeliveredScan) -> Series:
        series = Series(scan.sequence, self._image(scan, scan.image), scan.modality)
        companions, stacks, transforms = {}, [], {}
        for each in scan.companions:
            if each.role == "stack":
                stacks.append(self._image(scan, each.key))
            elif each.role == "transform":
                details = json.loads(each.details or "")
                transforms[details["to"]] = np.array(details["matrix"])
            elif each.role not in ("gaps", "stack_gaps"):
                companions[each.role] = self._load(each.key)
        regions = {name: self._load(key) for name, key in scan.regions.items()}
        return replace(series, regions=regions, companions=companions, stacks=stacks, transforms=transforms)

    def run(self, step: Callable[..., Outcome], *arguments: object) -> Outcome:
        """Answer from the stored outcome of this step on this content, or run it and store that."""
        from radlake.imaging.steps import Outcome

        key = digest("step", ALGORITHM, self._scope, step.__name__, self._described(arguments))
        stored = json.loads(self._visit.stored_steps.get(key, "{}"))
        if "refusal" in stored:
            raise Refusal(stored["refusal"])
        if stored and set(stored["volumes"]).issubset(self._visit.stored_volumes):
            volumes = tuple(map(self._load, stored["volumes"]))
            return Outcome(stored["figures"], volumes, np.array(stored["transform"]))
        try:
            outcome = step(*arguments)
        except Refusal as refusal:
            self._note(key, refusal=str(refusal))
            raise
        saved = list(map(self.saved, outcome.volumes))
        self._note(key, figures=outcome.figures, volumes=saved, transform=outcome.transform.tolist())
        return outcome

    def saved(self, volume: Volume) -> str:
        """Store a volume unless the lake has it, and return its key."""
        key = self._key(volume)
        if key not in self._visit.stored_volumes and key not in self.new:
            self.new[key] = VolumeRow(key, self._visit.person_id, volume.encode())
        return key

    def _note(self, key: str, **outcome: Any) -> None:
        self.new[key] = StepRow(key, self._visit.person_id, json.dumps(outcome))

    def _image(self, scan: DeliveredScan, key: str) -> Volume:
        """Read an image or a further stack, with the voxels that were not finite put back."""
        for each in scan.companions:
            own = each.role == "stack_gaps" and json.loads(each.details or "")["stack"] == key
            if own or (each.role == "gaps" and key == scan.image):
                return with_gaps(self._load(key), self._load(each.key))
        return self._load(key)

    def _remembered(self, key: str) -> Volume:
        volume = self._read(key)
        self._keys[volume] = key
        return volume

    def _key(self, volume: Volume) -> str:
        if volume not in self._keys:
            self._keys[volume] = digest("volume", self._scope, volume.content_key())
        return self._keys[volume]

    def _described(self, argument: object) -> object:
        if isinstance(argument, Volume):
            return self._key(argument)
        if isinstance(argument, list | tuple):
            return [self._described(each) for each in argument]
        return argument.tolist() if isinstance(argument, np.ndarray) else argument
