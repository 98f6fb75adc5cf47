"""Where a study's images come from, and which regions it wants from their masks."""

import re
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from radlake.formats import NiftiTransform
from radlake.options import Location, Names, OneOrMany, Section, Word

PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
FIELDS = ("subject", "visit", "sequence", "phase", "region", "plane", "centre")
PATTERN_ROLES = {
    "images": "image",
    "masks": "mask",
    "brain_masks": "brain_mask",
    "csf": "csf",
    "gm": "gm",
    "wm": "wm",
    "transforms": "transform",
}
"""The keys that hold path patterns, and the manifest column that stands for each."""

Preference = Literal[
    "3d",
    "outlined",
    "original",
    "thinnest",
    "most_slices",
    "latest",
    "earliest",
    "axial",
    "coronal",
    "sagittal",
]


def _keyword(name: str) -> str:
    from pydicom.datadict import keyword_dict

    if name not in keyword_dict:
        close = get_close_matches(name, keyword_dict, n=1) or ["EchoTime"]
        raise ValueError(f"'{name}' is not a DICOM keyword, such as '{close[0]}'")
    return name


def _selectable(name: str) -> str:
    from radlake.readers.dicom_slices import is_selectable

    if not is_selectable(_keyword(name)):
        raise ValueError(f"images cannot be selected by {name}, only by attributes of their technique")
    return name


Selection = dict[Annotated[str, AfterValidator(_selectable)], float | str]
"""The values that DICOM attributes must have, by keyword."""


def matches(name: str, patterns: tuple[str, ...]) -> bool:
    """Tell whether a name equals or fits any of the shell-style patterns, whatever its case."""
    folded = name.strip().casefold()
    return any(folded == pattern or fnmatchcase(folded, pattern) for pattern in map(str.casefold, patterns))


class Region(Section):
    """One region of interest. A bare list stands for its `names` (text) and `labels` (numbers).

    Attributes:
        names: Patterns for the region's name in an RTSTRUCT, a SEG, a `.seg.nrrd`, a NIfTI header's label
            table (as from TotalSegmentator), a path or a manifest. By default, the name that you gave the
            region.
        labels: Numbers in a label map, which are joined. A map that names no labels and holds one value needs
            none.
        merge: Join several matches instead of refusing them.
        threshold: The least value, above 0 and up to 1, that counts in a probability map or fractional
            segment.
        lesions: What happens to a region in disconnected pieces.
        border: What happens to a region that touches the image's border.
        min_voxels: Smaller regions are refused.
    """

    KEY_FIELDS = "names labels merge threshold lesions border min_voxels"

    names: Names
    labels: Annotated[tuple[PositiveInt, ...], OneOrMany]
    merge: bool
    threshold: Annotated[float, Field(gt=0, le=1)] | None
    lesions: Literal["all", "largest", "refuse"]
    border: Literal["flag", "refuse"]
    min_voxels: PositiveInt

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, given: Any) -> Any:
        if isinstance(given, str | int):
            given = [given]
        if not isinstance(given, list | tuple):
            return given
        return {
            "names": [entry for entry in given if isinstance(entry, str)],
            "labels": [entry for entry in given if not isinstance(entry, str)],
        }


