"""Extracting a whole grid at once equals normalizing the image and extracting each setting on its own."""

import numpy as np
import pytest

from radlake.features.grid import extract_grid
from radlake.features.params import Discretization, load_params
from radlake.normalize import fit_map, learn_standard
from radlake.normalize.options import Normalization
from radlake.normalize.registry import MATCHING_METHODS, NORMALIZATIONS
from tests.normalize import phantom
from tests.normalize.phantom import LESION, volume

PARAMS = {
    "setting": {"resampledPixelSpacing": [1.7, 1.7, 1.7]},
    "imageType": {"Original": {}, "Wavelet": {}, "LoG": {"sigma": [2.0, 3.0]}, "Square": {}},
}
ENTRIES = [Normalization(method=method) for method in tuple(NORMALIZATIONS.built_in)] + [
    Normalization(method=method, over=over)
    for method in ("zscore", "rescale", *MATCHING_METHODS)
    for over in ("image", "region")
]


@pytest.fixture(scope="module")
def grid():
    scan, mask, params = phantom.scan("T1wce", seed=3), volume(LESION), load_params(PARAMS)
    cells = []
    for entry in ENTRIES:
        reference = [phantom.scan("T1wce", seed=4, noise=25)]
        standard = learn_standard(reference, entry, regions=[mask]) if entry.is_matching else None
        fitted = fit_map(scan, entry, region=mask, standard=standard)
        width = np.ptp(fitted(scan.image.array[LESION])) / 23.4
        cells += [(fitted, Discretization(count=16)), (fitted, Discretization(width=width))]
    return scan.image, mask, params, cells, extract_grid(scan.image, mask, params, cells)


def test_the_grid_holds_negative_slopes(grid):
    assert sum(fitted.affine is not None and fitted.affine[0] < 0 for fitted, _ in grid[3]) >= 4


@pytest.mark.parametrize("index", range(len(ENTRIES)), ids=[entry.label for entry in ENTRIES])
def test_shared_work_equals_direct_extraction(grid, index):
    image, mask, params, cells, shared = grid
    names = np.array(params.feature_names())
    for (fitted, bins), result in list(zip(cells, shared, strict=True))[2 * index : 2 * index + 2]:
        (direct,) = extract_grid(image.with_array(fitted(image.array)), mask, params, [(None, bins)])
        differing = ~np.isclose(result.values, direct.values, rtol=1e-5, atol=0)
        assert (bins.label, names[differing].tolist()) == (bins.label, [])
        assert result.grey_levels == direct.grey_levels
