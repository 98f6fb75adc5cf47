"""What a manifest row or a path says about a file.

`images`, `masks` (one or a list), `brain_masks`, `csf`, `gm`, `wm` and `transforms` take patterns below
`path`. A pattern holds `{subject}`, and any of `{visit}`, `{sequence}`, `{phase}`, `{region}`, `{plane}`,
`{centre}`, `*`, `?` and `**/`.

- A mask serves every scan that agrees with the fields that it has, so `{subject}/seg.nii.gz` serves all
  sequences.
- If `images` has `{centre}`, the other patterns may leave it out. Such a file goes to the centre that has an
  image of its subject, and is refused if two centres have one. Neither may be inside a zip file.
- When a file matches several patterns, the one with most literal characters wins.
- `{subject}/{visit}/*.dcm` reads DICOM and takes the subject from the path.
- A source with only `masks` brings masks for the images of the centre's other sources.
- A field takes the shortest text that fits, so `{subject}_{sequence}` splits `case_001_0000` after `case`.
  `radlake check` shows the subjects and sequences as they were read.
"""

import json
import re
from collections.abc import Collection
from functools import cache
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from radlake.keys import person_id
from radlake.readers.centres import centre_spellings

NO_PATTERN = "it matches no path pattern"

_JSON = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))
_WILDCARDS = {"**/": "(?:[^/]+/)*", "**": ".*", "*": "[^/]*", "?": "[^/]"}


class Assignment(NamedTuple):
    """Whose a file is and what it is for. A field that is None is left to the source or the headers.

    Attributes:
        centre: Empty if neither the path nor the source states it.
        role: A manifest's column: image, mask, brain_mask, csf, gm, wm or transform.
        row: Hash of the image's cell in its row of the manifest.
        cell: Hash of the file's own cell, which may name a folder.
        frame: Which frame of a four-dimensional file, counted from 0.
        strict: The file was named outright, so it is refused rather than ignored if it is of no use.
        attributes: The other cells of a manifest's row.
    """

    centre: str
    subject: str
    role: str
    row: str = ""
    cell: str = ""
    visit: str | None = None
    sequence: str | None = None
    phase: str | None = None
    region: str | None = None
    plane: str | None = None
    frame: int | None = None
    transform_to: str | None = None
    strict: bool = False
    attributes: dict[str, str] | None = None

    def dump(self) -> str:
        """Return what is stated, as JSON."""
        defaults = self._field_defaults
        stated = {
            name: value
            for name, value in zip(self._fields, self, strict=True)
            if value is not None and (name not in defaults or value != defaults[name])
        }
        return _JSON.encode(stated)

    @classmethod
    def load(cls, text: str) -> "Assignment":
        """Invert `dump`."""
        return cls(**json.loads(text))


class PersonIds:
    """Identifies people, giving each centre one spelling: a known one, or else the first that is met."""

    def __init__(self, centres: Collection[str], forgotten: set[str]) -> None:
        self.forgotten = forgotten
        self._spellings = {centre: centre for centre in centres}

    def centres_with(self, subject: str, people: Collection[str | None]) -> list[str]:
        """Return the centres at which this subject is one of these people, or has been forgotten."""
        ids = {centre: person_id(centre, subject) for centre in sorted(set(self._spellings.values()))}
        return [centre for centre, person in ids.items() if person in people or person in self.forgotten]

    def centre(self, written: str) -> str:
        """Return the spelling under which a centre is stored."""
        if written not in self._spellings:
            self._spellings |= centre_spellings([written], set(self._spellings.values()))
        return self._spellings[written]

    def identify(self, written: str, subject: str) -> str:
        """Return a `person_id`. Someone forgotten under the centre's written spelling keeps theirs."""
        centre = self.centre(written)
        if centre != written and (earlier := person_id(written, subject)) in self.forgotten:
            return earlier
        return person_id(centre, subject)


@cache
def _compiled(pattern: str) -> tuple[re.Pattern[str], int]:
    """Translate a path pattern, and count its literal characters."""
    expression, literal = "", 0
    pieces = re.split(r"(\{\w+\}|\*\*/|\*\*|\*|\?)", pattern.replace("\\", "/").removeprefix("./"))
    for index, piece in enumerate(pieces):
        if index % 2 == 0:
            expression, literal = expression + re.escape(piece), literal + len(piece)
        elif piece in _WILDCARDS:
            expression += _WILDCARDS[piece]
        else:
            expression += f"(?P={piece[1:-1]})" if piece in pieces[:index] else f"(?P<{piece[1:-1]}>[^/]+?)"
    return re.compile(expression, re.IGNORECASE), literal


def assignments_by_path(
    patterns: list[tuple[str, str]], centre: str | None, name: str, member: str | None = None
) -> list[Assignment]:
    """Match a file, or a member of a zip file, against a source's patterns.

    The pattern with most literal characters wins, so `{subject}/seg.nii.gz` takes its file away from
    `{subject}/{sequence}.nii.gz`. A member stands where the archive is, or in a folder named after it.
    """
    paths = [name]
    if member is not None:
        archive = PurePosixPath(name)
        paths = [str(archive.parent / member), str(archive.with_suffix("") / member)]
    for path in paths:
        found: list[tuple[tuple[int, bool], str, Any]] = [
            ((literal, role != "image"), role, match.groupdict())
            for role, pattern in patterns
            for expression, literal in [_compiled(pattern)]
            if (match := expression.fullmatch(path))
        ]
        if found:
            best = max(rank for rank, _, _ in found)
            common = {"centre": centre or ""}
            return [Assignment(role=role, **common | fields) for rank, role, fields in found if rank == best]
    return []
