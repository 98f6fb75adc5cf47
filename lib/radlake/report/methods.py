"""The methods paragraph, from the resolved settings. It names no subject and no file."""

from collections.abc import Iterator
from importlib.metadata import version

from radlake.harmonize.options import Harmonization
from radlake.imaging.options import Preprocessing
from radlake.keys import NONE
from radlake.normalize.options import Normalization
from radlake.report.facts import Facts, where
from radlake.report.methods_models import experiment_sentences, protocol_sentences
from radlake.report.wording import counted, series
from radlake.study.study import Study

_NORMALIZATIONS = {
    "zscore": "z-score",
    "rescale": "rescaling",
    "kde": "the kernel-density white-matter peak",
    "gmm": "the Gaussian-mixture white-matter mean",
    "whitestripe": "WhiteStripe",
    "nyul": "Nyúl-Udupa landmark matching",
    "histogram-matching": "histogram matching",
}
_HARMONIZATIONS = {
    "combat": "ComBat",
    "covbat": "CovBat",
    "quantile": "a per-batch quantile transform",
    "opnested": "OPNested ComBat",
    "opnested+gmm": "OPNested ComBat with a Gaussian-mixture grouping as a further batch variable",
    "opnested-gmm": "OPNested ComBat with a Gaussian-mixture grouping protected",
    "quantile+combat": "a per-batch quantile transform followed by ComBat",
    "scores+combat": "pooled normal scores followed by ComBat",
    "scores+opnested": "pooled normal scores followed by OPNested ComBat",
    "joint": "a joint ComBat fit of all batch variables",
    "scores+joint": "pooled normal scores followed by a joint ComBat fit of all batch variables",
}


def methods_paragraph(facts: Facts) -> str:
    """Describe the study as a paper's methods section would."""
    study = facts.study
    sentences = [*_cohort(facts)]
    if study.image_sources:
        sentences += [*_preprocessing(study.preprocessing), *_normalization(study), *_extraction(study)]
    if study.table_sources:
        sentences.append(f"Features were imported from {counted(len(study.table_sources), 'table')}.")
    sentences += [*_harmonization(study.harmonization), *_frozen(facts)]
    for experiment in study.experiments:
        if sizes := list(where(facts.ranking, experiment=experiment.name)["n_subjects"]):
            sentences += experiment_sentences(study, experiment, sizes)
    sentences += protocol_sentences(facts)
    return " ".join([*sentences, _software(study)])


def _cohort(facts: Facts) -> Iterator[str]:
    people = facts.people
    total = people.iloc[-1]
    sequences = sorted(set(people["sequence"].dropna()) - {NONE})
    scans = counted(total["n_scans"], "scan") + (f" ({series(sequences)})" if sequences else "")
    centres = counted(people["centre"].nunique(), "centre")
    yield f"The study included {scans} of {counted(total['n_people'], 'person', 'people')} from {centres}."


def _preprocessing(steps: Preprocessing) -> Iterator[str]:
    corrected = "" if isinstance(steps.bias_correction, bool) else ", ".join(steps.bias_correction)
    done = {
        "reoriented to LPS": steps.reorient,
        "bias-corrected with N4" + f" ({corrected})" * bool(corrected): steps.bias_correction,
        f"reconstructed from thick stacks at {steps.reconstruction_mm:g} mm": steps.reconstruct,
        f"rigidly registered to the visit's {' or '.join(steps.target)}": steps.registration,
        "given a brain mask" + " by HD-BET" * (steps.brain_extraction == "hd-bet"): steps.brain_extraction,
        "skull-stripped": steps.strip_skull,
    }
    if chosen := [step for step, on in done.items() if on]:
        yield f"Images were {series(chosen)}."


