"""Features of many synthetic patients from the demo's generator, from which simulations draw cohorts."""

import tempfile
from pathlib import Path

import numpy as np

from radlake.demo import brains
from radlake.demo.scanners import CENTRES
from radlake.features.grid import extract_grid
from radlake.features.params import Discretization, load_params
from radlake.normalize import fit_map, learn_standard, read_scan

NORMALIZATIONS = ("none", "zscore", "rescale", "nyul")
PARAMS = {
    "setting": {"resampledPixelSpacing": [3, 3, 3]},
    "imageType": {"Original": {}, "Wavelet": {}, "LoG": {"sigma": [3, 4, 5]}},
}
SEQUENCE = "T1wce"
PEOPLE = 600


def demo_pool(seed):
    """Return each patient's `site`, `age` and `risk`, and features by normalization, patient and name.

    `own` holds the features from the patient's own scanner, and `same` those from the first site's.
    The pool takes a few minutes, and is kept in the temporary folder.
    """
    file = Path(tempfile.gettempdir(), f"radlake-demo-pool-{seed}.npz")
    if not file.exists():
        with tempfile.TemporaryDirectory() as folder:
            np.savez(file, **_generate(Path(folder), seed))
    return dict(np.load(file))


def _generate(folder, seed):
    people = [brains._person(np.random.default_rng([seed, number])) for number in range(PEOPLE)]
    params, sites = load_params(PARAMS), np.arange(PEOPLE) % 3
    every_sequence, brains.SEQUENCES = brains.SEQUENCES, {SEQUENCE: brains.SEQUENCES[SEQUENCE]}

    def scan(number, site):
        grid = CENTRES[site].grid((52, 62, 52), brains.EXTENT_MM)
        rng = np.random.default_rng([seed, number, 1])
        brains._write_scans(folder, people[number], CENTRES[site], grid, rng)
        return read_scan(folder / f"{SEQUENCE}.nii.gz", sequence=SEQUENCE, brain_mask=folder / "brain.nii.gz")

    def features(number, site):
        image = scan(number, site)
        maps = [None, fit_map(image, "zscore"), fit_map(image, "rescale")]
        maps.append(fit_map(image, "nyul", standard=standard))
        mask = read_scan(folder / "seg.nii.gz").image
        cells = extract_grid(image.image, mask, params, [(each, Discretization(count=32)) for each in maps])
        return [cell.values for cell in cells]

    standard = learn_standard((scan(number, sites[number]) for number in range(30)), "nyul")
    own = [features(number, site) for number, site in enumerate(sites)]
    same = [features(number, 0) if site else own[number] for number, site in enumerate(sites)]
    brains.SEQUENCES = every_sequence
    return {
        "site": sites,
        "age": np.array([person["age"] for person in people], float),
        "risk": np.array([person["risk"] for person in people]),
        "own": np.swapaxes(own, 0, 1),
        "same": np.swapaxes(same, 0, 1),
    }
