"""Labels a series as T1w, T1wce, T2w, FLAIR, cine or CT, and says why."""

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
ENHANCED = re.compile(
    r"\+ ?c(?![a-z])|(?<![a-z])c ?\+|t1w? ?ce?(?![a-z])|(?:(?<![a-z])|(?<=t1w))"
    r"(?:post(?! ?(?:op|surg|rt|t[rx]|fossa))(?: ?(?:gad|gd|con)[a-z]*)?|"
    r"gd|gad|gado[a-z]*|ce|km|contrast|enhanced)(?![a-z])"
)
UNENHANCED = _words(
    r"pre(?: ?(?:gad|gd|con)[a-z]*)?|nativ?e?|"
    r"(?:non?|without|wo|w/o|ohne|sans) ?(?:contrast|gd|gado?|km|ce|enhanced)"
)
MR_NAMES = _words(r"mri?")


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
    for modality, words in (("CT", r"(ce|nc|cb|p|4d)?ct"), ("PT", r"pe?t")):
        if _words(words).search(name):
            return modality
    return "MR" if any(words.search(name) for words in (T1, T2, FLAIR, CINE, OTHER, MR_NAMES)) else None


def label(header: Mapping[str, Any], *, echo_ms: float, phases: int = 1) -> Label:
    """Label a series from its listed tags.

    Timings decide when they are clear, and the description decides otherwise. When both are clear and
    disagree, or either names another kind of sequence, the series stays unknown.

    Args:
        header: The series' tags, as `HeaderReader` gives them.
        echo_ms: Its echo time, or 0 when it has none.
        phases: How many triggered images each position has.
    """
    if header["modality"] != "MR":
        return Label(header["modality"] or None, f"modality {header['modality'] or 'not stated'}")
    description = header["description"] or header["protocol"]
    words = _plain(description)
    times = {"TE": echo_ms, "TR": header["repetition_ms"], "TI": header["inversion_ms"]}
    facts = [f"{name} {value:g} ms" for name, value in times.items() if value]
    evidence = ", ".join([*facts, f"description '{description}'"])
    if OTHER.search(words) or re.search(
        r"DIFFUSION|PERFUSION|\bADC\b|\bSUB|\bMIP|PROJECTION|MAP\b", header["image_type"]
    ):
        return Label(None, f"{evidence}, which is another kind of sequence")
    timed, named = _from_timings(header, echo_ms, phases), _from_words(words)
    # "T1 FLAIR" is T1-weighted, and a FLAIR is often described as plain T2.
    if timed and named and timed != named and (timed, named) not in (("FLAIR", "T2w"), ("T1w", "FLAIR")):
        if named != "cine":
            return Label(None, f"{evidence}; the timings suggest {timed} but the description {named}")
        timed = None
    if not timed and named == "T2w" and _is_not_plain_t2(header):
        return Label(None, f"{evidence}, which is T2*-weighted or has an inversion pulse")
    sequence = timed or named
    if sequence == "T1w" and (sign := contrast_sign(header)):
        return Label("T1wce", f"{evidence}, {sign}")
    return Label(sequence, evidence)


def contrast_sign(header: Mapping[str, Any]) -> str | None:
    """Say what shows a contrast agent. A description such as "pre" outweighs the tags, which a scanner
    may copy to every series of the examination.
    """
    words = _plain(header["description"] or header["protocol"])
    if UNENHANCED.search(words):
        return None
    if header["contrast"]:
        return "a contrast agent in the header"
    return "contrast in the description" if ENHANCED.search(words) else None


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
    if "GR" in kinds:
        spoiled = "SP" in header["sequence_variant"].split("\\")
        return (
            "T1w"
            if spoiled and echo < 8 and repetition < 400 and 8 <= (header["flip_degrees"] or 0) <= 30
            else None
        )
    if inversion < 100 and echo >= 60 and repetition >= 1000:
        return "T2w"
    return "T1w" if inversion < 100 and echo <= 30 and 250 <= repetition <= 900 else None
