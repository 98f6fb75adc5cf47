"""Names a study's sheets and feature tables, and records the last accepted version of each."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import ClassVar

import pyarrow as pa

from radlake.errors import Refusal
from radlake.ingest.sheets.query import query
from radlake.readers.endings import Ending
from radlake.readers.table_options import Sheet, TableSource
from radlake.readers.tables import checksum
from radlake.study.study import Study

SHEET, FEATURES = "sheet", "features"
VERSION = 3
"""Raise it when the same file and settings would give other rows."""


@dataclass(frozen=True)
class TableFile:
    """The last accepted version of a file; see schemas/tables/table_files.sql."""

    table: ClassVar[str] = "table_files"

    kind: str
    item: str
    version: str | None = None
    features: Sequence[str] | None = None
    notes: str | None = None
    centre_assumed: bool = False
    ending: str | None = None


def last_ending(file: TableFile) -> Ending | None:
    """Return how a file ended when it was last accepted, if that is known."""
    return Ending(**json.loads(file.ending)) if file.ending else None


def checksums(study: Study) -> list[str]:
    """Hash each feature table and sheet, or say why it cannot be read."""
    found = []
    for location in [each.features for each in study.table_sources] + [each.path for each in study.clinical]:
        try:
            found.append(checksum(location))
        except Refusal as refusal:
            found.append(str(refusal))
    return found


def content_hash(rows: pa.Table) -> str:
    """Hash rows in any order. A file's version includes this, so it is parsed again if a row was lost."""
    return str(query("SELECT sum(hash(hash(t)))::VARCHAR FROM t", t=rows)[0][0])


def item_names(entries: Sequence[Sheet | TableSource]) -> list[str]:
    """Name each entry by its file, adding only as much as tells it from the others.

    The last accepted version is kept under this name, which stays the same when the study's folder moves.
    """
    files = [PurePosixPath(entry.location) for entry in entries]
    names, seen = [], Counter[str]()
    for entry, file in zip(entries, files, strict=True):
        shared = any(other.name == file.name and other != file for other in files)
        name = f"{file.parent.name}/{file.name}" if shared else file.name
        name += f" [{entry.worksheet}]" if entry.worksheet else ""
        seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names
