"""Makes stored vectors current, as the stages would."""

import pandas as pd

from radlake.lake import schemas


def make_current(context, rows):
    """Take rows with the columns of `current_vectors`; `names_key` is looked up."""
    names = context.lake.sql("SELECT DISTINCT key, names_key FROM vectors")
    rows = pd.DataFrame(rows).drop(columns="names_key", errors="ignore").merge(names, "left", "key")
    raw = rows["harmonization"] == "none"
    for table, own in (("extracted", rows[raw]), ("harmonized", rows[~raw])):
        columns = own.columns.intersection(schemas.tables()[table].schema.names)
        context.append(table, own[columns].assign(task=table))
    context.publish("current_tasks", [{"key": "extracted"}, {"key": "harmonized"}])
