"""The study report and the page of mask overlays, made from plain tables and arrays.

A page is written again only when a table that it reads, or the study file, has changed. `written.json`,
`flagged.txt` and `curves/` note what the pages were made from; delete the first to write them again. `radlake
report` does not run earlier stages, and the page says so when they are out of date. `report.html` has no
script and makes no network request. It is logged to MLflow with the figures; `overlays.html` never is.

Outcome experiments under the nested protocol lead. For a sequence that has one, the other experiments answer
in their own sections. Every `as-published` table, figure and CSV says so. A last line discloses experiments
without a result, flagged pictures, withdrawn results, frozen fits, enrolled batches, drift and failed cells.

The table of characteristics leaves out dates and free text. The methods paragraph stops at the first stage
that has not run with today's study file.
"""
