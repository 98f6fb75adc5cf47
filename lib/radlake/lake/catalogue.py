"""Registers a lake's tables and views in Spark's catalogue."""

import re

from pyspark.sql import SparkSession

from radlake.errors import RadlakeError
from radlake.lake import schemas, writer
from radlake.lake.reader import Lake
from radlake.lake.session import spark_path


def _literal(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


def _is_view(spark: SparkSession, name: str) -> bool:
    return spark.catalog.getTable(name).tableType == "VIEW"


def register(spark: SparkSession, lake: Lake, database: str) -> None:
    """Point a database's tables at the lake, and define the views over them. The caller holds the lock."""
    schema = ".".join("`" + part.replace("`", "``") + "`" for part in database.split("."))
    spark.sql(f"CREATE DATABASE IF NOT EXISTS {schema}")
    taken = {
        row["tableName"] for row in spark.sql(f"SHOW TABLES IN {schema}").collect() if not row["isTemporary"]
    }
    for name in schemas.tables():
        identifier = writer.create(lake, name).metadata().id
        if name not in taken:
            location = _literal(spark_path(lake.location(name)))
            spark.sql(f"CREATE TABLE {schema}.{name} USING DELTA LOCATION {location}")
        elif spark.sql(f"DESCRIBE DETAIL {schema}.{name}").collect()[0]["id"] != identifier:
            raise RadlakeError(f"{database}.{name} is not this lake's table; choose another database.")
    known = "|".join([*schemas.tables(), *schemas.views()])
    source = re.compile(rf"\b(FROM|JOIN)\s+({known})\b")
    for name in schemas.needed_by(" ".join(schemas.views())):
        if view := schemas.views().get(name):
            if (
                name in taken
                and name in schemas.format_1_schemas()
                and not _is_view(spark, f"{schema}.{name}")
            ):
                spark.sql(f"DROP TABLE {schema}.{name}")
            query = source.sub(lambda match: f"{match[1]} {schema}.{match[2]}", view.query)
            spark.sql(
                f"CREATE OR REPLACE VIEW {schema}.{name} COMMENT {_literal(view.description)} AS {query}"
            )
