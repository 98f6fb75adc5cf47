"""Ingests feature tables and clinical sheets."""

from radlake.ingest.sheets import run

__all__ = ["run"]
