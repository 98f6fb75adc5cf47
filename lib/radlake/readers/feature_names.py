"""Recognises the names that PyRadiomics, the IBSI and CaPTk give to features."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import takewhile

from radlake.features.names import FEATURES


def _one_of(words: str) -> str:
    return f"(?:{'|'.join(words.split())})"


_SPELLINGS = {
    f"{family}_{name}".lower(): f"{family}_{name}" for family in FEATURES for name in FEATURES[family]
}
_PYRADIOMICS = (
    r"(original|wavelet[^_]*|log[-.]sigma[^_]*|square|squareroot|logarithm|exponential|gradient|lbp[^_]*)"
    rf"_({'|'.join(FEATURES)})_(\w+)"
)
_STATISTICS = "mean var skew kurt median min p10 p90 max iqr range mad rmad medad cov qcod"
_IBSI = _one_of(rf"""
    (?:cm|rlm|szm|dzm|ngt|ngl)_\w+_(?:2|2[_.]5|3)d stat_{_one_of(f"{_STATISTICS} energy rms")}
    ih_{_one_of(f"{_STATISTICS} mode entropy uniformity")} loc_peak_(?:loc|glob) ivh_(?:auc|(?:diff_)?[iv]\d+)
    morph_(?:volume|vol_approx|area_mesh|av|comp_[12]|sph_dispr|a?sphericity|com|diam|integ_int|moran_i|geary_c)
    morph_(?:pca|vol_dens|area_dens)""")
# CaPTk's first three families are ordinary words, as in Morphologic_type, so their features are listed.
_CAPTK = _one_of(r"""
    Intensity_(?:CoefficientOfVariation|Energy|InterQuartileRange|Kurtosis|Maximum|Minimum|Mode|Range|Sum)
    Intensity_(?:(?:Mean|Median)(?:AbsoluteDeviation)?|(?:Ninetieth|Tenth)Percentile|RootMeanSquare|Skewness)
    Intensity_(?:QuartileCoefficientOfVariation|StandardDeviation|Variance) Volumetric_(?:Pixels|Volume)
    Morphologic_(?:Eccentricity|EllipseDiameter|Elongation|EquivalentSpherical(?:Perimeter|Radius)|Flatness)
    Morphologic_(?:FeretDiameter|LargestComponentSize|NumberOfPixels|OrientedBoundingBoxSize|PhysicalSize)
    Morphologic_(?:Perimeter(?:OnBorder(?:Ratio)?)?|PixelsOnBorder|Roundness)
    (?:Histogram|LBP)_(?:Bins|Radius)[-.]\d+
    (?:GLCM|GLRLM|GLSZM|NGTDM|NGLDM|Laws|Gabor|FractalDimension|PowerSpectrum|EdgeEnhancement|Collage)_.+""")
_KNOWN = re.compile(
    rf"(?:^|[_.])(?:{_PYRADIOMICS}|(?:{'|'.join(_SPELLINGS)}|{_IBSI}|{_CAPTK})(?![^\W_]))", re.IGNORECASE
)


def is_feature(header: str) -> bool:
    """Tell whether a header holds a known feature name; a sequence, region or filter may precede it."""
    return bool(_KNOWN.search(header.replace(" ", "_")))


def restored(name: str) -> str:
    """Restore a PyRadiomics name that changed case, or whose hyphens R turned into points."""
    match = re.fullmatch(_PYRADIOMICS, name, re.IGNORECASE)
    if not match or not (feature := _SPELLINGS.get(f"{match[2]}_{match[3]}".lower())):
        return name
    image = re.sub(r"(?<=-)([hl]+|[23]d)\b", lambda part: part[0].upper(), match[1].lower().replace(".", "-"))
    return f"{image}_{feature}"


def _shared_start(texts: list[str]) -> str:
    return "".join(
        letters[0] for letters in takewhile(lambda it: len(set(it)) == 1, zip(*texts, strict=False))
    )


def common_patterns(headers: Iterable[str]) -> list[str]:
    """Suggest patterns for `select`: one for each large group of headers that start with the same word."""
    groups = defaultdict(list)
    for header in headers:
        groups[re.split(r"[\W\d_]", header)[0]].append(header)
    largest = max(map(len, groups.values()), default=0)
    starts = [_shared_start(group) for group in groups.values() if len(group) > max(1, largest / 2)]
    return [f"{start.rstrip('0123456789')}*" for start in starts if start.rstrip("0123456789")]
