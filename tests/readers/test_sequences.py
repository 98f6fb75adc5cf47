from pathlib import Path

import pytest
import yaml

from radlake.readers.dicom_headers import HeaderReader
from radlake.readers.dicom_slices import slices_of
from radlake.readers.sequences import is_localiser, label
from radlake.readers.values import mapped
from tests.ingest.harness import noise
from tests.synthetic_dicom import item, write_enhanced, write_series

AGENT = {"ContrastBolusAgent": "Gadovist"}
SPOILED = {"SequenceVariant": ["SS", "SP"], "FlipAngle": 12}

# Synthetic headers: description, scanning sequence, TE, TR, TI, other tags, label.
SIEMENS = [
    ("t1_mprage_sag_p2_iso", "GR\\IR", 2.3, 2300, 900, {}, "T1w"),
    ("t1_mprage_sag_p2_iso", "GR\\IR", 2.3, 2300, 900, AGENT, "T1wce"),
    ("t1_se_tra_KM", "SE", 9, 550, None, {}, "T1wce"),
    ("t1_vibe_nativ", "GR", 2, 5, None, AGENT, "T1w"),
    ("t2_tse_tra_512", "SE", 100, 5000, None, AGENT, "T2w"),
    ("t2_tirm_tra_dark-fluid", "SE\\IR", 90, 9000, 2500, {}, "FLAIR"),
    ("t2_spc_da-fl_sag", "SE\\IR", 390, 5000, 1800, {}, "FLAIR"),
    ("t2_tirm_cor", "SE\\IR", 70, 4000, 160, {}, None),
    ("tf2d15_retro_iPAT", "GR", 1.2, 40, None, {"CardiacNumberOfImages": 25}, "cine"),
    ("ep2d_diff_3scan_trace", "EP", 90, 4000, None, {}, None),
    ("t2_swi_tra_p2", "GR", 20, 28, None, {}, None),
    ("t2_fl2d_tra_hemo", "GR", 20, 800, None, {}, None),
]
GE = [
    ("Ax FSPGR BRAVO", "GR", 3.2, 8.2, 450, {}, "T1w"),
    ("Ax T1 SE +C", "SE", 14, 500, 0, {}, "T1wce"),
    ("Sag T1 FLAIR", "SE\\IR", 24, 2000, 860, {}, "T1w"),
    ("Ax T2 FLAIR", "SE\\IR", 125, 9000, 2250, {}, "FLAIR"),
    ("Ax T2 PROPELLER", "RM", 105, 6000, 0, {}, "T2w"),
    ("SA FIESTA CINE", "GR", 1.6, 3.7, 0, {}, "cine"),
    ("Ax T2* GRE", "GR", 15, 600, 0, {}, None),
    ("Ax T1 post-op", "SE", 14, 500, 0, {"ContrastBolusAgent": "NONE"}, "T1w"),
]
PHILIPS = [
    ("sT1W_3D_TFE", "GR", 3.7, 8.1, None, {}, "T1w"),
    ("T1W_SE gado", "SE", 15, 600, None, {}, "T1wce"),
    ("T2W_TSE", "SE", 100, 4400, None, {}, "T2w"),
    ("3D_Brain_VIEW_FLAIR", "IR", 300, 4800, 1650, {}, "FLAIR"),
    ("sBTFE_BH", "GR", 1.5, 3, None, {"CardiacNumberOfImages": 30}, "cine"),
    ("PDW_TSE", "SE", 20, 3000, None, {}, None),
]
UNDESCRIBED = [
    ("", "SE", 12, 600, None, {}, "T1w"),
    ("", "GR", 3, 8, None, SPOILED | AGENT, "T1wce"),
    ("series 4", "SE", 95, 4000, None, {}, "T2w"),
    ("", "SE\\IR", 120, 11000, 2800, {}, "FLAIR"),
    ("", "SE", 20, 3000, None, {}, None),
    ("research", "", None, None, None, {}, None),
    ("AXIAL SE T2 FAT SAT", "SE", None, None, None, {}, "T2w"),
    ("T1 axial", "SE", 100, 5000, None, {}, None),
]
CONTRAST = [
    ("PRE-OP T1 MPRAGE +C", "GR\\IR", 2.3, 2300, 900, AGENT, "T1wce"),
    ("pre-op T1", "SE", 12, 600, None, AGENT, "T1wce"),
    ("T1 pre treatment post gad", "SE", 12, 600, None, {}, "T1wce"),
    ("POST RT T1 pre contrast", "SE", 12, 600, None, AGENT, "T1w"),
    ("T1 POST FS", "SE", 12, 600, None, {}, "T1wce"),
    ("Ax T1 pre", "SE", 12, 600, None, AGENT, "T1w"),
    ("T1 post-chemo", "SE", 12, 600, None, {}, "T1w"),
    ("T1 post embolisation", "SE", 12, 600, None, {}, None),
    ("T1 pre and post", "SE", 12, 600, None, AGENT, None),
    ("T1", "SE", 12, 600, None, {"ImageType": ["ORIGINAL", "PRIMARY", "P"]}, None),
    ("t1_vibe_dixon_F", "GR", 2, 5, None, {"ImageType": ["DERIVED", "PRIMARY", "DIXON", "FAT"]}, None),
    ("", "", 20, 600, None, {"FlipAngle": 20}, None),
]


