"""What a manifest row or a path says about a file."""

import re
from functools import cache
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from radlake.readers.source_options import Source

_WILDCARDS = {"**/": "(?:[^/]+/)*", "**": ".*", "*": "[^/]*", "?": "[^/]"}


class Claim(NamedTuple):
    """Whose a file is and what it is for. A field that is None is left to the source or the headers.

    Attributes:
        role: A manifest's column: image, mask, brain_mask, csf, gm, wm or transform.
        name: The file, as the account shows it.
        anchor: Changes when the file does, or the image that a manifest pairs it with.
        row: Hash of that image's cell in the manifest.
        cell: Hash of the file's own cell, which may name a folder.
        frame: Which frame of a four-dimensional file, counted from 0.
        strict: The file was named outright, so it is refused rather than ignored if it is of no use.
        attributes: The other cells of a manifest's row.
    """

    centre: str
    subject: str
    role: str = "image"
    name: str = ""
    anchor: str = ""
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


def claims_by_path(source: Source, name: str, member: str | None = None) -> list[Claim]:
    """Match a file, or a member of a zip file, against a source's patterns.

    The pattern with most literal characters wins, so `{subject}/seg.nii.gz` takes its file away from
    `{subject}/{sequence}.nii.gz`. A member stands where the archive is, or in a folder named after it.
    """
    archive = PurePosixPath(name)
    paths = (
        [name] if member is None else [str(archive.parent / member), str(archive.with_suffix("") / member)]
    )
    for path in paths:
        found: list[tuple[tuple[int, bool], str, Any]] = [
            ((literal, role != "image"), role, match.groupdict())
            for role, pattern in source.patterns
            for expression, literal in [_compiled(pattern)]
            if (match := expression.fullmatch(path))
        ]
        if found:
            best = max(rank for rank, _, _ in found)
            shown = name if member is None else f"{name}/{member}"
            common = {"centre": source.centre, "name": shown}
            return [Claim(role=role, **common | fields) for rank, role, fields in found if rank == best]
    return []
