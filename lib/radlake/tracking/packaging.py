"""Saves a model in MLflow's pyfunc flavour: its JSON, its signature, and the code that scores with it.

Each model is a logged model in the pyfunc flavour, linked from the run of its method and from its
experiment's run. Its parameters are the chosen methods, and `corrected_value` is its metric. Its tag
`radlake.status` is `current` or `superseded`.

The model carries the code that scores with it, and its `requirements.txt` pins the libraries, so it needs
neither radlake nor the lake. Where radlake is already imported, that version is used.

It takes the same inputs as `Model.predict`. Its signature lists them all as optional, since either features
or images will do; MLflow drops any other column, with a warning. Write qualifiers in the order
`SEQUENCE/PHASE/REGION`.

Its data is one file, `data/model.json`, with a format version and no pickle: the settings from image to
features, the normalization's standard, the `variables` maps, the harmonization estimates and the coefficients
or trees. The code of a method of your own is not included. Register it under its name, or install it with an
entry point; it is refused if it has changed.
"""

from __future__ import annotations

import platform
import re
import shutil
from collections.abc import Collection
from importlib.metadata import requires, version
from pathlib import Path
from typing import TYPE_CHECKING

import yaml

import radlake
from radlake import storage
from radlake.predict.bundle import Bundle
from radlake.predict.inputs import input_names
from radlake.predict.scoring import NOTE
from radlake.resources import locate

if TYPE_CHECKING:
    from mlflow.models import ModelSignature

DATA_FILE = "model.json"
LOADER = "radlake.predict.model"

_UNUSED_CODE = {"cli", "stages", "lake", "tracking", "report", "demo", "jobs", "schemas", "conf"}
_UNUSED_PACKAGES = {"deltalake", "duckdb", "jinja2", "matplotlib", "pyspark", "scikit-survival", "typer"}
_ENVIRONMENTS = {"conda_env": "conda.yaml", "python_env": "python_env.yaml"}


def save_model(
    bundle: Bundle, folder: Path, *, sequences: Collection[str], model_id: str, run_id: str | None
) -> None:
    """Write a model's files. A folder that holds an earlier model keeps its copy of the code.

    `pyfunc.save_model` would write the same, but first spends seconds checking the installed packages.
    """
    from mlflow import pyfunc
    from mlflow.models import Model

    if not (code := folder / "code/radlake").exists():
        _copy_code(code)
    about = {"radlake_version": version("radlake")}
    model = Model(run_id=run_id, model_id=model_id, signature=_signature(bundle, sequences), metadata=about)
    pyfunc.add_to_model(model, LOADER, data=f"data/{DATA_FILE}", code="code", **_ENVIRONMENTS)
    pins, python = _requirements(bundle), platform.python_version()
    conda = {"channels": ["conda-forge"], "dependencies": [f"python={python}", "pip", {"pip": pins}]}
    venv = {"python": python, "build_dependencies": ["pip"], "dependencies": ["-r requirements.txt"]}
    texts = {
        "MLmodel": yaml.dump(model.to_dict(), Dumper=yaml.CSafeDumper),
        _ENVIRONMENTS["conda_env"]: yaml.safe_dump(conda),
        _ENVIRONMENTS["python_env"]: yaml.safe_dump(venv),
        "requirements.txt": "\n".join(pins),
        f"data/{DATA_FILE}": bundle.to_json(),
    }
    for name, text in texts.items():
        storage.write_bytes(str(folder / name), text.encode())


def _copy_code(target: Path) -> None:
    """Copy `predict`, the packages below it, and the defaults of their settings."""
    source = Path(radlake.__file__).parent

    def unused(folder: str, names: list[str]) -> set[str]:
        return {"__pycache__", *(_UNUSED_CODE if Path(folder) == source else ())}

    shutil.copytree(source, target, ignore=unused)
    shutil.copytree(locate("conf"), target / "conf")


def _requirements(bundle: Bundle) -> list[str]:
    """Pin the libraries that scoring uses to the versions that training used."""
    names = [re.split(r"[^\w-]", line)[0] for line in requires("radlake") or () if ";" not in line]
    names += ["pyradiomics"] if bundle.method and bundle.method.extraction.engine == "pyradiomics" else []
    return [f"{name}=={version(name)}" for name in names if name not in _UNUSED_PACKAGES]


def _signature(bundle: Bundle, sequences: Collection[str]) -> ModelSignature:
    """List every input as optional and untyped: the model checks them, and explains what it refuses."""
    from mlflow.models import ModelSignature
    from mlflow.types.schema import AnyType, ColSpec, Schema

    inputs = [ColSpec(AnyType(), name, required=False) for name in input_names(bundle, sequences)]
    outputs = [ColSpec("double", name) for name in bundle.outputs]
    return ModelSignature(Schema([*inputs]), Schema([*outputs, ColSpec("string", NOTE, required=False)]))
