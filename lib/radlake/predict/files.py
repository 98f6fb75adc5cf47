"""Reads one patient's image files as ingestion reads a delivery.

Images are three-dimensional NIfTI, NRRD or MetaImage files. A mask is a label map, read by the study's
`regions`; `--mask REGION=FILE` takes a binary mask as that region, whatever its value. Without the brain mask
and tissue maps that the study's deliveries had, the normalization may be fitted to other voxels.

Put a sequence, phase or region before a file, or after a variable's name. Join several with `/`. A file or
value without one serves every scan that has none of its own.

A model of one sequence takes further images in the same way. It needs the registration target when the study
has `register` on, and a T1-weighted scan when a tissue normalization has no tissue maps. A mask that was
drawn on another scan, as in `--mask T1wce=seg.nii.gz`, is carried over by the registration.

DICOM, four-dimensional files, several stacks of one sequence and supplied transforms are not read here.
Deliver those to the lake, and score the lake.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from radlake.errors import Refusal
from radlake.imaging.geometry import Grid
from radlake.imaging.series import BRAIN_MASK, Series, with_gaps
from radlake.imaging.volume import Volume
from radlake.ingest.assembly import FileImage, MaskFile, Part, RegionMask, SupportMask
from radlake.ingest.listing import PLAIN, Blob, Opener, look_up
from radlake.ingest.readings import Assembled, Assembly
from radlake.ingest.regions import policy_flags
from radlake.keys import NONE
from radlake.predict.bundle import Acquisition
from radlake.predict.inputs import FILES, column_for, qualifiers
from radlake.readers.dicom_stacks import Layout
from radlake.readers.source_options import Region

_COMPANIONS = FILES[2:]


@dataclass(frozen=True)
class Files:
    """A patient's files, by the name of the input, such as `image:T1w` or `mask`."""

    paths: Mapping[str, str]
    regions: Mapping[str, Region]
    acquisition: Acquisition

    def series(self, column: str, sequence: str, phase: str, *, to_preprocess: bool) -> Series:
        """Read the image in a column, with the masks and tissue maps that are given for it."""
        with _naming(self.paths[column]):
            image = self._make(FileImage(None, self.acquisition.nifti_transform), column, None)
        regions = {
            name: self._region(mask, name, image)
            for name in self.regions
            if (mask := column_for("mask", self.paths, (sequence, phase, name)))
        }
        companions = {
            role: self._companion(given, role, image)
            for role in _COMPANIONS
            if (given := column_for(role, self.paths, (sequence, phase)))
        }
        volume = image.volume
        if to_preprocess and image.blank and not image.facts.get("finite", True):
            volume = with_gaps(volume, image.blank)
        return Series(sequence, volume, self.acquisition.modalities.get(sequence), regions, companions)

    @property
    def _mask_file(self) -> MaskFile:
        return MaskFile(self.acquisition.nifti_transform, None, False)

    def _region(self, column: str, name: str, image: Assembled) -> Volume:
        region, grid = self.regions[name], Grid.of(image.volume)
        named = name in (qualifiers("mask", column) or ())
        with _naming(self.paths[column]):
            if len(self.regions) > 1 and not (named or region.labels):
                raise Refusal(f"the model reads several regions; give each its own mask, as in {name}=FILE")
            names = region.names or (() if name == NONE else (name,))
            part = Part(
                "label map", 0, Layout(grid), region.threshold, self._mask_file, region.labels, named, names
            )
            assembly = RegionMask((part,), grid, region.lesions == "largest", image.facts.get("finite", True))
            mask = self._make(assembly, column, image.blank)
            list(policy_flags(mask.facts, region))  # Raises what the region's policies refuse.
        return mask.volume

    def _companion(self, column: str, role: str, image: Assembled) -> Volume:
        assembly = SupportMask(self._mask_file, Grid.of(image.volume), role == BRAIN_MASK)
        with _naming(self.paths[column]):
            return self._make(assembly, column, image.blank).volume

    def _make(self, assembly: Assembly, column: str, blank: Volume | None) -> Assembled:
        path = self.paths[column]
        if (file := look_up(path, path.rpartition("/")[2])) is None:
            raise Refusal("there is no such file; give a NIfTI, NRRD or MetaImage file")
        with Opener() as opener:
            return assembly.assemble((Blob("", file, PLAIN),), opener, blank)


@contextmanager
def _naming(path: str) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise Refusal(f"{path}: {refusal}") from refusal
