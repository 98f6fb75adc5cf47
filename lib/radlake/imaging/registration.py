"""Rigid registration by mutual information, with checks that tell a match from a miss.

Registration is rigid, by mutual information at 60,000 seeded points, coarse to fine down to 1.5 mm. The
search starts from the headers, and from a range of turns and of shifts along the body, so a head is found in
a CT that includes the trunk.

Another person's head is refused, but a left-right mirror image of the same head can pass.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import ndimage
from scipy.optimize import minimize

from radlake.errors import Refusal
from radlake.imaging.field import Array
from radlake.imaging.geometry import Floats, Grid, moved
from radlake.imaging.remembering import remembered
from radlake.imaging.resampling import UNMOVED, Matrix, coverage, inverse, positions, shrink
from radlake.imaging.similarity import Similarity
from radlake.imaging.volume import Volume

LEVELS = ((6.0, 3_000), (3.0, 12_000), (1.5, 60_000))
"""Voxel size in millimetres and number of points, coarse to fine."""
CT_WINDOW_HU = (-200.0, 300.0)
FOREGROUND = 0.1
MAX_EXTENT_MM = 3000.0
MARGIN_MM = 6.0
LEVER_MM = 60.0
"""A turn is measured by the distance it moves a point this far from the centre."""
START_TURN_MM = LEVER_MM * np.radians(20)
START_STEP_MM = 25.0
PROBE_MM = 5.0
"""Sharpness is the information lost this far from the match."""
MIN_OVERLAP = 0.25
MIN_SHARPNESS = 0.03
"""In nats. Matching heads have given 0.04 and more; the heads of two people, 0.02 and less."""
MAX_DISAGREEMENT_MM = 1.0
_EYE = np.eye(3)


@dataclass(frozen=True)
class Registration:
    """A rigid transform and the evidence for it.

    Attributes:
        transform: Takes points of the fixed image to the moving image.
        figures: Mutual information, overlap, sharpness, disagreement and displacement.
    """

    transform: Matrix
    figures: dict[str, float]


def register(
    fixed: Volume, moving: Volume, *, moving_is_ct: bool = False, seed: int = 0, double: bool = False
) -> Registration:
    """Find the rigid transform that takes points of the fixed image to the same anatomy in the moving one.

    With `double` the images are averaged down in double precision, which is slower.

    Raises:
        Refusal: An image is blank or too long, the images barely overlap, the best match is not
            distinct, or registering them the other way round gives another answer.
    """
    first = remembered(_pyramid, fixed, (None, double))
    second = _pyramid(moving, (CT_WINDOW_HU if moving_is_ct else None, double))
    forward = [
        Similarity(one, other, _surroundings(one), count=count, seed=seed)
        for one, other, (_, count) in zip(first, second, LEVELS, strict=True)
    ]
    candidates = [_climb(forward[0], start, steps=25) for start in _starts(forward[0], first[0], second[0])]
    candidates = [_climb(forward[1], start) for start in _best(forward[1], candidates, 2)]
    transform = _climb(forward[2], _best(forward[1], candidates, 1)[0])
    found, points = forward[2](transform), forward[2].points

    # Only the shared part is sampled on the way back, since a planning CT may hold the whole trunk.
    body = _surroundings(second[2])
    shared = body & coverage(fixed, Grid.of(second[2]), inverse(transform))
    overlap = max(found.overlap, shared.sum() / body.sum())
    if overlap < MIN_OVERLAP or not shared.any():
        raise Refusal(f"only {overlap:.0%} of the images overlap")
    backward = Similarity(second[2], first[2], shared, count=LEVELS[2][1], seed=seed + 1)
    returned = _climb(backward, inverse(transform) @ _motion(np.ones(6), _centre(backward)))
    figures = {
        "mutual_information": found.information,
        "overlap": overlap,
        "sharpness": _sharpness(forward[2], transform),
        "disagreement_mm": _distance_mm(returned @ transform, UNMOVED, points),
        "displacement_mm": _distance_mm(transform, UNMOVED, points),
    }
    _judge(figures, max(*fixed.spacing_mm, *moving.spacing_mm))
    return Registration(transform, figures)


def _distance_mm(first: Matrix, second: Matrix, points: Floats) -> float:
    """Return the mean distance between the places that two transforms take the points to."""
    return float(np.linalg.norm(moved(points, first - second), axis=1).mean())


def _judge(figures: dict[str, float], coarsest_mm: float) -> None:
    if figures["sharpness"] < MIN_SHARPNESS:
        raise Refusal(f"no distinct match (sharpness {figures['sharpness']:.3f}, needs {MIN_SHARPNESS})")
    if figures["disagreement_mm"] > max(MAX_DISAGREEMENT_MM, coarsest_mm / 3):
        raise Refusal(f"the forward and backward matches lie {figures['disagreement_mm']:.1f} mm apart")


def _pyramid(image: Volume, setting: tuple[tuple[float, float] | None, bool]) -> list[Volume]:
    """Scale intensities to 0..1, within any window, and average them down to each level."""
    window, double = setting
    if max(np.array(image.array.shape) * image.spacing_mm[::-1]) > MAX_EXTENT_MM:
        raise Refusal(f"an image is over {MAX_EXTENT_MM:.0f} mm long")
    if window is not None:
        image = image.with_array(np.clip(image.array, *window, dtype=np.float32))
    fine = shrink(image, LEVELS[-1][0], double=double)
    sample = fine.array[::2, ::2, ::2]
    bright = sample[sample >= min(sample.mean(), sample.max())]  # The mean of equal values can round up.
    low, high = window or (sample.min(), np.percentile(bright, 99.5))
    if np.ptp(sample) <= 1e-5 * abs(high) or high <= low:
        raise Refusal("an image is blank")
    fine = fine.with_array(np.clip((fine.array - np.float32(low)) / np.float32(high - low), 0, 1))
    return [*(_blurred(shrink(fine, size, double=double), size / 2) for size, _ in LEVELS[:-1]), fine]


def _blurred(image: Volume, sigma_mm: float) -> Volume:
    return image.with_array(ndimage.gaussian_filter(image.array, sigma_mm / np.array(image.spacing_mm[::-1])))


def _foreground(image: Volume) -> Volume:
    return image.with_array(image.array >= FOREGROUND * image.array.max())


def _surroundings(image: Volume) -> Array:
    """Mark the foreground with a margin of air, so that its outline counts too."""
    marked = _foreground(image).array
    for axis, side_mm in enumerate(image.spacing_mm[::-1]):
        before, after = marked.copy().swapaxes(0, axis), marked.swapaxes(0, axis)
        for shift in range(1, round(MARGIN_MM / side_mm) + 1):
            after[shift:] |= before[:-shift]
            after[:-shift] |= before[shift:]
    return marked


def _centre(measure: Similarity) -> Floats:
    return np.asarray(measure.points[:: len(measure.points) // 1000].mean(axis=0))


def _starts(measure: Similarity, fixed: Volume, moving: Volume) -> list[Matrix]:
    """Propose the headers' own alignment, and the best few of many shifts along the body and turns."""
    centre, body = _centre(measure), positions(_foreground(moving))
    shifts = [UNMOVED]
    for height in np.arange(body[:, 2].max(), body[:, 2].min() - 1, -START_STEP_MM):
        slab = body[np.abs(body[:, 2] - height) < LEVER_MM]
        if len(slab):
            shifts.append(_motion(np.r_[0, 0, 0, np.r_[slab[:, :2].mean(axis=0), height] - centre], centre))
    middle = body.mean(axis=0) - positions(_foreground(fixed)).mean(axis=0)
    shifts = [_motion(np.r_[0, 0, 0, middle], centre), *_best(measure, shifts, 2)]
    angles = product((-START_TURN_MM, 0, START_TURN_MM), repeat=3)
    turns = [_motion(np.r_[turn, 0, 0, 0], centre) for turn in angles]
    return [UNMOVED, *shifts, *_best(measure, [shift @ turn for shift in shifts for turn in turns], 4)]


