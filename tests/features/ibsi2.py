"""The tests of IBSI 2 (Whybra et al. 2024), and radlake's results on them."""

import csv

import numpy as np

from radlake.features.filters import load_filter
from radlake.features.region import Region
from radlake.features.single import extract_features
from radlake.formats.opening import open_volume
from radlake.imaging.field import Field


def _entry(name, **options):
    return {"filter": name, **options}


def _response_maps():
    for number, boundary in enumerate(("zero", "nearest", "periodic", "mirror"), 1):
        yield f"1.a.{number}", "checkerboard", _entry("mean", support=15, boundary=boundary)
    yield "1.b.1", "impulse", _entry("mean", support=15, boundary="zero", by_slice=True)
    yield "2.a", "impulse", _entry("laplacian_of_gaussian", sigma_mm=3, boundary="zero")
    yield "2.b", "checkerboard", _entry("laplacian_of_gaussian", sigma_mm=5)
    yield "2.c", "checkerboard", _entry("laplacian_of_gaussian", sigma_mm=5, by_slice=True)
    for test, phantom, entry in (
        ("3.a", "impulse", _entry("laws", kernel="E5L5S5", boundary="zero")),
        ("3.b", "checkerboard", _entry("laws", kernel="E3W5R5")),
        ("3.c", "checkerboard", _entry("laws", kernel="L5S5", by_slice=True)),
    ):
        yield f"{test}.1", phantom, entry
        yield f"{test}.2", phantom, entry | {"pooling": "max"}
        yield f"{test}.3", phantom, entry | {"pooling": "max", "energy_distance": 7}
    for test, phantom, entry, angle, step in (
        ("4.a", "impulse", _entry("gabor", sigma_mm=10, wavelength_mm=4, gamma=0.5, boundary="zero"), 60, 45),
        ("4.b", "sphere", _entry("gabor", sigma_mm=20, wavelength_mm=8, gamma=2.5), 225, 22.5),
    ):
        yield f"{test}.1", phantom, entry | {"angle_degrees": angle}
        yield f"{test}.2", phantom, entry | {"step_degrees": step, "orthogonal_planes": True}
    for test, phantom, entry in (
        ("5.a", "impulse", _entry("separable_wavelet", wavelet="db2", band="LHL", boundary="zero")),
        ("6.a", "sphere", _entry("separable_wavelet", wavelet="coif1", band="HHL", boundary="periodic")),
    ):
        yield f"{test}.1", phantom, entry
        yield f"{test}.2", phantom, entry | {"pooling": "mean"}
    for test, band in (("7.a.1", "LLL"), ("7.a.2", "HHH")):
        yield (
            test,
            "checkerboard",
            _entry("separable_wavelet", wavelet="haar", band=band, level=2, pooling="mean"),
        )
    for level in (1, 2, 3):
        yield f"8.a.{level}", "checkerboard", _entry("simoncelli", level=level)
    yield "9.a", "impulse", _entry("riesz", order=[1, 0, 0], sigma_mm=3, boundary="zero")
    yield "9.b.1", "sphere", _entry("riesz", order=[0, 2, 0], sigma_mm=3, boundary="zero")
    yield "10.b.1", "pattern_1", _entry("riesz", order=[0, 2, 0], level=1, boundary="nearest")


RESPONSE_MAPS = {test: (phantom, entry) for test, phantom, entry in _response_maps()}


def ct_filters(volume):
    """Give the filters of tests 1 to 9 on the CT phantom, in three dimensions or by slice."""
    wavelet = _entry("separable_wavelet", wavelet="db3", pooling="mean")
    return [
        _entry("original"),
        _entry("mean", support=5),
        _entry("laplacian_of_gaussian", sigma_mm=1.5),
        _entry("laws", kernel="L5E5E5" if volume else "L5E5", pooling="max", energy_distance=7),
        _entry("gabor", sigma_mm=5, wavelength_mm=2, gamma=1.5, step_degrees=22.5, orthogonal_planes=volume),
        wavelet | {"band": "LLH" if volume else "LH"},
        wavelet | {"band": "HHH" if volume else "HH", "level": 2},
        _entry("simoncelli", level=1),
        _entry("simoncelli", level=2),
    ]


_STATISTICS = {"standard": "ibsi", "intensity_range": [-1000, 400], "features": {"stat": []}}
CONFIGURATIONS = {
    "A": _STATISTICS | {"by_slice": True},
    "B": _STATISTICS
    | {
        "spacing_mm": [1, 1, 1],
        "interpolation": "spline",
        "round_intensities": True,
        "mask_interpolation": "linear",
    },
}


def build(entry, **general):
    options = {key: value for key, value in entry.items() if key != "filter"}
    return load_filter(entry["filter"], options, where="filters", standard="ibsi", **general)


def response_map(entry, voxels, spacing_mm):
    """Filter a whole array."""
    region = Region(tuple(slice(0, size) for size in voxels.shape), np.ones(voxels.shape, bool), spacing_mm)
    (derived,) = build(entry).derive(Field(voxels), region)
    return derived.values.reshape(voxels.shape)


def response_map_rows(data):
    """Yield each test, its image, the largest difference from the reference map, 0 and the tolerance."""
    for test, (name, entry) in RESPONSE_MAPS.items():
        phantom = open_volume(data / f"ibsi2/phantoms/nifti/{name}/image/{name}.nii.gz")
        reference = open_volume(data / f"ibsi2/response_maps/{test.replace('.', '_')}-ValidCRM.nii.gz").array
        error = np.abs(response_map(entry, phantom.array, phantom.spacing_mm[::-1]) - reference).max()
        yield test, build(entry).image_names()[0], float(error), 0.0, 0.01 * float(np.ptp(reference))


def feature_rows(data):
    """Yield each test, the feature's name, radlake's value, the reference value and the tolerance."""
    files = data / "ibsi1-ct/nifti/image/phantom.nii.gz", data / "ibsi1-ct/nifti/mask/mask.nii.gz"
    found, prefixes = {}, {}
    for letter, params in CONFIGURATIONS.items():
        filters = ct_filters(letter == "B")
        found[letter] = extract_features(*files, params | {"filters": filters})
        for number, entry in enumerate(filters, 1):
            image = build(entry, by_slice=letter == "A").image_names()[0]
            prefixes[f"{number}.{letter}"] = "" if number == 1 else f"{image}_"
    with (data / "ibsi2/reference_values.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file, delimiter=";"):
            if row["consensus_value"]:
                test = row["filter_id"]
                name = prefixes[test] + row["feature_tag"]
                yield (
                    test,
                    name,
                    found[test[-1]][name],
                    float(row["consensus_value"]),
                    float(row["tolerance"]),
                )
