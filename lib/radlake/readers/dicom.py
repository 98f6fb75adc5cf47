"""Opening a DICOM file, and reading values from it without trusting them."""

import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache

import pydicom
from pydicom import Dataset, uid
from pydicom.dataelem import RawDataElement
from pydicom.filereader import read_dataset
from pydicom.multival import MultiValue
from pydicom.tag import BaseTag

from radlake.formats.archives import check_deflated
from radlake.formats.isolation import decoding
from radlake.keys import digest

PREAMBLE = 132
UNDEFINED_LENGTH = 0xFFFFFFFF

tag_of = lru_cache(maxsize=None)(pydicom.tag.Tag)


def is_dicom(start: bytes) -> bool:
    """Recognise DICOM from its first `PREAMBLE` bytes, with or without the file header."""
    return start[128:PREAMBLE] == b"DICM" or re.match(rb"[\x02\x08]\x00[\x00-\x18]\x00", start) is not None


@contextmanager
def opened(data: bytes, *, tags: Sequence[BaseTag] | None = None) -> Iterator[Dataset]:
    """Parse a file, or only some of its tags. Inside the block, a malformed value becomes a refusal.

    pydicom's warnings are silenced there: they concern harmless defects, and quote header values.
    """
    with decoding("DICOM"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if uid.DeflatedExplicitVRLittleEndian.encode() in data[:1024]:
            _check_inflated_size(data)
        dataset = pydicom.dcmread(io.BytesIO(data), force=True, specific_tags=tags and list(tags))  # type: ignore[arg-type]
        if "TransferSyntaxUID" not in dataset.file_meta:
            implicit, _ = dataset.original_encoding
            dataset.file_meta.TransferSyntaxUID = (
                uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
            )
        yield dataset


def _check_inflated_size(data: bytes) -> None:
    stream = io.BytesIO(data)
    stream.seek(PREAMBLE)
    read_dataset(stream, False, True, stop_when=lambda tag, _vr, _length: tag.group != 2)
    check_deflated(stream.read(), raw=True)


def is_cut_short(dataset: Dataset) -> bool:
    """Tell whether the file ends inside its last element."""
    last = dataset.get_item(max(dataset.keys()), keep_deferred=True)
    return isinstance(last, RawDataElement) and len(last.value or b"") < last.length < UNDEFINED_LENGTH


def numbers(dataset: Dataset, keyword: str) -> list[float]:
    """Return a numeric tag's values; none when it is absent, empty or not numeric."""
    element = dataset.get_item(tag_of(keyword))
    if element is None or element.value is None:
        return []
    if isinstance(element, RawDataElement) and _is_text_number(keyword):
        return _decimals(element.value)
    value = dataset[element.tag].value
    try:
        return [float(part) for part in (value if isinstance(value, MultiValue | list) else [value])]
    except (TypeError, ValueError):
        return []


def _decimals(value: bytes) -> list[float]:
    """Read the bytes of a DS or IS element; none when they are empty or not numeric."""
    try:
        return list(map(float, value.rstrip(b"\0 ").split(b"\\"))) if value else []
    except ValueError:
        return []


@lru_cache
def _is_text_number(keyword: str) -> bool:
    return pydicom.datadict.dictionary_VR(keyword) in ("DS", "IS")


def number(dataset: Dataset, *keywords: str) -> float | None:
    """Return the first value of the first of these tags that has one."""
    return next((values[0] for keyword in keywords if (values := numbers(dataset, keyword))), None)


def text(dataset: Dataset, keyword: str) -> str:
    """Return a tag as text, with several values joined by backslashes."""
    tag = tag_of(keyword)
    value = dataset[tag].value if tag in dataset else None
    return "\\".join(map(str, value)) if isinstance(value, MultiValue) else str(value or "").strip()


def hashed(dataset: Dataset, keyword: str) -> str:
    """Return a short stand-in for a UID, which may itself spell out a date or a serial number."""
    element = dataset.get_item(tag_of(keyword))
    return stand_in(element.value if element else None)


def stand_in(value: object) -> str:
    """Hash a UID, given as bytes or text; an empty one stays empty."""
    plain = (value.decode("latin-1") if isinstance(value, bytes) else str(value or "")).strip("\0 ")
    return plain and digest(plain)[:16]


def first(dataset: Dataset, *sequences: str) -> Dataset:
    """Follow the first item of nested sequences; an empty dataset stands for any that is missing."""
    for keyword in sequences:
        items = dataset.get(keyword)
        dataset = items[0] if items else Dataset()
    return dataset


def frame_groups(dataset: Dataset, macro: str) -> list[Dataset]:
    """For each frame, where the tags of a functional group are: its own, the shared one, or the file."""
    if tag_of("PerFrameFunctionalGroupsSequence") not in dataset:
        return [dataset]
    shared = first(dataset, "SharedFunctionalGroupsSequence", macro) or dataset
    return [first(frame, macro) or shared for frame in dataset.PerFrameFunctionalGroupsSequence]
