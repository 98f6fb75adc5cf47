"""Normalization of single images from Python."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import SimpleITK as sitk

from radlake.errors import StudyError
from radlake.formats.opening import Image, open_volume
from radlake.imaging.geometry import align_mask
from radlake.imaging.series import zero_filled
from radlake.imaging.volume import Volume
from radlake.normalize.fitting import MethodLike, as_normalization, fit_map, sample_for
from radlake.normalize.matching import Standard, find_landmarks, learn
from radlake.normalize.registry import MATCHING_METHODS
from radlake.normalize.scan import Scan
from radlake.normalize.tissues import TISSUES


def read_scan(
    image: Image,
    *,
    sequence: str = "",
    modality: str | None = None,
    brain_mask: Image | None = None,
    tissues: Mapping[str, Image] | None = None,
    t1: Image | None = None,
) -> Scan:
    """Gather an image and its companions, placing masks on its grid. See `Scan` for the arguments."""
    if unknown := sorted(set(tissues or ()).difference(TISSUES)):
        raise StudyError(f"tissue maps are called {', '.join(TISSUES)}, not {', '.join(unknown)}")
    volume = _volume(image)
    brain = None if brain_mask is None else _mask(brain_mask, volume, clip=True)
    maps = {name: _mask(tissue, volume, clip=True) for name, tissue in (tissues or {}).items()}
    lender = None if t1 is None else read_scan(t1, sequence="T1w", brain_mask=brain)
    return Scan(volume, sequence, modality, brain, maps, lender)


def normalize_image(
    image: Image | Scan, method: MethodLike, *, region: Image | None = None, standard: Standard | None = None
) -> Volume | sitk.Image:
    """Normalize one image.

    Args:
        image: The image, or a `Scan` from `read_scan` when the method needs its sequence, brain or tissues.
        method: A name such as `"zscore"`, or an entry such as `{"method": "zscore", "over": "region"}`.
        region: The mask used with `over: region`.
        standard: What `learn_standard` returned, for a matching method.

    Returns:
        The float64 image: a `Volume` for a `Volume`, and otherwise a SimpleITK image.

    Raises:
        Refusal: If the scan lacks what the method needs.

    Examples:
        >>> import numpy as np, SimpleITK as sitk
        >>> image = sitk.GetImageFromArray(np.arange(100.0, 164.0).reshape(4, 4, 4))
        >>> rescaled = normalize_image(image, {"method": "rescale", "over": "image"})
        >>> round(rescaled[3, 3, 3], 6)
        1.0
    """
    scan = _scan(image)
    fitted = fit_map(scan, method, region=_placed(region, scan.image), standard=standard)
    normalized = scan.image.with_array(fitted(scan.image.array))
    return normalized if isinstance(image, Volume) else normalized.to_sitk()


def learn_standard(
    images: Iterable[Image | Scan], method: MethodLike, *, regions: Iterable[Image] | None = None
) -> Standard:
    """Learn Nyúl's landmarks, or choose a template, from reference images of one sequence.

    The images are read one at a time. `regions` gives each one's mask, for `over: region`.

    Examples:
        >>> standard = learn_standard(["image.nii.gz"], "nyul")
        >>> len(standard.targets)
        11
        >>> matched = normalize_image("image.nii.gz", "nyul", standard=standard)
    """
    normalization = as_normalization(method)
    if not normalization.is_matching:
        raise StudyError(f"{normalization.method} has no standard; only {' and '.join(MATCHING_METHODS)} do")
    pairs = ((image, None) for image in images) if regions is None else zip(images, regions, strict=True)
    landmarks = []
    for image, region in pairs:
        scan = _scan(image)
        sample = sample_for(scan, normalization, _placed(region, scan.image))
        landmarks.append(find_landmarks(sample, normalization.method))
    return learn(landmarks, normalization)[0]


def _scan(image: Image | Scan) -> Scan:
    return image if isinstance(image, Scan) else read_scan(image)


def _placed(mask: Image | None, image: Volume) -> Volume | None:
    return None if mask is None else _mask(mask, image, clip=False)


def _mask(mask: Image, image: Volume, *, clip: bool) -> Volume:
    return align_mask(zero_filled(_volume(mask)), image, clip=clip)


def _volume(image: Image) -> Volume:
    volume = open_volume(image)
    return volume.with_array(volume.array.copy()) if isinstance(image, sitk.Image) else volume
