"""Labels a series as T1w, T1wce, T2w, FLAIR, cine or CT, and says why.

A DICOM series takes its label from the first of these that applies. `scans.sequence_evidence` records why.

1. The manifest or the path.
2. The source's `sequences`, matched against the series description.
3. The source's `sequence`.
4. The modality, for anything but MR: `CT`, `PT` and so on.
5. The timings in milliseconds, or else the description.

The last step gives these labels:

- `cine`: at least 10 cardiac images, TE < 10, TR < 100. Words in the description: cine.
- `FLAIR`: TI ≥ 1400, TE ≥ 70, TR ≥ 4000. Words in the description: FLAIR, dark fluid.
- `T2w`: spin echo without inversion, TE ≥ 60, TR ≥ 1000. Words in the description: T2.
- `T1w`: spin echo with TE ≤ 30 and TR 250 to 900; TI 300 to 1400 with TE < 30; spoiled gradient echo with TE
  < 8. Words in the description: T1, MPRAGE, BRAVO, SPGR.
- `T1wce`: as `T1w`, with a contrast agent in the header. Words in the description: +C, post, Gd, KM; "pre"
  and "native" outweigh the header, "pre-op" does not.

Enhanced MR's own pulse sequence, weighting and contrast attributes count too. A series stays unknown when the
evidence disagrees or leaves contrast open, and when it is diffusion, perfusion, STIR, T2*, a phase or fat
image, a map or the like. It is then ignored with its evidence; name it under `sequences` to take it.

Manufacturer, model, scanner, field strength, kernel, slice thickness and contrast become columns of `scans`,
and can be batch variables.
"""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z])(?:{pattern})(?![a-z])")


LOCALISER = _words(r"locali[sz]er|loc|\w*scout|(smart)?survey|topogram|surview|scanogram|calibration")
OTHER = _words(
    r"[de]?dwi|dti|dki|diff(usion)?|[de]?adc|fa|tracew?|swi|swan|perf(usion)?|dsc|dce|p?c?asl|bold|fmri|tof|mra|mrv|"
    r"stir|pdw?|dir|psir|lge|mip|sub(traction)?|(t[12]|field|b[01]) ?map(ping)?|map|"
    r"s?h?molli|t2 ?(star|\*)|t2w? ?ffe"
)
FLAIR = re.compile(r"flair|da(rk)? ?fl(uid)?(?![a-z])")
CINE = re.compile(r"(?<![a-z])cine")
T1 = re.compile(r"(?<![a-z])(?:[esv]|ax|sag|cor|tra)?t1(?!\d)|mp ?rage|(?<![a-z])(?:bravo|f?spgr)")
T2 = re.compile(r"(?<![a-z])(?:[esv]|ax|sag|cor|tra)?t2(?!\d)")
_AGENT = r"(?:contrast[ea]?|gd|gad|gado[a-z]*|km|ce|mdc|enhanced)"
ENHANCED = re.compile(
    rf"\+ ?c(?![a-z])|(?<![a-z])c ?\+|t1w? ?ce?(?![a-z])|(?<![a-z])w/ ?c(?![a-z])|"
    rf"(?:(?<![a-z])|(?<=t1w))(?:post ?(?:gad|gd|con)[a-z]*|{_AGENT})(?![a-z])"
)
UNENHANCED = _words(
    rf"pre ?(?:(?:gad|gd|con)[a-z]*|{_AGENT})|nativ?[eo]?|unenhanced|"
    rf"(?:non?|without|wo|w/o|ohne|sans|sin|senza) ?{_AGENT}"
)
BEFORE_OR_AFTER = re.compile(r"(?:(?<![a-z])|(?<=t1w))(pre|post)(?![a-z])(?= ?([a-z]*))")
NOT_CONTRAST = re.compile(
    r"op|oper.*|surg.*|rt|t[rx]|treat.*|ther.*|chemo.*|radi.*|biops.*|resect.*|abla.*|srs|fossa|sat|scan|proc.*"
)
"""What else "pre" and "post" may be said of."""
TECHNIQUE = re.compile(
    r"|[esv]?t|ax.*|sag.*|cor.*|tra|trans.*|obl.*|fs|fat.*|[tf]?se|[ft]fe|gre|mpr.*|f?spgr|bravo|vibe|lava|"
    r"thrive|space|cube|flair|dixon|dyn.*|iso|bh|nd|p|mm|thin|brain|head|w|water|repeat|rpt|and|pre|post"
)
"""Words after which a bare "pre" or "post" speaks of contrast."""
WEIGHTINGS = {"T1": "T1w", "T2": "T2w", "FLUID_ATTENUATED": "FLAIR"}
"""Enhanced MR's AcquisitionContrast. Any other stated value is another kind of sequence."""
LEAST_B_VALUE = 10
UNSTATED = ("", "UNKNOWN", "MIXED", "NONE")
OTHER_TYPES = re.compile(
    r"DIFFUSION|PERFUSION|\bADC\b|\bSUB|\bMIP|PROJECTION|MAP\b|T2_STAR|\b(FAT|F|FAT_FRAC\w*)\b"
)
MR_NAMES = _words(r"mri?")
MODALITY_NAMES = {
    "CT": r"(ce|nc|cb|p|4d)?ct",
    "PT": r"pe?t|suv(bw)?|fdg",
    "NM": r"nm|spect",
    "MG": r"mg|mammo(gra[mp]\w*)?",
}


