"""Read parameters that have `standard: ibsi`. Imports nothing heavy.

The reference manual's five configurations are for CT, and round intensities to whole Hounsfield units. To
change one, name it as the standard and add keys: `{standard: "ibsi:C", bin_width: 10}`.

| Name | Texture | Resampling | Resegmentation | Bins | Values |
|---|---|---|---|---|--:|
| `ibsi:A` | by slice | none | −500 to 400 | width 25 | 346 |
| `ibsi:B` | by slice | 2 × 2 mm, linear | −500 to 400 | 32 | 346 |
| `ibsi:C` | 3D | 2 mm, linear | −1000 to 400 | width 25 | 210 |
| `ibsi:D` | 3D | 2 mm, linear | 3 σ | 32 | 210 |
| `ibsi:E` | 3D | 2 mm, spline | −1000 to 400, then 3 σ | 32 | 210 |

A key, family or filter of PyRadiomics' convention is refused, and the message names its counterpart where
there is one.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import yaml

from radlake.features.blocks import ParamsError, check_keys, mapping, validate
from radlake.features.families import Family, distinct, families_of, load_family
from radlake.features.families.base import IbsiTexture
from radlake.features.filters import check_image_names, load_filter
from radlake.features.filters.original import Original
from radlake.features.ibsi import wording
from radlake.features.ibsi.settings import ALTERNATIVES, Bins, IbsiSettings
from radlake.features.options import DEFAULT_BIN_COUNT
from radlake.features.params import ImageType, Params
from radlake.features.settings import ImageSettings, RegionSettings
from radlake.resources import locate

KEYS = ("standard", *IbsiSettings.spellings(), "features", "filters")
_COUNTERPARTS = {
    "setting": "its keys beside `standard`",
    "imageType": "filters",
    "featureClass": "features",
    "resampledPixelSpacing": "spacing_mm",
    "interpolator": "interpolation",
    "resegmentRange": "intensity_range",
    "resegmentMode": "outlier_sigmas",
    "binWidth": "bin_width",
    "binCount": "bin_count",
    "force2D": "by_slice",
    "distances": "distance",
    "gldm_a": "coarseness",
    "weightingNorm": "aggregations",
}


@dataclass(frozen=True)
class IbsiParams(Params):
    """Parameters under the IBSI standard."""

    ibsi: IbsiSettings = field(kw_only=True)
    citation = wording.CITATION

    def key_fields(self) -> dict[str, Any]:
        """Return what the keys of vectors hold of it. The general bins are keyed by each cell."""
        return {
            "ibsi": self.ibsi.key_fields(without=("bin_count", "bin_width", "label", "aggregations")),
            "filters": [(each.filter, each.own_width, each.own_count) for each in self.image_types],
            "families": [(each.name, each.wanted, each.code or each.version) for each in self.measured],
        }

    @property
    def names_bins(self) -> bool:
        """Whether the file states its bins, rather than leaving them to the default."""
        return bool(self.ibsi.bin_count or self.ibsi.bin_width)

    @property
    def sentence(self) -> str:
        """The methods paragraph's sentences on processing and features. Bins belong to the study's cells."""
        families = ", ".join(family.sentence or family.name for family in self.measured)
        if any(isinstance(family, IbsiTexture) for family in self.measured):
            families += f"; texture {wording.aggregations(self.ibsi)}"
        *first, last = (each.filter.sentence for each in self.image_types)
        features = (
            f"{len(self.feature_names()):,} features with IBSI's definitions ({families}) were computed from "
            f"{' and '.join(filter(None, [', '.join(first), last]))}."
        )
        return " ".join([*wording.processing(self.ibsi), features])

    def prefix(self, image: str) -> str:
        """The unfiltered image's features are IBSI's bare tags."""
        return "" if image == "original" else f"{image}_"


@cache
def configurations() -> dict[str, dict[str, Any]]:
    """Return the settings of each of IBSI's named configurations."""
    named = yaml.safe_load((locate("conf") / "ibsi.yaml").read_bytes())
    return {"ibsi": {}} | {f"ibsi:{letter}": settings for letter, settings in named.items()}


