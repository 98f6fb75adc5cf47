"""Opens an image in any of the forms that the Python functions take."""

import os
from dataclasses import replace
from pathlib import Path

import SimpleITK as sitk

from radlake.errors import Refusal
from radlake.formats.volumes import read_volume
from radlake.imaging.volume import Volume

Image = str | os.PathLike[str] | sitk.Image | Volume


def open_volume(source: Image, channel: int | None = None, *, labels: bool = False) -> Volume:
    """Open an image, or with `labels` one channel of a mask.

    A SimpleITK image's voxels are viewed, not copied, so the result must not outlive that image.
    """
    if isinstance(source, Volume):
        return source
    if isinstance(source, sitk.Image):
        return _view(source, channel)
    if not isinstance(source, str | os.PathLike):
        raise Refusal(f"expected a path or a SimpleITK image, which have a voxel size, not {type(source)}")
    return read_volume(Path(source), frame=channel, labels=labels)


def _view(image: sitk.Image, channel: int | None) -> Volume:
    dimensions, channels = image.GetDimension(), image.GetNumberOfComponentsPerPixel()
    if dimensions > 3:
        raise Refusal(
            f"the image has {dimensions} dimensions; take one phase of it, such as image[:, :, :, 0]"
        )
    if channel is None and channels > 1:
        raise Refusal("the image is a colour, vector or complex image; give one grey value per voxel")
    if (channel or 0) >= channels:
        raise Refusal(
            f"the mask has {channels} channel(s), counted from 0; correct label_channel ({channel})"
        )
    voxels = sitk.GetArrayViewFromImage(image).reshape(-1, *image.GetSize()[1::-1], channels)[
        ..., channel or 0
    ]
    volume = Volume(voxels, image.GetSpacing(), image.GetOrigin(), image.GetDirection())
    if dimensions == 3:
        return volume
    a, b, c, d = volume.direction
    return replace(
        volume,
        spacing_mm=(*volume.spacing_mm, 1.0),
        origin_mm=(*volume.origin_mm, 0.0),
        direction=(a, b, 0.0, c, d, 0.0, 0.0, 0.0, 1.0),
    )
