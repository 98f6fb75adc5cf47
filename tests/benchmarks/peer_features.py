"""Time one faster peer of PyRadiomics. Runs in the peers' own environment, which has no radlake.

Usage: peer_features.py PEER FOLDER COUNT...
The folder holds image.nrrd, mask.nrrd and PyRadiomics' params.json. Prints the CPU seconds for 32 bins,
then those for all the counts together, as JSON.
"""

import itertools
import json
import logging
import sys
import time
from pathlib import Path

import numpy as np
import SimpleITK as sitk

SIGMAS = [2.0, 3.0, 4.0]
FAMILIES = ["intensity", "glcm", "glrlm", "glszm", "ngldm", "ngtdm"]


def flash_radiomics(image, mask, folder):
    from flash_radiomics import RadiomicsFeatureExtractor

    params = json.loads((folder / "params.json").read_text())

    def prepare(counts):
        extractors = [
            RadiomicsFeatureExtractor(params, binCount=count, backend="cpu", num_threads=1)
            for count in counts
        ]
        return lambda: [
            list(extractor.execute(image, mask, output_hdf5_path=folder / f"{index}.h5").values())
            for index, extractor in enumerate(extractors)
        ]

    return prepare


def pictologics(image, mask, folder):
    from pictologics import Image, RadiomicsPipeline

    scan, region = (
        Image(np.ascontiguousarray(sitk.GetArrayFromImage(each).T), each.GetSpacing(), each.GetOrigin())
        for each in (sitk.Cast(image, sitk.sitkFloat64), mask)
    )
    bands = map("".join, itertools.product("LH", repeat=3))
    filters = [
        *({"type": "wavelet", "wavelet": "coif1", "level": 1, "decomposition": band} for band in bands),
        *({"type": "log", "sigma_mm": sigma} for sigma in SIGMAS),
    ]

    def prepare(counts):
        pipeline = RadiomicsPipeline(load_standard=False)
        for count, (index, kind) in itertools.product(counts, enumerate([None, *filters])):
            families = [*FAMILIES, *([] if kind else ["morphology"])]
            steps = [
                {"step": "resample", "params": {"new_spacing": (2, 2, 2), "interpolation": "cubic"}},
                *([{"step": "filter", "params": kind}] if kind else []),
                {"step": "discretise", "params": {"method": "FBN", "n_bins": count}},
                {"step": "extract_features", "params": {"families": families}},
            ]
            pipeline.add_config(f"{count}-{index}", steps)
        return lambda: [series.to_list() for series in pipeline.run(scan, region).values()]

    return prepare


def seconds(prepare, counts):
    """Take the best of four runs, each on a fresh extractor, so that none reuses an earlier run's work."""
    times = []
    for _ in range(4):
        work = prepare(counts)
        start = time.process_time()
        results = work()
        times.append(time.process_time() - start)
    values = [value for result in results for value in result]
    assert np.isfinite(np.array(values, float)).sum() >= 1000 * len(counts), "the peer computed too little"
    return min(times)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    peer, place, *bins = sys.argv[1:]
    scan_and_mask = (sitk.ReadImage(Path(place) / f"{name}.nrrd") for name in ("image", "mask"))
    prepared = {"flash_radiomics": flash_radiomics, "pictologics": pictologics}[peer](
        *scan_and_mask, Path(place)
    )
    print(json.dumps([seconds(prepared, [32]), seconds(prepared, list(map(int, bins)))]))
