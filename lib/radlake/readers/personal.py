"""Keeps a patient's name and birth date out of the lake, while still telling two people apart.

Where the patient's name or birth date occurs in a description, a region's name or a path, the lake shows `…`.
Initials stay, and so does a word that the study file selects by or that names a sequence: "Liver" is still a
region of the patient "Liver-Trial". Faces and text burnt into the voxels are not removed.
"""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Self

from pydicom import Dataset

from radlake.keys import digest
from radlake.readers import sequences
from radlake.readers.dicom import text

WITHHELD = "…"
WORD = re.compile(r"[^\W\d_]+")
_PATTERN_WORD = re.compile(r"(?:[^\W\d_]|[*?])+")
_SEQUENCE_WORDS = (
    *(sequences.LOCALISER, sequences.OTHER, sequences.FLAIR, sequences.CINE, sequences.T1),
    *(sequences.ENHANCED, sequences.UNENHANCED, sequences.BEFORE_OR_AFTER),
)
SHORT_NAME = 2
"""Names this short occur inside other words by chance."""
_MARK_BITS = {"IssuerOfPatientID": 16, "PatientSex": 16, "PatientBirthDate": 7}
"""How much is kept of each hash. Seven bits nearly always tell two dates apart, and give away neither."""
_UNSTATED = re.compile(r"|[ou]|unknown|0\d{7}|1[0-8]\d{6}|19000101")
"""What scanners and anonymisers write when they do not know, or do not say."""


@dataclass(frozen=True)
class Personal:
    """What must be taken out of one patient's free text.

    Attributes:
        words: Matches their names and birth date.
        vocabulary: The words by which the study selects series and regions; see `vocabulary_of`.
    """

    words: re.Pattern[str]
    vocabulary: tuple[str, ...]

    @classmethod
    def of(cls, dataset: Dataset, vocabulary: tuple[str, ...] = ()) -> Self:
        """Read the names and the birth date from a header."""
        return cls(_personal_words(dataset), vocabulary)

    def scrubbed(self, value: str) -> str:
        """Take personal words out of a description or a region's name.

        A word that selects or labels images stays, as "Liver" must for the pseudonym "Liver-Trial": one of
        the study's vocabulary, or one that names a sequence.
        """
        return self.words.sub(
            lambda found: found[0] if self._has_meaning(found[0].casefold()) else WITHHELD, value
        )

    def _has_meaning(self, word: str) -> bool:
        wanted = word.isalpha() and any(fnmatchcase(word, pattern) for pattern in self.vocabulary)
        return wanted or any(known.fullmatch(word) for known in _SEQUENCE_WORDS)


def identity_marks(tags: Mapping[str, str]) -> dict[str, str]:
    """Return a short hash of each attribute that tells two people apart; an empty one if it is not stated."""
    values = {keyword: tags.get(keyword, "").casefold() for keyword in _MARK_BITS}
    return {
        keyword: ""
        if _UNSTATED.fullmatch(value)
        else f"{int(digest(value), 16) % 2 ** _MARK_BITS[keyword]:x}"
        for keyword, value in values.items()
    }


def _personal_words(dataset: Dataset) -> re.Pattern[str]:
    """Match the patient's names and birth date, apart from initials and words of their identifier."""
    identifier = text(dataset, "PatientID").casefold()
    expressions: list[str] = []
    for script in unicodedata.normalize("NFC", text(dataset, "PatientName")).split("="):
        words = [word for word in WORD.findall(script) if len(word) > 1 or _is_ideographic(word)]
        if names := [word for word in words if not _is_part_of(identifier, word.casefold())]:
            expressions += map(_name_expression, ["".join(words[:2]), "".join(words[1::-1]), *names])
    if born := re.fullmatch(r"(\d{4})(\d\d)(\d\d)", text(dataset, "PatientBirthDate")):
        year, month, day = born.groups()
        orders = ((year, month, day), (day, month, year), (month, day, year))
        expressions += [r"\D?".join(order) for order in orders]
    return re.compile("|".join(dict.fromkeys(expressions)) or "(?!)", re.IGNORECASE)


def _is_ideographic(word: str) -> bool:
    return unicodedata.east_asian_width(word[0]) == "W"


def _is_part_of(identifier: str, word: str) -> bool:
    return word in (identifier if len(word) > SHORT_NAME else WORD.findall(identifier))


def _name_expression(name: str) -> str:
    """Chinese, Japanese and Korean are written without spaces, and macOS decomposes accents in paths."""
    forms = f"(?:{name}|{unicodedata.normalize('NFD', name)})"
    return forms if len(name) > 1 and _is_ideographic(name) else rf"(?<![^\W\d_]){forms}(?![^\W\d_])"


def vocabulary_of(patterns: Iterable[str]) -> tuple[str, ...]:
    """Split a study's name patterns into words. One as vague as `L*` loses its wildcards."""
    words = [word for pattern in patterns for word in _PATTERN_WORD.findall(pattern.casefold())]
    precise = (word if sum(map(str.isalpha, word)) > SHORT_NAME else word.strip("*?") for word in words)
    return tuple(sorted(set(precise) - {""}))
