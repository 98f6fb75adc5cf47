"""Starts Spark with Delta Lake, connects to a server, or takes the session that is already running."""

import logging
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import yaml
from py4j.protocol import Py4JError
from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkRuntimeError
from pyspark.java_gateway import launch_gateway
from pyspark.sql import SparkSession

from radlake import storage
from radlake.errors import RadlakeError
from radlake.lake.jars import default_folder, find_jars, find_java, hadoop_version
from radlake.resources import locate
from radlake.storage.object_store import ObjectStore

_log = logging.getLogger(__name__)
_MOST_PRELOADED = 4
"""Workers that are started ahead of need, each at some 200 MB."""


def spark_path(location: str) -> str:
    """Spell a location as Hadoop does."""
    return store.hadoop_address() if (store := storage.store_of(location)) else f"file:{location}"


def get_session(settings: Mapping[str, str], *, lake: str, preload: Sequence[str] = ()) -> SparkSession:
    """Return the running session as it is, or start one.

    Args:
        settings: Spark properties from the study file. They override `conf/spark.yaml`, and options
            given to `spark-submit` override both.
        lake: Where the lake is, for the jars and settings that its store needs.
        preload: Modules for a new local session's workers to import while Spark SQL starts.
    """
    if (running := SparkSession.getActiveSession()) is not None:
        return running
    if "spark.remote" in settings or "SPARK_REMOTE" in os.environ:
        return _connect(settings)
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    configure = _join_submitted if "PYSPARK_GATEWAY_PORT" in os.environ else _launch
    conf = configure(settings, storage.store_of(lake))
    on_ctrl_c = signal.getsignal(signal.SIGINT)
    context = SparkContext.getOrCreate(conf)
    if on_ctrl_c is not signal.default_int_handler and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, on_ctrl_c)  # Spark has put its own in place of the caller's.
    context.setLogLevel("WARN" if _log.isEnabledFor(logging.INFO) else "OFF")
    if preload and is_local(conf):
        threading.Thread(target=_start_workers, args=(context, preload), daemon=True).start()
    return SparkSession.builder.config(conf=conf).getOrCreate()


def _connect(settings: Mapping[str, str]) -> SparkSession:
    """Open a Spark Connect session. The server has its own jars and its own sign-in to the store."""
    try:
        return SparkSession.builder.config(map=dict(settings)).getOrCreate()
    except ImportError as error:
        raise RadlakeError(f"Spark Connect needs the `connect` extra of radlake: {error}") from None


def is_local(conf: SparkConf) -> bool:
    """Tell whether the driver's own JVM runs the tasks."""
    return conf.get("spark.master", "").partition("[")[0] == "local"


def _start_workers(context: SparkContext, modules: Sequence[str]) -> None:
    count = min(context.defaultParallelism, _MOST_PRELOADED)
    with suppress(Py4JError):  # The first real job meets the same fault, and reports it.
        context.parallelize(range(count), count).map(lambda _: list(map(import_module, modules))).count()


def _properties(settings: Mapping[str, str], store: ObjectStore | None) -> dict[str, str]:
    profiles = yaml.safe_load((locate("conf") / "spark.yaml").read_bytes())
    properties = dict(profiles["everywhere"])
    if settings.get("spark.master", "local").startswith("local"):
        properties |= profiles["local"]
    if store and (hadoop := hadoop_version()):  # Otherwise the cluster's own Hadoop has its settings.
        properties |= {f"spark.hadoop.{key}": value for key, value in store.hadoop_properties(hadoop).items()}
    return {key: str(value) for key, value in (properties | dict(settings)).items()}


def _with_jars(conf: SparkConf, jars: list[Path]) -> SparkConf:
    """Have Spark send the jars to executors that are processes of their own."""
    if is_local(conf):
        return conf
    listed = [conf.get("spark.jars", ""), *(jar.as_uri() for jar in jars)]
    return conf.set("spark.jars", ",".join(filter(None, listed)))


def _launch(settings: Mapping[str, str], store: ObjectStore | None) -> SparkConf:
    java = find_java()
    jars = find_jars(default_folder(), [store.name] if store else [])
    conf = SparkConf(loadDefaults=False).setAll(list(_properties(settings, store).items()))
    class_path = [conf.get("spark.driver.extraClassPath", ""), *map(str, jars)]
    conf.set("spark.driver.extraClassPath", os.pathsep.join(filter(None, class_path)))
    if address := conf.get("spark.driver.bindAddress"):
        os.environ.setdefault("SPARK_LOCAL_IP", address)
    quiet = {} if _log.isEnabledFor(logging.INFO) else {"stderr": subprocess.DEVNULL}
    try:
        SparkContext._ensure_initialized(gateway=SparkContext._gateway or launch_gateway(conf, quiet))
    except PySparkRuntimeError as error:
        raise RadlakeError(
            f"Spark did not start with {java}. It needs Java 17 or 21: check `java -version`, point "
            "JAVA_HOME at such a Java, or add --verbose to see Spark's own message."
        ) from error
    return _with_jars(conf, jars)


def _join_submitted(settings: Mapping[str, str], store: ObjectStore | None) -> SparkConf:
    """Configure the JVM that `spark-submit` has started, adding the jars unless it was given Delta's."""
    SparkContext._ensure_initialized()
    conf = SparkConf()
    for key, value in _properties({**settings, "spark.master": conf.get("spark.master", "")}, store).items():
        conf.setIfMissing(key, value)
    jvm: Any = SparkContext._jvm
    loader = jvm.Thread.currentThread().getContextClassLoader()
    if loader.getResource("io/delta/sql/DeltaSparkSessionExtension.class") is not None:
        return conf
    jars = find_jars(default_folder(), [store.name] if store else [])
    for jar in jars:
        loader.addURL(jvm.java.net.URL(jar.as_uri()))
    return _with_jars(conf, jars)
