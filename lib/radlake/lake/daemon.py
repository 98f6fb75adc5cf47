"""Starts the Python workers of a local Spark, in place of `pyspark.daemon`.

Spark puts a zipped copy of PySpark first on its workers' path. Python then compiles it anew in each worker,
which takes about a second. Where that copy came with the installed package, the workers take the package.
"""

import sys
from importlib.machinery import PathFinder
from pathlib import Path


def main() -> None:
    """Serve Spark's requests for workers."""
    installed = PathFinder.find_spec("pyspark", [each for each in sys.path if Path(each).is_dir()])
    if installed and installed.origin:
        package = Path(installed.origin).parent.resolve()
        for archive in [each for each in sys.path if package in Path(each).resolve().parents]:
            sys.path.remove(archive)
            sys.path_importer_cache.pop(archive, None)  # Or its listing is read again before every task.

    from pyspark.daemon import manager

    manager()


if __name__ == "__main__":
    main()
