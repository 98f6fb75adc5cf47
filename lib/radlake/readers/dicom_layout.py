"""Finds a DICOM file's elements without parsing them.

The slices of a series differ in a dozen tags. pydicom reads the first file; a further file whose other
tags have the very same bytes is read from the positions found here, about ten times faster.
"""

import struct
from collections.abc import Hashable, Iterable
from functools import cache, lru_cache

from pydicom import uid
from pydicom.datadict import tag_for_keyword

from radlake.readers.dicom import PREAMBLE, UNDEFINED_LENGTH
from radlake.readers.dicom_comparison import varies
from radlake.readers.dicom_tags import PRIVATE, plain, public_keyword

_SYNTAX = 0x00020010
_DELIMITERS = (0xFFFEE00D, 0xFFFEE0DD)
_LONG_VRS = {b"OB", b"OD", b"OF", b"OL", b"OV", b"OW", b"SQ", b"SV", b"UC", b"UN", b"UR", b"UT", b"UV"}
_IMPLICIT = {syntax.encode(): False for syntax in uid.AllTransferSyntaxes if syntax.is_compressed} | {
    uid.ImplicitVRLittleEndian.encode(): True,
    uid.ExplicitVRLittleEndian.encode(): False,
}
_ENHANCED_TIMES = (
    *("FrameAcquisitionNumber", "FrameAcquisitionDateTime", "FrameAcquisitionDuration"),
    "NominalCardiacTriggerDelayTime",
)
"""These vary along a stack, but rarely occur in a plain slice."""
_HEAD, _LENGTH = struct.Struct("<HH2sH"), struct.Struct("<I")
_tag = cache(tag_for_keyword)


class Elements:
    """The top-level elements of a whole little-endian file that is not deflated; empty for any other file."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        try:
            self._spans = _spans(data) if data[128:PREAMBLE] == b"DICM" else {}
        except (struct.error, KeyError):
            self._spans = {}

    def __contains__(self, keyword: str) -> bool:
        return _tag(keyword) in self._spans

    def __getitem__(self, keyword: str) -> bytes:
        """An element's bytes; none if it is absent."""
        start, end = self._spans.get(_tag(keyword) or 0, (0, 0))
        return self._data[start:end]

    def signature(self, keywords: Iterable[str]) -> list[bytes] | None:
        """The bytes of these elements, if the file is one plain slice."""
        if "PixelData" not in self or "PerFrameFunctionalGroupsSequence" in self:
            return None
        return [self[keyword] for keyword in ("TransferSyntaxUID", *keywords)]

    def series_signature(self) -> Hashable:
        """What a plain slice shares with those of its acquisition; None for any other file."""
        if self.signature(()) is None or self["NumberOfFrames"].strip(b"\0 ") not in (b"", b"1"):
            return None
        data, spans, tags = self._data, self._spans, tuple(self._spans)
        return tags, *[data[start:end] for start, end in map(spans.__getitem__, _constant(tags))]

    def texts(self, keywords: Iterable[str]) -> dict[str, str]:
        """Decode those of these elements that hold something, which must be ASCII."""
        data, spans = self._data, self._spans
        found = ((keyword, spans.get(_tag(keyword) or 0)) for keyword in keywords)
        return {keyword: text for keyword, span in found if span and (text := plain(data[span[0] : span[1]]))}


@lru_cache(maxsize=64)
def _constant(tags: tuple[int, ...]) -> list[int]:
    """Those of a file's tags that are read, and that pydicom must read again if they change."""
    keywords = {tag: public_keyword(tag) for tag in tags}
    steady = [tag for tag, name in keywords.items() if name and (not varies(name) or name in _ENHANCED_TIMES)]
    return steady + [tag for tag in tags if tag in PRIVATE or tag == _SYNTAX]


def _spans(data: bytes) -> dict[int, tuple[int, int]]:
    spans: dict[int, tuple[int, int]] = {}
    at, size, depth, explicit, outer, opened_at = PREAMBLE, len(data), 0, True, 0, 0
    while at < size:
        group, element, vr, length = _HEAD.unpack_from(data, at)
        tag, at = group << 16 | element, at + 8
        if 2 < group < 0xFFFE and (vr not in _LONG_VRS if explicit else not length):  # A short element.
            end = at + (length if explicit else vr[0] | vr[1] << 8)
            if not depth:
                spans[tag] = at, end
            at = end
            continue
        if group == 0xFFFE or not (explicit or group == 2):
            (length,) = _LENGTH.unpack_from(data, at - 4)
        elif vr in _LONG_VRS:
            (length,), at = _LENGTH.unpack_from(data, at), at + 4
        if length == UNDEFINED_LENGTH:
            outer, opened_at = (outer, opened_at) if depth else (tag, at)
            depth += 1
            continue
        if tag in _DELIMITERS:
            depth -= 1
            spans[outer] = opened_at, at - 8
        elif not depth:
            spans[tag] = at, at + length
        if tag == _SYNTAX:
            explicit = not _IMPLICIT[data[at : at + length].rstrip(b"\0 ")]
        at += length
    return spans if at == size and not depth and _SYNTAX in spans else {}
