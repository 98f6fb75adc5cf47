"""Fitting one real 1 mm brain's maps, beside intensity-normalization.

`python -m tests.benchmarks.bench_normalize` compares the maps with those of `intensity-normalization` 4.0.0
on four sequences of one multiple sclerosis patient (Lesjak et al., CC BY).

The largest relative differences are these:

- `zscore`, and `nyul` with `output_range: [1, 100]`: 4 × 10⁻⁷, from rounding.
- `kde` and `whitestripe`: 1.8%. The package reads the peak off 80 grid points, from a random subsample.
  radlake uses 1,024 points and evenly spaced ranks.
- `wm`, `gm` and `csf`: 0.06%, 0.2% and 0.6%. The package clusters a random subsample, with a looser
  tolerance.

radlake also departs from other implementations in these ways:

- Without a mask, the package takes all positive voxels as foreground, air included. radlake does so only for
  a stripped image.
- Nothing is random: mixtures and clusters start at fixed quantiles.
- Standard deviations divide by n, where Salome et al. print n − 1. They name no estimator of the mode;
  radlake uses the largest peak of the density.
- `histogram-matching` holds each histogram as 203 quantiles, where scikit-image keeps every distinct value.
"""

import json
import os
import subprocess
from pathlib import Path

from radlake.normalize import Scan, fit_map, learn_standard, read_scan
from radlake.normalize.options import BUILT_IN, Normalization
from tests.benchmarks.timing import Row, best_of, print_table
from tests.conftest import SHARED
from tests.normalize import ms_brain

PEER = "intensity-normalization"
PEER_PYTHON = Path(__file__).parents[2] / ".venv-peers/bin/python"
FIVE = ("zscore", "kde", "whitestripe", "wm", "nyul")
TARGET = 2


def run_peer(files):
    """Return the peer's answers and times, or None if it is not installed."""
    probe = [PEER_PYTHON, "-c", "import intensity_normalization"]
    if not PEER_PYTHON.exists() or subprocess.run(probe, capture_output=True).returncode:
        return None
    script = [PEER_PYTHON, Path(__file__).with_name("peer_normalize.py"), json.dumps(files)]
    one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    return json.loads(subprocess.run(script, stdout=subprocess.PIPE, check=True, env=one_thread).stdout)


def timings(file, peer_seconds):
    image = read_scan(file).image
    brain = image.with_array(image.array > 0)
    entries = {method: Normalization(method=method) for method in BUILT_IN}
    standards = {name: learn_standard([image], name) for name, entry in entries.items() if entry.is_matching}

    def row(work, methods, peer_work, *, apply=False, target=TARGET):
        def fit():
            scan = Scan(image, "T1w", brain_mask=brain)
            for method in methods:
                fitted = fit_map(scan, entries[method], standard=standards.get(method))
                if apply:
                    fitted(image.array)

        theirs = peer_seconds and sum(peer_seconds[name] for name in peer_work)
        return Row(work, PEER, theirs, best_of(fit, repeats=5), target)

    yield row("z-score, KDE, WhiteStripe, FCM and Nyúl: fit", FIVE, FIVE)
    yield row(
        "Those five, also applied to every voxel", FIVE, (*FIVE, "nyul applied"), apply=True, target=None
    )
    yield row("All 16 methods: fit, against the peer's five", BUILT_IN, FIVE, target=None)
    for method in FIVE:
        yield row(f"{method} alone: fit", [method], [method], target=None)


def main():
    if not (SHARED / "data").is_dir():
        print("\nThe normalization benchmark is skipped: the public data is absent.")
        return
    files = ms_brain.patient_files(SHARED / "data")
    peer = run_peer(files)
    print_table("Normalization", timings(files["T1w"], peer and peer["seconds"]))
    print("\nExcept for Nyúl, the peer cannot fit a map without applying it; a study only fits.")
    if peer:
        differences = ms_brain.differences(ms_brain.fit_patient(files), peer["found"])
        assert all(differences[method] < limit for method, limit in ms_brain.TOLERANCES.items()), differences
        listed = ", ".join(f"{method} {value:.1e}" for method, value in differences.items())
        print(f"Largest relative differences from {PEER} {peer['version']} over four sequences: {listed}.")


if __name__ == "__main__":
    main()
