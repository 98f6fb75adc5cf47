"""Time a peer on IBSI 2's filters with their statistics. Runs in the peers' own environment.

Usage: peer_filters.py PEER IMAGE MASK JOBS
JOBS is JSON: a list of [name, whether to resample to 1 mm]. Prints, as JSON, each job's CPU seconds and the
variance of its response in the region.
"""

import json
import logging
import math
import sys
import time
import warnings

import numpy as np
import SimpleITK as sitk

_WAVELET = {"type": "wavelet", "wavelet": "db3", "rotation_invariant": True, "pooling": "average"}
PICTOLOGICS = {
    "mean": {"type": "mean", "support": 5},
    "LoG": {"type": "log", "sigma_mm": 1.5},
    "Laws": {"type": "laws", "kernel": "L5E5E5", "rotation_invariant": True, "pooling": "max"}
    | {"compute_energy": True, "energy_distance": 7},
    "Gabor": {"type": "gabor", "sigma_mm": 5.0, "lambda_mm": 2.0, "gamma": 1.5, "rotation_invariant": True}
    | {"delta_theta": math.pi / 8, "pooling": "average", "average_over_planes": True},
    "db3 LLH": _WAVELET | {"decomposition": "LLH", "level": 1},
    "db3 HHH, level 2": _WAVELET | {"decomposition": "HHH", "level": 2},
    "Simoncelli 1": {"type": "simoncelli", "level": 1, "boundary": "periodic"},
    "Simoncelli 2": {"type": "simoncelli", "level": 2, "boundary": "periodic"},
    "Riesz LoG": {
        "type": "riesz",
        "variant": "log",
        "sigma_mm": 1.5,
        "order": (0, 2, 0),
        "boundary": "periodic",
    },
}


def _mirp(kernel, prefix=None, /, **options):
    return {"filter_kernels": kernel} | {f"{prefix or kernel}_{key}": value for key, value in options.items()}


_POOLED = {"rotation_invariance": True, "pooling_method": "mean"}
MIRP = {
    "mean": _mirp("mean", "mean_filter", kernel_size=5),
    "LoG": _mirp("laplacian_of_gaussian", sigma=1.5),
    "Laws": _mirp("laws", kernel="L5E5E5", delta=7, rotation_invariance=True, pooling_method="max"),
    "Gabor": _mirp("gabor", sigma=5.0, gamma=1.5, theta_step=22.5, **{"lambda": 2.0}, **_POOLED),
    "db3 LLH": _mirp("separable_wavelet", families="db3", set="LLH", **_POOLED),
    "db3 HHH, level 2": _mirp(
        "separable_wavelet", families="db3", set="HHH", decomposition_level=2, **_POOLED
    ),
    "Simoncelli 1": _mirp("nonseparable_wavelet", families="simoncelli", decomposition_level=1),
    "Simoncelli 2": _mirp("nonseparable_wavelet", families="simoncelli", decomposition_level=2),
}


def pictologics(image, mask, name, resample):
    from pictologics import Image, RadiomicsPipeline

    scan, region = (
        Image(np.ascontiguousarray(sitk.GetArrayFromImage(each).T), each.GetSpacing(), each.GetOrigin())
        for each in (sitk.Cast(image, sitk.sitkFloat64), mask)
    )
    grid = {"new_spacing": (1, 1, 1), "interpolation": "cubic", "mask_interpolation": "linear"}
    steps = [
        *[{"step": "resample", "params": grid | {"round_intensities": True}}] * resample,
        {"step": "resegment", "params": {"range_min": -1000, "range_max": 400}},
        {"step": "filter", "params": {"boundary": "mirror"} | PICTOLOGICS[name]},
        {"step": "extract_features", "params": {"families": ["intensity"]}},
    ]
    times = []
    for _ in range(2 if name == "Gabor" else 3):
        pipeline = RadiomicsPipeline(load_standard=False)
        pipeline.add_config("only", steps)
        start = time.process_time()
        found = pipeline.run(scan, region)["only"]
        times.append(time.process_time() - start)
    return min(times), float(found.filter(like="variance").iloc[0])


def mirp(image, mask, name, resample):
    from mirp import extract_features
    from mirp._images.ct_image import CTImage
    from mirp._masks.base_mask import BaseMask

    if name not in MIRP:
        return None, None
    grid = {
        "image_origin": image.GetOrigin()[::-1],
        "image_spacing": image.GetSpacing()[::-1],
        "image_orientation": np.eye(3),
        "image_dimensions": image.GetSize()[::-1],
        "sample_name": "phantom",
    }
    scan = CTImage(image_data=sitk.GetArrayFromImage(image), image_modality="ct", **grid)
    region = BaseMask(roi_name="region", image_data=sitk.GetArrayFromImage(mask) > 0, **grid)
    start = time.process_time()
    (found,) = extract_features(
        image=scan,
        mask=region,
        **({"new_spacing": 1.0, "spline_order": 3, "anti_aliasing": False} if resample else {}),
        resegmentation_intensity_range=[-1000.0, 400.0],
        base_feature_families="none",
        response_map_feature_families="statistics",
        **MIRP[name],
    )
    return time.process_time() - start, float(found.filter(like="stat_var").iloc[0, 0])


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    peer, *files, jobs = sys.argv[1:]
    case = list(map(sitk.ReadImage, files))
    print(
        json.dumps(
            [{"pictologics": pictologics, "mirp": mirp}[peer](*case, *job) for job in json.loads(jobs)]
        )
    )
