"""Slices that are read from their layout must equal slices that pydicom parses."""

import numpy as np
import pydicom
import pytest

from radlake.readers.dicom_headers import HeaderReader
from radlake.readers.dicom_layout import Elements
from radlake.readers.dicom_pixels import decode_files
from tests.ingest.harness import noise
from tests.synthetic_dicom import item, write_series


def assert_both_ways_agree(paths):
    files, reader = [path.read_bytes() for path in paths], HeaderReader()
    assert all("PixelData" in Elements(data) for data in files)
    assert [reader.read(data) for data in files] == [HeaderReader().read(data) for data in files]
    for path, decoded in zip(paths, decode_files(files, compressed=False), strict=True):
        assert np.array_equal(decoded.frames[0], pydicom.dcmread(path).pixel_array)


@pytest.mark.parametrize("signed", [0, 1])
@pytest.mark.parametrize("syntax", [pydicom.uid.ImplicitVRLittleEndian, pydicom.uid.ExplicitVRLittleEndian])
def test_spare_bits_nested_tags_and_changing_values(tmp_path, syntax, signed):
    volume = noise().with_array(noise().array * 61)
    files = write_series(
        tmp_path,
        volume,
        subject="P",
        BitsStored=12,
        HighBit=11,
        PixelRepresentation=signed,
        per_slice=lambda z: {"RescaleSlope": z + 1, "TriggerTime": z, "SeriesDescription": f"t{z // 4}"},
    ).files
    for file in files:
        dataset = pydicom.dcmread(file)
        dataset.IconImageSequence = [item(RescaleSlope=99, ReferencedImageSequence=[item(InstanceNumber=99)])]
        dataset["IconImageSequence"].is_undefined_length = True
        dataset.IconImageSequence[0].is_undefined_length_sequence_item = True
        dataset.file_meta.TransferSyntaxUID = syntax
        dataset.save_as(file)
    assert_both_ways_agree(files)


@pytest.mark.parametrize("folder", ["sts-raw-mr/STS_001/MR_T2/image", "ibsi-sts/dicom/STS_025/PET/image"])
def test_scanner_files(data, folder):
    assert_both_ways_agree(sorted((data / folder).iterdir())[:6])


def test_a_file_cut_anywhere_is_never_an_image(tmp_path):
    first, second = (file.read_bytes() for file in write_series(tmp_path, noise(), subject="P").files[:2])
    reader = HeaderReader()
    reader.read(first)
    for end in range(0, len(second), 7):
        try:
            assert reader.read(second[:end]).kind == "damaged"
        except ValueError as refusal:
            assert "cut short" in str(refusal)
