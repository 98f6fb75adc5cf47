"""Identifiers and content keys. Stored lakes depend on these recipes."""

import hashlib
import json

from pydantic_core import to_jsonable_python

KEY_LENGTH = 32
NONE = "none"
"""Stands for no normalization, no harmonization, and any part of an identity that was not given."""


def digest(*parts: object) -> str:
    """Hash JSON-like values, dataclasses and study sections; the order of mapping keys is ignored."""
    text = json.dumps(parts, sort_keys=True, separators=(",", ":"), default=to_jsonable_python)
    return hashlib.sha256(text.encode()).hexdigest()[:KEY_LENGTH]


def person_id(centre: str, subject: str) -> str:
    """Identify a person. Every stored row about them carries this, so that `forget` finds it."""
    return digest("person", centre, subject)


def scan_id(centre: str, subject: str, visit: str, sequence: str, phase: str) -> str:
    """Identify a scan; a corrected delivery keeps the identifier."""
    return digest("scan", centre, subject, visit, sequence, phase)
