"""Keeps a subject to one person, and each of their visits to one examination.

A scan is identified by centre, subject, visit, sequence and phase. A visit, phase or region that nothing
states is `none`.

A visit is one examination. Its series may lie up to `visit_days` apart, so a planning CT joins its MR, with
the delay noted. The candidates for one scan must share their StudyDate. If a subject has several
examinations, the earliest is taken and the others are refused, until the source has `visit_from`, or
`earliest`, `latest` or `outlined` under `prefer`.

Where a path or a manifest names the visit, its sequences may have any dates. An accepted examination whose
files have left the source stays, even if an earlier one arrives.

A subject is one person. Series that differ in sex, birth date or IssuerOfPatientID are refused by that
attribute; name the subjects with a path pattern or a manifest to tell them apart. Blank values are not
compared, and nor is the issuer of a subject who is named that way. The lake keeps only seven bits of a birth
date's hash, so one pair of dates in 128 looks equal.
"""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from datetime import date

from radlake.ingest.account import Account
from radlake.ingest.candidates import Image
from radlake.readers.grouping import grouped

_ISSUER = "IssuerOfPatientID"


def of_one_person(images: list[Image], account: Account) -> list[Image]:
    """Refuse a subject's DICOM series if their issuer, sex or birth date shows two people.

    Series that were accepted and have left the source stay, provided that they agree among themselves.
    """
    corrected = {series for image in images if image.item.present for series in image.series}
    dicom = [image for image in images if image.header.get("person")]
    earlier = [image for image in dicom if not image.item.present and corrected.isdisjoint(image.series)]
    present = [image for image in dicom if image.item.present]
    if not (attributes := _differing([*earlier, *present])):
        return images
    if earlier and not _differing(earlier):
        others = [image for image in present if _differing([*earlier, image])] or present
    else:
        others = [*earlier, *present]
    for image in others:
        account.withdraw(
            image.item,
            f"the series of {image.identity.subject} differ in {' and '.join(attributes)}, so they show "
            "more than one person; give each person an identifier of their own, with a path pattern such as "
            "'{subject}/**' or a manifest, or correct the headers",
        )
    return [image for image in images if image not in others]


def _differing(images: list[Image]) -> list[str]:
    """Name the attributes with two values. The issuer counts only where the PatientID is the subject."""
    values = defaultdict(set)
    for image in images:
        for attribute, value in image.header["person"].items():
            if value and (attribute != _ISSUER or image.header["subject"]):
                values[attribute].add(value)
    return sorted(attribute for attribute, found in values.items() if len(found) > 1)


def of_one_examination(images: list[Image], outlined: set[str], account: Account) -> list[Image]:
    """Leave out the series that belong to another examination than their visit's.

    The scans of a visit lie within the source's `visit_days`, unless a path or a manifest names the visit.
    The candidates for one scan share a day.

    Args:
        images: One subject's candidates.
        outlined: The series that a structure set or segmentation refers to.
        account: Takes the refusals.
    """
    days = {image: day for image in images if (day := _day(image))}
    unstated = [image for image in days if not image.delivery.assignment.visit]
    for visit in grouped(unstated, lambda image: image.identity.visit).values():
        within = max(image.delivery.source.visit_days for image in visit)
        for image in _too_far({image: days[image] for image in visit}, within, outlined, account):
            del days[image]
    for scan in grouped(days, lambda image: image.identity).values():
        for image in _too_far({image: days[image] for image in scan}, 0, outlined, account):
            del days[image]
    return [_with_delay(image, days) for image in images if image in days or not _day(image)]


def _day(image: Image) -> date | None:
    with suppress(ValueError):
        return date.fromisoformat(image.header.get("date", "").replace(".", ""))
    return None


def _too_far(days: dict[Image, date], within: int, outlined: set[str], account: Account) -> list[Image]:
    """Choose a day, and give a verdict to the images that lie more than so many days from it.

    The source's `prefer` may choose. Otherwise the earliest day counts, though nothing replaces a series
    that was accepted and has left the source.
    """
    preferred = {
        "earliest": min(days.values()),
        "latest": max(days.values()),
        "outlined": min((day for image, day in days.items() if image.series & outlined), default=None),
    }
    rule = next((name for name in next(iter(days)).delivery.source.prefer if preferred.get(name)), "")
    kept = [day for image, day in days.items() if not image.item.present]
    chosen = preferred.get(rule) or min(kept or days.values())
    far = [image for image, day in days.items() if abs((day - chosen).days) > within]
    for image in far:
        dates = f"its StudyDate is {days[image]}, and its visit is the examination of {chosen}"
        if rule:
            account.record(image.item, "ignored", f"{image.identity}: {dates}, by 'prefer: [{rule}]'")
        else:
            wider = ", or raise its 'visit_days' if they belong together" if within else ""
            account.withdraw(
                image.item,
                f"{image.identity}: {dates}; set the source's 'visit_from: StudyDate' to take both, or "
                f"'prefer: [earliest]' or '[latest]' to take one{wider}",
            )
    return far


def _with_delay(image: Image, days: dict[Image, date]) -> Image:
    """Flag an image that was acquired on a later day than another of its visit."""
    visit = [day for other, day in days.items() if other.identity.visit == image.identity.visit]
    if image not in days or not (delay := (days[image] - min(visit)).days):
        return image
    return replace(image, notes=[*image.notes, f"acquired {delay} day(s) after its visit's first scan"])
