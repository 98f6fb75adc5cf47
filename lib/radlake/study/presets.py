"""Writes a study file from one of the presets in `conf/presets`."""

import json
import re
import shutil
from pathlib import Path

from radlake.errors import StudyError
from radlake.resources import locate

SCHEMA = "radlake.schema.json"


def write_preset(preset: str, file: Path, *, lake: str | None = None) -> None:
    """Copy a preset, naming the study and its lake after the new file. An existing file is left alone.

    Its first line points editors to the JSON Schema, which is written beside it.
    """
    text = (locate("conf") / "presets" / f"{preset}.yaml").read_text("utf-8")
    if lake is not None and "://" not in lake:
        lake = str(Path(lake).absolute())
    values = {"name": file.stem, "lake": lake or f"{file.stem}-lake"}
    text = re.sub(
        r"(?m)^(name|lake): \S+",
        lambda key: f"{key[1]}: {json.dumps(values[key[1]], ensure_ascii=False)}",
        text,
    )
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        with file.open("x", encoding="utf-8") as new:
            new.write(f"# yaml-language-server: $schema={SCHEMA}\n{text}")
    except FileExistsError:
        raise StudyError(f"{file} exists already; give another name, or remove it first.") from None
    shutil.copyfile(locate("conf") / "study.schema.json", file.with_name(SCHEMA))
