import numpy as np
import pytest
from matplotlib.path import Path

from radlake.readers.contours import fill_rings


def square(low, high):
    return np.array([[low, low], [high, low], [high, high], [low, high]], float)


@pytest.mark.parametrize("seed", range(5))
def test_a_pixel_belongs_when_matplotlib_finds_its_centre_inside(seed):
    rng = np.random.default_rng(seed)
    angles, radii = np.sort(rng.uniform(0, 2 * np.pi, 40)), rng.uniform(3, 15.4, 40)
    ring = np.column_stack([np.cos(angles), np.sin(angles)]) * radii[:, None] + [15, 14.6]
    centres = np.indices((30, 31))[::-1].reshape(2, -1).T
    inside, _ = fill_rings([ring], (30, 31), xor=False)
    assert np.array_equal(inside.ravel(), Path(ring).contains_points(centres))


def test_holes_stay_empty_and_islands_stay():
    inside, area = fill_rings([square(4.5, 6.5), square(0.5, 10.5), square(2.5, 8.5)], (12, 12), xor=False)
    assert inside.sum() == area == 100 - 36 + 4
    assert inside[5].tolist() == [0, 1, 1, 0, 0, 1, 1, 0, 0, 1, 1, 0]


@pytest.mark.parametrize(("xor", "count"), [(False, 28), (True, 24)])
def test_crossing_outlines_join_unless_declared_exclusive(xor, count):
    assert fill_rings([square(0.5, 4.5), square(2.5, 6.5)], (8, 8), xor=xor)[0].sum() == count
