"""Read a PyRadiomics parameter file into frozen, checked settings. Imports nothing heavy."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import yaml

from radlake.features.blocks import ParamsError, check_keys, mapping, validate
from radlake.features.filters import FILTERS, Filter, check_image_names, find_filter, load_filter, located
from radlake.features.names import FEATURES, ON_REQUEST, REMOVED, SHAPE_FAMILIES
from radlake.features.settings import Discretization, ImageSettings, RegionSettings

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
        families: Each enabled feature class with its features, in the file's order.
        mask_interpolation: How a mask is resampled.
        planar: Whether images have two dimensions, and are held as volumes of one slice.
    """

    region: RegionSettings
    general: ImageSettings
    image_types: tuple[ImageType, ...]
    families: tuple[tuple[str, tuple[str, ...]], ...]
    mask_interpolation: MaskInterpolation = "nearest"
    planar: bool = False

    def key_fields(self) -> dict[str, Any]:
        """Return what the keys of vectors hold of it. A later field may join only while it is in use."""
        names = ("region", "general", "image_types", "families", "mask_interpolation", "planar")
        return {name: getattr(self, name) for name in names}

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
    def shape_features(self) -> list[tuple[str, str]]:
        """The (class, feature) pairs computed once, from the mask."""
        enabled = dict(self.families)
        return [(family, name) for family in SHAPE_FAMILIES for name in enabled.get(family, ())]

    @property
    def image_features(self) -> list[tuple[str, str]]:
        """The (class, feature) pairs computed on every derived image."""
        families = [entry for entry in self.families if entry[0] not in SHAPE_FAMILIES]
        return [(family, name) for family, names in families for name in names]

    def feature_names(self) -> list[str]:
        """List every feature under PyRadiomics' name and in its order."""
        images = [name for image_type in self.image_types for name in image_type.image_names()]
        per_image = [f"{family}_{name}" for family, name in self.image_features]
        shapes = [f"original_{family}_{name}" for family, name in self.shape_features]
        return shapes + [f"{image}_{feature}" for image in images for feature in per_image]


def load_params(
    source: ParamsSource = None,
    *,
    mask_interpolation: MaskInterpolation = "nearest",
    engine: Engine = "radlake",
    planar: bool = False,
) -> Params:
    """Read and check PyRadiomics parameters.

    Args:
        source: A YAML or JSON parameter file, the same as a mapping, or None for PyRadiomics' defaults.
        mask_interpolation: `linear` keeps the resampled voxels whose interpolated mask is at least a half.
        engine: The engine that will follow them; `pyradiomics` takes none of a user's own filters.
        planar: Whether the images have two dimensions.

    Raises:
        ParamsError: Naming the setting that is unknown, out of range or not computed by the engine.
    """
    document = mapping(read_document(source), "the parameter file")
    if document.get("voxelSetting"):
        raise ParamsError("voxelSetting is for feature maps, which radlake does not compute; remove it")
    check_keys(document, ("setting", "imageType", "featureClass", "voxelSetting"), "the parameter file")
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
        families=(),
        mask_interpolation=mask_interpolation,
        planar=planar,
    )
    _check_engine(params, engine)
    check_image_names([each.filter for each in params.image_types], "imageType")
    return replace(params, families=_families(document.get("featureClass"), params))


def read_document(source: ParamsSource) -> Any:
    """Return a parameter file's content, unchecked. A user's filter files are found from its folder."""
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


def _families(given: Any, params: Params) -> tuple[tuple[str, tuple[str, ...]], ...]:
    listed = mapping(given, "featureClass")
    check_keys(listed, FEATURES, "featureClass")
    if not listed:
        listed = {family: None for family in FEATURES if family != "shape2D" or params.planar}
    if params.planar:
        listed.pop("shape", None)
    elif not params.general.force_2d:
        listed.pop("shape2D", None)
    if not listed:
        raise ParamsError(
            "featureClass leaves nothing to compute: shape needs a 3D image, and shape2D needs a 2D image "
            "or `force2D: true`"
        )
    return tuple((family, _features(family, names)) for family, names in listed.items())


def _features(family: str, names: Any) -> tuple[str, ...]:
    where = f"featureClass.{family}"
    if not names:
        return tuple(name for name in FEATURES[family] if name not in ON_REQUEST)
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise ParamsError(f"{where} must be a list of feature names, or empty for all of them")
    for name in names:
        if (family, name) in REMOVED:
            raise ParamsError(f"{where}: PyRadiomics 3 has no {name}, as {REMOVED[family, name]}; remove it")
    check_keys(names, FEATURES[family], where)
    return tuple(dict.fromkeys(names))