def _normalization(study: Study) -> Iterator[str]:
    if all(entry.method == NONE for entry in study.normalizations):
        yield "Intensities were not normalized."
        return
    names = [_normalization_name(entry) for entry in study.normalizations if entry.method != NONE]
    also = ", and also left as they were" * (len(names) < len(study.normalizations))
    yield f"Intensities were normalized by {_each(names)}{also}."
    if study.reference.centres or study.reference.subjects:
        centres = f" from {series(study.reference.centres)}" if study.reference.centres else ""
        yield (
            "Population fits were learned from "
            f"{'chosen ' * bool(study.reference.subjects)}subjects{centres}."
        )


def _each(names: list[str]) -> str:
    return ("each of " if len(names) > 1 else "") + series(names)


def _normalization_name(entry: Normalization) -> str:
    if entry.is_custom:
        return f"the custom method {entry.label}"
    name = _NORMALIZATIONS.get(entry.method, f"{entry.method.upper().replace('MODE', 'mode')} tissue scaling")
    details = [f"fitted over the {entry.over}"] * (entry.over != "auto")
    details += [f"reference {'/'.join(entry.centres)}"] * bool(entry.centres)
    details += ["one template subject"] * bool(entry.subject)
    return f"{name} ({', '.join(details)})" if details else name


def _extraction(study: Study) -> Iterator[str]:
    params = study.extraction.load_params()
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
    families = series(
        name if name.startswith(("shape", "first")) else name.upper() for name, _ in params.families
    )
    bins = [
        each for entry in study.normalizations for each in study.extraction.discretizations(entry, params)
    ]
    sizes: dict[str, list[float]] = {
        "bin count": sorted({each.count for each in bins if each.count}),
        "bin width": sorted({each.width for each in bins if each.width}),
    }
    binning = [
        f"a fixed {kind} of {series(f'{size:g}' for size in own)}" for kind, own in sizes.items() if own
    ]
    yield (
        f"{len(params.feature_names()):,} features with PyRadiomics' definitions "
        f"({families.replace('firstorder', 'first-order')}) were computed in "
        f"{'two' if params.general.force_2d else 'three'} dimensions from {images}, "
        f"with {series(binning)}."
    )


def _harmonization(settings: Harmonization) -> Iterator[str]:
    methods = list(dict.fromkeys(label.partition(":")[0] for label in settings.methods))
    if methods == [NONE]:
        yield "Features were not harmonized."
        return
    details = [
        "no empirical Bayes"
        if settings.empirical_bayes == NONE
        else f"{settings.empirical_bayes} empirical Bayes",
        *["means only"] * settings.mean_only,
        *(f"reference {variable} {level}" for variable, level in settings.reference_batch.items()),
        *[f"levels under {settings.pool_below} scans pooled"] * bool(settings.pool_below),
        *["scans of unknown batch excluded"] * (settings.on_missing_batch == "exclude"),
    ]
    protected = f", protecting {series(settings.protect)}" if settings.protect else ""
    yield (
        f"Features were harmonized over {series(settings.batch)} by "
        f"{_each([_HARMONIZATIONS.get(method, method) for method in methods if method != NONE])} "
        f"({'; '.join(details)}){protected}{', and also left as they were' * (NONE in methods)}."
    )
    held_out = f", with each of {settings.held_out_folds} folds harmonized by the fit of the others"
    yield (
        "A feature counted as affected when the Anderson-Darling test between batches gave p < 0.05"
        f"{held_out * bool(settings.held_out_folds)}."
    )


def _frozen(facts: Facts) -> Iterator[str]:
    if facts.n_frozen:
        levels = sorted(set(facts.enrolments["level"]))
        enrolled = f", and {series(levels)} enrolled against them without outcomes" if levels else ""
        yield f"Population fits were frozen{enrolled}."


def _software(study: Study) -> str:
    packages = {"Apache Spark": "pyspark", "Delta Lake": "delta-spark", "NumPy": "numpy", "SciPy": "scipy"}
    if study.image_sources:
        packages["SimpleITK"] = "SimpleITK"
        packages |= {"PyRadiomics": "pyradiomics"} if study.extraction.engine == "pyradiomics" else {}
    used = ", ".join(f"{name} {version(package)}" for name, package in packages.items())
    return f"The analysis used radlake {version('radlake')} ({used}), with random seed {study.seed}."
