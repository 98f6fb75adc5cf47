"""The model as users call it, from Python, the command line or `mlflow.pyfunc`."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from radlake.errors import Refusal, listing
from radlake.normalize.options import Normalization
from radlake.predict.bundle import Bundle
from radlake.predict.inputs import FILES, PREPROCESSED, qualifiers
from radlake.predict.scoring import NOTE, REASON, score
from radlake.predict.variables import covariates_of, derived_for
from radlake.readers.values import Notation, as_text, read_numbers


@dataclass(frozen=True)
class Model:
    """An experiment's chosen model.

    Attributes:
        bundle: The whole recipe; `bundle.summary` has the chosen methods and the corrected score.
        normalization: Says where a user's own normalization function is, which the bundle does not.
    """

    bundle: Bundle
    normalization: Normalization | None = None

    def predict(self, patients: pd.DataFrame | Mapping[str, Any], *, strict: bool = True) -> pd.DataFrame:
        """Score patients. No one's score depends on who else is scored.

        Args:
            patients: A row for each, or a mapping for one. It holds the model's variables, raw or derived,
                and either the unharmonized features or paths under `image`, `mask`, `brain_mask`, `csf`, `gm`
                and `wm`. `image:T2w` or `scanner:T2w` concerns one sequence, phase or region. A true
                `preprocessed` skips preprocessing.
            strict: If false, a patient who cannot be scored gets NaN and a `reason`, and raises nothing.

        Returns:
            With the same index: `risk`, the log hazard, and `survival:DAYS` for each of the experiment's
            horizons, or `probability:CLASS` for each class; and a `note`.

        Raises:
            Refusal: An input is missing or unusable, or a patient's batch has not been enrolled.
        """
        given = patients if isinstance(patients, pd.DataFrame) else pd.DataFrame([patients])
        table, bundle = given.reset_index(drop=True).rename(columns=str), self.bundle
        if not table.columns.is_unique:
            raise Refusal(
                f"the column {listing(table.columns[table.columns.duplicated()])} is repeated; drop one"
            )
        covariates, unreadable = self._covariates(table)
        names = bundle.features
        files = [name for name in table.columns if any(qualifiers(each, name) is not None for each in FILES)]
        if files and not set(names) <= set(table.columns):
            features, failures = self._extracted(table, files)
        else:
            features, failures = _numbers(table, names)
        scores, remarks = score(bundle, features, covariates)
        for row, reason in (failures | unreadable).items():
            scores[row], remarks.loc[row, REASON] = np.nan, reason
        remarks.loc[remarks[REASON].notna(), NOTE] = None
        if strict and len(refused := remarks[REASON].dropna()):
            where = f"row {given.index[refused.index[0]]}: " if len(given) > 1 else ""
            raise Refusal(where + refused.iloc[0])
        result = pd.DataFrame(scores, columns=bundle.outputs).join(remarks[[NOTE]] if strict else remarks)
        return result.set_axis(given.index)

    def _covariates(self, table: pd.DataFrame) -> tuple[pd.DataFrame, dict[int, str]]:
        """Work out the variables, halving the table to find the rows with text in place of a number."""
        bundle = self.bundle
        try:
            return covariates_of(bundle, [derived_for(bundle, block, table) for block in bundle.blocks]), {}
        except Refusal as refusal:
            if not len(table):
                raise  # A column is absent, which is no row's fault.
            if len(table) == 1:
                return self._covariates(table[:0])[0].reindex(table.index), {table.index[0]: str(refusal)}
        halves = [self._covariates(half) for half in (table[: len(table) // 2], table[len(table) // 2 :])]
        return pd.concat([found for found, _ in halves]), halves[0][1] | halves[1][1]

    def _extracted(self, table: pd.DataFrame, files: list[str]) -> tuple[pd.DataFrame, dict[int, str]]:
        method, acquisition = self.bundle.method, self.bundle.acquisition
        if method is None or acquisition is None:
            raise Refusal(
                "the model reads no image, as it was trained on imported features or on several extraction "
                "settings; give its features"
            )

        from radlake.predict.images import Extractor

        normalization = self.normalization or method.entry()
        extractor = Extractor(self.bundle.blocks, method, acquisition, normalization)
        names = [name for block in self.bundle.blocks for name in block.features]
        values = np.full((len(table), len(names)), np.nan)
        failures: dict[int, str] = {}
        for row, cells in enumerate(table.to_dict("records")):
            paths = {name: os.fspath(cells[name]) for name in files if pd.notna(cells[name]) and cells[name]}
            try:
                values[row] = extractor.features(paths, preprocessed=_is_true(cells.get(PREPROCESSED)))
            except Refusal as refusal:
                failures[row] = str(refusal)
        return pd.DataFrame(values, columns=names), failures


def _is_true(flag: Any) -> bool:
    if pd.notna(flag) and flag not in (False, True):
        raise Refusal(f"{PREPROCESSED} is '{flag}'; give True or False")
    return bool(pd.notna(flag) and flag)


def _numbers(table: pd.DataFrame, names: list[str]) -> tuple[pd.DataFrame, dict[int, str]]:
    """Pick the features, with the reason for each row that holds text among them."""
    if absent := [name for name in names if name not in table.columns]:
        raise Refusal(
            f"the model reads the features {listing(absent, most=5)}; give them, or an image and mask"
        )
    columns = dict(table[names].items())
    failures: dict[int, str] = {}
    for name in table[names].select_dtypes(exclude="number").columns:
        text = as_text(table[name])
        numbers, unreadable = read_numbers(text, Notation())
        columns[name] = pd.Series(numbers, text.index)
        failures |= dict.fromkeys(text.index[unreadable], f"{name} is not a number; correct it")
    return pd.DataFrame(columns, index=table.index), failures


def _load_pyfunc(path: str) -> Model:
    """The entry point of an MLflow loader module."""
    return Model(Bundle.from_json(Path(path).read_bytes()))