class Label(NamedTuple):
    """A sequence, or None when it is unknown, and the evidence."""

    sequence: str | None
    evidence: str


def _plain(description: str) -> str:
    return re.sub(r"[_\-.^\s]+", " ", description.casefold())


def is_localiser(header: Mapping[str, Any]) -> bool:
    """Recognise a planning view from its image type or description."""
    return "LOCALIZER" in header["image_type"] or bool(LOCALISER.search(_plain(header["description"])))


def modality_of(sequence: str) -> str | None:
    """The modality that a sequence's name implies, for files without DICOM headers."""
    name = _plain(sequence)
    for modality, words in MODALITY_NAMES.items():
        if _words(words).search(name):
            return modality
    return "MR" if any(words.search(name) for words in (T1, T2, FLAIR, CINE, OTHER, MR_NAMES)) else None


def label(header: Mapping[str, Any], *, echo_ms: float, phases: int = 1, component: str = "") -> Label:
    """Label a series from its listed tags.

    Timings decide when they are clear, and the description decides otherwise. When both are clear and
    disagree, or either names another kind of sequence, the series stays unknown.

    Args:
        header: The series' tags, as `HeaderReader` gives them.
        echo_ms: Its echo time, or 0 when it has none.
        phases: How many triggered images each position has.
        component: Which part of the complex signal it shows; empty for the magnitude.
    """
    if header["modality"] != "MR":
        return Label(header["modality"] or None, f"modality {header['modality'] or 'not stated'}")
    description = header["description"] or header["protocol"]
    words = _plain(description)
    times = {"TE": echo_ms, "TR": header["repetition_ms"], "TI": header["inversion_ms"]}
    facts = [f"{name} {value:g} ms" for name, value in times.items() if value]
    evidence = ", ".join([*facts, f"description '{description}'"])
    if (other := _other_kind(header, words, component)) is not None:
        return Label(None, f"{evidence}{other}, which is another kind of sequence")
    timed, named = _from_timings(header, echo_ms, phases), _from_words(words)
    if (stated := WEIGHTINGS.get(header.get("weighting", ""))) and "cine" not in (timed, named):
        evidence += f", AcquisitionContrast {header['weighting']}"
        if (found := timed or named) and found != stated and "FLAIR" not in (found, stated):
            return Label(None, f"{evidence}; that contradicts {found}")
        named = named or stated
    # "T1 FLAIR" is T1-weighted, and a FLAIR is often described as plain T2.
    if timed and named and timed != named and (timed, named) not in (("FLAIR", "T2w"), ("T1w", "FLAIR")):
        if named != "cine":
            return Label(None, f"{evidence}; the timings suggest {timed} but the description {named}")
        timed = None
    if not timed and named == "T2w" and _is_not_plain_t2(header):
        return Label(None, f"{evidence}, which is T2*-weighted or has an inversion pulse")
    sequence = timed or named
    if sequence != "T1w":
        return Label(sequence, evidence)
    if len(_with_contrast(header)) > 1:
        return Label(None, f"{evidence}, which leaves open whether there was contrast")
    return (
        Label("T1wce", f"{evidence}, {sign}") if (sign := contrast_sign(header)) else Label("T1w", evidence)
    )


