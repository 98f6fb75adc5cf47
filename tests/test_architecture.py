import ast
import subprocess
import sys
from pathlib import Path

import radlake

PACKAGE = Path(radlake.__file__).parent
LAYERS = (
    *(
        "cli",
        "api",
        "stages",
        "lake",
        "tracking",
        "report",
        "predict",
        "scans",
        "ingest",
        "evaluate",
        "extract",
        "study",
        "readers",
    ),
    *("models", "robustness", "harmonize", "normalize", "features", "formats", "imaging", "demo"),
    *("packed", "cell", "registry", "options", "storage", "jit", "exports", "resources", "keys", "errors"),
)


def imports():
    """Yield the layer of each module, with each module that it imports."""
    for file in PACKAGE.rglob("*.py"):
        layer = file.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(file.read_text("utf-8"))) if not layer.startswith("__") else ():
            if isinstance(node, ast.Import):
                yield from ((layer, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((layer, f"{node.module}.{alias.name}") for alias in node.names)


def importers(*libraries):
    return {layer for layer, name in imports() if name.partition(".")[0] in libraries}


def test_every_package_and_module_has_a_layer():
    assert {layer for layer, _ in imports()} <= set(LAYERS)


def test_imports_run_one_way():
    own = {(layer, name.split(".")[1]) for layer, name in imports() if name.startswith("radlake.")}
    assert not {(layer, other) for layer, other in own if LAYERS.index(other) < LAYERS.index(layer)}


def test_only_the_top_layers_know_spark_and_delta():
    assert importers("pyspark", "delta", "deltalake") <= {"api", "stages", "lake"}


def test_only_tracking_imports_mlflow():
    assert importers("mlflow") == {"tracking"}


def test_reading_loads_nothing_heavy():
    code = (
        "import sys, radlake.cli, radlake.api, radlake.lake.status, radlake.lake.export; print(*sys.modules)"
    )
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"pyspark", "mlflow", "numba", "SimpleITK", "sklearn", "scipy"}.intersection(loaded)
