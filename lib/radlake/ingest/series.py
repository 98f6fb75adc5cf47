"""Turns the files of one DICOM series into candidates for scans."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from radlake.errors import Refusal
from radlake.ingest.account import Account, Ignored, Item
from radlake.ingest.assembly import SeriesImage
from radlake.ingest.candidates import Image, check_wanted, modality_code
from radlake.ingest.deliveries import Delivery
from radlake.ingest.readings import Job
from radlake.readers import sequences
from radlake.readers.dicom_acquisitions import Rules
from radlake.readers.dicom_pixels import Pick, is_compressed
from radlake.readers.dicom_selection import Selected, matching, select_volumes, stacks
from radlake.readers.dicom_series import Regrouper
from radlake.readers.dicom_slices import Slice, slices_of
from radlake.readers.dicom_stacks import Incomplete, lay_out
from radlake.readers.dicom_values import PROJECTIONS, stored_unit
from radlake.readers.grouping import grouped

UNKNOWN = "its sequence is unknown"
IMPATIENT = "deliver the rest, or set the source's 'wait: false' if it is whole"


def _stated(delivery: Delivery) -> tuple[object, ...]:
    """A file's source, and what its path or row says of its scan. No series spans two of these."""
    said = delivery.assignment
    return delivery.record.source, said.visit, said.sequence, said.phase, said.frame


def by_series(deliveries: Iterable[Delivery]) -> list[list[Delivery]]:
    """Group one person's DICOM files by SeriesInstanceUID, leaving out any other file."""
    dicom = (one for one in deliveries if one.contents.header.get("series"))
    return list(grouped(dicom, lambda one: (_stated(one), one.contents.header["series"])).values())


def regrouped(series: list[list[Delivery]]) -> list[list[Delivery]]:
    """Mend one person's series where their UIDs split a stack or join several."""
    regrouper = Regrouper[Delivery](
        lambda delivery: delivery.contents.header, lambda delivery: delivery.own.get("frames", [])
    )
    alike = grouped(series, lambda deliveries: _stated(deliveries[0]))
    return [deliveries for group in alike.values() for deliveries in regrouper.regroup(group)]


def series_item(deliveries: list[Delivery], *, present: bool = True) -> Item:
    """Name a series by its subject, number and description, and by its folder while it is there."""
    lead = deliveries[0]
    header, person = lead.contents.header, lead.person_id
    number = "" if header["number"] is None else f" {header['number']:.0f}"
    description = f" '{header['description']}'" if header["description"] else ""
    name = (
        f"{lead.assignment.subject} {header['modality']} series{number}{description} [{header['series'][:6]}]"
    )
    if present and (folder := min((delivery.folder for delivery in deliveries if delivery.file), default="")):
        name += f" in {folder}"
    files = frozenset(delivery.record for delivery in deliveries)
    return Item(lead.assignment.centre, name, person, files, present, header["series"])


def series_images(deliveries: list[Delivery], account: Account) -> list[Image]:
    """Make candidates of one series.

    Files that have left the source still count, unless a file that is there shows the same slice. When
    some have left, the series as it was accepted stays a candidate too, until a correction replaces it.
    """
    whole = [delivery for delivery in deliveries if delivery.contents.kind == "image"]
    present = [delivery for delivery in whole if delivery.file]
    accepted = [delivery for delivery in whole if delivery.accepted]
    # What is still on its way holds back new slices, but takes no accepted series out of the study.
    copying = None if accepted == whole else _copying(present, damaged=len(deliveries) - len(whole))
    if len(present) == len(whole):
        return _first_that_works([whole] if whole else [], account, copying=copying)
    shown = {mark for delivery in present for mark in _marks(delivery)}
    joined = [delivery for delivery in whole if delivery.file or shown.isdisjoint(_marks(delivery))]
    images = _first_that_works([joined, present] if present else [], account, copying=copying)
    return images + _first_that_works([accepted], account, present=False)


def _copying(present: list[Delivery], *, damaged: int) -> str | None:
    """Say what shows that a series' files are still arriving."""
    if damaged:
        return f"{damaged} of its files are damaged or cut short; deliver them again"
    if any(delivery.busy for delivery in present):
        return "a file in its folder is still being copied, or cannot be read; the next run looks again"
    return None


def _marks(delivery: Delivery) -> Iterator[object]:
    """What a corrected file would have in common with this one: its UID, or a slice's place and moment."""
    yield delivery.own["instance"] or delivery
    for one in _slices(delivery):
        frame = one.frame
        yield tuple(round(value, 2) for value in frame.position), frame.echo_ms, one.component, *frame.time


