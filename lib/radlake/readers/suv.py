"""Converts PET values to body-weight SUV.

Follows Vácha, Hofheinz, Braune, Löck and Zwanenburg, "Comprehensive Manual for SUV Computation and Digital
Reference Objects for its Verification" (IBSI).

It takes doses in Bq or MBq, weights in kg or g, and all three kinds of decay correction. The start of the
scan is the stated DecayCorrectionDateTime (also GE's and Siemens' private ones), or else SeriesTime if the
frame times bear it out, or else it is worked back from those.
"""

import math
import re

from radlake.errors import Refusal
from radlake.readers.dicom_tags import DAY_SECONDS, Moment, Tags, acquired, floats, item, moment, number

UNIT = "SUVbw"
HALF_LIVES_S = {
    ("18", "f"): 6586.2,
    ("11", "c"): 1221.8,
    ("13", "n"): 597.9,
    ("15", "o"): 122.24,
    ("68", "ga"): 4062.6,
    ("82", "r"): 75.45,
    ("64", "c"): 45723.6,
    ("89", "z"): 282276.0,
    ("124", "i"): 360806.0,
}
"""By mass number and the first letters of the element, for headers that only name the radionuclide."""
MOST_MBQ, LEAST_BQ = 1e4, 1e5
LONGEST_UPTAKE = 10
"""An image taken more than this many half-lives after the injection has a wrong time in its header."""
EARLY_START_S = 600
"""A dynamic scan may start this long before the injection."""
DATED_HALF_LIFE_S = 4 * 3600
"""Longer-lived tracers are imaged on later days, so the time of day alone does not give the uptake time."""


def _unfit(problem: str) -> Refusal:
    return Refusal(f"it cannot be converted to SUV: {problem}; export it again with that corrected")


def _positive(tags: Tags, keyword: str) -> float:
    value = number(tags, keyword) or 0
    if not 0 < value < math.inf:
        raise _unfit(f"it has no {keyword}")
    return value


def factor(tags: Tags, units: str) -> float:
    """What one slice's rescaled values are multiplied by to give body-weight SUV.

    Args:
        tags: The slice's attributes.
        units: The unit of those values, as the attribute Units spells it.

    Raises:
        Refusal: An attribute that the conversion needs is missing or impossible.
    """
    if units in ("GML", "CM2ML"):
        return _renormalized(tags, units)
    if units == "CNTS" and (number(tags, "PhilipsSUVScaleFactor") or 0) > 0:
        return _positive(tags, "PhilipsSUVScaleFactor")
    return _becquerels_per_ml(tags, units) * 1000 * _weight_kg(tags) / _dose_bq(tags)


def _becquerels_per_ml(tags: Tags, units: str) -> float:
    if units == "BQML":
        return 1.0
    if units == "CNTS" and (number(tags, "PhilipsActivityScaleFactor") or 0) > 0:
        return _positive(tags, "PhilipsActivityScaleFactor")
    if units not in ("CNTS", "CPS"):
        raise _unfit(f"its Units are {units}, which give no activity" if units else "it has no Units")
    calibration = 1.0 if "DCAL" in tags.get("CorrectedImage", "") else number(tags, "DoseCalibrationFactor")
    if not calibration:
        raise _unfit(f"its Units are {units}, without a DoseCalibrationFactor or Philips' scale factors")
    seconds = _duration_s(tags) if units == "CNTS" else 1.0
    voxel_ml = math.prod(floats(tags, "PixelSpacing")) * _positive(tags, "SliceThickness") / 1000
    return calibration / seconds / voxel_ml


def _weight_kg(tags: Tags) -> float:
    weight = _positive(tags, "PatientWeight")
    return weight / 1000 if weight > 1000 else weight


def _renormalized(tags: Tags, units: str) -> float:
    """Undo a normalization by lean mass, ideal weight or surface area."""
    kind = tags.get("SUVType", "BW" if units == "GML" else "BSA")
    if (kind, units) == ("BW", "GML"):
        return 1.0
    kg, size = _weight_kg(tags), _positive(tags, "PatientSize")
    cm = size if size > 3 else 100 * size
    if (kind, units) == ("BSA", "CM2ML"):
        return float(1000 * kg / (71.84 * cm**0.725 * kg**0.425))
    ratio, bmi = (kg / cm) ** 2, kg / (cm / 100) ** 2
    male_and_female_kg = {
        "LBM": (1.10 * kg - 120 * ratio, 1.07 * kg - 148 * ratio),
        "LBMJAMES128": (1.10 * kg - 128 * ratio, 1.07 * kg - 148 * ratio),
        "LBMJANMA": (9270 * kg / (6680 + 216 * bmi), 9270 * kg / (8780 + 244 * bmi)),
        "IBW": (48.0 + 1.06 * (cm - 152), 45.5 + 0.91 * (cm - 152)),
    }
    if units != "GML" or kind not in male_and_female_kg:
        raise _unfit(f"its SUVType, {kind}, does not go with the Units {units}")
    male, female = male_and_female_kg[kind]
    mass = {"M": male, "F": female, "O": (male + female) / 2}.get(tags.get("PatientSex", ""))
    if mass is None or mass <= 0:
        raise _unfit(f"its SUVType, {kind}, needs a PatientSex and a possible PatientSize")
    return kg / mass


