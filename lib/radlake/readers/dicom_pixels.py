"""Decodes DICOM pixels and assembles slices into a volume."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, config, uid
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.utils import pixel_array

from radlake.errors import Refusal
from radlake.formats.isolation import decoding, isolated
from radlake.imaging.geometry import check_size
from radlake.imaging.volume import Volume
from radlake.readers import dicom
from radlake.readers.dicom_layout import Elements
from radlake.readers.dicom_stacks import ROUNDING_PIXELS, Layout
from radlake.readers.dicom_values import looked_up

PIXEL_TAGS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
FORMAT_TAGS = (
    *("Modality", "Rows", "Columns", "NumberOfFrames", "SamplesPerPixel", "PlanarConfiguration"),
    *("PhotometricInterpretation", "BitsAllocated", "BitsStored", "PixelRepresentation"),
    *("PixelPaddingValue", "PixelPaddingRangeLimit"),
)
_ONE_SAMPLE = ("MONOCHROME1", "MONOCHROME2", "PALETTE COLOR")
_TAGS = [
    dicom.tag_of(keyword)
    for keyword in (*FORMAT_TAGS, "HighBit", "ExtendedOffsetTable", "ExtendedOffsetTableLengths", *PIXEL_TAGS)
]


class Pick(NamedTuple):
    """One slice of a volume: which file, which of its frames, and the scaling of its stored values."""

    file: int
    frame: int
    slope: float
    intercept: float


class Decoded(NamedTuple):
    """A file's stored values (frame, y, x), and the range of them that is CT padding."""

    frames: NDArray[Any]
    padding: tuple[int, int] | None


def pixel_bytes(dataset: Dataset) -> bytes:
    """Return the pixels as they are stored."""
    return next(dataset[key].value or b"" for key in PIXEL_TAGS if dicom.tag_of(key) in dataset)


def pixel_format(dataset: Dataset) -> bytes:
    """Spell out the tags that say how to read the stored pixels."""
    return repr([dicom.text(dataset, keyword) for keyword in FORMAT_TAGS]).encode()


def pixel_digest(pixels: bytes, form: bytes) -> str:
    """Hash stored pixels with their `pixel_format`."""
    content = hashlib.sha256(pixels)
    content.update(form)
    return content.hexdigest()[:32]


def is_compressed(syntax: str) -> bool:
    """Tell whether an encoding needs a native decoder, refusing one that has none."""
    encoding = uid.UID(syntax, config.IGNORE)
    with suppress(NotImplementedError):
        if encoding.is_valid and get_decoder(encoding).is_available:
            return bool(encoding.is_compressed)
    raise Refusal(f"its encoding, {encoding.name}, is not supported; export it uncompressed")


def stored_frames(dataset: Dataset) -> NDArray[Any]:
    """Decode every frame (frame, y, x), in a process of its own when the pixels are compressed."""
    decode = partial(_decode, dataset)
    return isolated(decode) if is_compressed(dataset.file_meta.TransferSyntaxUID) else decode()


def _check_format(dataset: Dataset) -> None:
    """Name the attribute that the decoder would stumble on, or pass over."""
    allocated, stored = dataset.get("BitsAllocated") or 0, dataset.get("BitsStored") or 0
    whole = "PixelData" in dataset
    high = dataset.get("HighBit") or 0
    sound = {
        "Rows": dataset.get("Rows"),
        "Columns": dataset.get("Columns"),
        "SamplesPerPixel": dataset.get("SamplesPerPixel") == 1,
        "PhotometricInterpretation": dataset.get("PhotometricInterpretation") in _ONE_SAMPLE,
        "BitsAllocated": allocated in (1, 8, 16, 32, 64),
        "BitsStored": not whole or 0 < stored <= allocated,
        "HighBit": not whole or not stored <= high < allocated,
        "PixelRepresentation": not whole or dataset.get("PixelRepresentation") in (0, 1),
    }
    if keyword := next((keyword for keyword, fits in sound.items() if not fits), None):
        raise Refusal(f"its {keyword} is missing, or does not fit a grey-scale image; export it again")


