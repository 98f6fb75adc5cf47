"""Reads one NIfTI, NRRD or MetaImage file."""

import os
import re
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from radlake.errors import Refusal
from radlake.formats import NiftiTransform
from radlake.formats.archives import check_deflated
from radlake.formats.isolation import decoding, isolated
from radlake.formats.placement import placement
from radlake.imaging.geometry import Floats, Grid, check_size
from radlake.imaging.volume import Volume

NIFTI_SUFFIXES = (".nii", ".nii.gz", ".hdr")
ITK_FORMATS = {".nrrd": "Nrrd", ".nhdr": "Nrrd", ".mha": "Meta", ".mhd": "Meta"}
SUFFIXES = (*NIFTI_SUFFIXES, *ITK_FORMATS)
DETACHED = {".hdr": (".img",), ".nhdr": (".raw", ".raw.gz"), ".mhd": (".raw", ".zraw")}
"""Headers that keep their voxels in a second file, and that file's possible suffixes."""
MILLIMETRES = {
    "": 1.0,
    "mm": 1.0,
    "millimeter": 1.0,
    "millimeters": 1.0,
    "m": 1000.0,
    "cm": 10.0,
    "um": 0.001,
    "microns": 0.001,
}
HEADER_BYTES = 2**20


@dataclass(frozen=True)
class Segment:
    """A named part of a segmentation: one label in one layer."""

    name: str
    layer: int
    label: int


@dataclass(frozen=True)
class ImageFile:
    """A file's contents.

    Attributes:
        frames: Voxels indexed frame, z, y, x; a segmentation's layers count as frames.
        grid: The geometry that the frames share.
        notes: The repairs made while reading.
        segments: The named segments of a `.seg.nrrd` file, or the labels that a NIfTI header names.
    """

    frames: NDArray[Any]
    grid: Grid
    notes: list[str]
    segments: list[Segment] = field(default_factory=list)

    def volume(self, frame: int | None = None) -> Volume:
        """Return the only frame, or the given one, counted from 0."""
        count = len(self.frames)
        if frame is None and count > 1:
            raise Refusal(
                f"it is four-dimensional, with {count} frames; name the phases to take with the source's "
                "'phases', such as {ED: 0}, or with a manifest's phase and frame columns"
            )
        if frame is not None and frame >= count:
            raise Refusal(f"it has {count} frame(s), counted from 0, so no frame {frame}; correct the phase")
        return self.grid.filled(np.ascontiguousarray(self.frames[frame or 0]))


def read_volume(
    path: str | os.PathLike[str],
    *,
    frame: int | None = None,
    transform: NiftiTransform | None = None,
    labels: bool = False,
) -> Volume:
    """Read a local image or label map, keeping its pixel type.

    Args:
        path: A NIfTI, NRRD or MetaImage file.
        frame: Which frame of a four-dimensional file, counted from 0.
        transform: What applies when the header contradicts itself, or `pixdim` when it gives no position.
        labels: It is a mask, so values that scaling has moved off whole numbers are rounded.

    Raises:
        Refusal: The file is missing, corrupt, too large, in colour, or has no clear position.
    """
    try:
        return read_image_file(Path(path), transform=transform, labels=labels).volume(frame)
    except Refusal as refusal:
        raise Refusal(f"{path}: {refusal}") from refusal


def read_image_file(
    path: Path, *, transform: NiftiTransform | None = None, voxels: bool = True, labels: bool = False
) -> ImageFile:
    """Read every frame of a local file, or with `voxels=False` only check its header."""
    if not path.is_file():
        raise Refusal("there is no such file; correct the path")
    if path.name.lower().endswith(NIFTI_SUFFIXES):
        from radlake.formats.nifti import read_nifti

        frames, grid, notes, names = read_nifti(path, transform=transform, voxels=voxels, labels=labels)
        return ImageFile(frames, grid, notes, [Segment(name, 0, label) for label, name in names.items()])
    if path.suffix.lower() not in ITK_FORMATS:
        raise Refusal(f"its name ends in none of {', '.join(SUFFIXES)}; convert it to one of these formats")
    import SimpleITK  # noqa: F401  Loaded once here, not in every forked process.

    return isolated(partial(_read_with_itk, path, voxels, transform))


