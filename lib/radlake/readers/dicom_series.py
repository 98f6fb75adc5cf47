"""Finds which files make one series when their SeriesInstanceUIDs do not say so."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from itertools import combinations, pairwise
from typing import Any, Generic, TypeVar

import numpy as np

from radlake.readers.dicom_acquisitions import OVERLAPPING
from radlake.readers.dicom_fields import NO_SERIES
from radlake.readers.dicom_stacks import SAME_POSITION_MM, Frame, depth_mm
from radlake.readers.dicom_values import PROJECTIONS
from radlake.readers.grouping import grouped

LEAST_SERIES = 3
"""Fewer one-slice series than this are separate views, not a stack."""
NAMES = ("number", "description", "modality", "date")
"""What names a series besides its UID."""

File = TypeVar("File")
Series = list[File]


@dataclass(frozen=True)
class Regrouper(Generic[File]):
    """Splits series that an anonymiser gave one UID, and joins those that make one stack.

    Whether joined slices are one acquisition is checked afterwards, as for any series.

    Attributes:
        header: Gives a file's listed tags.
        frames: Gives its frames as they are stored; a damaged file has none.
    """

    header: Callable[[File], Mapping[str, Any]]
    frames: Callable[[File], list[Any]]

    def regroup(self, series: list[Series[File]]) -> list[Series[File]]:
        """Take one person's files by SeriesInstanceUID, and return them by series."""
        parts = [part for files in series for part in self._split(files)]
        parts = self._joined(parts, lambda part: self._names(part[0]), self._is_one_series)
        return self._joined(parts, self._protocol, self._is_one_stack)

    def _names(self, file: File) -> tuple[Any, ...]:
        return tuple(map(self.header(file).get, NAMES))

    def _split(self, files: Series[File]) -> list[Series[File]]:
        """Files under one UID are separate series if two of their other names differ; without a UID, one."""
        groups = grouped(files, self._names)
        least = 1 if self.header(files[0])["series"] == NO_SERIES else 2
        apart = all(
            sum(a != b for a, b in zip(*pair, strict=True)) >= least for pair in combinations(groups, 2)
        )
        # Files that radlake 0.2.0 described have no marks, and stay together as they were accepted.
        marked = all("marks" in self.header(one) for one in files)
        return list(groups.values()) if apart and marked else [files]

    def _joined(
        self,
        parts: list[Series[File]],
        key: Callable[[Series[File]], Hashable],
        belong_together: Callable[[list[Series[File]]], bool],
    ) -> list[Series[File]]:
        if len(parts) == 1:
            return parts
        groups = grouped(
            parts, lambda part: self.header(part[0])["modality"] not in PROJECTIONS and key(part)
        )
        result = []
        for name, group in groups.items():
            if name and len(group) > 1 and belong_together(group):
                group.sort(
                    key=lambda part: (self.header(part[0])["number"] or 0, self.header(part[0])["series"])
                )
                result.append([file for part in group for file in part])
            else:
                result += group
        return result

    def _placed(self, part: Series[File]) -> list[Frame]:
        return [Frame(*values) for file in part for values in self.frames(file)]

    def _is_one_slice(self, part: Series[File]) -> bool:
        positions = (values[0] for file in part for values in self.frames(file))
        first: list[float] = next(positions, [])
        return all(one == first or np.allclose(one, first, 0, SAME_POSITION_MM) for one in positions)

    def _is_one_series(self, parts: list[Series[File]]) -> bool:
        """Parts with the same names are one series if each is a slice, or they fill each other's gaps."""
        if all(map(self._is_one_slice, parts)):
            return True
        headers, placed = [self.header(part[0]) for part in parts], [self._placed(part) for part in parts]
        frames = [frame for part in placed for frame in part]
        if len({(header.get("study"), header["frame"]) for header in headers}) > 1 or not all(
            frame.is_parallel_to(frames[0]) for frame in frames
        ):
            return False
        counts = Counter(round(depth_mm(frame), 2) for frame in frames)
        depths = sorted(sorted({round(depth_mm(frame), 2) for frame in part}) for part in placed if part)
        if len(set(counts.values())) > 1 or all(len(part) == len(counts) for part in depths):
            return False
        steps = np.diff(sorted(counts))
        regular = [len(part) > 2 and np.ptp(np.diff(part)) < steps.min() / 2 for part in depths]
        alternate = (
            max(counts.values()) == 1 and all(regular) and any(a[-1] > b[0] for a, b in pairwise(depths))
        )
        overlap = steps.min() < OVERLAPPING * (headers[0]["thickness_mm"] or 0)
        return bool(np.ptp(steps) < steps.min() / 2 and not (alternate and overlap))

    def _protocol(self, part: Series[File]) -> Hashable:
        """What the one-slice series of a stack share. Those of a cine may be described in any way."""
        if not self._is_one_slice(part) or not (frames := self._placed(part)):
            return None
        header = self.header(part[0])
        described = len(frames) == 1 and re.sub(r"[\d\W_]+", "", header["description"])
        alike = ("modality", "date", "image_type", "scanning_sequence", "thickness_mm", "rows", "columns")
        return described, *map(header.get, alike), tuple(np.round(frames[0].orientation, 2) + 0.0)

    def _is_one_stack(self, parts: list[Series[File]]) -> bool:
        return len({round(depth_mm(self._placed(part)[0]), 1) for part in parts}) >= LEAST_SERIES
