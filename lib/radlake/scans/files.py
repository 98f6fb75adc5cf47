"""Opens an image and its mask in any of the forms that `radlake features` takes."""

from contextlib import AbstractContextManager
from pathlib import Path

from radlake.errors import Refusal
from radlake.features.single import Case, open_case
from radlake.formats.volumes import SUFFIXES


def open_files(
    image: Path,
    mask: Path | None,
    params: str | None,
    *,
    region: str | None = None,
    label: int | None = None,
    channel: int | None = None,
) -> tuple[AbstractContextManager[Case], list[str]]:
    """Open a case, and list what was repaired or flagged in reading it.

    Args:
        image: An image file, or a DICOM folder.
        mask: A mask file, an RTSTRUCT or a SEG; None takes the one in the DICOM folder.
        params: As `extract_features` takes them.
        region: Which region of an RTSTRUCT or SEG.
        label: Which label of a mask file, in place of the parameters' own.
        channel: Likewise, which of its channels.
    """
    is_label_map = mask is not None and mask.name.lower().endswith(SUFFIXES)
    if is_label_map and region:
        raise Refusal(f"{mask} is no RTSTRUCT or SEG, so it has no region '{region}'; choose a label instead")
    if mask is not None and not image.is_dir():
        return open_case(image, mask, params, label=label, channel=channel), []
    from radlake.scans.dicom import read_dicom

    if mask is not None and is_label_map:
        scan, _, notes = read_dicom(image, outlined=False)
        return open_case(scan, mask, params, label=label, channel=channel), notes
    if label is not None:
        raise Refusal("an RTSTRUCT or SEG is chosen from by name; give a Region in place of the Label")
    scan, drawn, notes = read_dicom(image, mask, region)
    assert drawn is not None
    return open_case(scan, drawn, params, label=1, channel=0), notes
