"""Read a parameter file into frozen, checked settings. Imports nothing heavy."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import yaml

from radlake.features.blocks import ParamsError, check_keys, mapping, validate
from radlake.features.families import Family, distinct, families_of, load_family
from radlake.features.filters import FILTERS, Filter, check_image_names, find_filter, load_filter
from radlake.features.ibsi.settings import IbsiSettings
from radlake.features.options import expand_configuration
from radlake.features.own import located
from radlake.features.settings import Discretization, ImageSettings, RegionSettings, VoxelSettings

__all__ = ["Discretization", "ImageType", "Params", "ParamsError", "load_params"]

ParamsSource = str | os.PathLike[str] | Mapping[str, Any] | None
Engine = Literal["radlake", "pyradiomics"]
MaskInterpolation = Literal["nearest", "linear"]


@dataclass(frozen=True)
class ImageType:
    """One entry of `imageType`.

    Attributes:
        kind: Its key, such as `Wavelet`.
        settings: The general settings with this entry's own on top.
        filter: What makes its images.
        own_width: The entry's own `binWidth`, if it has one.
        own_count: The entry's own `binCount`, if it has one.
    """

    kind: str
    settings: ImageSettings
    filter: Filter
    own_width: float | None = None
    own_count: int | None = None

    def key_fields(self) -> dict[str, Any]:
        """Return what the keys of vectors hold of it. A later field may join only while it is in use."""
        fields = {name: getattr(self, name) for name in ("kind", "settings", "own_width", "own_count")}
        # A user's filter counts by its code and options, wherever its file is.
        return fields | {"kind": self.filter} if self.filter.is_own or self.filter.version > 1 else fields

    def bins(self, general: Discretization) -> Discretization:
        """Apply the entry's own bins over the general ones. As in PyRadiomics, a count beats a width."""
        if self.own_count is not None:
            return Discretization(count=self.own_count)
        if self.own_width is not None and general.count is None:
            return Discretization(width=self.own_width)
        return general

    def image_names(self) -> list[str]:
        """Name the derived images, in the order in which the filter yields them."""
        return self.filter.image_names()


@dataclass(frozen=True)
class Params:
    """A whole parameter file.

    Attributes:
        region: Settings applied before any filter.
        general: The `setting` block's other keys.
        image_types: The enabled image types, in the file's order.
        measured: The enabled feature families, in the file's order.
        mask_interpolation: How a mask is resampled.
        planar: Whether images have two dimensions, and are held as volumes of one slice.
        ibsi: IBSI's settings, under that standard.
        voxel: The window of voxel maps, which no key holds.
    """

    region: RegionSettings
    general: ImageSettings
    image_types: tuple[ImageType, ...]
    measured: tuple[Family, ...]
    mask_interpolation: MaskInterpolation = "nearest"
    planar: bool = False
    ibsi: IbsiSettings | None = None
    voxel: VoxelSettings = field(default_factory=lambda: VoxelSettings.model_validate({}))

    def key_fields(self) -> dict[str, Any]:
        """Return what the keys of vectors hold of it. A later field may join only while it is in use."""
        names = ("region", "general", "image_types", "families", "mask_interpolation", "planar")
        versions = {
            each.name: each.code or each.version for each in self.measured if each.code or each.version > 1
        }
        return {name: getattr(self, name) for name in names} | ({"versions": versions} if versions else {})

    @property
    def families(self) -> tuple[tuple[str, tuple[str, ...]], ...]:
        """Each enabled family's name and features."""
        return tuple((family.name, family.wanted) for family in self.measured)

    @property
    def discretization(self) -> Discretization:
        """The file's own bins."""
        count = self.general.bin_count
        return Discretization(width=self.general.bin_width) if count is None else Discretization(count=count)

    @property
    def names_bins(self) -> bool:
        """Whether the file states its bins, rather than leaving them to the default."""
        return bool({"bin_count", "bin_width"} & self.general.model_fields_set)

    @property
    def whole_families(self) -> list[Family]:
        """The families that are measured once, on the masks and the unfiltered image."""
        once = [family for family in self.measured if not family.is_per_image]
        return sorted(once, key=lambda family: family.name != "shape")

    @property
    def image_families(self) -> list[Family]:
        """The families that are measured on every derived image."""
        return [family for family in self.measured if family.is_per_image]

    def prefix(self, image: str) -> str:
        """Return what the names of a derived image's features start with."""
        return f"{image}_"

    def columns(self) -> Iterator[tuple[str, Family, str]]:
        """Yield each value's image, family and feature."""
        images = [(name, self.image_families) for each in self.image_types for name in each.image_names()]
        for image, families in [("original", self.whole_families), *images]:
            yield from ((image, family, feature) for family in families for feature in family.wanted)

    def feature_names(self) -> list[str]:
        """List every feature under its convention's name and in its order."""
        return list(self._names)

    @cached_property
    def _names(self) -> list[str]:
        once, each = (
            [family.full_name(feature) for family in families for feature in family.wanted]
            for families in (self.whole_families, self.image_families)
        )
        prefixes = [self.prefix(name) for image_type in self.image_types for name in image_type.image_names()]
        return [self.prefix("original") + name for name in once] + [
            start + name for start in prefixes for name in each
        ]

    def reach(self, spacing_mm: tuple[float, ...]) -> tuple[int, ...] | None:
        """Say how many voxels beyond the region are read along z, y and x; None means the whole image."""
        filters = [each.filter for each in self.image_types] if self.image_families else []
        readers: list[Family | Filter] = [*self.measured, *filters]
        reaches = [each.reach(spacing_mm) for each in readers]
        return None if None in reaches else tuple(map(max, zip(*filter(None, reaches), strict=True)))


