"""Brain extraction by a minimum cut, which needs no atlas and no trained weights.

A core of even, brain-like intensity is separated from muscle and scalp by erosion. The mask is the cheapest
closed surface around it, where dark bone and steep edges are cheap and brain tissue is dear. Lengths are
anatomical, in millimetres; intensities are relative to the brain's own.

An image that is zero outside a brain-sized part, with no dark shell below its surface, counts as already
stripped, and its non-zero part is the mask. Images over 600 mm long are refused.
"""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
from scipy import ndimage

from radlake.errors import Refusal
from radlake.imaging.cut import minimum_cut
from radlake.imaging.field import Array
from radlake.imaging.geometry import Grid
from radlake.imaging.morphology import (
    VOXEL_MM,
    closed,
    eroded,
    full_depth_mm,
    grown,
    opened,
    shallow_depth_mm,
)
from radlake.imaging.remembering import remembered
from radlake.imaging.resampling import regrid, reorient, resample_linear, resample_mask, shape_at, shrink
from radlake.imaging.volume import Volume

MAX_EXTENT_MM = 600.0
AIR = 0.25
CRANIUM_MM = 130.0
"""The brain's centre is sought this far down from the top of the head, so a neck does not mislead."""
REACH_MM = 115.0
"""No brain lies further than this from its centre."""
SKIN_MM, SKULL_MM, CERTAIN_MM = 4.0, 12.0, 23.0
"""Depths below the skin: never brain, never core, and always brain in the upper half of the head."""
BRIDGE_MM = 4.0
"""Eroding by this radius parts the brain from the muscles."""
SULCUS_MM = 8.0
LARGEST_STRIPPED_ML = 2400.0
BONE, BONY_SHARE = 0.3, 0.15
"""A skull is present when this share of some shell below the surface is that dark."""


@dataclass(frozen=True)
class _Anatomy:
    """What the outline of the head alone tells."""

    depth_mm: Array
    certain: Array
    central: Array
    possible: Array


@dataclass(frozen=True)
class _Tissue:
    """What the intensities tell, once shading is removed."""

    relative: Array
    darkest: float
    brainlike: Array
    surface_cost: Array
    core: Array


def extract_brain(image: Volume) -> Volume:
    """Return the brain mask of an MR head, on the image's grid.

    Raises:
        Refusal: Nothing in the image resembles a head.
    """
    small = _isotropic(image)
    brain = _segment(np.maximum(small.array, 0))
    smooth = ndimage.gaussian_filter(brain.astype(np.float32), 0.7)
    return resample_mask(small.with_array(smooth), Grid.of(image))


def stripped_brain(image: Volume) -> Volume | None:
    """Return the non-zero part of an image that has no skull left; None for any other image."""
    filled = image.array != 0
    if np.count_nonzero(filled) * image.voxel_ml > LARGEST_STRIPPED_ML:
        return None
    small = _isotropic(image).array
    depth_mm = full_depth_mm(_filled_slices(_isotropic(image.with_array(filled)).array > 0.5))
    if not (deep := small[depth_mm > CERTAIN_MM]).size:
        return None
    dark = small < BONE * np.median(deep)
    shells = ((depth_mm > top) & (depth_mm <= top + 4) for top in np.arange(SKIN_MM, CERTAIN_MM - 4, 2))
    if any(np.count_nonzero(dark & shell) > BONY_SHARE * np.count_nonzero(shell) for shell in shells):
        return None
    return image.with_array(ndimage.binary_fill_holes(filled).astype(np.uint8))


def _isotropic(image: Volume) -> Volume:
    if max(np.array(image.array.shape) * image.spacing_mm[::-1]) > MAX_EXTENT_MM:
        raise Refusal(f"the image is over {MAX_EXTENT_MM:.0f} mm long")
    small = reorient(remembered(shrink, image, VOXEL_MM))
    return resample_linear(small, regrid(small, shape_at(small, VOXEL_MM)))