def _dose_bq(tags: Tags) -> float:
    """The injected activity, decayed to the moment that the voxel values stand for."""
    tracer = item(tags, "RadiopharmaceuticalInformationSequence")
    dose = _positive(tracer, "RadionuclideTotalDose")
    if MOST_MBQ <= dose < LEAST_BQ:
        raise _unfit("its RadionuclideTotalDose is too large for MBq and too small for Bq")
    return dose * (1e6 if dose < MOST_MBQ else 1) * _decay(tags)


def _decay(tags: Tags) -> float:
    tracer = item(tags, "RadiopharmaceuticalInformationSequence")
    enhanced = {"YES": "START", "NO": "NONE"}.get(tags.get("DecayCorrected", ""))
    correction = tags.get("DecayCorrection", enhanced)
    if correction == "ADMIN":
        return 1.0
    if correction not in ("START", "NONE"):
        raise _unfit("its DecayCorrection is none of ADMIN, START and NONE")
    half_life = _half_life_s(tracer)
    reference = _scan_start(tags, half_life) if correction == "START" else _measured(tags, half_life)
    return float(2 ** (-_uptake_s(tracer, reference, half_life) / half_life))


def decay_to_start(tags: Tags) -> float | None:
    """The share of the dose that was left when the scan began, which all slices of a series must agree on."""
    if (tags.get("Units"), tags.get("DecayCorrection")) != ("BQML", "START"):
        return None
    return round(_decay(tags), 3)


def _half_life_s(tracer: Tags) -> float:
    name = item(tracer, "RadionuclideCodeSequence").get("CodeMeaning", "").casefold()
    mass, element = re.sub(r"\D", "", name), re.sub(r"[^a-z]", "", name)
    known = [
        seconds for (a, start), seconds in HALF_LIVES_S.items() if a == mass and element.startswith(start)
    ]
    if known and not number(tracer, "RadionuclideHalfLife"):
        return known[0]
    return _positive(tracer, "RadionuclideHalfLife")


def _duration_s(tags: Tags) -> float:
    enhanced = "FrameAcquisitionDuration" in tags
    return _positive(tags, "FrameAcquisitionDuration" if enhanced else "ActualFrameDuration") / 1000


def _measured(tags: Tags, half_life: float) -> Moment:
    """The moment within a frame at which the activity equalled its average over the frame."""
    start = acquired(tags)
    if start is None:
        raise _unfit("it has no AcquisitionTime")
    rate = math.log(2) / half_life
    decay = rate * _duration_s(tags)
    day = start.day or (moment(tags, "", "SeriesDate", "SeriesTime") or start).day
    return Moment(start.seconds + math.log(decay / -math.expm1(-decay)) / rate, day)


def _scan_start(tags: Tags, half_life: float) -> Moment:
    """The moment that the scanner corrected decay to.

    A stated one is believed. So is SeriesTime, unless the frame's own times show that it was rewritten.
    """
    if stated := moment(tags, "DecayCorrectionDateTime"):
        return stated
    series, start = moment(tags, "", "SeriesDate", "SeriesTime"), acquired(tags)
    early = series if series and (not start or _between(series, start) > -1) else None
    offset_ms = number(tags, "FrameReferenceTime")
    if early and not (start and offset_ms and number(tags, "ActualFrameDuration")):
        return early
    if offset_ms is None:
        raise _unfit(
            "its SeriesTime is missing or follows its AcquisitionTime, and it has no FrameReferenceTime"
        )
    middle = _measured(tags, half_life)
    worked_back = middle._replace(seconds=middle.seconds - offset_ms / 1000)
    # Vendors put the reference time at the start or in the middle of a frame.
    return early if early and abs(_between(early, worked_back)) <= _duration_s(tags) else worked_back


def _between(first: Moment, second: Moment) -> float:
    """Seconds from one moment to another; without both dates, to the nearest such time of day."""
    seconds = second.seconds - first.seconds
    if first.day and second.day:
        return seconds + (second.day - first.day) * DAY_SECONDS
    return (seconds + DAY_SECONDS / 2) % DAY_SECONDS - DAY_SECONDS / 2


def _uptake_s(tracer: Tags, reference: Moment, half_life: float) -> float:
    injection = moment(tracer, "RadiopharmaceuticalStartDateTime", time="RadiopharmaceuticalStartTime")
    if injection is None:
        raise _unfit("it has no RadiopharmaceuticalStartTime")
    if half_life < DATED_HALF_LIFE_S:  # Anonymisers shift some dates and not others.
        injection = injection._replace(day=None)
    elif not (injection.day and reference.day):
        raise _unfit("a tracer this long-lived needs a RadiopharmaceuticalStartDateTime and a SeriesDate")
    uptake = _between(injection, reference)
    if not -EARLY_START_S <= uptake <= LONGEST_UPTAKE * half_life:
        raise _unfit(
            f"its RadiopharmaceuticalStartTime is {abs(uptake) / 60:.0f} minutes "
            f"{'before' if uptake > 0 else 'after'} the scan, with a RadionuclideHalfLife of {half_life:g} s"
        )
    return uptake
