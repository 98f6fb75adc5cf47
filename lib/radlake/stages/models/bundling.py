"""Gathers from the study and the lake what a recipe needs around it to score a raw scan."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import yaml

from radlake import storage
from radlake.features.options import Extraction
from radlake.keys import digest
from radlake.lake.reader import Lake
from radlake.models.recipe import Block, Recipe
from radlake.normalize.options import Normalization
from radlake.predict.bundle import Acquisition, Bundle, Method, Summary
from radlake.predict.variables import raw_names
from radlake.readers.source_options import Region
from radlake.readers.table_options import Variable, ancestry
from radlake.study.study import Study

PERSONAL = ("subject", "person_id", "scan_id")
"""The map of a variable that descends from one of these lists people, so it stays out of the model."""

_IMAGED = "SELECT sequence, min(modality) AS modality FROM scans WHERE image_key IS NOT NULL GROUP BY ALL"


@dataclass(frozen=True)
class Bundler:
    """Bundles recipes with today's settings."""

    study: Study
    lake: Lake

    def bundle(self, summary: Summary, recipe: Recipe) -> Bundle:
        """Return the whole model."""
        blocks = recipe.transform.blocks
        method = self._method(summary, blocks)
        experiment = [each for each in self.study.experiments if each.name == summary.experiment]
        return Bundle(
            summary=summary,
            settings=digest(experiment, method),
            variables=self._variables(recipe),
            method=method,
            acquisition=self._acquisition if method else None,
            recipe=recipe,
        )

    def standard_keys(self, bundle: Bundle) -> list[str]:
        """List the rows of `fits` that a model's standards were copied from."""
        if bundle.method is None or (entry := self._normalization(bundle.summary)) is None:
            return []
        from radlake.stages.extract.standards import slot_of

        slots = [slot_of(entry, block.sequence, block.region) for block in bundle.blocks]
        rows = self.lake.rows("SELECT key FROM current_fits WHERE list_contains(?, slot)", [slots])
        return sorted(row["key"] for row in rows)

    @cached_property
    def _modalities(self) -> dict[str, str | None]:
        return {row["sequence"]: row["modality"] for row in self.lake.rows(f"{_IMAGED} ORDER BY ALL")}

    @cached_property
    def _acquisition(self) -> Acquisition:
        steps = self.study.preprocessing
        ranked = [own for name in steps.target for own in self._modalities if own.lower() == name.lower()]
        transforms = {source.nifti_transform for source in self.study.image_sources}
        return Acquisition(
            modalities={sequence: modality for sequence, modality in self._modalities.items() if modality},
            targets=tuple(ranked) if steps.registration else (),
            nifti_transform=transforms.pop() if len(transforms) == 1 else None,
        )

    def _normalization(self, summary: Summary) -> Normalization | None:
        return next((each for each in self.study.normalizations if each.label == summary.normalization), None)

    def _method(self, summary: Summary, blocks: Sequence[Block]) -> Method | None:
        entry = self._normalization(summary)
        if entry is None or any(block.sequence not in self._modalities for block in blocks):
            return None
        if (extraction := self._extraction(entry, summary.discretization)) is None:
            return None
        # These load the imaging code, which a study of tables can do without.
        from radlake.normalize.registry import NORMALIZATIONS
        from radlake.predict.images import ALGORITHMS
        from radlake.stages.extract.standards import current_standard

        standards = [current_standard(self.lake, entry, block.sequence, block.region) for block in blocks]
        return Method(
            preprocessing=self.study.preprocessing,
            seed=self.study.seed,
            normalization=_shareable(entry),
            code=str(NORMALIZATIONS.version(entry.method)) if entry.is_custom else None,
            standards=tuple(each.targets if each else None for each in standards),
            extraction=extraction,
            regions={block.region: self._region(block.region) for block in blocks},
            algorithms=ALGORITHMS,
        )

    def _extraction(self, entry: Normalization, label: str) -> Extraction | None:
        """Put the parameter file's content in place of its path, and keep the chosen bins alone."""
        extraction = self.study.extraction
        params, content = extraction.load_params(), extraction.params
        bins = next((each for each in extraction.discretizations(entry, params) if each.label == label), None)
        if bins is None:
            return None
        if isinstance(content, str):
            content = yaml.safe_load(storage.read_bytes(content)) or {}
        from_file = content is not None and bins == params.discretization
        listed = {"bin_counts": bins.count, "bin_widths": bins.width}
        own = {name: () if from_file or value is None else (value,) for name, value in listed.items()}
        return extraction.model_copy(update={"params": content, **own})

    def _region(self, name: str) -> Region:
        declared = [self.study.regions, *(source.regions or {} for source in self.study.image_sources)]
        region = next((each[name] for each in declared if name in each), Region.model_validate({}))
        return region.model_copy(update={"names": (), "merge": False})

    def _variables(self, recipe: Recipe) -> dict[str, Variable]:
        declared = self.study.variables
        needed = raw_names(recipe, declared)
        return {
            name: each
            for name, each in declared.items()
            if name in needed and ancestry(name, declared)[-1].lower() not in PERSONAL
        }


def _shareable(entry: Normalization) -> dict[str, Any]:
    module, _, function = entry.method.rpartition(":")
    method = function if module.endswith(".py") else entry.method
    return entry.key_fields(without=("subject", "bin_widths")) | {"method": method}
