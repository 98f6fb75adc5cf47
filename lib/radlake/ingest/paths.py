"""Shows paths in the account without naming anyone whom `forget` could not then reach."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from radlake.keys import person_id
from radlake.readers.dicom import WITHHELD

FORGOTTEN = "forgotten"
"""Owns the files of forgotten people, whose rows hold no `person_id`."""
_TOKEN = re.compile(r"[^\W_]+")
_WORD = re.compile(r"[^\W\d_]+")
MAX_TOKENS = 6
SHORTEST_NAME = 3
"""A shorter identifier is recognised only as a whole folder name, so that `1.dcm` is not subject 1."""


class Paths:
    """Learns whose files lie where in one source."""

    def __init__(self, forgotten: set[str]) -> None:
        self._forgotten = forgotten | {FORGOTTEN}
        self._people = set(forgotten)
        self._centres: set[str] = set()
        self._owners: dict[str, set[str]] = defaultdict(set)
        self._personal: set[str] = set()
        self._named: dict[str, dict[str, str]] = {}

    def learn(self, name: str, centre: str, person: str) -> None:
        """Note that a file belongs to a person."""
        self._people.add(person)
        self._centres.add(centre)
        for folder in _above(name):
            if person in self._owners[folder]:
                break
            self._owners[folder].add(person)

    def withhold(self, name: str, spans: Iterable[tuple[int, int]]) -> None:
        """Note where a path spells out the patient's name or birth date."""
        for start, end in spans:
            self._personal |= {
                name[start:end].casefold(),
                name.split("/")[name.count("/", 0, start)].casefold(),
            }

    def owner(self, name: str, centre: str) -> str | None:
        """Guess whose a stray file is: from its neighbours, an identifier in its path, or its top folder."""
        self._centres.add(centre)
        around = next((self._owners[folder] for folder in _above(name) if self._owners.get(folder)), set())
        if len(around) == 1:
            return next(iter(around))
        named = (person for part in name.split("/") for person in self._named_in(part).values())
        top = person_id(centre, name.split("/")[0]) if "/" in name and not around else None
        return next(named, top)

    def is_forgotten(self, person: str | None) -> bool:
        """Tell whether an owner must stay out of the account."""
        return person in self._forgotten

    def shown(self, name: str, person: str | None) -> str:
        """Return a path without names, birth dates or the identifiers of other people."""
        parts = []
        for part in name.split("/"):
            others = [text for text, named in self._named_in(part).items() if named != person]
            for text in sorted(others, key=len, reverse=True):
                part = part.replace(text, WITHHELD)
            parts.append(part)
        return os.fsencode(self.impersonal("/".join(parts))).decode(errors="replace")

    def impersonal(self, name: str) -> str:
        """Return a path without the names and birth dates seen so far."""

        def hide(text: re.Match[str]) -> str:
            return WITHHELD if text[0].casefold() in self._personal else text[0]

        return _WORD.sub(hide, re.sub("[^/]+", hide, name))

    def _named_in(self, part: str) -> dict[str, str]:
        if part not in self._named:
            spans = [token.span() for token in _TOKEN.finditer(part)]
            runs = [
                part[start:end] for i, (start, _) in enumerate(spans) for _, end in spans[i : i + MAX_TOKENS]
            ]
            self._named[part] = {
                text: person
                for text in (part, *(run for run in runs if len(run) >= SHORTEST_NAME))
                for centre in sorted(self._centres)
                if (person := person_id(centre, text)) in self._people
            }
        return self._named[part]


def _above(name: str) -> Iterator[str]:
    """The folders that hold a file, nearest first, without the source's own."""
    while name := name.rpartition("/")[0]:
        yield name
