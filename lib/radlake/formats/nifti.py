"""NIfTI files, read with nibabel so that both of their transforms can be checked."""

import gzip
import logging
import re
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import nibabel as nib
import numpy as np
from numpy.typing import NDArray

from radlake.errors import Refusal
from radlake.formats import NiftiTransform
from radlake.formats.isolation import decoding
from radlake.formats.placement import placement
from radlake.imaging.geometry import Grid, check_size

RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
MILLIMETRES = {1: 1000.0, 3: 0.001}
"""The size of the spatial units other than millimetres, by NIfTI code: metres and microns."""
COARSEST_STEP = 0.5
"""With coarser steps than this, any value would be within half a step of a whole number."""
_LABEL = re.compile(r'<Label\b[^>]*\bKey="(\d{1,9})"[^>]*>\s*(?:<!\[CDATA\[)?([^<\]]*)')
VECTOR_INTENTS = (1006, 1007, 2003, 2004)
PIECE_BYTES = 2**18

logging.getLogger("nibabel.global").setLevel(logging.CRITICAL)


class Nifti(NamedTuple):
    """A file's voxels (frame, z, y, x) if they were asked for, its grid, repairs and named labels."""

    frames: NDArray[Any]
    grid: Grid
    notes: list[str]
    names: dict[int, str]


def read_nifti(path: Path, *, transform: NiftiTransform | None, voxels: bool, labels: bool) -> Nifti:
    """Read a file; with `labels`, as a mask."""
    with decoding("NIfTI"):
        image: Any = nib.load(path, mmap=False)
        if not isinstance(image, nib.Nifti1Pair):
            raise Refusal("it is an Analyze file, which does not say which side is left; convert it to NIfTI")
        stored = image.get_data_dtype()
        if stored.kind not in "iuf" or int(image.header["intent_code"]) in VECTOR_INTENTS:
            raise Refusal("it is a colour, vector or complex image; deliver one grey value per voxel")
        size = (*image.shape, 1, 1)[:3]
        if sum(length > 1 for length in image.shape[3:]) > 1:
            raise Refusal(f"it has {len(image.shape)} dimensions; deliver a 3D or 4D image")
        proxy: Any = image.dataobj
        scaled = (proxy.slope, proxy.inter) != (1, 0)
        dtype = np.result_type(stored, np.float32) if scaled else stored.newbyteorder("=")
        check_size(image.shape, dtype.itemsize)
        grid, notes = _grid(image, size[::-1], transform)
        names = _label_names(image.header)
        if not voxels:
            return Nifti(np.empty(0), grid, notes, names)
        array = _voxels(image).astype(dtype, copy=False).T.reshape(-1, *grid.shape)
        if (
            labels
            and scaled
            and stored.kind != "f"
            and (whole := _whole_labels(array, proxy.slope)) is not None
        ):
            return Nifti(whole, grid, [*notes, "rounded its labels, which scl_slope had blurred"], names)
        return Nifti(array, grid, notes, names)


class _Gzip(gzip.GzipFile):
    def readinto(self, buffer: Any) -> int:
        """Inflate piece by piece. `GzipFile` would make two more copies of the whole image on the way."""
        view, fill = memoryview(buffer), super().readinto
        return sum(fill(view[start : start + PIECE_BYTES]) for start in range(0, len(view), PIECE_BYTES))


def _voxels(image: Any) -> NDArray[Any]:
    name = image.file_map["image"].filename
    if not name.lower().endswith(".gz"):
        return np.asarray(image.dataobj)
    with _Gzip(name) as stream:
        proxy = image.dataobj
        layout = (proxy.shape, proxy.dtype, proxy.offset, proxy.slope, proxy.inter)
        array = np.asarray(nib.arrayproxy.ArrayProxy(stream, layout, mmap=False))
        stream.read(2**20)  # gzip compares its checksum only on reaching the end.
    return array


def _grid(image: Any, shape: tuple[int, ...], declared: NiftiTransform | None) -> tuple[Grid, list[str]]:
    header = image.header
    forms = {
        name: RAS_TO_LPS @ getattr(header, f"get_{name}")()
        for name in ("sform", "qform")
        if header[f"{name}_code"] > 0
    }
    sizes = np.abs(header["pixdim"][1:4]).astype(float)
    stated = _states_voxel_size(image, shape)
    if not stated:
        forms.pop("qform", None)  # It is made from the voxel size.
    affine, notes = placement(shape, forms, sizes if stated else None, declared)
    unit = MILLIMETRES.get(int(header["xyzt_units"]) % 8, 1.0)
    if unit != 1:
        notes.append("converted its spatial unit to millimetres")
    grid = Grid.from_affine(shape, np.diag([unit, unit, unit, 1]) @ affine)
    if np.allclose(sizes * unit, grid.spacing_mm, rtol=1e-5, atol=0):
        grid = replace(grid, spacing_mm=tuple((sizes * unit).tolist()))
    return grid, notes


def _states_voxel_size(image: Any, shape: tuple[int, ...]) -> bool:
    """On loading, nibabel turns a voxel size of 0 into 1, so a size of 1 is looked up in the file."""
    if 1 not in image.header["pixdim"][1:4]:
        return True
    with image.file_map.get("header", image.file_map["image"]).get_prepare_fileobj("rb") as stream:
        raw = image.header_class(stream.read(image.header_class.sizeof_hdr), check=False)
    return all(size or length == 1 for size, length in zip(raw["pixdim"][1:4], shape[::-1], strict=True))


def _label_names(header: Any) -> dict[int, str]:
    """Read the table of labels that TotalSegmentator and Connectome Workbench put in an extension."""
    text = b"".join(extension.content for extension in header.extensions).decode(errors="replace")
    return {int(key): name.strip() for key, name in _LABEL.findall(text) if int(key)}


def _whole_labels(array: NDArray[Any], slope: float) -> NDArray[Any] | None:
    """Undo the scaling by which nibabel squeezes labels held as floats into an integer type."""
    whole = np.rint(array)
    rounded = abs(slope) < COARSEST_STEP and np.abs(array - whole).max() <= abs(slope) / 2 + 1e-6
    return whole if rounded and whole.any() else None
