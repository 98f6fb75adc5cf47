"""Turns the files of one DICOM series into candidates for scans."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from radlake.errors import Refusal
from radlake.ingest.account import Account, Ignored, Item
from radlake.ingest.candidates import Image, check_wanted, modality_code
from radlake.ingest.jobs import Job
from radlake.ingest.listing import PLAIN
from radlake.ingest.offers import Offer
from radlake.ingest.recipes import SeriesImage
from radlake.readers import sequences
from radlake.readers.dicom_acquisitions import Rules
from radlake.readers.dicom_pixels import Pick, is_compressed
from radlake.readers.dicom_selection import Selected, matching, select_volumes, stacks
from radlake.readers.dicom_series import Regrouper
from radlake.readers.dicom_slices import Slice, grouped, slices_of
from radlake.readers.dicom_stacks import Incomplete, lay_out
from radlake.readers.dicom_values import PROJECTIONS, stored_unit

UNKNOWN = "its sequence is unknown"
IMPATIENT = "deliver the rest, or set the source's 'wait: false' if it is whole"


def regrouped(series: list[list[Offer]]) -> list[list[Offer]]:
    """Mend one person's series where their UIDs split a stack or join several, within what paths state."""
    regrouper = Regrouper[Offer](lambda offer: offer.entry.header, lambda offer: offer.own.get("frames", []))
    alike: dict[object, list[list[Offer]]] = {}
    for offers in series:
        claim = offers[0].claim
        stated = (offers[0].origin.key, claim.visit, claim.sequence, claim.phase, claim.frame)
        alike.setdefault(stated, []).append(offers)
    return [offers for group in alike.values() for offers in regrouper.regroup(group)]


def series_item(offers: list[Offer], *, present: bool = True) -> Item:
    """Name a series by its subject, number and description, and by its folder while it is there."""
    lead = offers[0]
    header, person = lead.entry.header, lead.entry.person_id
    number = "" if header["number"] is None else f" {header['number']:.0f}"
    description = f" '{header['description']}'" if header["description"] else ""
    name = f"{lead.claim.subject} {header['modality']} series{number}{description} [{header['series'][:6]}]"
    if present and (folder := min(_folders(offers), default="")):
        name += f" in {lead.origin.paths.shown(folder, person)}"
    receipts = frozenset((lead.origin.key, offer.receipt) for offer in offers)
    return Item(lead.claim.centre, name, person, receipts, present, header["series"])


def _folders(offers: list[Offer]) -> set[str]:
    files = ((offer.file.name, offer.entry.member) for offer in offers if offer.file)
    return {name.rpartition("/")[0] if member == PLAIN else name for name, member in files}


def series_images(offers: list[Offer], kept: set[tuple[str, str]], account: Account) -> list[Image]:
    """Make candidates of one series.

    Files that have left the source still count, unless a file that is there shows the same slice. When
    some have left, the series as it was accepted stays a candidate too, until a correction replaces it.
    """
    whole = [offer for offer in offers if offer.entry.kind == "image"]
    present = [offer for offer in whole if offer.file]
    accepted = [offer for offer in whole if (offer.origin.key, offer.receipt) in kept]
    # What is still on its way holds back new slices, but takes no accepted series out of the study.
    copying = None if accepted == whole else _copying(present, damaged=len(offers) - len(whole))
    if len(present) == len(whole):
        return _first_that_works([whole] if whole else [], account, copying=copying)
    shown = {mark for offer in present for mark in _marks(offer)}
    joined = [offer for offer in whole if offer.file or shown.isdisjoint(_marks(offer))]
    images = _first_that_works([joined, present] if present else [], account, copying=copying)
    return images + _first_that_works([accepted], account, present=False)


def _copying(present: list[Offer], *, damaged: int) -> str | None:
    """Say what shows that a series' files are still arriving."""
    if damaged:
        return f"{damaged} of its files are damaged or cut short; deliver them again"
    if present and _folders(present) & present[0].origin.busy:
        return "a file in its folder is still being copied, or cannot be read; the next run looks again"
    return None


def _marks(offer: Offer) -> Iterator[object]:
    """What a corrected file would have in common with this one: its UID, or a slice's place and moment."""
    yield offer.own["instance"] or offer
    for one in _slices(offer):
        frame = one.frame
        yield tuple(round(value, 2) for value in frame.position), frame.echo_ms, one.component, *frame.time


def _slices(offer: Offer) -> list[Slice]:
    return slices_of(offer, offer.entry.header, offer.own, offer.entry.digest)


def _first_that_works(
    versions: list[list[Offer]], account: Account, *, copying: str | None = None, present: bool = True
) -> list[Image]:
    trial = Account()
    for offers in versions:
        trial = Account()
        item = series_item(offers, present=present)
        try:
            _check_series(offers, copying, present=present)
            images = list(_images(offers, item, trial))
        except Refusal as refusal:
            trial.decline(item, refusal)
            images = []
        if images:
            account.verdicts |= trial.verdicts
            return images
    account.verdicts |= trial.verdicts
    return []


