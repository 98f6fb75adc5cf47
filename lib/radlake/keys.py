"""Identifiers and content keys. Stored lakes depend on these recipes."""

import hashlib
import json
from collections.abc import Iterable
from itertools import repeat
from typing import Any

from pydantic_core import to_jsonable_python

KEY_LENGTH = 32
NONE = "none"
"""Stands for no normalization, no harmonization, and any part of an identity that was not given."""
FOR_KEY = "for_key"
"""In a serialization context: leave out the settings that are not in use; see `radlake.options.Keyed`."""


def digest(*parts: object) -> str:
    """Hash JSON-like values and settings; the order of mapping keys is ignored.

    An object with a `key_fields` method is hashed by what that returns.
    """
    text = json.dumps(parts, sort_keys=True, separators=(",", ":"), default=_plain)
    return hashlib.sha256(text.encode()).hexdigest()[:KEY_LENGTH]


def digests(kind: str, *columns: Iterable[object]) -> list[str]:
    """Return `digest(kind, *row)` for each row of some columns of text, several times faster."""
    rows = list(zip(repeat(kind), *columns, strict=False))
    # The rows are encoded in one call. Quotes within text are escaped, so only a row can start like this.
    start = f'["{kind}",'
    rests = ("]," + json.dumps(rows, separators=(",", ":"))[1:-2]).split("]," + start)[1:]
    return [hashlib.sha256(f"{start}{rest}]".encode()).hexdigest()[:KEY_LENGTH] for rest in rests]


def _plain(part: Any) -> Any:
    return (
        part.key_fields()
        if hasattr(part, "key_fields")
        else to_jsonable_python(part, context={FOR_KEY: True})
    )


def person_id(centre: str, subject: str) -> str:
    """Identify a person. Every stored row about them carries this, so that `forget` finds it."""
    return digest("person", centre, subject)


def person_ids(centres: Iterable[str], subjects: Iterable[str]) -> list[str]:
    """Return the `person_id` of each row."""
    return digests("person", centres, subjects)


def scan_id(centre: str, subject: str, visit: str, sequence: str, phase: str) -> str:
    """Identify a scan; a corrected delivery keeps the identifier."""
    return digest("scan", centre, subject, visit, sequence, phase)


def scan_ids(*columns: Iterable[str]) -> list[str]:
    """Return the `scan_id` of each row, given a column for each of its arguments."""
    return digests("scan", *columns)
