"""Gives a centre one spelling, whatever case or Unicode form its files use.

A `person_id` hashes the centre's spelling, so a spelling that a lake already holds never changes.
"""

import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable

from radlake.keys import person_id


def centre_key(name: str) -> str:
    """Reduce a centre's name to what is the same in every case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", name).casefold()).split())


def centre_spellings(delivered: Iterable[str], known: Collection[str] = ()) -> dict[str, str]:
    """Map each delivered name to the spelling under which its centre is stored.

    A known spelling wins. A new centre takes its commonest spelling, else the first in order.
    """
    names = Counter(delivered)
    ranked = sorted((-count, unicodedata.normalize("NFC", name)) for name, count in names.items())
    composed = [name for _, name in ranked]
    first = {centre_key(name): name for name in reversed([*sorted(known), *composed])}
    return {name: name if name in known else first[centre_key(name)] for name in names}


def settled_centres(*ranked: Iterable[str]) -> tuple[str, ...]:
    """List each centre as spelled in the first of these collections that names it."""
    settled: list[str] = []
    for names in ranked:
        taken = set(map(centre_key, settled))
        settled += sorted({name for name in names if centre_key(name) not in taken})
    return tuple(settled)


def is_forgotten(written: str, stored: str, subject: str, forgotten: Collection[str]) -> bool:
    """Tell whether a person was forgotten under the centre's delivered spelling or under its stored one."""
    return bool(forgotten) and any(person_id(centre, subject) in forgotten for centre in {written, stored})
