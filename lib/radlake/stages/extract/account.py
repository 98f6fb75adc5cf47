"""What extraction tells the user: refusals and flags by scan, and bins that do not suit the intensities."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from radlake.errors import StudyError
from radlake.keys import NONE
from radlake.normalize.fitting import CT_LEFT_ALONE, reaches
from radlake.normalize.options import Normalization
from radlake.stages.context import Row
from radlake.stages.extract.maps import ScanMap
from radlake.stages.extract.scans import PreparedScan
from radlake.stages.extract.vectors import Vector

COLLAPSED_LEVELS = 2

_TOO_FINE = re.compile(r"use a larger (bin )?width")
"""The remedy in each of the engines' refusals of too many grey levels."""

_Note = tuple[PreparedScan, str | None, str, str]
"""Scan, region, status and text."""


def deliveries(
    normalizations: Sequence[Normalization],
    scans: Sequence[PreparedScan],
    maps: Sequence[ScanMap],
    vectors: Sequence[Vector],
) -> Iterator[Row]:
    """Give one row per scan, region and remark, naming the normalizations unless it concerns them all."""
    labels: dict[_Note, dict[str, None]] = defaultdict(dict)
    for note, normalization in _notes(normalizations, scans, maps, vectors):
        labels[note][normalization.label] = None
    for (scan, region, status, text), concerned in labels.items():
        prefix = "" if len(concerned) == len(normalizations) else f"{', '.join(sorted(concerned))}: "
        yield {
            "centre": scan.centre,
            "item": scan.item if region in (None, NONE) else f"{scan.item}/{region}",
            "status": status,
            "reason": prefix + text,
            "person_id": scan.person_id,
        }


def _notes(
    normalizations: Sequence[Normalization],
    scans: Sequence[PreparedScan],
    maps: Sequence[ScanMap],
    vectors: Sequence[Vector],
) -> Iterator[tuple[_Note, Normalization]]:
    for scan in scans:
        skipped = [each for each in normalizations if not reaches(each, scan.sequence, scan.modality)]
        yield from (((scan, None, "ignored", CT_LEFT_ALONE), each) for each in skipped if scan.regions)
    for each in maps:
        if each.regions and (text := each.reason or each.flag):
            yield (each.scan, each.region, "refused" if each.reason else "accepted", text), each.normalization
    for vector in vectors:
        if vector.reason:
            status = "accepted" if vector.names_key else "refused"
            yield (vector.map.scan, vector.region, status, vector.reason), vector.map.normalization


def check_grey_levels(vectors: Sequence[Vector]) -> None:
    """Stop when a bin width leaves most regions of a sequence with too few grey levels, or too many.

    Raises:
        StudyError: Naming the normalization, the width and the remedy.
    """
    groups: dict[tuple[str, str, str], list[Vector]] = defaultdict(list)
    for vector in vectors:
        if vector.discretization.width and (vector.names_key or _TOO_FINE.search(vector.reason or "")):
            scan_map = vector.map
            groups[scan_map.normalization.label, vector.discretization.label, scan_map.scan.sequence].append(
                vector
            )
    for (normalization, bins, sequence), members in groups.items():
        too_few = [each for each in members if each.grey_levels and each.grey_levels <= COLLAPSED_LEVELS]
        too_many = [each for each in members if not each.names_key]
        for found, cause, remedy in (
            (too_few, "one or two grey levels, which leaves no texture", "smaller"),
            (too_many, "so many grey levels that they would exhaust memory", "larger"),
        ):
            if 2 * len(found) > len(members):
                raise StudyError(
                    f"normalization '{normalization}' with {bins} gives {len(found):,} of {len(members):,} "
                    f"{sequence} regions {cause}. Give that normalization {remedy} 'bin_widths', or use "
                    "extraction.bin_counts instead of a width."
                )
