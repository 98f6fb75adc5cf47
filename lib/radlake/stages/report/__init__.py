"""Writes the study report into the lake's folder."""

from radlake import storage
from radlake.lake.record import REPORT_FOLDER
from radlake.stages.context import Context


def run(context: Context) -> None:
    """Bring the report up to date."""
    table = context.lake.sql("SELECT * FROM recommendations ORDER BY ALL").to_html(index=False)
    storage.write_bytes(f"{context.lake.uri}/{REPORT_FOLDER}/report.html", table.encode())