def load_ibsi(document: dict[str, Any], *, planar: bool) -> IbsiParams:
    """Check a parameter file's content. Its keys override those of the configuration that `standard` names.

    Raises:
        ParamsError: Naming the setting that is unknown, out of range or of PyRadiomics' convention.
    """
    _check_convention(document)
    check_keys(document, KEYS, "the parameter file")
    given = {key: value for key, value in document.items() if key in IbsiSettings.spellings()}
    replaced = {key for pair in ALTERNATIVES if given.keys() & pair for key in pair}
    named = {key: value for key, value in _configuration(document["standard"]).items() if key not in replaced}
    settings = validate(IbsiSettings, named | given | ({"by_slice": True} if planar else {}), "params")
    bins = (
        {"binWidth": settings.bin_width}
        if settings.bin_width
        else {"binCount": settings.bin_count or DEFAULT_BIN_COUNT}
    )
    general = validate(
        ImageSettings,
        bins | {"force2D": not any(each[0] == "3" for each in settings.chosen_aggregations)},
        "params",
    )
    label = {"label": settings.label} if "label" in given else {}
    region = label | {"resampledPixelSpacing": settings.spacing_mm, "minimumROIDimensions": 1}
    return IbsiParams(
        region=validate(RegionSettings, region, "params"),
        general=general,
        image_types=_image_types(document.get("filters"), general, settings),
        measured=_families(document.get("features"), settings, planar),
        mask_interpolation=settings.mask_interpolation,
        planar=planar,
        ibsi=settings,
    )


def _configuration(standard: Any) -> dict[str, Any]:
    for name, settings in configurations().items():
        if str(standard).lower() == name.lower():
            return settings
    raise ParamsError(f"unknown standard '{standard}'; use one of pyradiomics, {', '.join(configurations())}")


def _check_convention(document: Mapping[str, Any]) -> None:
    theirs = {*_COUNTERPARTS, "voxelSetting", *RegionSettings.spellings(), *ImageSettings.spellings()}
    for key in document:
        if key in theirs and key not in KEYS:
            remedy = f"give {_COUNTERPARTS[key]} instead" if key in _COUNTERPARTS else "remove it"
            raise ParamsError(f"'{key}' belongs to PyRadiomics' convention; with `standard: ibsi`, {remedy}")


def _image_types(given: Any, general: ImageSettings, settings: IbsiSettings) -> tuple[ImageType, ...]:
    if given and not isinstance(given, list | tuple):
        raise ParamsError("filters must be a list, such as `[original, {filter: mean, support: 5}]`")
    image_types = []
    for number, entry in enumerate(given or ["original"], 1):
        where = f"filters[{number}]"
        options = mapping({"filter": entry} if isinstance(entry, str) else entry, where)
        if "filter" not in options:
            raise ParamsError(f"{where} names no filter; add a key such as `filter: mean`")
        name = str(options.pop("filter"))
        bins = validate(Bins, {key: options.pop(key) for key in Bins.spellings() if key in options}, where)
        built = load_filter(name, options, where=where, standard="ibsi", by_slice=settings.by_slice)
        kind = "Original" if isinstance(built, Original) else name
        image_types.append(ImageType(kind, general, built, bins.bin_width, bins.bin_count))
    check_image_names([each.filter for each in image_types], "filters")
    return tuple(image_types)


def _families(given: Any, settings: IbsiSettings, planar: bool) -> tuple[Family, ...]:
    is_list = isinstance(given, list | tuple)
    listed = dict.fromkeys(map(str, given)) if is_list else mapping(given, "features")
    if not listed:
        left_out = ("diagnostics", "morph", "loc") if planar else ("diagnostics",)
        listed = {name: None for name in families_of("ibsi") if name not in left_out}
    if settings.diagnostics:
        listed = {"diagnostics": None} | listed
    aggregations = settings.chosen_aggregations
    return distinct(
        load_family(name, names, where="features", standard="ibsi", aggregations=aggregations)
        for name, names in listed.items()
    )
