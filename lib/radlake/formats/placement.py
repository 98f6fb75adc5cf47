"""The one rule for the geometry of NIfTI, NRRD and MetaImage files.

A NIfTI, NRRD or MetaImage file must state its voxel size and position, and what it states must agree to half
a voxel.

- **No voxel size.** Refused.
- **A voxel size but no position.** Refused until `nifti_transform: pixdim` places it at the origin.
  MetaImage's own default position applies.
- **A qform and an sform that differ.** Refused until `nifti_transform` is `qform` or `sform`.
- **An sform and a pixdim that differ.** Software writes a size of exactly 1 × 1 × 1 when it knows none, so
  that is taken as unset, and the repair is recorded. Otherwise refused until `nifti_transform` is `sform` or
  `pixdim`.
"""

import numpy as np

from radlake.errors import Refusal
from radlake.formats import NiftiTransform
from radlake.imaging.geometry import Floats, Grid, moved

DISAGREEMENT_VOXELS = 0.5
"""Two statements conflict when they put some voxel further apart than this."""


def placement(
    shape: tuple[int, ...], forms: dict[str, Floats], sizes: Floats | None, declared: NiftiTransform | None
) -> tuple[Floats, list[str]]:
    """Return the matrix from x, y, z indices to LPS, and the repairs made.

    Args:
        shape: The array's size along z, y, x.
        forms: The matrices that the file states, by name, the more precise first.
        sizes: The voxel size along x, y, z, if the file states it apart from those.
        declared: What the source says applies.
    """
    if not forms:
        if sizes is None:
            raise Refusal("its header gives no voxel size; export it again with its geometry")
        if declared != "pixdim":
            raise Refusal(
                "its header gives a voxel size but no position (neither a qform nor an sform, or in NRRD no "
                "space directions and origin); export it again, or set 'nifti_transform: pixdim' to use the "
                "voxel size alone"
            )
        return np.diag([*sizes, 1.0]), ["placed by voxel size alone"]
    first, *others = forms.values()
    if others and (apart := _apart(first, others[0], shape)):
        if declared not in forms:
            raise Refusal(
                f"its qform and sform put voxels up to {apart:.1f} mm apart; "
                "set the source's 'nifti_transform' to qform or sform"
            )
        return forms[declared], [f"qform and sform differ by {apart:.1f} mm; used the {declared}"]
    return (first, []) if sizes is None else _sized(first, sizes, shape, declared)


def _sized(
    affine: Floats, sizes: Floats, shape: tuple[int, ...], declared: NiftiTransform | None
) -> tuple[Floats, list[str]]:
    lengths = np.linalg.norm(affine[:3, :3], axis=0)
    if not lengths.all():
        return affine, []
    resized = affine * [*(sizes / lengths), 1]
    if not _apart(affine, resized, shape):
        return affine, []
    both = f"its voxels are {_size(lengths)} by its sform and {_size(sizes)} by its pixdim"
    if declared not in ("sform", "pixdim"):
        sform_unset, pixdim_unset = (np.allclose(one, 1, rtol=0, atol=1e-4) for one in (lengths, sizes))
        if not (sform_unset or pixdim_unset):
            raise Refusal(f"{both}; set the source's 'nifti_transform' to sform or pixdim")
        declared = "pixdim" if sform_unset else "sform"
    return (resized if declared == "pixdim" else affine), [f"{both}; used the {declared}"]


def _size(steps: Floats) -> str:
    return " × ".join(f"{step:.4g}" for step in steps)


def _apart(first: Floats, second: Floats, shape: tuple[int, ...]) -> float:
    """The largest distance between two matrices' voxels, or zero when it is only rounding."""
    corners = Grid(shape, (), (), ()).corners()
    distance = float(np.linalg.norm(moved(corners, first) - moved(corners, second), axis=1).max())
    return distance if distance > DISAGREEMENT_VOXELS * np.linalg.norm(second[:3, :3], axis=0).min() else 0.0
