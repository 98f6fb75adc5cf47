"""Starts Spark with Delta Lake, or takes the session that is already running."""

import logging
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

import yaml
from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkRuntimeError
from pyspark.java_gateway import launch_gateway
from pyspark.sql import SparkSession

from radlake import storage
from radlake.errors import RadlakeError
from radlake.lake.jars import default_folder, find_jars, find_java
from radlake.resources import locate

_log = logging.getLogger(__name__)


def spark_path(location: str) -> str:
    """Spell a location as Hadoop does. Amazon's and Databricks' runtimes also take `s3a`."""
    return "s3a://" + location.split("://", 1)[1] if storage.is_remote(location) else f"file:{location}"


def get_session(settings: Mapping[str, str], *, s3: bool) -> SparkSession:
    """Return the running session as it is, or start one.

    Args:
        settings: Spark properties from the study file. They override `conf/spark.yaml`, and options
            given to `spark-submit` override both.
        s3: Whether the lake is on an object store.
    """
    if (running := SparkSession.getActiveSession()) is not None:
        return running
    jars = find_jars(default_folder(), s3=s3)
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    if "PYSPARK_GATEWAY_PORT" in os.environ:
        conf = _join_submitted(settings, jars, s3=s3)
    else:
        conf = _launch(_properties(settings, jars, s3=s3))
    session = SparkSession.builder.config(conf=conf).getOrCreate()
    session.sparkContext.setLogLevel("WARN" if _log.isEnabledFor(logging.INFO) else "OFF")
    return session


def _properties(settings: Mapping[str, str], jars: list[Path], *, s3: bool) -> dict[str, str]:
    profiles = yaml.safe_load((locate("conf") / "spark.yaml").read_bytes())
    properties = dict(profiles["everywhere"])
    if settings.get("spark.master", "local").startswith("local"):
        properties |= profiles["local"] | {"spark.driver.extraClassPath": os.pathsep.join(map(str, jars))}
    else:
        properties["spark.jars"] = ",".join(jar.as_uri() for jar in jars)
    if s3:
        properties["spark.hadoop.fs.s3a.endpoint.region"] = storage.s3_region()
    if s3 and (endpoint := storage.s3_endpoint()):
        properties |= profiles["s3-compatible"] | {"spark.hadoop.fs.s3a.endpoint": endpoint}
    return {key: str(value) for key, value in (properties | dict(settings)).items()}


def _launch(properties: dict[str, str]) -> SparkConf:
    java = find_java()
    if "spark.driver.bindAddress" in properties:
        os.environ.setdefault("SPARK_LOCAL_IP", properties["spark.driver.bindAddress"])
    conf = SparkConf(loadDefaults=False).setAll(list(properties.items()))
    quiet = {} if _log.isEnabledFor(logging.INFO) else {"stderr": subprocess.DEVNULL}
    try:
        SparkContext._ensure_initialized(gateway=SparkContext._gateway or launch_gateway(conf, quiet))
    except PySparkRuntimeError as error:
        raise RadlakeError(
            f"Spark did not start with {java}. It needs Java 17 or 21: check `java -version`, point "
            "JAVA_HOME at such a Java, or add --verbose to see Spark's own message."
        ) from error
    return conf


def _join_submitted(settings: Mapping[str, str], jars: list[Path], *, s3: bool) -> SparkConf:
    """Configure the JVM that `spark-submit` has started, whose class path lacks the jars."""
    SparkContext._ensure_initialized()
    jvm, conf = SparkContext._jvm, SparkConf()
    assert jvm is not None
    for jar in jars:
        jvm.Thread.currentThread().getContextClassLoader().addURL(jvm.java.net.URL(jar.as_uri()))
    for key, value in _properties(
        {**settings, "spark.master": conf.get("spark.master", "")}, jars, s3=s3
    ).items():
        conf.setIfMissing(key, value)
    return conf.set(
        "spark.jars", ",".join(filter(None, [conf.get("spark.jars"), *(j.as_uri() for j in jars)]))
    )
