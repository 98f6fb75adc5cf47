"""Checking the blocks of keys in a parameter file."""

from collections.abc import Collection, Mapping
from typing import Any, TypeVar

from pydantic import ConfigDict, ValidationError

from radlake.errors import Refusal, StudyError, suggestion
from radlake.options import Keyed
from radlake.registry import LOADED, Registry


class ParamsError(StudyError, Refusal):
    """A parameter file that cannot be followed."""


class Block(Keyed):
    """Frozen, checked keys of a parameter file."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def spellings(cls) -> list[str]:
        """List the keys as a parameter file spells them."""
        return [field.alias or name for name, field in cls.model_fields.items()]


Checked = TypeVar("Checked", bound=Block)


def mapping(value: Any, where: str) -> dict[str, Any]:
    """Return a block's keys and values; an empty block has none."""
    if value is not None and not isinstance(value, Mapping):
        raise ParamsError(f"{where} must hold `key: value` pairs, not a {type(value).__name__}")
    return dict(value or {})


def check_keys(given: Collection[str], known: Collection[str], where: str) -> None:
    """Refuse an unknown key, suggesting the nearest known one."""
    for key in given:
        if key not in known:
            remedy = suggestion(key, known) if known else "remove it"
            raise ParamsError(f"unknown key '{key}' in {where}; {remedy}")


def validate(block: type[Checked], values: Mapping[str, Any], where: str) -> Checked:
    """Validate a block. An empty value means the default, except that no interpolator means no resampling."""
    try:
        return block.model_validate({k: v for k, v in values.items() if v is not None or k == "interpolator"})
    except ValidationError as error:
        first = error.errors()[0]
        path = ".".join([where, *map(str, first["loc"][:1])])
        raise ParamsError(f"{path}: {first['msg'].removeprefix('Value error, ')}") from error


def unpinned(registry: Registry[Any], name: str) -> str:
    """Find the method that `own.pinned` named, among those that this process has loaded or can import."""
    if "@" not in name.rpartition(":")[2]:
        return name
    plain, _, code = name.rpartition("@")
    loaded = [
        each for (group, each), own in LOADED.items() if group == registry.group and own.code_key == code
    ]
    for candidate in [*loaded, *[plain] * (":" in plain or plain in registry.names())]:
        if registry.version(candidate) == code:
            return candidate
    raise ValueError(
        f"the code of the {registry.kind} '{plain}' is not loaded, or has changed since the model was made; "
        "restore it, and load the model through its study or call "
        f"{registry.group.replace('.', '.features.')}.register"
    )
