"""Runs intensity-normalization on one patient and prints what it found, and its CPU times, as JSON.

The package needs Python 3.12, so this script has an environment of its own and does not import radlake.
Its argument is JSON that gives each sequence's file. The brain is each image's positive voxels.
"""

import json
import sys
import time
import timeit
from functools import partial

import intensity_normalization as peer
import nibabel
import numpy as np

MODALITIES = {"T1w": "t1", "T1wce": "t1", "T2w": "t2", "FLAIR": "flair"}
PROBES = [5, 25, 50, 75, 95]
"""Percentiles of the brain at which Nyúl's map is read."""


def best_of(work):
    return min(timeit.repeat(work, timer=time.process_time, repeat=5, number=1))


def location_and_scale(image, normalized, brain):
    """The package returns only images, so recover (I − location) / scale by regression."""
    slope, offset = np.polyfit(image[brain].astype(float), normalized[brain].astype(float), 1)
    return [float(f"{value:.7g}") for value in (round(-offset / slope, 4) + 0.0, 1 / slope)]


def main(files):
    images = {
        name: np.ascontiguousarray(np.asarray(nibabel.load(file).dataobj).T) for name, file in files.items()
    }
    classes = np.moveaxis(peer.tissue_membership(images["T1w"], images["T1w"] > 0), -1, 0)
    membership = dict(zip(("csf", "gm", "wm"), classes, strict=True))
    standard = peer.nyul.fit(list(images.values()), [image > 0 for image in images.values()])
    found, seconds = {}, {}
    for sequence, image in images.items():
        brain, modality = image > 0, MODALITIES[sequence]
        lent = dict.fromkeys(membership) if sequence == "T1w" else membership
        methods = {
            "zscore": partial(peer.zscore, image, brain),
            "kde": partial(peer.kde, image, brain, modality=modality),
            "whitestripe": partial(peer.whitestripe, image, brain, modality=modality),
            **{t: partial(peer.fcm, image, brain, tissue=t, membership=lent[t]) for t in lent},
        }
        found[sequence] = {name: location_and_scale(image, work(), brain) for name, work in methods.items()}
        matched = np.percentile(standard(image, brain)[brain], PROBES)
        found[sequence]["nyul"] = [float(f"{value:.7g}") for value in matched]
        if sequence == "T1w":
            methods["nyul"] = partial(peer.nyul.fit, [image], [brain])
            methods["nyul applied"] = partial(standard, image, brain)
            seconds = {name: best_of(work) for name, work in methods.items()}
    json.dump({"version": peer.__version__, "found": found, "seconds": seconds}, sys.stdout)


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
