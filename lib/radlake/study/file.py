"""Reads a study file, and explains what is wrong with it.

- Paths are relative to the study file; `--lake` is relative to the working folder.
- Keys may have any letter case. A misspelt or repeated key stops the command before Spark starts, with exit
  code 2 and the nearest valid key.
- Identifiers stay text: `007`, `NO` and `2024-01-02` need no quotes. Quote one that ends in a decimal zero,
  such as `"1.10"`, and any text that starts with `*` or `{`.
- The file may be UTF-8, UTF-16 or Windows-1252.
- Limits: 2 MB, 20 levels of nesting, and 200,000 values after YAML aliases are expanded.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import yaml
from pydantic import TypeAdapter, ValidationError

from radlake.errors import StudyError, suggestion
from radlake.options import Location
from radlake.storage import encoding_of
from radlake.study.study import Study

MAX_BYTES = 2_000_000
MAX_DEPTH = 20
MAX_VALUES = 200_000
"""Counted after YAML's aliases are expanded."""

_PLAIN_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9]*)",
    "float": r"[-+]?((0|[1-9][0-9]*)?\.[0-9]+|(0|[1-9][0-9]*)\.)([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}


class _Loader(yaml.SafeLoader):
    """YAML in which the subject 007 and the centre NO stay text, and a repeated key is an error."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        None: [(f"tag:yaml.org,2002:{tag}", re.compile(f"({rule})$")) for tag, rule in _PLAIN_SCALARS.items()]
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value in seen:
                raise StudyError(f"line {key.start_mark.line + 1}: '{key.value}' is given twice; keep one.")
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def _check_size(text: str) -> None:
    """Refuse deep nesting and runaway aliases from the stream of events, before anything is built."""
    total = 0
    opened: list[tuple[str | None, int]] = []
    sizes: dict[str | None, int] = {}
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = total - start
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, total))
        total += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(opened) > MAX_DEPTH or total > MAX_VALUES:
            raise StudyError(f"it nests deeper than {MAX_DEPTH} levels or holds over {MAX_VALUES:,} values.")


def _parse(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise StudyError(
            f"{error.strerror}. Give the path of a study file; `radlake init` writes one."
        ) from None
    if len(data) > MAX_BYTES:
        raise StudyError(f"it is larger than {MAX_BYTES:,} bytes. Is it the study file?")
    if not (encoding := encoding_of(data)):
        raise StudyError("its text cannot be decoded; save it as UTF-8.")
    text = data.decode(encoding)
    try:
        _check_size(text)
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise StudyError(
            f"line {line}: {error.problem}. Indent with plain spaces, not tabs or non-breaking ones, and put "
            "single quotes around text that holds \\ or ': ', or starts with one of * { [ & @ %."
        ) from None
    except yaml.YAMLError as error:
        raise StudyError(f"it is not YAML ({error}).") from None


def _place(location: tuple[int | str, ...], given: Any) -> str:
    """Spell an error's location with the user's own keys, leaving out the names of pydantic's types."""
    place = ""
    for step in location:
        if isinstance(step, int) and isinstance(given, list):
            place, given = f"{place}[{step + 1}]", given[step]
        elif isinstance(given, dict) and step in (
            keys := {str(k).lower(): k for k in given} | {k: k for k in given}
        ):
            place, given = f"{place}.{step}", given[keys[step]]
    return place.lstrip(".")


def _explain(error: Any, given: Any) -> str:
    kind, context = error["type"], error.get("ctx", {})
    choices = re.findall(r"'([^']*)'", str(context.get("expected", context.get("expected_tags", ""))))
    if kind == "missing":
        problem = f"the key '{error['loc'][-1]}' is required"
    elif kind == "union_tag_not_found":
        problem = f"the key {context['discriminator']} is required"
    elif kind in ("literal_error", "union_tag_invalid") and choices:
        value = context.get("tag", error["input"])
        problem = f"'{value}' is not known; {suggestion(value, choices)}"
    elif kind == "string_type" and error["input"] is None:
        problem = "it has no value; give one or, if a comma split a name in two, put quotes around that name"
    elif kind == "value_error":
        problem = str(context["error"])
    else:
        problem = f"{error['msg']}, not {str(error['input'])[:60]!r}"
    return ": ".join(filter(None, [_place(error["loc"], given), problem]))


def study_from(given: Mapping[str, Any], folder: Path) -> Study:
    """Validate a study's keys, taking relative paths from a folder."""
    try:
        return Study.model_validate(given, context={"folder": folder, "given": given})
    except ValidationError as error:
        # A list whose entries all failed is also reported as too short, which would only confuse.
        errors = [e for e in error.errors() if e["type"] != "too_short"] or error.errors()
        raise StudyError("\n  ".join(dict.fromkeys(_explain(e, given) for e in errors[:10]))) from None


def load_study(path: str | os.PathLike[str], *, lake: str | os.PathLike[str] | None = None) -> Study:
    """Read and validate a study file.

    Args:
        path: The YAML file.
        lake: Overrides the file's `lake`; a relative path is taken from the working folder.

    Raises:
        StudyError: Naming the file, the key, the problem and the remedy.
    """
    file = Path(path).expanduser()
    try:
        given = _parse(file)
        if not isinstance(given, dict):
            raise StudyError("a study file lists keys, at least name, lake and sources; see `radlake init`.")
        if lake is not None:
            given["lake"] = TypeAdapter(Location).validate_python(os.fspath(lake))
        return study_from(given, Path(os.path.normpath(file.absolute().parent)))
    except StudyError as error:
        raise StudyError(f"{file}: {error}") from None
