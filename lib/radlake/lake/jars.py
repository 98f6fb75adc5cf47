"""Finds Java, and fetches the jars that the installed Spark needs for Delta Lake and object stores."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from xml.sax.saxutils import quoteattr

from filelock import FileLock
from platformdirs import user_cache_path
from pyspark.find_spark_home import _find_spark_home

from radlake.errors import RadlakeError

DELTA_FOR_SPARK = {"3.5": "3.3.2", "4.0": "4.4.1", "4.1": "4.4.1", "4.2": "4.4.1"}
"""The Python package `delta-spark` is not needed, and installing it could replace the user's PySpark."""
_UNITY_CATALOG = "0.6.0"
_HADOOP = "hadoop-client-api-"
_CONNECTORS = {"s3": "hadoop-aws", "azure": "hadoop-azure"}


def _sparks_jar(prefix: str) -> Path:
    """Find one of Spark's own jars, in SPARK_HOME or else in the PySpark package."""
    folder = Path(_find_spark_home(), "jars")
    for jar in folder.glob(f"{prefix}*.jar"):
        return jar
    raise RadlakeError(f"{folder} holds no {prefix}*.jar; unset SPARK_HOME, or point it at a whole Spark.")


def hadoop_version() -> tuple[int, ...]:
    """The version of the Hadoop client among Spark's jars; empty if Spark takes it from elsewhere."""
    jars = Path(_find_spark_home(), "jars").glob(f"{_HADOOP}*.jar")
    return max((tuple(map(int, re.findall(r"\d+", jar.stem))) for jar in jars), default=())


def _artifacts(name: str) -> list[tuple[str, str, str]]:
    if name in _CONNECTORS:
        return [("org.apache.hadoop", _CONNECTORS[name], _sparks_jar(_HADOOP).stem.removeprefix(_HADOOP))]
    scala, _, release = _sparks_jar("spark-core_").stem.removeprefix("spark-core_").partition("-")
    spark = ".".join(release.split(".")[:2])
    if (delta := DELTA_FOR_SPARK.get(spark)) is None:
        raise RadlakeError(
            f"{_find_spark_home()} is Spark {release}; use one of Spark {', '.join(DELTA_FOR_SPARK)}."
        )
    if spark == "3.5":
        return [("io.delta", f"delta-{module}", delta) for module in (f"spark_{scala}", "storage")]
    # Only these jars: Delta's other dependencies would shadow Spark's own Jackson.
    modules = (f"spark_{spark}_{scala}", "storage", "kernel-api", "kernel-defaults", "kernel-unitycatalog")
    catalog = [("io.unitycatalog", f"unitycatalog-{part}", _UNITY_CATALOG) for part in ("client", "hadoop")]
    return [("io.delta", f"delta-{module}", delta) for module in modules] + catalog


def find_java() -> str:
    """Return the `java` program that Spark will run."""
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=str(Path(home, "bin")) if home else None)
    if java is None:
        where = f"JAVA_HOME ({home}) holds no bin/java" if home else "there is no `java` on PATH"
        raise RadlakeError(
            f"Java was not found: {where}. Spark needs Java 17 or 21: install it (for example "
            "`apt install openjdk-17-jre-headless` or `brew install openjdk@17`), or point JAVA_HOME at it."
        )
    return java


def default_folder() -> Path:
    """The folder of jars: RADLAKE_JARS, else the user's cache."""
    return Path(os.environ.get("RADLAKE_JARS") or user_cache_path("radlake") / "jars").absolute()


def find_jars(folder: Path, stores: Sequence[str] = ()) -> list[Path]:
    """Return the jars for Delta and these stores, first fetching from Maven Central what the folder lacks."""
    found: list[Path] = []
    for name in ["delta", *stores]:
        artifacts = _artifacts(name)
        target = folder / "-".join(artifacts[0][1:])
        if not target.is_dir():
            folder.mkdir(parents=True, exist_ok=True)
            with FileLock(folder / "fetch.lock"):
                if not target.is_dir():
                    _fetch(artifacts, target, transitive=name in _CONNECTORS)
        found += sorted(target.glob("*.jar"))
    # An older copy of a library that Spark has would shadow Spark's own.
    sparks = {_library(jar) for jar in _sparks_jar("spark-core_").parent.glob("*.jar")}
    return [jar for jar in found if _library(jar) not in sparks]


def _library(jar: Path) -> str:
    return re.split(r"-\d", jar.name)[0]


def _fetch(artifacts: list[tuple[str, str, str]], target: Path, *, transitive: bool) -> None:
    mirror = os.environ.get("RADLAKE_MAVEN_URL")
    root = f"root={quoteattr(mirror)}" if mirror else ""
    dependencies = "".join(
        f'<dependency org="{group}" name="{name}" rev="{revision}" conf="default" '
        f'transitive="{str(transitive).lower()}"/>'
        for group, name, revision in artifacts
    )
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        Path(scratch, "settings.xml").write_text(
            '<ivysettings><settings defaultResolver="maven"/>'
            f'<resolvers><ibiblio name="maven" m2compatible="true" {root}/></resolvers></ivysettings>'
        )
        Path(scratch, "ivy.xml").write_text(
            '<ivy-module version="2.0"><info organisation="radlake" module="jars"/>'
            f"<dependencies>{dependencies}</dependencies></ivy-module>"
        )
        options = ["-settings", "settings.xml", "-ivy", "ivy.xml", "-cache", f"{scratch}/cache"]
        retrieve = ["-retrieve", f"{scratch}/jars/[artifact]-[revision].[ext]"]
        command = [find_java(), "-jar", str(_sparks_jar("ivy-")), *options, *retrieve]
        if subprocess.run(command, cwd=scratch, capture_output=True, check=False).returncode:
            raise RadlakeError(
                f"Could not fetch {':'.join(artifacts[0])} from "
                f"{'the mirror in RADLAKE_MAVEN_URL' if mirror else 'Maven Central'}. Check the network, or "
                "set RADLAKE_MAVEN_URL to a mirror, or run `radlake jars DIR` on a connected machine, copy "
                "DIR here and set RADLAKE_JARS to it."
            )
        Path(scratch, "jars").rename(target)
