"""What a worker does with one visit: run the steps that are not stored yet, and yield rows of `volumes`."""

import json
from collections.abc import Callable
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from radlake.errors import Refusal
from radlake.imaging.options import Preprocessing
from radlake.imaging.series import Prepared, Series, with_gaps
from radlake.imaging.steps import Outcome
from radlake.imaging.visit import preprocess_visit
from radlake.imaging.volume import Volume
from radlake.keys import digest
from radlake.stages.context import Row
from radlake.stages.preprocess.visits import ALGORITHM, Delivered, Task


def preprocess(task: Task, *, settings: Preprocessing, seed: int) -> list[Row]:
    """Give the visit's new volumes, its new step outcomes and its summary."""
    store = _Store(task)
    series = [store.series(scan) for scan in task.visit.scans]
    results = preprocess_visit(series, settings, seed=seed, run=store.run)
    store.add(task.visit.key, [store.summary(result) for result in results])
    return list(store.new.values())


class _Store:
    """The rows of `volumes` that a task can read, and those that it adds."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._keys: WeakKeyDictionary[Volume, str] = WeakKeyDictionary()
        self._load = cache(self._read)
        self.new: dict[str, Row] = {}

    def series(self, scan: Delivered) -> Series:
        return Series(
            scan.sequence,
            self._image(scan.image, scan.gaps),
            scan.modality,
            regions={name: self._load(key) for name, key in scan.regions.items()},
            companions={role: self._load(key) for role, key in scan.companions.items()},
            stacks=[self._image(key, self._task.visit.stack_gaps.get(key)) for key in scan.stacks],
            transforms={to: np.array(matrix) for to, matrix in scan.transforms.items()},
        )

    def run(self, step: Callable[..., Outcome], *arguments: object) -> Outcome:
        """Answer from the stored outcome of this step on this content, or run it and store that."""
        key = digest("step", ALGORITHM, self._task.visit.scope, step.__name__, self._described(arguments))
        if key in self._task.details:
            return self._recalled(json.loads(self._task.details[key]))
        try:
            outcome = step(*arguments)
        except Refusal as refusal:
            self.add(key, {"refusal": str(refusal)})
            raise
        volumes = [self._saved(volume) for volume in outcome.volumes]
        self.add(
            key, {"figures": outcome.figures, "volumes": volumes, "transform": outcome.transform.tolist()}
        )
        return outcome

    def summary(self, result: Prepared) -> dict[str, Any]:
        image = {} if result.image is None else {"image": result.image}
        volumes = [(role, role, volume) for role, volume in (image | result.companions).items()]
        volumes += [("region", name, mask) for name, mask in result.regions.items()]
        return {
            "volumes": [(role, name, self._saved(volume)) for role, name, volume in volumes],
            "figures": result.figures,
            "refusal": result.refusal,
            "refused_regions": result.refused_regions,
        }

    def add(self, key: str, details: object, data: bytes | None = None) -> None:
        visit = self._task.visit
        owner = {"person_id": visit.person_id, "task": visit.key}
        self.new[key] = owner | {"key": key, "details": json.dumps(details), "data": data}

    def _image(self, key: str, gaps: str | None) -> Volume:
        return with_gaps(self._load(key), self._load(gaps)) if gaps else self._load(key)

    def _read(self, key: str) -> Volume:
        volume = self._task.cells[key].load()
        self._keys[volume] = key
        return volume

    def _recalled(self, details: dict[str, Any]) -> Outcome:
        if "refusal" in details:
            raise Refusal(details["refusal"])
        volumes = tuple(map(self._load, details["volumes"]))
        return Outcome(details["figures"], volumes, np.array(details["transform"]))

    def _key(self, volume: Volume) -> str:
        if volume not in self._keys:
            self._keys[volume] = digest("volume", self._task.visit.scope, volume.content_key())
        return self._keys[volume]

    def _saved(self, volume: Volume) -> str:
        key = self._key(volume)
        if key not in self._task.cells and key not in self.new:
            self.add(key, {}, volume.encode())
        return key

    def _described(self, argument: object) -> object:
        if isinstance(argument, Volume):
            return self._key(argument)
        if isinstance(argument, list | tuple):
            return [self._described(each) for each in argument]
        return argument.tolist() if isinstance(argument, np.ndarray) else argument
