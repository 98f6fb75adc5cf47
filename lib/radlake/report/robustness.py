"""The shares of robust features, as the report and MLflow give them."""

import re
from collections.abc import Iterator

import pandas as pd

from radlake.models.families import family, image_of
from radlake.report.facts import METHOD, PLACE, Facts
from radlake.report.references import References
from radlake.report.tables import Columns, Table, table
from radlake.report.wording import method_name, percent, place_name, series
from radlake.robustness.options import PERTURBATIONS
from radlake.robustness.shares import THRESHOLD

GROUP = [*PLACE, "source", *METHOD]
ALL = "all"
SIMULATED = (
    "Perturbations test only what they simulate. A normalization that undoes a simulated gain, contrast "
    "curve or bias field may still fail on a real scanner, which also changes resolution and tissue contrast."
)
_SOURCES = {
    PERTURBATIONS: "perturbations",
    "readers": "other readers",
    "retest": "a retest",
    "scanners": "other scanners",
    "centres": "other centres",
}
_ZWANENBURG = (
    "Zwanenburg A et al. Assessing robustness of radiomic features by image perturbation. Sci Rep 2019;9:614."
)
_MCGRAW = (
    "McGraw KO, Wong SP. Forming inferences about some intraclass correlation coefficients. Psychol Methods "
    "1996;1:30-46."
)


def shares(features: pd.DataFrame) -> pd.DataFrame:
    """Average the rows of the query `robustness`: `by` all features, their family and their filter."""
    names = features["feature"].unique()
    levels = {
        ALL: dict.fromkeys(names, ALL),
        "family": {name: family(name) for name in names},
        # Wavelet bands and LoG scales count together.
        "filter": {name: re.split(r"[-_]", image_of(name))[0] for name in names},
    }
    rows = pd.concat(features.assign(by=by, level=features["feature"].map(own)) for by, own in levels.items())
    groups = rows.groupby([*GROUP, "by", "level"], as_index=False)
    return groups.agg(share=("robust", "mean"), n_people=("n_people", "max"))


def robustness_tables(facts: Facts) -> Iterator[Table]:
    """Yield two tables for each place and source, with the most repeatable method first."""
    for _, own in shares(facts.robustness).groupby([*PLACE, "source"]):
        first, ranked = (
            own.iloc[0],
            own[own["by"] == ALL].sort_values("share", ascending=False, kind="stable"),
        )
        title = f"{place_name(first.to_dict())}: features that are robust to {_SOURCES[first['source']]}"
        note = (
            f"The share whose ICC, within centres, has its whole 95% interval above {THRESHOLD}, averaged "
            f"over discretizations. Chance gives none. {SIMULATED * (first['source'] == PERTURBATIONS)}"
        )
        for by in ("family", "filter"):
            wide = own[own["by"] == by].pivot(index=METHOD, columns="level", values="share").add_prefix(">")
            columns: Columns = {
                "Method": method_name,
                ">People": "n_people",
                ">All": lambda row: percent(row["share"]),
                **{name: lambda row, name=name: percent(row[name]) for name in wide},
            }
            if by == "family" or len(wide.columns) > 1:
                rows = ranked.join(wide, on=METHOD)
                yield from table(
                    f"{title}, by {by}", rows, columns, note=note * (by == "family"), folded=by == "filter"
                )


def robustness_sentences(facts: Facts, references: References) -> Iterator[str]:
    """Describe the sources of variation that have ICCs."""
    settings, measured = facts.study.robustness, set(facts.robustness["source"])
    if PERTURBATIONS in measured:
        s = settings.strength
        changes = {
            f"noise at {s.noise:g} times the image's own": s.noise,
            f"rotation by up to {s.rotation_degrees:g}°": s.rotation_degrees,
            f"translation by up to {s.shift_voxels:g} voxels": s.shift_voxels,
            f"growing or shrinking by up to {s.grow_mm:g} mm": s.grow_mm,
            f"a smooth random contour displacement (SD {s.contour_mm:g} mm)": s.contour_mm,
            f"for MR a gain within a factor of {1 + s.gain:g}": s.gain,
            f"for MR a gamma within a factor of {1 + s.contrast:g}": s.contrast,
            f"for MR a quadratic log bias field (coefficients up to {s.bias:g})": s.bias,
        }
        perturbed = references.cite(f"perturbed {settings.perturbations} times", _ZWANENBURG)
        made = series(words for words, size in changes.items() if size)
        yield f"One scan of each person was {perturbed}, before normalization, by {made}."
    real = [_SOURCES[name] for name in settings.sources if name in measured - {PERTURBATIONS}]
    kinds = ["ICC(1,1) for perturbations"] * (PERTURBATIONS in measured)
    kinds += [f"ICC(2,1) for {series(real)}"] if real else []
    if kinds:
        yield references.cite(f"Repeatability was {series(kinds)}, after removing centre means.", _MCGRAW)
    if facts.ranking["robust_share"].notna().any():
        yield (
            f"In the choice of a method, the share of features whose ICC's lower 95% bound was not above "
            f"{THRESHOLD} was added to the share that differed between batches."
        )


def derived_sentences(facts: Facts, references: References) -> Iterator[str]:
    """Say how each derived region was made."""
    for name, region in facts.study.derived_regions.items():
        parts = [" and ".join(region.sources)]
        if region.ring_mm:
            plane = " within each slice" * region.by_slice
            parts = ["the ring from {:g} to {:g} mm".format(*region.ring_mm) + f" around {parts[0]}{plane}"]
        parts += [f"without {series(region.minus)}"] if region.minus else []
        parts += ["within the brain"] if region.within else []
        parts += (
            ["at intensities from {:g} to {:g}".format(*region.intensity_range)]
            if region.intensity_range
            else []
        )
        yield f"The region {name} was {', '.join(parts)}."
