"""Fits any normalization to one scan, without Spark.

Refusals and flags appear in `deliveries` with `stage = 'extract'`. A refusal affects only the normalizations
and regions that it names.

| Case | Outcome |
|---|---|
| No brain, no tissue map, or no spread in the fitted voxels | Refused |
| A white stripe that is empty or flat, as in heavily tied integers | Refused |
| A divisor, such as tissue minus mode, under 10⁻⁶ SD | Refused |
| A divisor under 0.1 SD, or a negative slope | Flagged |
| Tied Nyúl landmarks | Merged at their mean target, and flagged; refused if percentiles 1 and 99 tie |
| A region too small for texture, before or after resampling | Refused, with its voxel count |
| 3D texture on voxels over three times as long as wide | Flagged |

The run stops, naming the normalization, when a bin width leaves more than half of a sequence's regions with
one or two grey levels, or with too many to fit in memory. Campello et al. use 25 on raw and 0.05 on
normalized images; at 0.05 the matching methods give six sarcomas 23 to 83 grey levels.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeAlias

from pydantic import ValidationError

from radlake.errors import RadlakeError, Refusal, StudyError
from radlake.imaging.volume import Volume
from radlake.keys import NONE
from radlake.normalize.maps import Affine, Map, Piecewise, Thresholded
from radlake.normalize.matching import Standard, find_landmarks
from radlake.normalize.options import Normalization
from radlake.normalize.registry import NORMALIZATIONS, PEAK_METHODS, TISSUE_METHODS, Method
from radlake.normalize.sample import Sample
from radlake.normalize.scan import Scan
from radlake.normalize.sequences import has_physical_unit

ALGORITHM = 1
"""Raise it when a change moves any fitted map."""
LEFT_ALONE = "CT and PET keep their own units; to normalize them, give the normalization `allow_ct: true`"

MethodLike: TypeAlias = str | Mapping[str, Any] | Normalization
"""A method's name, or an entry of a study's `normalizations`."""


def fit_map(
    scan: Scan,
    method: MethodLike,
    *,
    region: Volume | None = None,
    standard: Standard | None = None,
) -> Map:
    """Fit one scan's map. Apply it by calling it on the voxels.

    Args:
        scan: The image and its companions.
        method: The normalization.
        region: The region's mask on the image's grid; used only with `over: region`.
        standard: The population fit; used only by the matching methods.

    Raises:
        Refusal: If the scan lacks what the method needs.

    Examples:
        >>> from radlake.normalize import read_scan
        >>> slope, offset = fit_map(read_scan("image.nii.gz"), "zscore").affine
        >>> slope > 0 > offset
        True
    """
    normalization = as_normalization(method)
    if normalization.method == NONE:
        return Affine(1.0)
    sample = sample_for(scan, normalization, region)
    if not normalization.is_matching:
        return call_method(NORMALIZATIONS.find(normalization.method), sample, scan, normalization)
    if standard is None or standard.method != normalization.method:
        raise StudyError(
            f"{normalization.method} needs a standard learned with that method; see learn_standard"
        )
    return standard.match(find_landmarks(sample, normalization.method))


def as_normalization(method: MethodLike) -> Normalization:
    """Validate a name or an entry as a study file would."""
    try:
        return method if isinstance(method, Normalization) else Normalization.model_validate(method)
    except ValidationError as error:
        raise StudyError(error.errors()[0]["msg"].removeprefix("Value error, ")) from error


def reaches(normalization: Normalization, sequence: str, modality: str | None) -> bool:
    """Say whether a normalization applies to a scan: CT and PET are left in their units unless asked."""
    return normalization.method == NONE or normalization.allow_ct or not has_physical_unit(sequence, modality)


def sample_for(scan: Scan, normalization: Normalization, region: Volume | None) -> Sample:
    """Choose the voxels that a map is fitted to. The brain methods never settle for the foreground."""
    if not reaches(normalization, scan.sequence, scan.modality):
        raise Refusal(LEFT_ALONE)
    needs_brain = normalization.over == "auto" and normalization.method in (*PEAK_METHODS, *TISSUE_METHODS)
    sample = scan.sample("brain" if needs_brain else normalization.over, region)
    if sample.minimum == sample.maximum and normalization.method != NONE:
        raise Refusal(
            f"all {sample.size:,} voxels of the {sample.over} are {sample.minimum:g}, which leaves no spread "
            "to normalize; check the image and its masks"
        )
    return sample


def call_method(method: Method, sample: Sample, scan: Scan, normalization: Normalization) -> Map:
    """Run a method's function, and check that what it returns can be stored."""
    variant = {"variant": normalization.method} if normalization.method in TISSUE_METHODS else {}
    try:
        fitted = method(sample, scan, **normalization.options, **variant)
    except Refusal:
        raise
    except Exception as error:
        raise RadlakeError(
            f"normalization '{normalization.label}' failed with {type(error).__name__}: {error}; "
            "correct the function, or have it raise Refusal for scans that it cannot handle"
        ) from error
    if type(fitted) not in (Affine, Piecewise, Thresholded):
        raise RadlakeError(
            f"normalization '{normalization.label}' returned {type(fitted).__name__}; "
            "return radlake.normalize.Affine or Piecewise"
        )
    return fitted
