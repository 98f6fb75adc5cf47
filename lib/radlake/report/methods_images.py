"""The sentences of the methods paragraph that lead from images to features."""

from collections.abc import Iterator

import pandas as pd

from radlake.features.ibsi.params import IbsiParams
from radlake.features.options import Extraction
from radlake.keys import NONE
from radlake.normalize.options import Normalization
from radlake.normalize.registry import described
from radlake.report.facts import Facts
from radlake.report.references import References
from radlake.report.wording import counted, series
from radlake.study.study import Study

_N4 = "Tustison NJ et al. N4ITK: improved N3 bias correction. IEEE Trans Med Imaging 2010;29:1310-1320."
_HD_BET = (
    "Isensee F et al. Automated brain extraction of multisequence MRI using artificial neural networks. "
    "Hum Brain Mapp 2019;40:4952-4964."
)
_PYRADIOMICS = (
    "van Griethuysen JJM et al. Computational radiomics system to decode the radiographic phenotype. "
    "Cancer Res 2017;77:e104-e107."
)


def preprocessing_sentences(facts: Facts, references: References) -> Iterator[str]:
    """Name the steps that at least one scan went through."""
    settings, steps = facts.study.preprocessing, set(facts.steps["step"])
    corrected = (
        "" if isinstance(settings.bias_correction, bool) else f" ({', '.join(settings.bias_correction)})"
    )
    hd_bet = settings.brain_extraction == "hd-bet"
    phrases = {
        "reorient": ("reoriented to LPS", None),
        "bias_correction": (f"bias-corrected{corrected} with N4", _N4),
        "reconstruct": (f"reconstructed from thick stacks at {settings.reconstruction_mm:g} mm", None),
        "register": (f"rigidly registered to the visit's {' or '.join(settings.target)}", None),
        "brain_extraction": ("given a brain mask" + " by HD-BET" * hd_bet, _HD_BET if hd_bet else None),
    }
    done = [references.cite(*phrase) for step, phrase in phrases.items() if step in steps]
    done += ["skull-stripped"] * (
        settings.strip_skull and not steps.isdisjoint({"brain_mask", "brain_extraction"})
    )
    if done:
        yield f"Images were {series(done)}."


def feature_sentences(facts: Facts, references: References) -> Iterator[str]:
    """Describe the normalizations, bins and features that the lake has vectors of."""
    study, imaged = facts.study, facts.cells[facts.cells["imaged"]]
    if len(imaged):
        yield from _normalization(study, set(imaged["normalization"]), references)
    settings: list[tuple[Extraction, list[str]]] = []
    for sequence, modality in imaged[["sequence", "modality"]].drop_duplicates().itertuples(index=False):
        own = study.extraction.for_scan(sequence, modality)
        if not (alike := [sequences for each, sequences in settings if each == own]):
            settings.append((own, [sequence]))
        for sequences in alike:
            sequences.append(sequence)
    for extraction, sequences in settings:
        yield from [f"For {series(sequences)}:"] * (len(settings) > 1)
        yield from _features(extraction, references)
        yield _bins(imaged["discretization"][imaged["sequence"].isin(sequences)])
    if not facts.cells["imaged"].all():
        yield f"Features were imported from {counted(len(study.table_sources), 'table')}."


def _normalization(study: Study, done: set[str], references: References) -> Iterator[str]:
    entries = [entry for entry in study.normalizations if entry.label in done - {NONE}]
    if not entries:
        yield "Intensities were not normalized."
        return
    names = series(_normalization_name(entry, references) for entry in entries)
    also = ", and also left as they were" * (NONE in done)
    yield f"Intensities were normalized by {'each of ' * (len(entries) > 1)}{names}{also}."
    if study.reference.centres or study.reference.subjects:
        centres = f" from {series(study.reference.centres)}" if study.reference.centres else ""
        chosen = "chosen " * bool(study.reference.subjects)
        yield f"Population fits were learned from {chosen}subjects{centres}."


def _normalization_name(entry: Normalization, references: References) -> str:
    sentence, citation = described(entry.method)
    details = [f"fitted over the {entry.over}"] * (entry.over != "auto")
    details += [f"reference {'/'.join(entry.centres)}"] * bool(entry.centres)
    details += ["one template subject"] * bool(entry.subject)
    name = references.cite(sentence or f"the custom method {entry.label}", citation)
    return f"{name} ({', '.join(details)})" if details else name


def _bins(labels: pd.Series) -> str:
    sizes: dict[str, list[float]] = {}
    for kind, _, size in (label.partition(":") for label in sorted(set(labels))):
        sizes.setdefault(kind, []).extend([float(size)] if size else [])
    parts = [
        f"a fixed bin {kind} of {series(f'{size:g}' for size in sorted(own))}"
        for kind, own in sizes.items()
        if own
    ]
    return (
        f"Intensities were discretized with {series(parts)}."
        if parts
        else "Intensities were not discretized."
    )


def _features(extraction: Extraction, references: References) -> Iterator[str]:
    params = extraction.load_params()
    if isinstance(params, IbsiParams):
        yield references.cite(params.sentence, params.citation)
        return
    region = params.region
    if region.spacing_mm and region.interpolator:
        spacing = " × ".join(f"{step:g}" if step else "native" for step in region.spacing_mm)
        interpolator = region.interpolator.removeprefix("sitk").replace("BSpline", "B-spline")
        yield (
            f"Images were resampled to {spacing} mm ({interpolator} interpolation; "
            f"{params.mask_interpolation.replace('nearest', 'nearest-neighbour')} for masks)."
        )
    if region.resegment_range:
        limits = " to ".join(f"{limit:g}" for limit in region.resegment_range)
        yield f"Regions were resegmented to intensities from {limits} ({region.resegment_mode})."
    images = series(each.filter.sentence for each in params.image_types)
    families = series(each.sentence or each.name for each in params.measured)
    definitions = references.cite("PyRadiomics' definitions", _PYRADIOMICS)
    yield (
        f"{len(params.feature_names()):,} features with {definitions} "
        f"({families}) were computed from {images}, with textures in "
        f"{'two' if params.general.force_2d else 'three'} dimensions."
    )
