"""A study from Python: run it, query it, and offer its tables to Spark SQL."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from radlake.cell import Cell
from radlake.keys import NONE
from radlake.lake.reader import Lake
from radlake.lake.record import Record
from radlake.study.file import load_study

if TYPE_CHECKING:
    import pandas as pd
    from pyspark.sql import SparkSession

    from radlake.study.study import Study

PathLike = str | os.PathLike[str]
Choice = str | Sequence[str] | None


class StudyLake(Lake):
    """A lake together with its study, which gives the clinical columns their types."""

    def __init__(self, study: Study) -> None:
        super().__init__(study.lake)
        self._study = study

    def features(
        self,
        *,
        sequence: Choice = None,
        phase: Choice = None,
        region: Choice = None,
        normalization: Choice = None,
        discretization: Choice = None,
        harmonization: Choice = NONE,
        cohort: bool = True,
    ) -> pd.DataFrame:
        """Return a row per scan and cell and a column per feature, as `radlake export` writes them.

        Each part of the cell takes a value, a list, or None for all. `attrs["features"]` names the features.

        Args:
            cohort: Keep the scans of the study's `cohort`, and add their clinical columns and variables:
                numbers as floats, dates as datetimes and categories as text.

        Raises:
            StudyError: No features have one of these values.

        Examples:
            >>> table = open_lake("study.yaml").features(sequence="T1wce", normalization="zscore")
            >>> "original_glcm_Contrast" in table.attrs["features"], table["age"].dtype.kind
            (True, 'f')
        """
        from radlake.lake.export import wide_features
        from radlake.readers.variables import with_datetimes
        from radlake.stages.cohort import cohort_table

        chosen = (sequence, phase, region, normalization, discretization, harmonization)
        only = {
            column: [values] if isinstance(values, str) else values
            for column, values in zip(Cell.columns(), chosen, strict=True)
            if values
        }
        variables = with_datetimes(cohort_table(self._study, self)) if cohort else None
        return wide_features(self, only=only, variables=variables).frame()


def open_lake(study: PathLike, *, lake: PathLike | None = None) -> StudyLake:
    """Open a study's lake for reading, without a JVM. Warns when the lake is behind the study file.

    Args:
        study: The study file.
        lake: Overrides the file's `lake`.

    Examples:
        >>> lake = open_lake("study.yaml")
        >>> lake.sql("SELECT DISTINCT centre FROM scans ORDER BY centre")["centre"].tolist()[0]
        'north'
    """
    settings = load_study(study, lake=lake)
    if notice := Record.existing(settings).notice(settings):
        warnings.warn(notice, stacklevel=2)
    return StudyLake(settings)


def run(study: PathLike, *, lake: PathLike | None = None, stages: Iterable[str] | None = None) -> StudyLake:
    """Do what `radlake run` does, on the running Spark session if there is one, and return the lake.

    Args:
        study: The study file.
        lake: Overrides the file's `lake`.
        stages: Some of ingest, preprocess, extract, harmonize, evaluate and report; by default all.

    Examples:
        >>> lake = run("study.yaml", stages=["ingest"])
        >>> problems = lake.sql("SELECT item, reason FROM deliveries WHERE status = 'refused'")
        >>> len(problems)
        0
    """
    from radlake.stages.context import Context
    from radlake.stages.pipeline import STAGES, run_stages

    context = Context(load_study(study, lake=lake))
    run_stages(context, STAGES if stages is None else stages)
    return StudyLake(context.study)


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
