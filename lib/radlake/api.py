"""A study from Python: run it, query it, and offer its tables to Spark SQL."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING

from radlake.lake.reader import Lake
from radlake.lake.record import Record
from radlake.study.file import load_study

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

PathLike = str | os.PathLike[str]


def open_lake(study: PathLike, *, lake: PathLike | None = None) -> Lake:
    """Open a study's lake for reading, without a JVM. Warns when the lake is behind the study file.

    Args:
        study: The study file.
        lake: Overrides the file's `lake`.
    """
    settings = load_study(study, lake=lake)
    if notice := Record.existing(settings).notice(settings):
        warnings.warn(notice, stacklevel=2)
    return Lake(settings.lake)


def run(study: PathLike, *, lake: PathLike | None = None, stages: Iterable[str] | None = None) -> Lake:
    """Do what `radlake run` does, on the running Spark session if there is one, and return the lake.

    Args:
        study: The study file.
        lake: Overrides the file's `lake`.
        stages: Some of ingest, preprocess, extract, harmonize, evaluate and report; by default all.
    """
    from radlake.stages.context import Context
    from radlake.stages.pipeline import STAGES, run_stages

    context = Context(load_study(study, lake=lake))
    run_stages(context, STAGES if stages is None else stages)
    return context.lake


def register_catalogue(
    study: PathLike, *, database: str, lake: PathLike | None = None, spark: SparkSession | None = None
) -> SparkSession:
    """Register a lake's tables and views, so that `spark.sql("SELECT … FROM database.features")` works.

    Args:
        study: The study file.
        database: The schema to create them in, such as `glioma` or `main.glioma`.
        lake: Overrides the file's `lake`.
        spark: A session with Delta Lake; by default the running one, or a new one.

    Returns:
        The session.
    """
    from radlake.lake.catalogue import register
    from radlake.stages.context import Context
    from radlake.stages.pipeline import writing

    context = Context(load_study(study, lake=lake))
    Record.existing(context.study)
    session = spark or context.spark
    with writing(context):
        register(session, context.lake, database)
    return session