def _other_kind(header: Mapping[str, Any], words: str, component: str) -> str | None:
    """Name the attribute that shows a sequence without a label; a blank if the description does."""
    weighting, types = header.get("weighting", ""), f"{header['image_type']} {header.get('frame_type', '')}"
    if component:
        return f", the {component} part of the signal by its ImageType or ComplexImageComponent"
    if weighting not in (*WEIGHTINGS, *UNSTATED):
        return f", AcquisitionContrast {weighting}"
    if found := OTHER_TYPES.search(types):
        return f", ImageType {found[0]}"
    if (header.get("b_value") or 0) >= LEAST_B_VALUE:
        return f", DiffusionBValue {header['b_value']:g}"
    return "" if OTHER.search(words) else None


def contrast_sign(header: Mapping[str, Any]) -> str | None:
    """Say what shows a contrast agent, if anything does."""
    if _with_contrast(header) != {True}:
        return None
    return "a contrast agent in the header" if header["contrast"] else "contrast in the description"


def _with_contrast(header: Mapping[str, Any]) -> set[bool]:
    """Whether there was contrast; both answers if the description allows both.

    The description outweighs the tags, which a scanner may copy to every series of the examination.
    Words that name the agent outweigh a bare "pre" or "post".
    """
    words = _plain(header["description"] or header["protocol"])
    rest, denials = UNENHANCED.subn("", words)
    said = {False} if denials else set()
    said |= {True} if ENHANCED.search(rest) else set()
    bare = [(word == "post", after) for word, after in BEFORE_OR_AFTER.findall(words)]
    bare = [(post, after) for post, after in bare if not NOT_CONTRAST.fullmatch(after)]
    said = said or {post for post, after in bare if TECHNIQUE.fullmatch(after)}
    return said or {bool(header["contrast"]), *(post for post, _ in bare)}


def _is_not_plain_t2(header: Mapping[str, Any]) -> bool:
    kinds = header["scanning_sequence"].split("\\")
    return "EP" in kinds or ("GR" in kinds and "SE" not in kinds) or (header["inversion_ms"] or 0) >= 100


def _from_words(words: str) -> str | None:
    t1, t2 = T1.search(words), T2.search(words)
    if CINE.search(words):
        return "cine"
    if t1 and t2:
        return None
    if t1:
        return "T1w"
    return "FLAIR" if FLAIR.search(words) else "T2w" if t2 else None


def _from_timings(header: Mapping[str, Any], echo: float, phases: int) -> str | None:
    repetition, inversion = header["repetition_ms"] or 0, header["inversion_ms"] or 0
    kinds = header["scanning_sequence"].split("\\")
    if not (echo and repetition) or "EP" in kinds:
        return None
    if max(phases, header["cardiac_images"] or 0) >= 10 and echo < 10 and repetition < 100:
        return "cine"
    if inversion >= 1400 and echo >= 70 and repetition >= 4000:
        return "FLAIR"
    if inversion >= 300:
        return "T1w" if inversion < 1400 and echo < 30 and repetition < 3500 else None
    if "GR" in kinds or ("SE" not in kinds and 0 < (header["flip_degrees"] or 0) < 60):
        spoiled = "SP" in header["sequence_variant"].split("\\")
        return (
            "T1w"
            if spoiled and echo < 8 and repetition < 400 and 8 <= (header["flip_degrees"] or 0) <= 30
            else None
        )
    if inversion < 100 and echo >= 60 and repetition >= 1000:
        return "T2w"
    return "T1w" if inversion < 100 and echo <= 30 and 250 <= repetition <= 900 else None
