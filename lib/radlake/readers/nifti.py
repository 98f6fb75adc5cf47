"""NIfTI files, read with nibabel so that both of their transforms can be checked."""

import gzip
import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from numpy.typing import NDArray

from radlake.errors import Refusal
from radlake.imaging.geometry import Floats, Grid, check_size, moved
from radlake.readers.isolation import decoding
from radlake.readers.source_options import NiftiTransform

RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
MILLIMETRES = {1: 1000.0, 3: 0.001}
"""The size of the spatial units other than millimetres, by NIfTI code: metres and microns."""
DISAGREEMENT_VOXELS = 0.5
"""The qform and sform conflict when they put some voxel further apart than this."""
VECTOR_INTENTS = (1006, 1007, 2003, 2004)

logging.getLogger("nibabel.global").setLevel(logging.CRITICAL)


def read_nifti(
    path: Path, *, transform: NiftiTransform | None, voxels: bool
) -> tuple[NDArray[Any] | None, Grid, list[str]]:
    """Return the voxels (frame, z, y, x) if asked for, the grid and the repairs made."""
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
        grid, notes = _grid(image.header, size[::-1], transform)
        if not voxels:
            return None, grid, notes
        return _voxels(image).astype(dtype, copy=False).T.reshape(-1, *grid.shape), grid, notes


def _voxels(image: Any) -> NDArray[Any]:
    name = image.file_map["image"].filename
    if not name.lower().endswith(".gz"):
        return np.asarray(image.dataobj)
    with gzip.open(name) as stream:
        proxy = image.dataobj
        layout = (proxy.shape, proxy.dtype, proxy.offset, proxy.slope, proxy.inter)
        array = np.asarray(nib.arrayproxy.ArrayProxy(stream, layout, mmap=False))
        stream.read(2**20)  # gzip compares its checksum only on reaching the end.
    return array


def _grid(header: Any, shape: tuple[int, ...], declared: NiftiTransform | None) -> tuple[Grid, list[str]]:
    notes = []
    forms = {
        name: RAS_TO_LPS @ getattr(header, f"get_{name}")()
        for name in ("sform", "qform")
        if header[f"{name}_code"] > 0
    }
    sizes = np.abs(header["pixdim"][1:4]).astype(float)
    if not forms:
        if declared != "pixdim":
            raise Refusal(
                "it has neither a qform nor an sform, so its position is unknown; export it again, "
                "or set 'nifti_transform: pixdim' to use the voxel size alone"
            )
        affine = np.diag([*sizes, 1.0])
        notes.append("placed by voxel size alone")
    elif len(forms) == 2 and (apart := _apart(forms["sform"], forms["qform"], shape)):
        if declared not in forms:
            raise Refusal(
                f"its qform and sform put voxels up to {apart:.1f} mm apart; "
                "set the source's 'nifti_transform' to qform or sform"
            )
        affine = forms[declared]
        notes.append(f"qform and sform differ by {apart:.1f} mm; used the {declared}")
    else:
        affine = next(iter(forms.values()))
    unit = MILLIMETRES.get(int(header["xyzt_units"]) % 8, 1.0)
    if unit != 1:
        notes.append("converted its spatial unit to millimetres")
    grid = Grid.from_affine(shape, np.diag([unit, unit, unit, 1]) @ affine)
    if np.allclose(sizes * unit, grid.spacing_mm, rtol=1e-5, atol=0):
        grid = replace(grid, spacing_mm=tuple((sizes * unit).tolist()))
    return grid, notes


def _apart(first: Floats, second: Floats, shape: tuple[int, ...]) -> float:
    """The largest distance between two transforms' voxels, or zero when it is only rounding."""
    corners = Grid(shape, (), (), ()).corners()
    distance = float(np.linalg.norm(moved(corners, first) - moved(corners, second), axis=1).max())
    return distance if distance > DISAGREEMENT_VOXELS * np.linalg.norm(second[:3, :3], axis=0).min() else 0.0