def _decode(dataset: Dataset) -> NDArray[Any]:
    _check_format(dataset)
    shape = (int(dataset.get("NumberOfFrames") or 1), dataset.Rows, dataset.Columns)
    check_size(shape, max(1, dataset.BitsAllocated // 8))
    with decoding("DICOM pixel data"):
        array = pixel_array(dataset, allow_excess_frames=False).reshape(shape)
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def decode_files(files: Sequence[bytes], *, compressed: bool, tables: bool = False) -> list[Decoded]:
    """Decode the files of one series, all in one separate process if any is compressed.

    With `tables`, pass the values through each file's lookup table.
    """
    decode = partial(_decode_through_tables if tables else _decode_files, files)
    return isolated(decode) if compressed else decode()


def _decode_files(files: Sequence[bytes]) -> list[Decoded]:
    decoded: list[Decoded] = []
    known, spare_bits = None, 0
    for data in files:
        elements = Elements(data)
        signature, pixels = elements.signature(FORMAT_TAGS), elements["PixelData"]
        if signature and signature == known and len(pixels) == (last := decoded[-1].frames).nbytes:
            frames = np.frombuffer(pixels, last.dtype).reshape(last.shape)
            # Bits above BitsStored may hold anything.
            decoded.append(
                Decoded(frames << spare_bits >> spare_bits if spare_bits else frames, decoded[-1].padding)
            )
            continue
        with dicom.opened(data, tags=_TAGS) as dataset:
            frames = _decode(dataset)
            decoded.append(Decoded(frames, _padding(dataset, frames.dtype)))
            known = None if dataset.file_meta.TransferSyntaxUID.is_compressed else signature
            spare_bits = 8 * frames.itemsize - dataset.get("BitsStored", 0)
    return decoded


def _decode_through_tables(files: Sequence[bytes]) -> list[Decoded]:
    decoded = []
    for data in files:
        with dicom.opened(data) as dataset:
            stored = _decode(dataset)
            real, padding = looked_up(stored, dataset), _padding(dataset, stored.dtype)
        if padding:
            real = np.where((stored >= padding[0]) & (stored <= padding[1]), np.float32("nan"), real)
        decoded.append(Decoded(real, None))
    return decoded


def _padding(dataset: Dataset, dtype: np.dtype[Any]) -> tuple[int, int] | None:
    ends = dicom.numbers(dataset, "PixelPaddingValue") + dicom.numbers(dataset, "PixelPaddingRangeLimit")
    if not ends or dicom.text(dataset, "Modality") != "CT":
        return None
    stored = np.array(ends, np.int64).astype(dtype)  # Some scanners write -2000 as the unsigned 63536.
    return int(stored.min()), int(stored.max())


def assemble(
    decoded: Sequence[Decoded], picks: Sequence[Pick], layout: Layout
) -> tuple[Volume, NDArray[np.bool_] | None]:
    """Scale each slice by its own slope and intercept, and stack them.

    Returns:
        The volume, and which of its voxels were not measured (CT padding, or corners that correcting a
        tilt leaves empty), if any. Those hold the lowest measured value.
    """
    planes = [decoded[pick.file].frames[pick.frame] for pick in picks]
    dtype = _scaled_type(planes, picks)
    shape = (len(planes), *planes[0].shape)
    check_size(shape, dtype.itemsize)
    array, blank = np.empty(shape, dtype), np.zeros(shape, bool)
    for z, (plane, pick) in enumerate(zip(planes, picks, strict=True)):
        _scale(plane, pick, array[z])
        if padding := decoded[pick.file].padding:
            blank[z] = (plane >= padding[0]) & (plane <= padding[1])
    if layout.offsets:
        array, blank = _resampled(np.where(blank, np.float32("nan"), array), layout)
    if not ((layout.offsets or any(file.padding for file in decoded)) and blank.any()):
        return layout.grid.filled(array), None
    if blank.all():
        raise Refusal("it holds nothing but padding; export it again")
    array[blank] = array[~blank].min()
    return layout.grid.filled(array), blank


def _scale(stored: NDArray[Any], pick: Pick, out: NDArray[Any]) -> None:
    if pick.slope != 1 or (pick.intercept and out.dtype.kind == "f"):
        out[...] = stored * pick.slope + pick.intercept
        return
    out[...] = stored
    if pick.intercept:  # Whatever wraps around here wraps back, since the result fits the type.
        out += np.array(int(pick.intercept)).astype(out.dtype)


def _scaled_type(planes: Sequence[NDArray[Any]], picks: Sequence[Pick]) -> np.dtype[Any]:
    """A 16-bit integer type when every scaled value is one; otherwise floating point."""
    stored = np.result_type(*{plane.dtype for plane in planes})
    scalings = np.array([(pick.slope, pick.intercept) for pick in picks], float)
    if stored.kind in "iu" and (scalings == np.rint(scalings)).all():
        ends = np.array([(plane.min(), plane.max()) for plane in planes]) * scalings[:, :1] + scalings[:, 1:]
        for whole in (np.int16, np.uint16):
            if np.iinfo(whole).min <= ends.min() and ends.max() <= np.iinfo(whole).max:
                return np.dtype(whole)
    return np.result_type(stored, np.float32)


def _resampled(array: NDArray[Any], layout: Layout) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """Interpolate linearly from the slices' true positions; NaN marks what was not measured."""
    from scipy import ndimage

    offsets = np.array(layout.offsets)
    slices, array = array, np.full((len(array), *layout.grid.shape[1:]), np.nan, array.dtype)
    widened = array.shape != slices.shape
    for plane, target, (x, y, _) in zip(slices, array, offsets, strict=True):
        whole = np.floor(np.array([y, x]) + ROUNDING_PIXELS).astype(int) * widened
        rest = np.where(np.abs([y, x] - whole) > ROUNDING_PIXELS, [y, x] - whole, 0)
        window = target[whole[0] :, whole[1] :][: plane.shape[0], : plane.shape[1]]
        window[...] = ndimage.shift(plane, rest, order=1, cval=np.nan) if rest.any() else plane
    result = np.empty(layout.grid.shape, array.dtype)
    for z, place in enumerate(np.interp(np.arange(len(result)), offsets[:, 2], np.arange(len(array)))):
        below, weight = int(place), place % 1
        result[z] = (1 - weight) * array[below] + weight * array[below + 1] if weight else array[below]
    return result, np.isnan(result)