def _slices(delivery: Delivery) -> list[Slice]:
    return slices_of(delivery, delivery.contents.header, delivery.own, delivery.contents.digest)


def _first_that_works(
    versions: list[list[Delivery]], account: Account, *, copying: str | None = None, present: bool = True
) -> list[Image]:
    trial = Account()
    for deliveries in versions:
        trial = Account()
        item = series_item(deliveries, present=present)
        try:
            _check_series(deliveries, copying, present=present)
            images = list(_images(deliveries, item, trial))
        except Refusal as refusal:
            trial.decline(item, refusal)
            images = []
        if images:
            account.verdicts |= trial.verdicts
            return images
    account.verdicts |= trial.verdicts
    return []


def _check_series(deliveries: list[Delivery], copying: str | None, *, present: bool) -> None:
    lead = deliveries[0]
    header, source = lead.contents.header, lead.source
    check_wanted(source, header["modality"], header["description"] or header["protocol"])
    if all(sequences.is_localiser(delivery.contents.header) for delivery in deliveries):
        raise Ignored("a localiser")
    _check_kind(deliveries)
    if not (source.wait and present):
        return
    if copying:
        raise Incomplete(copying)
    if not (expected := header["expected_images"]):
        return
    # Copies count once, but an anonymiser may have given different slices one UID.
    distinct = {(one.own["instance"], one.own["number"], one.contents.digest): one for one in deliveries}
    count = sum(len(one.own["frames"]) for one in distinct.values())
    if count < expected:
        raise Incomplete(
            f"it has {count} of the {expected:.0f} images that its header announces "
            f"(NumberOfSlices or ImagesInAcquisition); {IMPATIENT}"
        )


def _check_kind(deliveries: list[Delivery]) -> None:
    """Leave out what no study wants unasked, and refuse what cannot be read as a volume."""
    lead, headers = deliveries[0], [delivery.contents.header for delivery in deliveries]
    header, source = headers[0], lead.source
    modality, stated = header["modality"], lead.sequence or source.sequence
    if modality in (*PROJECTIONS, "NM") and modality not in map(modality_code, source.modality):
        unasked = (
            sequences.modality_of(stated) not in (None, modality) if stated else modality in ("DX", "CR")
        )
        if unasked:
            raise Ignored(f"its modality is {modality}; to take it, list that under the source's 'modality'")
    if modality == "PT" and all(
        one.get("corrections") and "ATTN" not in one["corrections"] for one in headers
    ):
        raise Ignored("its CorrectedImage shows no attenuation correction, so it has no SUV")
    if "MOSAIC" in header["image_type"]:
        raise Refusal(
            "its ImageType is a Siemens mosaic, which is not unpacked; convert it to NIfTI with dcm2niix"
        )
    sizes = {(one["rows"], one["columns"]) for one in headers if not one.get("lacks")}
    for one in headers:
        if one.get("lacks") and (not sizes or (one["rows"], one["columns"]) in sizes):
            is_scan = sizes or ("ORIGINAL" in one["image_type"] and modality != "NM")
            problem = f"{'some of its slices have' if sizes else 'it has'} no {one['lacks']}"
            raise (Refusal if is_scan else Ignored)(f"{problem}; export it with that, or convert it to NIfTI")


def _images(deliveries: list[Delivery], item: Item, account: Account) -> Iterator[Image]:
    source = deliveries[0].source
    slices = matching([one for delivery in deliveries for one in _slices(delivery)], source.select)
    if not slices:
        raise Ignored("none of its images has the values in the source's 'select'")
    repeats = next((rule for rule in source.prefer if rule in ("latest", "earliest")), None)
    thickness = ("SliceThickness",) if source.resample_slices else ()
    rules = Rules(source.echo_ms, (*source.may_vary, *thickness), repeats)
    instances = frozenset(delivery.own["instance"] for delivery in deliveries)
    uids = frozenset(delivery.contents.header["series"] for delivery in deliveries)
    notes = [f"joined {len(uids)} series that make one stack"] * (len(uids) > 1)
    with _unless_unknown(slices):
        found = stacks(slices)
    if not found:
        views = any("LOCALIZER" in one.header["image_type"] for one in slices)
        raise Ignored(
            f"it has no two parallel slices{' whose ImageType is not LOCALIZER' * views}, so it is not a "
            "volume; to take it, convert it to NIfTI"
        )
    for stack in found:
        try:
            with _unless_unknown(stack):
                if problem := next(filter(None, (one.header.get("problem") for one in stack)), None):
                    raise Refusal(problem)
                volumes = select_volumes(stack, rules, deliveries[0].phases(), deliveries[0].assignment.phase)
                yield from (_image(one, item, notes, instances, uids) for one in volumes)
            if not volumes:
                raise Ignored("none of its images has the values in the source's 'phases'")
        except Refusal as refusal:
            account.decline(item, refusal)