def _check_series(offers: list[Offer], copying: str | None, *, present: bool) -> None:
    lead = offers[0]
    header, source = lead.entry.header, lead.source
    check_wanted(source, header["modality"], header["description"] or header["protocol"])
    if all(sequences.is_localiser(offer.entry.header) for offer in offers):
        raise Ignored("a localiser")
    _check_kind(offers)
    if not (source.wait and present):
        return
    if copying:
        raise Incomplete(copying)
    count = sum(
        {offer.own["instance"] or offer.receipt: len(offer.own["frames"]) for offer in offers}.values()
    )
    if count < (expected := header["expected_images"] or 0):
        raise Incomplete(
            f"it has {count} of the {expected:.0f} images that its header announces "
            f"(NumberOfSlices or ImagesInAcquisition); {IMPATIENT}"
        )


def _check_kind(offers: list[Offer]) -> None:
    """Leave out what no study wants unasked, and refuse what cannot be read as a volume."""
    lead, headers = offers[0], [offer.entry.header for offer in offers]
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


def _images(offers: list[Offer], item: Item, account: Account) -> Iterator[Image]:
    source = offers[0].source
    slices = matching([one for offer in offers for one in _slices(offer)], source.select)
    if not slices:
        raise Ignored("none of its images has the values in the source's 'select'")
    repeats = next((rule for rule in source.prefer if rule in ("latest", "earliest")), None)
    rules = Rules(source.echo_ms, source.may_vary, repeats)
    instances = frozenset(offer.own["instance"] for offer in offers)
    uids = frozenset(offer.entry.header["series"] for offer in offers)
    notes = [f"joined {len(uids)} series that make one stack"] * (len(uids) > 1)
    with _unless_unknown(slices):
        found = stacks(slices)
    if not found:
        raise Ignored("it has no two parallel slices, so it is not a volume; to take it, convert it to NIfTI")
    for stack in found:
        try:
            with _unless_unknown(stack):
                volumes = select_volumes(stack, rules, offers[0].phases(), offers[0].claim.phase)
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
    offer, header, label = lead.file, lead.header, _label(lead, volume.moments)
    if label.sequence is None:
        raise _unknown(label)
    if header["photometric"] and not header["photometric"].startswith("MONOCHROME"):
        raise Refusal(
            "its PhotometricInterpretation is that of a colour image; deliver the grey-scale series"
        )
    if problem := next(filter(None, (one.header.get("problem") for one in volume.slices)), None):
        raise Refusal(problem)
    if len(volume.slices) == 1 and header["modality"] not in PROJECTIONS:
        raise Refusal(
            "its slices lie side by side by their ImagePositionPatient, not in a stack; export it again"
        )
    job = _job(volume.slices)
    assert isinstance(job.recipe, SeriesImage)
    identity = offer.identity(label.sequence, volume.phase, _visit(offer))
    tags = _scan_columns(header) | {"sequence_evidence": label.evidence}
    plane, notes = job.recipe.layout.grid.plane, [*notes, *volume.notes]
    return Image(identity, item, offer, job, tags, plane, volume.frame, volume.phases, notes, instances, uids)


def _label(lead: Slice, phases: int) -> sequences.Label:
    offer, header = lead.file, lead.header
    description = header["description"] or header["protocol"]
    if not offer.sequence and (named := offer.origin.sequence(description)):
        return sequences.Label(named, f"the source's 'sequences' match the description '{description}'")
    if stated := offer.sequence or offer.source.sequence:
        return sequences.Label(stated, "stated by the source")
    return sequences.label(header, echo_ms=lead.frame.echo_ms, phases=phases, component=lead.component)


def _visit(offer: Offer) -> str | None:
    tag = offer.source.visit_from
    if tag is None or offer.claim.visit:
        return None
    if visit := offer.entry.header["date" if tag == "StudyDate" else "time_point"]:
        return str(visit)
    raise Refusal(f"it has no {tag}, which the source takes the visit from; export it with one")


def _job(slices: list[Slice]) -> Job:
    lead = slices[0].file
    size = (int(lead.entry.header["rows"] or 0), int(lead.entry.header["columns"] or 0))
    layout = lay_out([one.frame for one in slices], size, resample=lead.source.resample_slices)
    files = {offer: index for index, offer in enumerate(dict.fromkeys(one.file for one in slices))}
    compressed = [is_compressed(syntax) for syntax in {offer.entry.header["syntax"] for offer in files}]
    picks = tuple(Pick(files[one.file], one.place, one.frame.slope, one.frame.intercept) for one in slices)
    tables = [offer.entry.header.get("table", "") for offer in files]
    recipe = SeriesImage(picks, layout, any(compressed), tuple(tables) if any(tables) else ())
    return Job(lead.entry.person_id or "", recipe, tuple(offer.blob for offer in files))


def _scan_columns(header: Mapping[str, Any]) -> dict[str, Any]:
    tesla = header["field_strength"]
    return {
        **{name: header[name] or None for name in ("modality", "manufacturer", "model", "kernel")},
        "field_strength": tesla / 10_000
        if tesla and tesla > 100
        else tesla or None,  # Old GE files use gauss.
        "slice_thickness_mm": header["thickness_mm"],
        "contrast": "yes" if sequences.contrast_sign(header) else "no",
        "unit": stored_unit(header) or None,
    }