def labelled(header):
    (one, *_) = slices_of(None, header.shared, header.own, "")
    return label(one.header, echo_ms=one.frame.echo_ms, component=one.component)


def read(folder, **tags):
    series = write_series(folder, noise(shape=(1, 2, 2)), subject="P", **tags)
    return HeaderReader().read(series.files[0].read_bytes())


@pytest.mark.parametrize(
    ("description", "kind", "echo", "repetition", "inversion", "tags", "expected"),
    SIEMENS + GE + PHILIPS + UNDESCRIBED + CONTRAST,
)
def test_labels(tmp_path, description, kind, echo, repetition, inversion, tags, expected):
    times = {"EchoTime": echo, "RepetitionTime": repetition, "InversionTime": inversion}
    header = read(tmp_path, SeriesDescription=description, ScanningSequence=kind, **times, **tags)
    found = labelled(header)
    assert found.sequence == expected
    assert f"'{description}'" in found.evidence


def test_ct_and_localisers(tmp_path):
    assert (
        label(read(tmp_path, modality="CT", SeriesDescription="T1 spine").shared, echo_ms=0).sequence == "CT"
    )
    names = ["AAHead_Scout", "3-Pl Loc", "SmartSurvey", "localizer_sag", "t2_tse", "locoregional T1"]
    assert [is_localiser(read(tmp_path, SeriesDescription=name).shared) for name in names] == [True] * 4 + [
        False
    ] * 2


@pytest.mark.parametrize(
    ("tags", "macros", "expected"),
    [
        ({"EchoPulseSequence": "SPIN"}, {}, "T1w"),
        ({"EchoPulseSequence": "GRADIENT"}, {}, None),
        ({"EchoPulseSequence": "GRADIENT", "AcquisitionContrast": "T1"}, {}, "T1w"),
        ({"AcquisitionContrast": "T2"}, {}, None),
        ({}, {"MRImageFrameTypeSequence": {"AcquisitionContrast": "T2_STAR"}}, None),
        ({}, {"MRImageFrameTypeSequence": {"ComplexImageComponent": "PHASE"}}, None),
        (AGENTS := {"ContrastBolusAgentSequence": [item(CodeMeaning="Gadobutrol")]}, {}, "T1wce"),
        (AGENTS, {"ContrastBolusUsageSequence": {"ContrastBolusAgentAdministered": "NO"}}, "T1w"),
    ],
)
def test_enhanced_mr_is_labelled_by_its_own_attributes(tmp_path, tags, macros, expected):
    timings = {
        "MREchoSequence": {"EffectiveEchoTime": 20},
        "MRTimingAndRelatedParametersSequence": {"RepetitionTime": 600},
    }
    path = write_enhanced(
        tmp_path / "mr", [noise(shape=(2, 2, 2))], subject="P", shared=timings | macros, **tags
    )
    assert labelled(HeaderReader().read(path.read_bytes())).sequence == expected


def test_the_lung_preset_leaves_an_unlisted_kernel_unknown():
    preset = yaml.safe_load((Path(__file__).parents[2] / "conf/presets/lung-ct.yaml").read_text())
    kernels = {
        "sharp": ["I70f\\2", "FC52", "B60f", "Bl57d", "LUNG", "BONEPLUS", "YA"],
        "smooth": ["B30f", "I31f\\3", "Br40d", "FC08", "STANDARD", "B"],
        None: ["CHEST", "AiCE", "FC41"],
    }
    for expected, names in kernels.items():
        assert {mapped(name, preset["variables"]["sharpness"]["map"], name) for name in names} == {expected}