def load_params(
    source: ParamsSource = None,
    *,
    mask_interpolation: MaskInterpolation = "nearest",
    engine: Engine = "radlake",
    planar: bool = False,
) -> Params:
    """Read and check parameters of either convention.

    Args:
        source: A YAML or JSON parameter file, the same as a mapping, the name of an IBSI configuration such
            as `ibsi:C`, or None for PyRadiomics' defaults.
        mask_interpolation: `linear` keeps the resampled voxels whose interpolated mask is at least a half.
            IBSI's parameters have a key of their own for it.
        engine: The engine that will follow them; `pyradiomics` takes none of a user's own methods.
        planar: Whether the images have two dimensions.

    Raises:
        ParamsError: Naming the setting that is unknown, out of range or not computed by the engine.
    """
    document = mapping(read_document(source), "the parameter file")
    if str(document.get("standard") or "pyradiomics").lower() != "pyradiomics":
        from radlake.features.ibsi.params import load_ibsi

        if engine == "pyradiomics":
            raise ParamsError("PyRadiomics does not follow `standard: ibsi`; use the radlake engine")
        return load_ibsi(document, planar=planar)
    document.pop("standard", None)
    _check_convention(document)
    check_keys(document, ("setting", "imageType", "featureClass", "voxelSetting"), "the parameter file")
    voxel = mapping(document.get("voxelSetting"), "voxelSetting")
    check_keys(voxel, VoxelSettings.spellings(), "voxelSetting")
    setting = mapping(document.get("setting"), "setting")
    check_keys(setting, RegionSettings.spellings() + ImageSettings.spellings(), "setting")
    general = {key: value for key, value in setting.items() if key in ImageSettings.spellings()}
    region = {key: value for key, value in setting.items() if key not in general}
    plane = {"force2D": True, "force2Ddimension": 0} if planar else {}
    image_types = mapping(document.get("imageType"), "imageType") or {"Original": {}}
    params = Params(
        region=_region_settings(region, planar),
        general=validate(ImageSettings, general | plane, "setting"),
        image_types=tuple(
            _image_type(kind, own, general, plane, planar) for kind, own in image_types.items()
        ),
        measured=(),
        mask_interpolation=mask_interpolation,
        planar=planar,
        voxel=validate(VoxelSettings, voxel, "voxelSetting"),
    )
    check_image_names([each.filter for each in params.image_types], "imageType")
    params = replace(params, measured=_families(document.get("featureClass"), params))
    _check_engine(params, engine)
    return params


