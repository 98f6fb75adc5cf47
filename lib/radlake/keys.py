"""Identifiers and content keys. Stored lakes depend on these recipes."""

import hashlib
import json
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


def _plain(part: Any) -> Any:
    return (
        part.key_fields()
        if hasattr(part, "key_fields")
        else to_jsonable_python(part, context={FOR_KEY: True})
    )


def person_id(centre: str, subject: str) -> str:
    """Identify a person. Every stored row about them carries this, so that `forget` finds it."""
    return digest("person", centre, subject)


def scan_id(centre: str, subject: str, visit: str, sequence: str, phase: str) -> str:
    """Identify a scan; a corrected delivery keeps the identifier."""
    return digest("scan", centre, subject, visit, sequence, phase)
