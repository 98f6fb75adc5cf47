"""IBSI's settings in the words of a paper's methods section."""

from collections.abc import Iterator

from radlake.features.ibsi.settings import IbsiSettings

CITATION = (
    "Zwanenburg A, Vallières M, Abdalah MA, et al. The Image Biomarker Standardization Initiative: "
    "standardized quantitative radiomics for high-throughput image-based phenotyping. Radiology "
    "2020;295(2):328–338."
)
_INTERPOLATIONS = {"nearest": "nearest-neighbour", "linear": "linear", "spline": "cubic spline"}


def processing(settings: IbsiSettings) -> Iterator[str]:
    """Describe resampling and resegmentation."""
    if any(settings.spacing_mm):
        spacing = " × ".join(f"{side:g}" if side else "native" for side in settings.spacing_mm)
        rounded = ", rounded to whole numbers" * settings.round_intensities
        threshold = f", thresholded at {settings.mask_threshold:g}" * (
            settings.mask_interpolation == "linear"
        )
        yield (
            f"Images were resampled to {spacing} mm on a centred grid "
            f"({_INTERPOLATIONS[settings.interpolation]} interpolation{rounded}; "
            f"{_INTERPOLATIONS[settings.mask_interpolation]} for masks{threshold})."
        )
    limits = []
    if settings.intensity_range is not None:
        low, high = settings.intensity_range
        limits.append(f"of at least {low:g}" if high is None else f"from {low:g} to {high:g}")
    if settings.outlier_sigmas is not None:
        limits.append(f"within {settings.outlier_sigmas:g} standard deviations of the mean")
    if limits:
        yield f"Intensity masks were resegmented to intensities {' and then '.join(limits)}."


def aggregations(settings: IbsiSettings) -> str:
    """Name the aggregations of texture."""
    words = (
        each.replace("2_5", "2.5").replace("_avg", " averaged").replace("_comb", " merged")
        for each in settings.chosen_aggregations
    )
    return ", ".join(words)
