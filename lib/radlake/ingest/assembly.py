"""How each kind of job turns files into a volume."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from radlake.errors import Refusal
from radlake.formats import NiftiTransform
from radlake.formats.volumes import ImageFile, read_image_file
from radlake.imaging.geometry import Grid, align_mask, bounding_box, same_lattice
from radlake.imaging.volume import Volume
from radlake.ingest.listing import Blob, Opener
from radlake.ingest.readings import Assembled
from radlake.readers import dicom, label_maps
from radlake.readers.dicom_pixels import Pick, assemble, decode_files
from radlake.readers.dicom_stacks import Layout
from radlake.readers.rtstruct import Drawn, draw_rtstruct
from radlake.readers.seg import read_segment


def _image(volume: Volume, notes: list[str], padding: np.ndarray | None = None) -> Assembled:
    """Set aside the voxels that hold no measurement, which would spread through every filter."""
    if volume.array.dtype.kind == "f" and not (finite := np.isfinite(volume.array)).all():
        if not finite.any():
            raise Refusal("none of its voxels is a finite number; export it again")
        count = finite.size - np.count_nonzero(finite)
        notes = [*notes, f"set {count:,} voxels that are not finite to 0; a region that holds one is refused"]
        filled = volume.with_array(np.where(finite, volume.array, 0))
        return Assembled(filled, notes, {"finite": False}, volume.with_array((~finite).view(np.uint8)))
    if padding is None:
        return Assembled(volume, notes)
    notes = [*notes, f"set {np.count_nonzero(padding):,} padding voxels to the lowest measured value"]
    return Assembled(volume, notes, blank=volume.with_array(padding.view(np.uint8)))


@dataclass(frozen=True)
class FileImage:
    """An image from a NIfTI, NRRD or MetaImage file."""

    frame: int | None
    transform: NiftiTransform | None

    def assemble(self, blobs: tuple[Blob, ...], opener: Opener, blank: Volume | None) -> Assembled:
        """Read the frame."""
        with opener.path(blobs[0]) as path:
            contents = read_image_file(path, transform=self.transform)
        return _image(contents.volume(self.frame), contents.notes)


@dataclass(frozen=True)
class SeriesImage:
    """An image from the slices of a DICOM series; `tables` are the hashes of its lookup tables, if any."""

    picks: tuple[Pick, ...]
    layout: Layout
    compressed: bool
    tables: tuple[str, ...] = ()

    def assemble(self, blobs: tuple[Blob, ...], opener: Opener, blank: Volume | None) -> Assembled:
        """Decode and stack the slices."""
        files = [opener.read(blob) for blob in blobs]
        decoded = decode_files(files, compressed=self.compressed, tables=bool(self.tables))
        del files
        volume, padding = assemble(decoded, self.picks, self.layout)
        notes = ["resampled its slices from their true positions"] if self.layout.offsets else []
        return _image(volume, notes, padding)


class MaskFile(NamedTuple):
    """How to read a mask file.

    Attributes:
        frame: Its image's frame, when that image is four-dimensional.
        ambiguous: Several phases come from that image, so a three-dimensional mask must name one.
    """

    transform: NiftiTransform | None
    frame: int | None
    ambiguous: bool

    def contents(self, blob: Blob, opener: Opener) -> ImageFile:
        """Read the whole file."""
        with opener.path(blob) as path:
            return read_image_file(path, transform=self.transform, labels=True)

    def volume(self, contents: ImageFile) -> Volume:
        """Take the frame that belongs to the image."""
        if len(contents.frames) == 1 and self.ambiguous:
            raise Refusal(UNNAMED_PHASE)
        return contents.volume(self.frame if len(contents.frames) > 1 else None)


UNNAMED_PHASE = (
    "it is three-dimensional, and its image has several phases; name its phase in the manifest or with "
    "{phase}, or set the source's 'masks_span_phases: true'"
)


@dataclass(frozen=True)
class Part:
    """One piece of a region.

    Attributes:
        format: `RTSTRUCT`, `SEG`, `Slicer segmentation` or `label map`.
        number: Which of the file's named regions.
        drawn_on: The image that it was drawn on.
        labels: For a label map, the labels to join.
        named: The label map is named after the region.
        names: Patterns for the region's name, in a label map that names its labels.
    """

    format: str
    number: int
    drawn_on: Layout
    threshold: float | None
    file: MaskFile | None = None
    labels: tuple[int, ...] = ()
    named: bool = False
    names: tuple[str, ...] = ()

    def draw(self, blob: Blob, opener: Opener) -> Drawn:
        """Read it as a mask on its own grid."""
        notes: list[str] = []
        if self.file is None:
            with dicom.opened(opener.read(blob)) as dataset:
                if self.format == "RTSTRUCT":
                    return draw_rtstruct(dataset, self.number, self.drawn_on)
                mask = read_segment(dataset, self.number, self.drawn_on, threshold=self.threshold)
        elif self.format == "label map":
            contents = self.file.contents(blob, opener)
            values, notes = self.file.volume(contents), contents.notes
            wanted = label_maps.named_labels(contents.segments, self.names, self.labels, named=self.named)
            mask, more = label_maps.select(
                values, wanted=wanted, threshold=self.threshold, named=self.named and wanted == self.labels
            )
            notes += more
        else:
            contents = self.file.contents(blob, opener)
            segment = contents.segments[self.number]
            layer = contents.volume(segment.layer)
            mask = layer.with_array((layer.array == segment.label).view(np.uint8))
        return Drawn(mask, np.count_nonzero(mask.array) * mask.voxel_ml, notes)


def _measured(mask: Volume, blank: Volume | None, *, refuse: bool) -> tuple[Volume, list[str]]:
    """Take an image's unmeasured voxels out of a mask on its grid."""
    count = np.count_nonzero(mask.array[blank.array != 0]) if blank else 0
    if not (blank and count):
        return mask, []
    if refuse:
        raise Refusal(f"{count:,} of its voxels are not finite in the image; correct the image or the mask")
    kept = np.where(blank.array, 0, mask.array).astype(mask.array.dtype)
    return mask.with_array(kept), [f"left out {count:,} voxels that hold no measurement"]