def _best(measure: Similarity, transforms: list[Matrix], count: int) -> list[Matrix]:
    def merit(transform: Matrix) -> float:
        # A sliver of overlap shows high information by chance.
        found = measure(transform)
        return found.information * min(1, 2 * found.overlap)

    return sorted(transforms, key=merit, reverse=True)[:count]


def _motion(parameters: Floats, centre: Floats) -> Matrix:
    """Build a rigid transform from three turns about the centre and three shifts, all in millimetres."""
    motion = UNMOVED.copy()
    cayley = _cross_matrix(parameters[:3] / (2 * LEVER_MM))
    motion[:3, :3] = 2 * np.linalg.inv(_EYE - cayley) - _EYE
    motion[:3, 3] = centre - motion[:3, :3] @ centre + parameters[3:]
    return motion


def _cross_matrix(vector: Floats) -> Matrix:
    x, y, z = vector
    return np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])


def _climb(measure: Similarity, start: Matrix, *, steps: int = 40) -> Matrix:
    """Follow the gradient to the nearest maximum."""
    centre = _centre(measure)

    def cost(parameters: Floats) -> tuple[float, Floats]:
        # With R the Cayley rotation of K, dR = 2 H dK H for H = (R + I) / 2.
        motion = _motion(parameters, centre)
        found = measure(start @ motion)
        by_motion = start[:3, :3].T @ found.gradient
        by_rotation = by_motion[:, :3] - np.outer(by_motion[:, 3], centre)
        half = (motion[:3, :3].T + _EYE) / 2
        twist = half @ by_rotation @ half
        by_turn = (twist - twist.T)[(2, 0, 1), (1, 2, 0)] / LEVER_MM
        return -found.information, -np.concatenate([by_turn, by_motion[:, 3]])

    options = {"maxfun": steps, "maxls": 5, "ftol": 1e-6, "gtol": 1e-5}
    return start @ _motion(
        minimize(cost, np.zeros(6), jac=True, method="L-BFGS-B", options=options).x, centre
    )


def _sharpness(measure: Similarity, transform: Matrix) -> float:
    """Return the least information that is lost by a small move along or about any axis."""
    centre = _centre(measure)
    nearby = [
        np.mean([measure(transform @ _motion(sign * move, centre)).information for sign in (1, -1)])
        for move in PROBE_MM * np.eye(6)
    ]
    return measure(transform).information - float(max(nearby))
