"""The base of every part of a study file."""

import difflib
import os
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    SerializationInfo,
    ValidationInfo,
    model_validator,
)

from radlake.resources import locate


@cache
def _defaults() -> dict[str, dict[str, Any]]:
    files = sorted((locate("conf") / "defaults").glob("*.yaml"))
    return {name: keys for file in files for name, keys in yaml.safe_load(file.read_bytes()).items()}


def suggestion(word: object, known: Any) -> str:
    """Name the closest known word, or list them all."""
    names = {str(name).lower(): str(name) for name in known}
    close = difflib.get_close_matches(str(word).lower(), names, n=1)
    return f"did you mean '{names[close[0]]}'?" if close else f"use one of: {', '.join(names.values())}"


class Section(BaseModel):
    """Frozen settings. Omitted keys take the values listed under the class's name in `conf/defaults`."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _complete(cls, given: Any) -> Any:
        if given is None:
            given = {}
        if not isinstance(given, dict):
            return given
        known = [field.alias or name for name, field in cls.model_fields.items()]
        values: dict[str, Any] = {}
        for base in reversed(cls.__mro__):
            values |= _defaults().get(base.__name__, {})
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