def _placed(mask: Volume, grid: Grid, *, clip: bool = False) -> Volume:
    """Align a mask, unless it was saved from a bare array and so has the default geometry for its own."""
    placed, own = align_mask(mask, grid, clip=clip), Grid.of(mask)
    default = (own.shape, own.spacing_mm, own.origin_mm) == (grid.shape, (1, 1, 1), (0, 0, 0))
    if default and not same_lattice(own, grid):
        raise Refusal(
            "it has its image's array size but 1 mm voxels at the origin, so it seems to have lost its "
            "header; save it with the image's spacing, origin and direction"
        )
    return placed


@dataclass(frozen=True)
class RegionMask:
    """A region on an image's grid.

    Attributes:
        largest: Keep only the largest lesion.
        finite: False when the image's unmeasured voxels were not finite, rather than padding.
    """

    parts: tuple[Part, ...]
    grid: Grid
    largest: bool
    finite: bool

    def assemble(self, blobs: tuple[Blob, ...], opener: Opener, blank: Volume | None) -> Assembled:
        """Draw each part, place it on the grid and join them."""
        drawn = [part.draw(blob, opener) for part, blob in zip(self.parts, blobs, strict=True)]
        if not any(one.mask.array.any() for one in drawn):
            raise Refusal("it is empty (0 voxels); deliver a corrected mask")
        notes = [note for one in drawn for note in one.notes]
        mask = self.grid.filled(np.maximum.reduce([_placed(one.mask, self.grid).array for one in drawn]))
        delivered = sum(one.volume_ml for one in drawn)
        if not all(same_lattice(Grid.of(one.mask), self.grid) for one in drawn):
            placed = np.count_nonzero(mask.array) * mask.voxel_ml
            notes.append(
                f"placed on the image's grid by nearest neighbour: {delivered:.3f} ml became {placed:.3f} ml"
            )
        mask, more = _measured(mask, blank, refuse=not self.finite)
        if not mask.array.any():
            raise Refusal("it has 0 voxels on the image's grid; deliver a corrected mask")
        lesions = _count_lesions(mask.array[bounding_box(mask.array)], keep_largest=self.largest)
        spans = zip(bounding_box(mask.array), self.grid.shape, strict=True)
        facts = {
            "voxel_count": (count := int(np.count_nonzero(mask.array))),
            "volume_ml": count * mask.voxel_ml,
            "source_volume_ml": float(delivered),
            "lesions": lesions,
            "touches_border": any(
                size > 1 and (span.start == 0 or span.stop == size) for span, size in spans
            ),
        }
        return Assembled(mask, notes + more, facts)


def _count_lesions(crop: np.ndarray, *, keep_largest: bool) -> int:
    """Count the pieces of a mask, and if asked clear all but the largest in place."""
    from scipy import ndimage

    pieces, count = ndimage.label(crop, np.ones((3, 3, 3)))
    if keep_largest and count > 1:
        crop[...] = pieces == np.bincount(pieces[pieces > 0]).argmax()
    return int(count)


@dataclass(frozen=True)
class SupportMask:
    """A brain mask (`binary`) or tissue map on an image's grid; it may reach beyond the image."""

    file: MaskFile
    grid: Grid
    binary: bool

    def assemble(self, blobs: tuple[Blob, ...], opener: Opener, blank: Volume | None) -> Assembled:
        """Read it and place it on the grid."""
        contents = self.file.contents(blobs[0], opener)
        values, notes = self.file.volume(contents), contents.notes
        placed = _placed(label_maps.support(values, binary=self.binary), self.grid, clip=True)
        if not same_lattice(Grid.of(values), self.grid):
            notes.append("placed on the image's grid by nearest neighbour")
        mask, more = _measured(placed, blank, refuse=False)
        return Assembled(mask, notes + more)