@contextmanager
def _unless_unknown(slices: list[Slice]) -> Iterator[None]:
    """Ignore, rather than refuse, a series of which no slice has a known sequence."""
    try:
        yield
    except Ignored:
        raise
    except Refusal:
        kinds = [
            kind[0] for kind in grouped(slices, lambda one: (id(one.header), one.frame.echo_ms)).values()
        ]
        triggers = len({one.frame.time[1] for one in slices})
        labels = [_label(one, triggers) for one in kinds]
        if all(label.sequence is None for label in labels):
            raise _unknown(labels[0]) from None
        raise


def _unknown(label: sequences.Label) -> Ignored:
    return Ignored(f"{UNKNOWN} ({label.evidence}); to take it, name it in the source's 'sequences'")


def _image(
    volume: Selected, item: Item, notes: list[str], instances: frozenset[str], uids: frozenset[str]
) -> Image:
    lead = volume.slices[0]
    delivery, header, label = lead.file, lead.header, _label(lead, volume.moments)
    if label.sequence is None:
        raise _unknown(label)
    if header["photometric"] and not header["photometric"].startswith("MONOCHROME"):
        raise Refusal(
            "its PhotometricInterpretation is that of a colour image; deliver the grey-scale series"
        )
    if len(volume.slices) == 1 and header["modality"] not in PROJECTIONS:
        raise Refusal(
            "its slices lie side by side by their ImagePositionPatient, not in a stack; export it again"
        )
    job = _job(volume.slices)
    assert isinstance(job.assembly, SeriesImage)
    identity = delivery.identity(label.sequence, volume.phase, _visit(delivery))
    tags = _scan_columns(header) | {"sequence_evidence": label.evidence}
    plane, notes = job.assembly.layout.grid.plane, [*notes, *volume.notes]
    return Image(
        identity, item, delivery, job, tags, plane, volume.frame, volume.phases, notes, instances, uids
    )


def _label(lead: Slice, phases: int) -> sequences.Label:
    delivery, header = lead.file, lead.header
    description = header["description"] or header["protocol"]
    if not delivery.sequence and (named := delivery.source.sequence_for(description)):
        return sequences.Label(named, f"the source's 'sequences' match the description '{description}'")
    if stated := delivery.sequence or delivery.source.sequence:
        return sequences.Label(stated, "stated by the source")
    return sequences.label(header, echo_ms=lead.frame.echo_ms, phases=phases, component=lead.component)


def _visit(delivery: Delivery) -> str | None:
    tag = delivery.source.visit_from
    if tag is None or delivery.assignment.visit:
        return None
    if visit := delivery.contents.header["date" if tag == "StudyDate" else "time_point"]:
        return str(visit)
    raise Refusal(f"it has no {tag}, which the source takes the visit from; export it with one")


def _job(slices: list[Slice]) -> Job:
    lead = slices[0].file
    size = (int(lead.contents.header["rows"] or 0), int(lead.contents.header["columns"] or 0))
    layout = lay_out([one.frame for one in slices], size, resample=lead.source.resample_slices)
    files = {delivery: index for index, delivery in enumerate(dict.fromkeys(one.file for one in slices))}
    compressed = [
        is_compressed(syntax) for syntax in {delivery.contents.header["syntax"] for delivery in files}
    ]
    picks = tuple(Pick(files[one.file], one.place, one.frame.slope, one.frame.intercept) for one in slices)
    tables = [delivery.contents.header.get("table", "") for delivery in files]
    assembly = SeriesImage(picks, layout, any(compressed), tuple(tables) if any(tables) else ())
    return Job(lead.person_id, assembly, tuple(delivery.blob for delivery in files))


def _scan_columns(header: Mapping[str, Any]) -> dict[str, Any]:
    strength = header["field_strength"] or 0
    return {
        **{name: header[name] or None for name in ("modality", "manufacturer", "model", "kernel")},
        "field_strength": (strength / 10_000 if strength > 100 else strength) or None,  # Old GE uses gauss.
        "slice_thickness_mm": header["thickness_mm"],
        "contrast": "yes" if sequences.contrast_sign(header) else "no",
        "unit": stored_unit(header) or None,
    }
