"""The methods paragraph. It describes what the lake holds, and names no subject and no file.

Settings are taken from the study file only for the stages that last ran with them.
"""

from collections.abc import Iterator
from importlib.metadata import version

from radlake.keys import NONE
from radlake.report.facts import Facts
from radlake.report.methods_images import feature_sentences, preprocessing_sentences
from radlake.report.methods_models import experiment_sentences
from radlake.report.references import References
from radlake.report.robustness import derived_sentences, robustness_sentences
from radlake.report.wording import counted, series
from radlake.study.study import Study

_ANDERSON_DARLING = (
    "Scholz FW, Stephens MA. K-sample Anderson-Darling tests. J Am Stat Assoc 1987;82:918-924."
)


def methods_paragraph(facts: Facts) -> tuple[str, list[str]]:
    """Describe the study as a paper's methods section would, and list the works that it cites."""
    references, sentences = References(), [_cohort(facts)]
    parts = [
        ("preprocess", preprocessing_sentences),
        ("preprocess", derived_sentences),
        ("extract", feature_sentences),
        ("harmonize", _harmonization),
        ("evaluate", robustness_sentences),
        ("evaluate", experiment_sentences),
    ]
    for stage, describe in parts:
        if stage not in facts.current:
            sentences.append(
                f"[From here on nothing is described: {stage} has not run with today's study file.]"
            )
            break
        sentences += describe(facts, references)
    return " ".join([*sentences, _software(facts.study)]), references.works


def _cohort(facts: Facts) -> str:
    people = facts.people
    total = people.iloc[-1]
    sequences = sorted(set(people["sequence"].dropna()) - {NONE})
    scans = counted(total["n_scans"], "scan") + (f" ({series(sequences)})" if sequences else "")
    centres = counted(people["centre"].nunique(), "centre")
    return f"The study included {scans} of {counted(total['n_people'], 'person', 'people')} from {centres}."


def _harmonization(facts: Facts, references: References) -> Iterator[str]:
    settings, done = (
        facts.study.harmonization,
        {*facts.cells["harmonization"], *facts.ranking["harmonization"]},
    )
    methods = list(
        {
            settings.method_of(each): settings.method(each)
            for each in settings.labels()
            if each in done - {NONE}
        }.values()
    )
    if methods:
        names = [references.cite(method.sentence, method.citation) for method in methods]
        each = "each of the following: " + "; ".join(names) if len(names) > 1 else names[0]
        yield f"Features were harmonized over {series(settings.batch)} by {each}."
        if NONE in done:
            yield "They were also left as they were."
        if settings.protect and any(method.protects for method in methods):
            curved = f" ({series(settings.smooth)} by a spline)" if settings.smooth else ""
            yield f"The effects of {series(settings.protect)} were protected{curved}."
        options = [
            *[f"{settings.empirical_bayes.replace(NONE, 'no')} empirical Bayes for ComBat"]
            * any(method.empirical_bayes for method in methods),
            *["means only"] * settings.mean_only,
            *(f"{variable} {level} as the reference" for variable, level in settings.reference_batch.items()),
            *[f"pooling of levels under {settings.pool_below} scans"] * bool(settings.pool_below),
        ]
        yield from [f"Harmonization used {series(options)}."] if options else []
    elif len(facts.cells):
        yield "Features were not harmonized."
    if len(facts.effects):
        test = references.cite("the Anderson-Darling test", _ANDERSON_DARLING)
        held_out = ", in half of the patients after fitting on the other half, over repeated splits"
        yield (
            f"A feature counted as differing between batches when {test} gave p < 0.05"
            f"{held_out * bool(facts.effects['share_held_out'].notna().any())}."
        )
    if facts.n_frozen:
        levels = sorted(set(facts.enrolments["level"]))
        enrolled = f", and {series(levels)} enrolled against them without outcomes" if levels else ""
        yield f"Population fits were frozen{enrolled}."


def _software(study: Study) -> str:
    packages = {"Apache Spark": "pyspark", "delta-rs": "deltalake", "NumPy": "numpy", "SciPy": "scipy"}
    if study.image_sources:
        packages["SimpleITK"] = "SimpleITK"
        packages |= {"PyRadiomics": "pyradiomics"} if study.extraction.engine == "pyradiomics" else {}
    used = ", ".join(f"{name} {version(package)}" for name, package in packages.items())
    return f"The analysis used radlake {version('radlake')} ({used}), with random seed {study.seed}."
