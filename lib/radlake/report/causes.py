"""Sorts the reasons of refusals into causes. A reason may name a subject or a file; a cause never does."""

import re
from collections.abc import Sequence

from radlake.report.wording import series

OTHER = "another cause"

_NO_VALUE = "no usable value of"
_CAUSES = {
    _NO_VALUE: r"it has no usable |not harmonized, because ",
    "features missing for one of the compared methods": r"lacks the features of",
    "an image that is identical to another subject's": r"image is identical to another",
    "a batch that only the test set has, so harmonized only when that is scored": r"only in the test set",
    "a cohort that only the test set has": r"has no training scans",
    "a batch that is new and not enrolled": r"\benrol",
    "too few people in a group or batch": r"has fewer than \d|too few for|too few people",
    "a clinical row without a scan": r"a row without a scan",
    "a scan without a clinical row": r"a scan without a row|no sheet covers",
    "clinical sheets that disagree": r"disagree about",
    "an outcome that cannot be used": r"duration|follow-up|has the event|horizon|is undefined|like classes",
    "normalization is not applied to CT": r"allow_ct",
    "a modality or series that the study does not take": (
        r"its modality is|ignore_series|the source's 'series'|series that is ignored|localiser|not a scan"
    ),
    "a file that the study does not use": r"matches no path pattern|no region of the study|not DICOM",
    "several candidates for one scan or region": r"chose another|several different|several candidates",
    "an unknown sequence": r"sequence is not stated|the source's 'sequences'|in a sequence called",
    "no region with the wanted name or label": r"none of its regions|has no label|several labels",
    "an empty or tiny region": r"\b0 voxels|min_voxels|no outline|minimumROI",
    "a mask that does not fit its image": (
        r"outside the image|outlines|frame of reference|image's border|lost its header"
    ),
    "several disconnected lesions": r"disconnected lesions",
    "an incomplete delivery": r"not arrived|being copied|half copied|header announces|nothing yet|no image",
    "a damaged or unreadable file": r"corrupt|cut short|damaged|cannot be (read|opened|decoded)|not there",
    "unusable geometry": r"sheared|unevenly spaced|qform|not a volume|no position",
    "failed registration": r"images overlap|no distinct match|backward matches|field of view|of the target",
    "failed brain extraction": r"no brain was found|as large as a head|head is hollow|ml, outside",
    "a normalization that could not be fitted": (
        r"no spread|near zero|white stripe|white-matter|three (classes|tissues)|tissue maps|map is"
    ),
    "values that are not numbers": r"not finite|NaN|not a number|finite number",
    "a repeated row": r"repeated|duplicate|more than once",
    "an exclusion that matches nobody": r"no scan has this subject",
    "a name in the study file that the data lacks": r"did you mean|no features have the|has no column",
}


def cause_of(reason: str, *, columns: Sequence[str] = ()) -> str:
    """Return the first cause that fits, in fixed words.

    Args:
        reason: Its text is never passed on.
        columns: The study's variables, which may be named as the missing ones.
    """
    found = (cause for cause, pattern in _CAUSES.items() if re.search(pattern, reason, re.IGNORECASE))
    cause = next(found, OTHER)
    if cause != _NO_VALUE:
        return cause
    missing = [name for name in columns if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", reason)]
    return f"{cause} {series(missing or ['a variable'])}"
