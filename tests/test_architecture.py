import ast
import subprocess
import sys
from pathlib import Path

import pytest

import radlake

PACKAGE = Path(radlake.__file__).parent
NUMERICAL = ["readers", "imaging", "normalize", "features", "harmonize", "models", "study", "demo"]


def imports_of(folder):
    for file in (PACKAGE / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((file, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield file, node.module


def importers(folder, forbidden):
    return [(file.name, name) for file, name in imports_of(folder) if name.startswith(forbidden)]


@pytest.mark.parametrize("folder", NUMERICAL)
def test_numerical_code_knows_neither_spark_nor_mlflow(folder):
    upper = ("radlake.lake", "radlake.stages", "radlake.tracking", "radlake.cli")
    assert importers(folder, ("pyspark", "delta", "mlflow", *upper)) == []


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [
        ("stages", ("radlake.cli",)),
        ("lake", ("radlake.cli", "radlake.stages")),
        ("tracking", ("radlake.cli",)),
    ],
)
def test_imports_run_one_way(folder, forbidden):
    assert importers(folder, forbidden) == []


def test_only_tracking_imports_mlflow():
    assert {file.parent.name for file, name in imports_of("") if name.startswith("mlflow")} == {"tracking"}


def test_reading_loads_nothing_heavy():
    code = (
        "import sys, radlake.cli, radlake.api, radlake.lake.status, radlake.lake.export; print(*sys.modules)"
    )
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"pyspark", "mlflow", "numba", "SimpleITK", "sklearn", "scipy"}.intersection(loaded)
