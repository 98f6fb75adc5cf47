"""From raw values, such as a scanner's name, to the batch and clinical variables that a recipe reads.

Give either the raw column or the variable derived from it: with `vendor: {from: Manufacturer, map: …}`, both
`--set "Manufacturer=GE MEDICAL SYSTEMS"` and `--set vendor=GE` work. If both are given, the raw one counts. A
variable derived from `subject` must be given directly.

A variable that the model reads must be given, and any other is ignored. Text in place of a number is refused.

- A blank batch variable is refused, unless `on_missing_batch` is `pool`. A level that training did not see is
  refused by name, until it is enrolled.
- A protected or clinical variable that is blank, or has a level that training did not see, counts as the
  training average, with a `note`.

A model stored by 0.2.0 asks for every feature, and scores a blank category as its training patients without
one, with a `note`. An undefined feature also counts as its training average, with a `note`. A model whose
harmonization is `none` has no batch variables, and scores any centre.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from radlake.errors import Refusal
from radlake.harmonize.batches import labels_of
from radlake.harmonize.design import Term
from radlake.harmonize.options import GMM_GROUP
from radlake.models.recipe import Block, Recipe
from radlake.predict.bundle import Bundle
from radlake.predict.inputs import column_for, raw_names
from radlake.readers.table_options import IDENTITY, ancestry
from radlake.readers.values import Notation, as_text, category, read_numbers, without_missing
from radlake.readers.variables import derive


def terms_of(recipe: Recipe) -> list[Term]:
    """List the clinical and protected variables as they were fitted."""
    protected = [term for block in recipe.transform.blocks for term in block.harmonization.terms]
    return [*recipe.transform.clinical, *(term for term in protected if term.name != GMM_GROUP)]


def derived_for(bundle: Bundle, block: Block, given: pd.DataFrame) -> pd.DataFrame:
    """Work out a block's variables from a user's columns. A raw value comes before a derived one.

    Raises:
        Refusal: A variable is not given, or holds text where a number is needed.
    """
    place, needed = (block.sequence, block.phase, block.region), bundle.recipe.variables()
    known: dict[str, pd.Series] = {}
    for name in raw_names(bundle.recipe, bundle.variables):
        if column := column_for(name, given.columns, place):
            known[name] = given[column]
    for name, variable in bundle.variables.items():
        if (source := known.get(variable.source or name)) is not None:
            if variable.groups or variable.type == "numeric":
                _numbers(source)
            untyped = not (variable.map or variable.groups or variable.type)
            known[name] = source if untyped else derive(variable, source)
    if absent := [" or ".join(ancestry(name, bundle.variables)) for name in needed if name not in known]:
        raise Refusal(
            f"the model needs {'; '.join(absent)}. Give each as a column or with --set NAME=VALUE; "
            "an unknown clinical value may be blank"
        )
    return pd.DataFrame({name: known[name] for name in needed}, index=given.index)


def covariates_of(bundle: Bundle, tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Spell each block's variables as training did, and set them side by side as the recipe expects."""
    columns = {
        term.name: _as_fitted(bundle, tables[0][term.name], term.levels) for term in terms_of(bundle.recipe)
    }
    for block, table in zip(bundle.blocks, tables, strict=True):
        for batch in block.harmonization.batches:
            levels = (*batch.levels, *batch.pooled)
            columns[block.prefix + batch.variable] = _as_fitted(bundle, table[batch.variable], levels)
    return pd.DataFrame(columns, index=tables[0].index)


def _as_fitted(bundle: Bundle, values: pd.Series, levels: Sequence[str] | None) -> pd.Series:
    if levels is None:
        return _numbers(values)
    name = str(values.name)
    exact = name in IDENTITY or (name in bundle.variables and bundle.variables[name].keep_case)
    fold = category if exact else lambda text: category(text).casefold()
    spellings = {fold(level): level for level in levels}
    text = pd.Series(labels_of(values), values.index)
    known = {
        label: label if label in levels else spellings.get(fold(label), label)
        for label in without_missing(text).unique()
    }
    return text.map(known | {level: level for level in levels if level}).astype(object)


def _numbers(values: pd.Series) -> pd.Series:
    text = without_missing(as_text(values))
    numbers, unreadable = read_numbers(text, Notation())
    if unreadable.any():
        raise Refusal(f"{values.name} is '{text[unreadable].iloc[0]}', which is not a number; correct it")
    return pd.Series(numbers, text.index, np.float64).reindex(values.index)
