"""The stages of a run. Each works out what is missing from the lake, and has Spark compute only that.

These words recur in this package and in `radlake.lake`:

- The *driver* is the process that the user started. *Workers* are the processes that Spark runs tasks in.
- A *task* is one piece of work, such as extracting a visit. Its *key* is a hash of everything that it depends
  on, so a task whose key is stored need not run again.
- A *plan* is a table with one row for each task.
- To *publish* rows is to replace what a table held. To *append* is to add to it.
- A row is *current* when today's inputs and study file call for it. The views show only current rows.
- A *fit* is anything learned from many scans: landmarks, a harmonization or a model. Its *slot* says what it
  is for, such as ComBat of one cell. A freeze pins one fit to each slot.
- A stage's *account* is its rows of `deliveries`: what it accepted, is waiting for, ignored or refused.
"""
