"""The base of every part of a study file: its defaults, and what keys hold of it."""

import os
from functools import cache
from pathlib import Path
from typing import Annotated, Any, ClassVar

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    SerializationInfo,
    SerializerFunctionWrapHandler,
    TypeAdapter,
    ValidationInfo,
    model_serializer,
    model_validator,
)

from radlake.errors import suggestion
from radlake.keys import FOR_KEY
from radlake.resources import locate

Defaults = dict[str, dict[str, Any]]
"""The value of each omitted key, by the name of its class."""


@cache
def current_defaults() -> Defaults:
    """Return this release's defaults."""
    files = sorted((locate("conf") / "defaults").glob("*.yaml"))
    return {name: keys for file in files for name, keys in yaml.safe_load(file.read_bytes()).items()}


@cache
def format_1_defaults() -> Defaults:
    """Return the defaults under which settings behave as in format 1. Validate with them as `defaults`."""
    return overlaid(current_defaults(), yaml.safe_load((locate("conf") / "format-1.yaml").read_bytes()) or {})


def overlaid(defaults: Defaults, changes: Defaults) -> Defaults:
    """Return defaults with some of them replaced."""
    return {name: defaults.get(name, {}) | changes.get(name, {}) for name in defaults | changes}


def defaults_of(cls: type, defaults: Defaults) -> dict[str, Any]:
    """Return the defaults of a class of settings, with those that it inherits."""
    return {
        key: value for base in reversed(cls.__mro__) for key, value in defaults.get(base.__name__, {}).items()
    }


class Keyed(BaseModel):
    """Settings that enter keys, so that adding one to a later release changes no key until someone uses it.

    Attributes:
        KEY_FIELDS: The fields that every key holds, separated by spaces; a subclass adds its own. Stored keys
            depend on this list, so it never changes. Any other field counts only when it differs from its
            value in `conf/format-1.yaml`, or else from its default.
    """

    KEY_FIELDS: ClassVar[str] = ""

    def key_fields(self, *, without: tuple[str, ...] = ()) -> dict[str, Any]:
        """Return what a key holds of these settings, as plain data."""
        return self.model_dump(mode="json", by_alias=True, exclude=set(without), context={FOR_KEY: True})

    @model_serializer(mode="wrap")
    def _dump(self, dump: SerializerFunctionWrapHandler, info: SerializationInfo) -> Any:
        dumped = dump(self)
        if (info.context or {}).get(FOR_KEY):
            for name, (key, unused) in _later_fields(type(self)).items():
                if getattr(self, name) == unused:
                    dumped.pop(key if info.by_alias else name, None)
        return dumped


@cache
def _later_fields(cls: type[Keyed]) -> dict[str, tuple[str, Any]]:
    """For each field outside KEY_FIELDS: its key in a study file, and the value at which it is not in use."""
    always = {name for base in cls.__mro__ for name in vars(base).get("KEY_FIELDS", "").split()}
    defaults, later = defaults_of(cls, format_1_defaults()), {}
    for name, field in cls.model_fields.items():
        key = field.alias or name
        if name not in always and key in defaults:
            kind: Any = field.rebuild_annotation()
            later[name] = (
                key,
                TypeAdapter(kind).validate_python(defaults[key], context={"defaults": format_1_defaults()}),
            )
        elif name not in always:
            later[name] = key, field.get_default(call_default_factory=True)
    return later


class Section(Keyed):
    """Frozen settings. Omitted keys take the values listed under the class's name in `conf/defaults`."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _complete(cls, given: Any, info: ValidationInfo) -> Any:
        if given is None:
            given = {}
        if not isinstance(given, dict):
            return given
        known = [field.alias or name for name, field in cls.model_fields.items()]
        defaults = defaults_of(cls, (info.context or {}).get("defaults") or current_defaults())
        values = {key: value for key, value in defaults.items() if key in known}
        for key, value in given.items():
            if str(key).lower() not in known:
                raise ValueError(f"unknown key '{key}'; {suggestion(key, known)}")
            # A heading with nothing under it, such as `regions:`, keeps its default.
            if value is not None or not isinstance(values.get(str(key).lower()), dict | list):
                values[str(key).lower()] = value
        return values


def _resolve(location: str, info: ValidationInfo) -> str:
    if "://" in location:
        return location.rstrip("/")
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    return os.path.normpath(folder / Path(location.replace("\\", "/")).expanduser())


def as_written(location: str, info: SerializationInfo) -> str:
    """Dump a path inside the study's folder relative to it, if the context names that folder."""
    folder: Path | None = (info.context or {}).get("folder")
    return (
        location
        if folder is None or not Path(location).is_relative_to(folder)
        else os.path.relpath(location, folder)
    )


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [] if value is None else [value]


Location = Annotated[str, AfterValidator(_resolve), PlainSerializer(as_written)]
"""A URI, or a path made absolute against the study file's folder; dumped relative to it on request."""

OneOrMany = BeforeValidator(_listed)
"""Lets a list with one entry be written without brackets."""

Names = Annotated[tuple[str, ...], OneOrMany]

Word = Annotated[str, BeforeValidator(lambda given: str(given).lower() if isinstance(given, bool) else given)]
"""A cell's value, which YAML may have taken for a number or a boolean."""