def _read_with_itk(path: Path, voxels: bool, transform: NiftiTransform | None) -> ImageFile:
    import SimpleITK as sitk

    kind = ITK_FORMATS[path.suffix.lower()]
    with path.open("rb") as stream:
        header = stream.read(HEADER_BYTES).decode("latin-1")
    _check_data_file(header)
    with decoding("NRRD" if kind == "Nrrd" else "MetaImage"):
        reader = sitk.ImageFileReader()
        reader.SetImageIO(f"{kind}ImageIO")
        reader.SetFileName(str(path))
        reader.ReadImageInformation()
        layers, size = reader.GetNumberOfComponents(), reader.GetSize()
        listed = re.search(r"^kinds:.*\b(list|time)\b", header, re.MULTILINE)
        if layers > 1 and not listed:
            raise Refusal("it is a colour, vector or complex image; deliver one grey value per voxel")
        sample = sitk.Image([1, 1], reader.GetPixelID())
        check_size((*size, layers) if layers > 1 else size, sample.GetSizeOfPixelComponent())
        grid, notes = _grid(reader, header, transform)
        if not voxels:
            return ImageFile(np.empty(0), grid, notes, _segments(reader, layers))
        if kind == "Meta":
            _check_compressed(path, header)
        array = sitk.GetArrayFromImage(reader.Execute())
        frames = (np.moveaxis(array, -1, 0) if layers > 1 else array).reshape(-1, *grid.shape)
        return ImageFile(frames, grid, notes, _segments(reader, len(frames)))


def _check_data_file(header: str) -> None:
    named = re.search(r"^\s*(?:data ?file:|ElementDataFile\s*[=:])\s*(.*?)\s*$", header, re.MULTILINE | re.I)
    if named and re.search(r"[/\\%]|^LIST\b", named[1].removeprefix("./")):
        raise Refusal("its header keeps the voxels in another folder or in many files; save it as one file")


def _check_compressed(path: Path, header: str) -> None:
    """ITK ignores the checksum of a compressed MetaImage, and returns wrong voxels from a damaged one."""
    named = re.search(r"^ElementDataFile *= *(.*?)\r?$", header, re.MULTILINE)
    if named and re.search(r"^CompressedData *= *True", header[: named.start()], re.MULTILINE | re.I):
        if named[1].upper() == "LOCAL":
            check_deflated(path.read_bytes()[named.end() + 1 :])
        else:
            check_deflated((path.parent / os.fsdecode(named[1].encode("latin-1"))).read_bytes())


def _grid(reader: Any, header: str, declared: NiftiTransform | None) -> tuple[Grid, list[str]]:
    dimensions = reader.GetDimension()
    used = min(dimensions, 3)
    affine: Floats = np.eye(4)
    direction = np.reshape(reader.GetDirection(), (dimensions, dimensions))
    affine[:used, :used] = (direction * reader.GetSpacing())[:used, :used]
    affine[:used, 3] = reader.GetOrigin()[:used]
    shape, sizes = (*reader.GetSize(), 1)[2::-1], np.array((*reader.GetSpacing(), 1.0)[:3])
    fields = header.partition("\n\n")[0]

    def states(*names: str) -> bool:
        return all(
            re.search(rf"^\s*(?:{name})\s*[:=]", fields, re.MULTILINE | re.IGNORECASE) for name in names
        )

    # MetaImage defines where an image lies that does not say; ITK assumes the same of NRRD, which does not.
    sized = states("space directions|spacings|ElementSpacing|ElementSize")
    placed = states("space directions", "space origin") or states("ElementSpacing|ElementSize")
    forms = {"header": affine} if placed else {}
    affine, notes = placement(shape, forms, sizes if sized else None, declared)
    unit = re.search(r'^(?:space )?units: *(?:"" +)*"([^"]*)"', fields, re.MULTILINE)
    if (scale := MILLIMETRES.get(unit[1].lower() if unit else "")) is None:
        raise Refusal("its space units are none of mm, cm, m and um; export it in millimetres")
    grid = Grid.from_affine(shape, np.diag([scale, scale, scale, 1]) @ affine)
    notes += [] if scale == 1 else ["converted its spatial unit to millimetres"]
    return Grid(grid.shape, tuple((scale * sizes).tolist()), grid.origin_mm, grid.direction), notes


def _segments(reader: Any, layers: int) -> list[Segment]:
    fields = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}
    numbers = sorted(int(found[1]) for key in fields if (found := re.fullmatch(r"Segment(\d+)_Name", key)))
    # Files from before Slicer 4.11 give each segment a layer of its own, holding 1.
    return [
        Segment(
            fields[f"Segment{number}_Name"],
            int(fields.get(f"Segment{number}_Layer", min(number, layers - 1))),
            int(fields.get(f"Segment{number}_LabelValue", 1)),
        )
        for number in numbers
    ]
