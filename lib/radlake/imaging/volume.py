"""An image or mask with its place in the patient, and its stored form.

Axis order, everywhere in radlake: arrays are indexed z, y, x. Spacing, origin and direction follow
ITK: x, y, z, in millimetres, in DICOM's patient coordinates (LPS).
"""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from radlake.keys import digest

if TYPE_CHECKING:
    import SimpleITK as sitk

IDENTITY = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0)
_CODEC = pa.Codec("zstd", compression_level=1)
_MAX_HEADER_BYTES = 4096
_CHUNK_BYTES = 1 << 20


@dataclass(frozen=True, eq=False)
class Volume:
    """Three-dimensional voxels and their geometry.

    Attributes:
        array: Voxels, indexed z, y, x. A mask is uint8, holding 0 and 1.
        spacing_mm: Voxel size along x, y, z.
        origin_mm: Position of the first voxel's centre.
        direction: Row-major 3 × 3 matrix whose columns are the directions of the x, y and z axes.
    """

    array: NDArray[Any]
    spacing_mm: tuple[float, ...] = (1.0, 1.0, 1.0)
    origin_mm: tuple[float, ...] = (0.0, 0.0, 0.0)
    direction: tuple[float, ...] = IDENTITY

    @classmethod
    def from_sitk(cls, image: sitk.Image) -> Volume:
        """Copy a three-dimensional SimpleITK image."""
        import SimpleITK as sitk

        return cls(sitk.GetArrayFromImage(image), image.GetSpacing(), image.GetOrigin(), image.GetDirection())

    def to_sitk(self) -> sitk.Image:
        """Copy to a SimpleITK image."""
        import SimpleITK as sitk

        image = sitk.GetImageFromArray(self.array)
        image.SetSpacing(self.spacing_mm)
        image.SetOrigin(self.origin_mm)
        image.SetDirection(self.direction)
        return image

    def with_array(self, array: NDArray[Any]) -> Volume:
        """Return other voxels on this grid."""
        return replace(self, array=array)

    @property
    def voxel_ml(self) -> float:
        """The volume of one voxel."""
        return float(np.prod(self.spacing_mm)) / 1000

    def content_key(self) -> str:
        """Hash the voxels, their type and the geometry."""
        voxels = hashlib.sha256(np.ascontiguousarray(self.array).data).hexdigest()
        return digest(self._header(), voxels)

    def encode(self) -> bytes:
        """Serialise as one line of JSON followed by Zstandard-compressed byte planes."""
        voxels = np.ascontiguousarray(self.array).reshape(-1, 1).view(np.uint8)
        planes = np.stack([voxels[:, byte] for byte in range(voxels.shape[1])])
        packed: bytes = _CODEC.compress(planes.data, asbytes=True)
        del planes
        return json.dumps(self._header()).encode() + b"\n" + packed

    @classmethod
    def decode(cls, data: bytes | pa.Buffer) -> Volume:
        """Invert `encode`, a chunk at a time, so that the voxels are held only once."""
        stored = memoryview(data)
        header, _, _ = bytes(stored[:_MAX_HEADER_BYTES]).partition(b"\n")
        dtype, shape, *geometry = json.loads(header)
        array = np.empty(shape, dtype)
        with pa.input_stream(stored[len(header) + 1 :], compression="zstd") as planes:
            for plane in array.reshape(-1, 1).view(np.uint8).T:
                for start in range(0, len(plane), _CHUNK_BYTES):
                    chunk = plane[start : start + _CHUNK_BYTES]
                    chunk[:] = np.frombuffer(planes.read_buffer(len(chunk)), np.uint8)
        return cls(array, *map(tuple, geometry))

    def _header(self) -> list[Any]:
        geometry = (self.spacing_mm, self.origin_mm, self.direction)
        return [
            self.array.dtype.str,
            self.array.shape,
            *([float(v) + 0.0 for v in part] for part in geometry),
        ]
