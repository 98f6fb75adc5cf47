"""Shows paths in `deliveries` without a patient's name, and without anyone whom `forget` would then miss."""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache

from radlake.keys import NONE, person_id
from radlake.readers.personal import WITHHELD, WORD

_TOKEN = re.compile(r"[^\W_]+")
MAX_TOKENS = 6
SHORTEST_IDENTIFIER = 3
"""A shorter one is recognised only as a whole folder name, so that `1.dcm` is not subject 1."""
_SEVERAL = ""


class Paths:
    """Recognises people in paths.

    Args:
        people: Every `person_id` that the sources hold, and those that were forgotten.
        centres: Their centres.
        personal: The words, folder names and file names that spell out a patient's name or birth date.
    """

    def __init__(self, people: Collection[str], centres: Collection[str], personal: Iterable[str]) -> None:
        self._people, self._centres = people, sorted(centres)
        self._personal = {text.casefold() for text in personal}
        self._owners: dict[tuple[str, str], str] = {}
        self._named_in = lru_cache(maxsize=4096)(self._find_identifiers)

    def shown(self, path: str, centre: str, person: str | None) -> str:
        """Return a path without names, birth dates or the identifiers of other people."""
        parts = []
        for part in path.split("/"):
            others = [text for text, named in self._named_in(part, centre).items() if person not in named]
            for text in sorted(others, key=len, reverse=True):
                part = part.replace(text, WITHHELD)
            parts.append(WITHHELD if part.casefold() in self._personal else part)
        return WORD.sub(self._hidden, "/".join(parts)) if self._personal else "/".join(parts)

    def _hidden(self, word: re.Match[str]) -> str:
        return WITHHELD if word[0].casefold() in self._personal else word[0]

    def learn(self, source: str, folder: str, person: str) -> None:
        """Note that a folder or archive holds a file of this person."""
        for above in _folders(f"{folder}/"):
            if self._owners.setdefault((source, above), person) != person:
                self._owners[source, above] = _SEVERAL

    def owner(self, source: str, path: str, centre: str) -> str | None:
        """Guess whose a stray file is: from its neighbours, an identifier in its path, or its top folder."""
        owners = (self._owners.get((source, folder)) for folder in _folders(f"{path}/"))
        if around := next((owner for owner in owners if owner is not None), None):
            return around
        named = (min(people) for part in path.split("/") for people in self._named_in(part, centre).values())
        top = person_id(centre, path.split("/")[0]) if "/" in path and around is None else None
        return next(named, top)

    def _find_identifiers(self, part: str, centre: str) -> dict[str, list[str]]:
        spans = [token.span() for token in _TOKEN.finditer(part)]
        runs = (part[start:end] for i, (start, _) in enumerate(spans) for _, end in spans[i : i + MAX_TOKENS])
        centres = self._centres if centre == NONE else [centre]
        return {
            text: people
            for text in dict.fromkeys([part, *(run for run in runs if len(run) >= SHORTEST_IDENTIFIER)])
            if (people := [person for one in centres if (person := person_id(one, text)) in self._people])
        }


def _folders(path: str) -> Iterator[str]:
    """The folders that hold a file, nearest first, without the source's own."""
    while path := path.rpartition("/")[0]:
        yield path