def _check_convention(document: dict[str, Any]) -> None:
    theirs = {*IbsiSettings.spellings(), "features", "filters"} - {"label"}
    for key in (*document, *mapping(document.get("setting"), "setting")):
        if key in theirs:
            raise ParamsError(
                f"'{key}' belongs to IBSI's convention; add `standard: ibsi` and use only its keys, or use "
                "PyRadiomics' key under `setting`"
            )


def read_document(source: ParamsSource) -> Any:
    """Return a parameter file's content, unchecked. A user's filter files are found from its folder."""
    source = expand_configuration(source)
    if source is None or isinstance(source, Mapping):
        return source
    try:
        return located(yaml.safe_load(Path(source).read_bytes()), Path(source).absolute().parent)
    except OSError as error:
        raise ParamsError(f"cannot read the parameter file {source}: {error.strerror}") from error
    except (yaml.YAMLError, RecursionError) as error:
        raise ParamsError(f"the parameter file {source} is not valid YAML: {error}") from error


def _region_settings(values: dict[str, Any], planar: bool) -> RegionSettings:
    settings = validate(RegionSettings, values, "setting")
    dimensions = 2 if planar else 3
    if settings.spacing_mm is not None and len(settings.spacing_mm) != dimensions:
        raise ParamsError(
            f"setting.resampledPixelSpacing has {len(settings.spacing_mm)} values, but the image has "
            f"{dimensions} dimensions; give one for each, with 0 to keep an axis as it is"
        )
    return settings


def _image_type(
    name: str, given: Any, general: dict[str, Any], plane: dict[str, Any], planar: bool
) -> ImageType:
    kind, declared = find_filter(name, where="imageType", standard="pyradiomics")
    where = f"imageType.{kind.rpartition(':')[2]}"
    own = mapping(given, where)
    options = [] if kind in FILTERS.built_in else declared.spellings()
    for key in own:
        if key in RegionSettings.spellings() and key not in options:
            raise ParamsError(f"{where}.{key} would have no effect there; move it under `setting`")
    check_keys(own, ImageSettings.spellings() + options, where)
    chosen = {key: own.pop(key) for key in options if key in own}
    settings = validate(ImageSettings, general | own | plane, where)
    settings = settings.model_copy(update={"sigma": tuple(dict.fromkeys(settings.sigma))})
    shared = settings.model_dump(by_alias=True, exclude_unset=True) if kind in FILTERS.built_in else {}
    built = load_filter(kind, chosen, where=where, standard="pyradiomics", planar=planar, **shared)
    if "binCount" in own and own["binCount"] is None and general.get("binCount") is not None:
        raise ParamsError(f"{where}.binCount cannot undo setting.binCount; give each image type its own bins")
    width = settings.bin_width if own.get("binWidth") else None
    return ImageType(kind, settings, built, width, settings.bin_count if own.get("binCount") else None)


def _check_engine(params: Params, engine: Engine) -> None:
    if engine != "pyradiomics":
        return
    if params.mask_interpolation != "nearest":
        raise ParamsError("PyRadiomics resamples masks by nearest neighbour only; use the radlake engine")
    for image_type in params.image_types:
        if image_type.filter.is_own:
            raise ParamsError(f"PyRadiomics has no image type '{image_type.kind}'; use the radlake engine")
    for family in params.measured:
        if family.code is not None:
            raise ParamsError(f"PyRadiomics has no feature class '{family.name}'; use the radlake engine")


def _families(given: Any, params: Params) -> tuple[Family, ...]:
    listed = mapping(given, "featureClass")
    if not listed:
        listed = {name: None for name in families_of("pyradiomics") if name != "shape2D" or params.planar}
    loaded = (load_family(*entry, where="featureClass", standard="pyradiomics") for entry in listed.items())
    left_out = "shape" if params.planar else None if params.general.force_2d else "shape2D"
    families = distinct(family for family in loaded if family.name != left_out)
    if not families:
        raise ParamsError(
            "featureClass leaves nothing to compute: shape needs a 3D image, and shape2D needs a 2D image "
            "or `force2D: true`"
        )
    return families
