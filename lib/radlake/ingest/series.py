"""Turns the files of one DICOM series into candidates for scans."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from radlake.errors import Refusal
from radlake.ingest.account import Account, Ignored, Item
from radlake.ingest.candidates import Image, check_wanted
from radlake.ingest.jobs import Job
from radlake.ingest.listing import PLAIN
from radlake.ingest.offers import Offer
from radlake.ingest.recipes import SeriesImage
from radlake.readers import sequences
from radlake.readers.dicom_pixels import Pick, is_compressed
from radlake.readers.dicom_stacks import Frame, Incomplete, by_position, lay_out

ECHO_ROUNDING_MS = 0.5
UNKNOWN = "its sequence is unknown"
IMPATIENT = "deliver the rest, or set the source's 'wait: false' if it is whole"
NOT_MAGNITUDE = {"P", "PHASE", "R", "REAL", "I", "IMAGINARY", "PHASE MAP"}


class Slice(NamedTuple):
    """One frame of one file."""

    offer: Offer
    place: int
    frame: Frame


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
    for place, values in enumerate(offer.own["frames"]):
        one = Slice(offer, place, Frame(*values))
        yield tuple(round(value, 2) for value in one.frame.position), _moment(one)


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
    if "MOSAIC" in header["image_type"]:
        raise Refusal(
            "it is a Siemens mosaic, which is not unpacked; convert it to NIfTI, with dcm2niix for one"
        )
    if not (source.wait and present):
        return
    if copying:
        raise Incomplete(copying)
    count = sum(
        {offer.own["instance"] or offer.receipt: len(offer.own["frames"]) for offer in offers}.values()
    )
    if count < (expected := header["expected_images"] or 0):
        raise Incomplete(
            f"it has {count} of the {expected:.0f} images that its header announces; {IMPATIENT}"
        )


def _images(offers: list[Offer], item: Item, account: Account) -> Iterator[Image]:
    stacks = _stacks(offers)
    if not stacks:
        raise Ignored("it has no two parallel slices, so it is not a volume")
    instances = frozenset(offer.own["instance"] for offer in offers)
    for stack in stacks:
        try:
            for columns, notes in _volumes(stack):
                yield from _phases(columns, item, notes, instances)
        except Refusal as refusal:
            account.decline(item, refusal)


def _stacks(offers: list[Offer]) -> list[list[Slice]]:
    """Group slices by size and direction, leaving out lone ones such as an embedded localiser."""
    stacks: dict[tuple[int, int, bool], list[list[Slice]]] = defaultdict(list)
    for offer in offers:
        header = offer.entry.header
        alike = stacks[header["rows"], header["columns"], "LOCALIZER" in header["image_type"]]
        for place, values in enumerate(offer.own["frames"]):
            one = Slice(offer, place, Frame(*values))
            stack = next((stack for stack in alike if stack[0].frame.is_parallel_to(one.frame)), None)
            alike.append([one]) if stack is None else stack.append(one)
    return [
        sorted(stack, key=_order)
        for (_, _, localiser), alike in stacks.items()
        for stack in alike
        if not localiser and len({tuple(one.frame.position) for one in stack}) > 1
    ]


def _order(one: Slice) -> tuple[Any, ...]:
    offer = one.offer
    return (
        one.frame.time,
        offer.own["number"] or 0,
        one.place,
        offer.entry.digest,
        offer.receipt,
    )


def _split(stack: list[Slice], key: Callable[[Slice], Any]) -> dict[Any, list[Slice]]:
    groups = defaultdict(list)
    for one in stack:
        groups[key(one)].append(one)
    return dict(sorted(groups.items()))


def _columns(stack: list[Slice]) -> list[list[Slice]]:
    """The distinct images at each position: copies count once."""
    columns = []
    for indices in by_position([one.frame for one in stack]):
        column = [stack[index] for index in sorted(indices)]
        if len(column) > 1:
            column = list({(_moment(one), one.place, one.offer.entry.digest): one for one in column}.values())
        columns.append(column)
    return columns


def _moment(one: Slice) -> tuple[Any, ...]:
    return one.frame.echo_ms, _component(one), *one.frame.time


def _component(one: Slice) -> str:
    kinds = [one.frame.component, *one.offer.entry.header["image_type"].split("\\")[2:]]
    return next((kind for kind in kinds if kind in NOT_MAGNITUDE), "")


def _volumes(stack: list[Slice]) -> Iterator[tuple[list[list[Slice]], list[str]]]:
    """Separate what shares a position: echoes, phase images and second encodings. Nothing else splits."""
    columns = _columns(stack)
    if all(len(column) == 1 for column in columns):
        yield columns, []
        return
    notes = []
    if len(components := _split(stack, _component)) > 1 and "" in components:
        stack, notes = components[""], ["took the magnitude images"]
    if len(echoes := _split(stack, lambda one: round(one.frame.echo_ms, 1))) > 1:
        wanted = stack[0].offer.source.echo_ms or -1
        nearest = min(echoes, key=lambda echo: abs(echo - wanted))
        if abs(nearest - wanted) > ECHO_ROUNDING_MS:
            times = ", ".join(f"{echo:g}" for echo in echoes)
            raise Refusal(
                f"it holds {len(echoes)} echoes ({times} ms); choose one with the source's 'echo_ms'"
            )
        stack = echoes[nearest]
        notes.append(f"took the echo at {nearest:g} ms")
    encodings = _split(stack, lambda one: one.offer.entry.header["syntax"])
    copies = [_columns(copy) for copy in encodings.values()]
    for columns in copies if len({len(copy) for copy in copies}) == 1 else [_columns(stack)]:
        yield columns, notes


def _phases(
    columns: list[list[Slice]], item: Item, notes: list[str], instances: frozenset[str]
) -> Iterator[Image]:
    lead = columns[0][0]
    counts = sorted({len(column) for column in columns})
    sequence, evidence = _label(lead, counts[-1] if lead.frame.time != columns[0][-1].frame.time else 1)
    if len(counts) > 1 or len(columns) < 2:
        raise Refusal(
            f"its positions hold from {counts[0]} to {counts[-1]} different images each; deliver the rest of "
            "every phase, or remove the outdated copies"
        )
    phases = lead.offer.phases() if counts[0] > 1 else [(lead.offer.claim.phase, None)]
    for phase, frame in phases:
        if counts[0] > 1 and (frame is None or frame >= counts[0]):
            raise Refusal(
                f"it holds {counts[0]} images at each position; name the phases to take, counted from 0, "
                "with the source's 'phases', such as {ED: 0}, or remove the outdated copies"
            )
        job = _job([column[frame or 0] for column in columns])
        assert isinstance(job.recipe, SeriesImage)
        identity = lead.offer.identity(sequence, phase, _visit(lead.offer))
        tags = _scan_columns(lead.offer.entry.header) | {"sequence_evidence": evidence}
        plane = job.recipe.layout.grid.plane
        yield Image(identity, item, lead.offer, job, tags, plane, frame, len(phases), notes, instances)


def _label(lead: Slice, phases: int) -> tuple[str, str]:
    offer, header = lead.offer, lead.offer.entry.header
    description = header["description"] or header["protocol"]
    if header["photometric"] and not header["photometric"].startswith("MONOCHROME"):
        raise Refusal("it is a colour image; deliver the grey-scale series")
    if not offer.sequence and (named := offer.origin.sequence(description)):
        return named, f"the source's 'sequences' match the description '{description}'"
    if stated := offer.sequence or offer.source.sequence:
        return stated, "stated by the source"
    label = sequences.label(header, echo_ms=lead.frame.echo_ms, phases=phases)
    if label.sequence is None:
        raise Ignored(f"{UNKNOWN} ({label.evidence}); to take it, name it in the source's 'sequences'")
    return label.sequence, label.evidence


def _visit(offer: Offer) -> str | None:
    tag = offer.source.visit_from
    if tag is None or offer.claim.visit:
        return None
    if visit := offer.entry.header["date" if tag == "StudyDate" else "time_point"]:
        return str(visit)
    raise Refusal(f"it has no {tag}, which the source takes the visit from; export it with one")


def _job(slices: list[Slice]) -> Job:
    lead = slices[0].offer
    size = (int(lead.entry.header["rows"] or 0), int(lead.entry.header["columns"] or 0))
    layout = lay_out([one.frame for one in slices], size, resample=lead.source.resample_slices)
    files = {offer: index for index, offer in enumerate(dict.fromkeys(one.offer for one in slices))}
    compressed = [is_compressed(syntax) for syntax in {offer.entry.header["syntax"] for offer in files}]
    picks = tuple(Pick(files[one.offer], one.place, one.frame.slope, one.frame.intercept) for one in slices)
    recipe = SeriesImage(picks, layout, any(compressed))
    return Job(lead.entry.person_id or "", recipe, tuple(offer.blob for offer in files))


def _scan_columns(header: dict[str, Any]) -> dict[str, Any]:
    unit = header["unit"] or header["rescale_type"] or ("HU" if header["modality"] == "CT" else None)
    tesla = header["field_strength"]
    return {
        **{name: header[name] or None for name in ("modality", "manufacturer", "model", "kernel")},
        "field_strength": tesla / 10_000
        if tesla and tesla > 100
        else tesla or None,  # Old GE files use gauss.
        "slice_thickness_mm": header["thickness_mm"],
        "contrast": "yes" if sequences.contrast_sign(header) else "no",
        "unit": unit,
    }
