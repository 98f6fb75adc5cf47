"""Run pictologics or MIRP on IBSI 1's features. Runs in the peers' own environment, which has no radlake.

Usage: peer_ibsi.py PEER JOBS
JOBS is JSON: a list of [image, mask, settings], the settings under radlake's IBSI keys, with `spatial` true
for Moran's I, Geary's C and local intensity. Prints each job's CPU seconds and features as JSON.
MIRP also takes its own options under `mirp`, with the `n_rows` that they must give.
"""

import json
import logging
import sys
import time
import warnings

import numpy as np
import SimpleITK as sitk

FILTERS = {
    "original": None,
    "laplacian_of_gaussian": {"type": "log", "sigma_mm": 2.0},
    "mean": {"type": "mean", "support": 5},
    "separable_wavelet": {"type": "wavelet", "wavelet": "coif1", "level": 1, "decomposition": "HHL"},
}


def _pictologics_steps(settings, entry, own_spacing):
    low, high = settings.get("intensity_range") or (None, None)
    resample = {
        "new_spacing": tuple(
            new or old for new, old in zip(settings["spacing_mm"], own_spacing, strict=True)
        ),
        "interpolation": {"spline": "cubic", "linear": "linear"}[settings.get("interpolation", "linear")],
        "mask_interpolation": settings.get("mask_interpolation", "linear"),
        "round_intensities": settings.get("round_intensities", False),
    }
    bins = {"method": "FBN", "n_bins": settings.get("bin_count")}
    if "bin_width" in settings:
        bins = {"method": "FBS", "bin_width": settings["bin_width"], "min_val": low}
    step = FILTERS[entry["filter"]]
    extract = {
        "families": ["intensity", "texture", "histogram", "ivh", *["morphology"] * (step is None)],
        "include_spatial_intensity": settings.get("spatial", False),
        "include_local_intensity": settings.get("spatial", False),
    }
    if "ivh_bin_width" in settings:
        extract["ivh_discretisation"] = {
            "method": "FBS",
            "bin_width": settings["ivh_bin_width"],
            "min_val": low,
        }
    steps = {
        "resample": resample if any(settings["spacing_mm"]) else None,
        "resegment": None if low is None else {"range_min": low, "range_max": high, "apply_to": "intensity"},
        "filter": step,
        "discretise": bins,
        "extract_features": extract,
    }
    return [{"step": name, "params": params} for name, params in steps.items() if params]


def pictologics(image, mask, settings):
    """Take the best of several runs, each on a fresh pipeline, so that none reuses an earlier one's work."""
    from pictologics import Image, RadiomicsPipeline

    scan, region = (
        Image(np.ascontiguousarray(sitk.GetArrayFromImage(each).T), each.GetSpacing(), each.GetOrigin())
        for each in (sitk.Cast(image, sitk.sitkFloat64), sitk.Cast(mask, sitk.sitkUInt8))
    )
    times = []
    for _ in range(8):
        pipeline = RadiomicsPipeline(load_standard=False)
        for entry in settings.get("filters", [{"filter": "original"}]):
            pipeline.add_config(entry["filter"], _pictologics_steps(settings, entry, image.GetSpacing()))
        start = time.process_time()
        found = pipeline.run(scan, region)
        times.append(time.process_time() - start)
    assert all(np.isfinite(each.to_numpy(float)).sum() > 130 for each in found.values()), (
        "it computed too little"
    )
    return min(times), found["original"].astype(float).to_dict()


def mirp(image, mask, settings):
    from mirp import extract_features
    from mirp._images.ct_image import CTImage
    from mirp._images.generic_image import GenericImage
    from mirp._masks.base_mask import BaseMask

    grid = {
        "image_origin": (0.0, 0.0, 0.0),
        "image_spacing": image.GetSpacing()[::-1],
        "image_orientation": np.eye(3),
        "image_dimensions": image.GetSize()[::-1],
        "sample_name": "scan",
    }
    kind, modality = (CTImage, "ct") if settings.get("round_intensities") else (GenericImage, "generic")
    scan = kind(image_data=sitk.GetArrayFromImage(image).astype(float), image_modality=modality, **grid)
    region = BaseMask(roi_name="region", image_data=sitk.GetArrayFromImage(mask) > 0, **grid)
    by_slice = settings.get("by_slice", False)
    spaces = ["2d", "2.5d"] if by_slice else ["3d"]
    directional = (
        ["2d_average", "2d_slice_merge", "2.5d_direction_merge", "2.5d_volume_merge"]
        if by_slice
        else ["3d_average", "3d_volume_merge"]
    )
    options = {f"{name}_spatial_method": spaces for name in ("glszm", "gldzm", "ngtdm", "ngldm")}
    options |= {f"{name}_spatial_method": directional for name in ("glcm", "glrlm")}
    if "bin_width" in settings:
        options |= {
            "base_discretisation_method": "fixed_bin_size",
            "base_discretisation_bin_width": float(settings["bin_width"]),
        }
    else:
        options |= {
            "base_discretisation_method": "fixed_bin_number",
            "base_discretisation_n_bins": settings["bin_count"],
        }
    if "ivh_bin_width" in settings:
        options |= {
            "ivh_discretisation_method": "fixed_bin_size",
            "ivh_discretisation_bin_width": float(settings["ivh_bin_width"]),
        }
    if "intensity_range" in settings:
        options["resegmentation_intensity_range"] = np.array(settings["intensity_range"], float).tolist()
    if "outlier_sigmas" in settings:
        options["resegmentation_sigma"] = float(settings["outlier_sigmas"])
    start = time.process_time()
    found = extract_features(
        image=scan,
        mask=region,
        by_slice=by_slice,
        new_spacing=float(settings["spacing_mm"][0]),
        spline_order={"spline": 3, "linear": 1}[settings.get("interpolation", "linear")],
        anti_aliasing=False,
        **options | settings.get("mirp", {}),
    )
    assert sum(map(len, found)) == settings.get("n_rows", 1)
    return time.process_time() - start, found[0].select_dtypes("number").iloc[0].to_dict()


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    run = {"pictologics": pictologics, "mirp": mirp}[sys.argv[1]]
    jobs = json.loads(sys.argv[2])
    print(
        json.dumps(
            [run(sitk.ReadImage(image), sitk.ReadImage(mask), settings) for image, mask, settings in jobs]
        )
    )
