"""Ingests images and masks."""

from radlake.ingest.stage import run

__all__ = ["run"]
