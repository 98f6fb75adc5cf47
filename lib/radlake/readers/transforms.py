"""Supplied registrations, from ITK transform files and DICOM registration objects, as 4 × 4 matrices."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset

from radlake.errors import Refusal
from radlake.formats.isolation import decoding, isolated
from radlake.imaging.geometry import Floats
from radlake.readers import dicom

SUFFIXES = (".tfm", ".txt", ".mat", ".h5", ".hdf5")


def read_transform(path: Path) -> Floats:
    """Read a linear ITK transform, which takes LPS points of the fixed image to the moving image."""
    import SimpleITK  # noqa: F401  Loaded once here, not in every forked process.

    return _checked(isolated(partial(_probe, path)))


def _probe(path: Path) -> Floats:
    import SimpleITK as sitk

    with decoding("an ITK transform"):
        transform = sitk.ReadTransform(str(path))
    if transform.GetDimension() != 3 or not transform.IsLinear():
        raise Refusal("it is not a linear 3D transform; supply a rigid or affine one")
    origin, *ends = (np.array(transform.TransformPoint(point)) for point in np.eye(4, 3, -1).tolist())
    matrix = np.eye(4)
    matrix[:3] = np.column_stack([*(end - origin for end in ends), origin])
    return matrix


def describe_registration(dataset: Dataset) -> dict[str, Any]:
    """Give, for each frame of reference, the matrix that takes its points to the object's own frame."""
    if not dataset.get("RegistrationSequence"):
        raise Refusal("it is a deformable registration, or is cut short; export a rigid one")
    matrices: dict[str, Floats] = {dicom.hashed(dataset, "FrameOfReferenceUID"): np.eye(4)}
    for registration in dataset.RegistrationSequence:
        matrix = np.eye(4)
        for step in registration.MatrixRegistrationSequence[0].MatrixSequence:
            matrix = np.reshape(dicom.numbers(step, "FrameOfReferenceTransformationMatrix"), (4, 4)) @ matrix
        matrices[dicom.hashed(registration, "FrameOfReferenceUID")] = _checked(matrix)
    return {"matrices": {frame: matrix.tolist() for frame, matrix in matrices.items() if frame}}


def _checked(matrix: Floats) -> Floats:
    if not (
        np.isfinite(matrix).all()
        and np.allclose(matrix[3], [0, 0, 0, 1])
        and np.linalg.cond(matrix[:3, :3]) < 1e6
    ):
        raise Refusal("its matrix is not an invertible affine transform; export it again")
    return matrix