class Source(Section):
    """A folder of DICOM, a folder of image files named by patterns, or a manifest.

    Patterns for names ignore case, and may hold `*` and `?`.

    Attributes:
        name: Identifies the source from run to run; by default its path as written. To move a source whose
            earlier files are gone, set this to the old path. Sources that share a path need distinct names.
        centre: The site that delivers it. A manifest's `centre` column or a pattern's `{centre}` can give it
            instead.
        path: The folder, on a disk or an object store. Without patterns or a manifest, it is searched for
            DICOM.
        manifest: A sheet with a row for each image and mask. Its paths start from `path`, or else from its
            own folder.
        images: The path pattern of the images, such as `{subject}/{sequence}.nii.gz`.
        masks: One or more path patterns of masks.
        brain_masks: The path pattern of binary brain masks.
        csf: The path pattern of tissue maps of cerebrospinal fluid: masks, or probabilities.
        gm: Likewise, of grey matter.
        wm: Likewise, of white matter.
        transforms: The path pattern of linear ITK transforms, each with its scan as the moving image.
        transform_to: The fixed image of those transforms.
        nifti_transform: Which geometry to believe when a file's header contradicts itself.
        constants: Columns that are the same for every scan, as in `{scanner: MR2, arm: A}`; they count as a
            manifest's.
        modality: Take only these modalities, such as `[MR, CT]`. For NIfTI files, which state none, it sets
            theirs.
        sequence: The sequence of every image in the source.
        sequences: Labels for descriptions or stated names, as in `{T1wce: ["*KM*", t1ce]}`.
        visit: The visit of every image in the source.
        visit_from: The DICOM attribute that names each scan's visit.
        visit_days: How many days the scans of one visit may lie apart.
        phase: The phase of every image in the source.
        phases: Names for the volumes of a 4D image, counted from 0: `{ED: 0, ES: 9}`. For DICOM also by
            attribute.
        masks_span_phases: Let a 3D mask serve every phase of a 4D image.
        regions: This centre's own names and label numbers, in place of the study's `regions`.
        series: Take only the images whose description or stated sequence matches one of these.
        ignore_series: Leave out the images that match one of these.
        echo_ms: The echo to take from a series with several.
        select: The values that DICOM attributes must have, as in `{ConvolutionKernel: B30f}`.
        may_vary: DICOM attributes in which the slices of a volume may differ.
        prefer: The rules that choose among several images for one scan, weightiest first. Images that still
            tie are refused, unless their voxels are the same.
        resample_slices: Interpolate missing, uneven or tilted slices linearly from their true positions. A
            tilted stack gets a wider grid.
        wait: Hold a series that looks half copied.
        settle_minutes: Hold files, and new series in local folders, that changed more recently than this.
    """

    KEY_FIELDS = (
        "name centre path manifest images masks brain_masks csf gm wm transforms transform_to "
        "nifti_transform modality sequence sequences visit visit_from phase phases "
        "masks_span_phases regions series ignore_series echo_ms prefer resample_slices wait "
        "settle_minutes"
    )

    name: str
    centre: str | None
    path: Location | None
    manifest: Location | None

    images: str | None
    masks: Names
    brain_masks: str | None
    csf: str | None
    gm: str | None
    wm: str | None
    transforms: str | None
    transform_to: Literal["target", "planning_ct"]
    nifti_transform: NiftiTransform | None

    constants: dict[str, Word]
    modality: Names
    sequence: str | None
    sequences: dict[str, Names]
    visit: str | None
    visit_from: Literal["StudyDate", "ClinicalTrialTimePointID"] | None
    visit_days: NonNegativeInt
    phase: str | None
    phases: dict[str, NonNegativeInt | Selection]
    masks_span_phases: bool
    regions: dict[str, Region] | None

    series: Names
    ignore_series: Names
    echo_ms: PositiveFloat | None
    select: Selection
    may_vary: Annotated[tuple[Annotated[str, AfterValidator(_keyword)], ...], OneOrMany]
    prefer: Annotated[tuple[Preference, ...], OneOrMany]
    resample_slices: bool
    wait: bool
    settle_minutes: NonNegativeFloat

    @property
    def location(self) -> str:
        """The manifest, or else the folder."""
        return self.manifest or self.path or ""

    @property
    def patterns(self) -> list[tuple[str, str]]:
        """Each path pattern, after the role of the files that it names."""
        given = ((role, getattr(self, key) or ()) for key, role in PATTERN_ROLES.items())
        return [
            (role, one) for role, value in given for one in ([value] if isinstance(value, str) else value)
        ]

    def sequence_for(self, name: str) -> str | None:
        """The label that `sequences` gives to a description, or to a sequence that a path or row states."""
        return next((label for label, known in self.sequences.items() if matches(name, known)), None)

    @model_validator(mode="before")
    @classmethod
    def _name(cls, given: Any) -> Any:
        """Name a source after its location as written, which survives moving the study's folder."""
        if not isinstance(given, dict):
            return given
        keys = {str(key).lower(): value for key, value in given.items()}
        return {"name": str(keys.get("manifest") or keys.get("path"))} | given

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        if not self.location:
            raise ValueError("a source needs 'path' (a folder), 'manifest' or 'features' (a table)")
        if self.manifest and self.patterns:
            raise ValueError("a manifest lists its own files; remove the path patterns or 'manifest'")
        if not (self.centre or self.manifest or self.patterns):
            raise ValueError("a source needs 'centre', the name of the site that delivers it")
        for first, second in (("visit", "visit_from"), ("phase", "phases")):
            if getattr(self, first) and getattr(self, second):
                raise ValueError(f"give '{first}' or '{second}', not both")
        return self

    @model_validator(mode="after")
    def _check_patterns(self) -> Self:
        for role, pattern in self.patterns:
            used = PLACEHOLDER.findall(pattern)
            for field in used:
                if field not in FIELDS:
                    raise ValueError(
                        f"unknown field {{{field}}} in '{pattern}'; use one of: {', '.join(FIELDS)}"
                    )
            if "subject" not in used:
                raise ValueError(f"the pattern '{pattern}' needs {{subject}}")
            if not (self.centre or "centre" in used or (role != "image" and self.images)):
                raise ValueError(
                    f"the pattern '{pattern}' needs {{centre}}, or the source needs 'centre'. If only a "
                    "sheet gives the centres, list the files in a 'manifest' with a centre column"
                )
        headerless = self.images and re.search(
            r"\.(nii|gz|hdr|nrrd|nhdr|mha|mhd)$", self.images, re.IGNORECASE
        )
        if headerless and not (self.sequence or "{sequence}" in headerless.string):
            raise ValueError(f"put {{sequence}} in '{self.images}', or state the source's 'sequence'")
        return self
