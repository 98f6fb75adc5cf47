"""Gathers from the study and the lake what a recipe needs around it to score a raw scan."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from radlake.features.options import Extraction
from radlake.imaging.derived import lineage
from radlake.keys import digest
from radlake.models.recipe import Block, Recipe
from radlake.normalize.options import Normalization
from radlake.predict.bundle import Acquisition, Bundle, Method, Summary
from radlake.predict.inputs import raw_names
from radlake.readers.source_options import Region
from radlake.readers.table_options import Variable, ancestry
from radlake.study.study import Study

PERSONAL = ("subject", "person_id", "scan_id")
"""The map of a variable that descends from one of these lists people, so it stays out of the model."""


@dataclass(frozen=True)
class Bundler:
    """Bundles recipes with today's settings.

    Attributes:
        modalities: Each sequence that has images, with its stated modality.
        standard: Gives the targets that a normalization matches a block's scans to, if it has any.
        over: What `over: auto` means for each sequence.
    """

    study: Study
    modalities: Mapping[str, str | None]
    standard: Callable[[Normalization, Block], tuple[float, ...] | None]
    over: Mapping[str, str]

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

    def renewed(self, held: Bundle) -> Bundle | None:
        """Return a stored model with today's `variables`; None if its settings are no longer the study's."""
        today = self.bundle(held.summary, held.recipe)
        kept: dict[str, Any] = {"format": held.format, "enrolments": held.enrolments}
        if today.acquisition and held.acquisition:
            kept["acquisition"] = today.acquisition.model_copy(update={"over": held.acquisition.over})
        return today.model_copy(update=kept) if today.settings == held.settings else None

    @cached_property
    def _acquisition(self) -> Acquisition:
        steps = self.study.preprocessing
        ranked = [own for name in steps.target for own in self.modalities if own.lower() == name.lower()]
        transforms = {source.nifti_transform for source in self.study.image_sources}
        return Acquisition(
            modalities={sequence: modality for sequence, modality in self.modalities.items() if modality},
            targets=tuple(ranked) if steps.registration else (),
            nifti_transform=transforms.pop() if len(transforms) == 1 else None,
            over=dict(self.over),
        )

    def normalization(self, summary: Summary) -> Normalization | None:
        """Find a model's entry of `normalizations`."""
        return next((each for each in self.study.normalizations if each.label == summary.normalization), None)

    def _method(self, summary: Summary, blocks: Sequence[Block]) -> Method | None:
        entry = self.normalization(summary)
        if entry is None or any(block.sequence not in self.modalities for block in blocks):
            return None
        if (extraction := self._extraction(entry, summary.discretization, blocks)) is None:
            return None
        # This loads the imaging code, which a study of tables can do without.
        from radlake.extract.methods import ALGORITHMS, method_key

        drawn, derived = lineage([block.region for block in blocks], self.study.derived_regions)
        return Method(
            preprocessing=self.study.preprocessing,
            seed=self.study.seed,
            normalization=_shareable(entry),
            code=method_key(entry) if entry.is_custom else None,
            standards=tuple(self.standard(entry, block) for block in blocks),
            extraction=extraction,
            regions={name: self._region(name) for name in drawn},
            derived=derived,
            algorithms=ALGORITHMS,
        )

    def _extraction(self, entry: Normalization, label: str, blocks: Sequence[Block]) -> Extraction | None:
        """Put the parameter file's content in place of its path, and keep the chosen bins alone.

        None if the blocks' features are made by several settings: such a model takes features, not images.
        """
        general = self.study.extraction
        extraction, *others = (
            general.for_scan(each.sequence, self.modalities[each.sequence]) for each in blocks
        )
        if any(other != extraction for other in others):
            return None
        params, content = extraction.load_params(), extraction.portable_params()
        bins = next((each for each in extraction.discretizations(entry, params) if each.label == label), None)
        if bins is None:
            return None
        from_file = content is not None and bins == params.discretization
        listed = {"bin_counts": bins.count, "bin_widths": bins.width}
        own = {name: () if from_file or value is None else (value,) for name, value in listed.items()}
        return extraction.model_copy(update={"params": content, **own})

    def _region(self, name: str) -> Region:
        declared = [self.study.drawn_regions, *(source.regions or {} for source in self.study.image_sources)]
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
