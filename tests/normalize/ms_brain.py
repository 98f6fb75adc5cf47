"""radlake's maps of a real patient, in the form in which intensity-normalization's are compared with them."""

import numpy as np

from radlake.normalize import Scan, fit_map, learn_standard, read_scan
from radlake.normalize.options import Normalization

PREFIXES = {"T1w": "T1_", "T1wce": "T1POST_", "T2w": "T2_", "FLAIR": "FLAIR_"}
LINEAR = ("zscore", "kde", "whitestripe", "csf", "gm", "wm")
NYUL = Normalization(method="nyul", output_range=(1, 100))
PROBES = [5, 25, 50, 75, 95]
# The package reads peaks off a grid of 80 points, and clusters a random subsample with a looser tolerance.
TOLERANCES = {
    "zscore": 1e-6,
    "nyul": 1e-6,
    "kde": 0.02,
    "whitestripe": 0.02,
    "csf": 0.01,
    "gm": 0.003,
    "wm": 0.001,
}


def patient_files(data):
    folder = data / "ms-brain/cross_sectional/MNI/patient07"
    return {sequence: str(next(folder.glob(f"{prefix}*"))) for sequence, prefix in PREFIXES.items()}


def fit_patient(files):
    """Give each linear map's location and scale, and percentiles of the brain after Nyúl's map.

    With one patient, the four sequences stand in for Nyúl's reference scans.
    """
    t1 = read_scan(files["T1w"], sequence="T1w")
    scans = {name: Scan(read_scan(file).image, name, t1=t1) for name, file in files.items()}
    standard = learn_standard(scans.values(), NYUL)
    found = {}
    for sequence, scan in scans.items():
        maps = {method: fit_map(scan, Normalization(method=method)) for method in LINEAR}
        found[sequence] = {name: [-each.offset / each.slope, 1 / each.slope] for name, each in maps.items()}
        matched = fit_map(scan, NYUL, standard=standard)(scan.sample().values)
        found[sequence]["nyul"] = np.percentile(matched, PROBES).tolist()
    return found


def differences(ours, theirs):
    """Give each method's largest relative difference over the sequences."""

    def relative(method, sequence):
        mine, peer = np.array(ours[sequence][method]), np.array(theirs[sequence][method])
        return (np.abs(mine - peer)[peer != 0] / np.abs(peer[peer != 0])).max()

    return {method: max(relative(method, sequence) for sequence in ours) for method in (*LINEAR, "nyul")}