def _segment(image: Array) -> Array:
    anatomy = _anatomy(_head(image))
    tissue = _tissue(image, anatomy, anatomy.central)
    tissue = _tissue(image, anatomy, grown(tissue.core, BRIDGE_MM))
    core = closed(tissue.core, SULCUS_MM)
    # Erosion left the core about BRIDGE_MM inside the brain, so the reward turns to a loss there.
    reward = np.interp(
        shallow_depth_mm(~core, 3 * BRIDGE_MM), [0, BRIDGE_MM + 0.5, 3 * BRIDGE_MM], [0.3, 0, -0.2]
    )
    reward += np.where(tissue.brainlike, 0.04, -0.08)
    reward[~anatomy.possible] = -10
    enclosed = _largest(minimum_cut(tissue.surface_cost, reward, core, steps=200))
    solid = ndimage.binary_fill_holes(enclosed & (tissue.relative > 0.85 * tissue.darkest))
    return np.asarray(ndimage.binary_fill_holes(closed(_largest(opened(solid, 3.0)), SULCUS_MM)))


def _head(image: Array) -> Array:
    solid = image > AIR * np.median(image[image >= image.mean()])
    solid = closed(np.pad(solid, ((0, 0), (5, 5), (5, 5))), 6.0)[:, 5:-5, 5:-5]
    return _largest(_filled_slices(solid))


def _filled_slices(mask: Array) -> Array:
    return np.stack([ndimage.binary_fill_holes(plane) for plane in mask])


def _anatomy(head: Array) -> _Anatomy:
    depth_mm = full_depth_mm(head)
    axes_mm = np.ix_(*(VOXEL_MM * np.arange(size) for size in head.shape))
    below_top_mm = axes_mm[0][head.any(axis=(1, 2))].max() - axes_mm[0]
    cranium = depth_mm * (below_top_mm < CRANIUM_MM)
    centre_mm = VOXEL_MM * np.array(ndimage.center_of_mass(cranium > 0.6 * cranium.max()))
    away_mm = np.sqrt(sum((axis - at) ** 2 for axis, at in zip(axes_mm, centre_mm, strict=True)))
    deep = depth_mm > CERTAIN_MM
    certain = deep & (below_top_mm > CERTAIN_MM) & ((axes_mm[0] > centre_mm[0] + 10) | (away_mm < 25))
    if not certain.any() or min(head.shape) < 2:
        raise Refusal("the image holds nothing as large as a head")
    possible = (depth_mm > SKIN_MM) & (away_mm < REACH_MM)
    return _Anatomy(depth_mm, certain, certain | (deep & (away_mm < 60)), possible)


def _tissue(image: Array, anatomy: _Anatomy, sample: Array) -> _Tissue:
    level = np.median(image[anatomy.certain])
    sample = sample & (image > level / 2) & (image < 2 * level)
    if not sample.any():
        raise Refusal("the head is hollow")
    relative = image / _shading(image, sample)
    lower, upper = np.percentile(relative[anatomy.certain], [25, 75])
    darkest, brightest = np.clip(0.85 * lower, 0.5, 0.75), np.clip(1.2 * upper, 1.3, 1.8)
    brainlike = (relative > darkest) & (relative < brightest) & anatomy.possible
    slope = np.linalg.norm(np.gradient(relative), axis=0)
    steep = max(0.25, 2.5 * np.percentile(slope[sample], 75))
    thick = eroded(brainlike & (slope < steep), BRIDGE_MM) & (anatomy.depth_mm > SKULL_MM)
    # Bright voxels stay dearer than dark ones, so that an enhancing tumour is enclosed and not cut away.
    knots = [0.6 * darkest, 1.15 * darkest, brightest / 1.15, 1.15 * brightest]
    cost = 0.03 + np.interp(relative, knots, [0, 1, 1, 0.4]) / (1 + (slope / steep) ** 2)
    return _Tissue(relative, darkest, brainlike, cost, _largest(thick | anatomy.certain))


def _shading(image: Array, sample: Array) -> Array:
    """Fit a quadratic to the logarithm of the sampled voxels."""
    axes = [np.ones(1), *np.ogrid[tuple(slice(-1, 1, size * 1j) for size in image.shape)]]
    terms = [first * second for first, second in combinations_with_replacement(axes, 2)]
    design = np.column_stack([np.broadcast_to(term, image.shape)[sample] for term in terms])
    weights = np.linalg.lstsq(design, np.log(image[sample]))[0]
    field = np.asarray(sum(weight * term for weight, term in zip(weights, terms, strict=True)))
    return np.asarray(np.exp(np.clip(field, field[sample].min() - 0.3, field[sample].max() + 0.3)))


def _largest(mask: Array) -> Array:
    labels, count = ndimage.label(mask)
    if not count:
        raise Refusal("no brain was found")
    return np.asarray(labels == 1 + np.bincount(labels.ravel())[1:].argmax())
