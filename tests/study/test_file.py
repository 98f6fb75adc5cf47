import pytest

from radlake.errors import StudyError
from radlake.study.file import load_study
from radlake.study.presets import write_preset
from radlake.study.shareable import shareable_yaml

CLEAN = "name: s\nlake: lake\nsources:\n  - centre: Genève\n    path: incoming\n"


def load(tmp_path, text, **options):
    file = tmp_path / "study.yaml"
    file.write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_study(file, **options)


def test_paths_are_relative_to_the_file_but_the_lake_option_to_the_working_folder(tmp_path, monkeypatch):
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    study = load(tmp_path, CLEAN)
    assert (study.lake, study.sources[0].path) == (str(tmp_path / "lake"), str(tmp_path / "incoming"))
    assert load(tmp_path, CLEAN, lake="mine").lake == str(tmp_path / "elsewhere" / "mine")
    assert load(tmp_path, CLEAN, lake="s3://bucket/lake/").lake == "s3://bucket/lake"


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("name", "Name").replace("path", "PATH"),
        "---\n" + CLEAN + "\n\nexperiments:\nregions:\nvariables:\nspark:\nnormalizations:\n",
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_study(tmp_path, saved):
    assert load(tmp_path, saved) == load(tmp_path, CLEAN)


def test_the_keys_of_an_experiment_may_have_any_case(tmp_path):
    study = load(tmp_path, CLEAN + "experiments: [{Name: a, Kind: divergence}]")
    assert study.experiments[0].kind == "divergence"


def test_identifiers_stay_text(tmp_path):
    study = load(
        tmp_path, CLEAN.replace("Genève", "NO") + "cohort: {exclude: [007, 1_000, 12:30, 2024-01-02]}"
    )
    assert study.sources[0].centre == "NO"
    assert study.cohort.exclude == ("007", "1_000", "12:30", "2024-01-02")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "normalisations: [none]", "unknown key 'normalisations'; did you mean 'normalizations'"),
        (CLEAN.replace("centre", "center"), r"sources\[1\]: unknown key 'center'; did you mean 'centre'"),
        (CLEAN + "protocol: nestd", "protocol: 'nestd' is not known; did you mean 'nested'"),
        (CLEAN + "experiments: [{name: a, kind: survivl}]", r"experiments\[1\].*did you mean 'survival'"),
        (CLEAN + "experiments: [{name: a, kind: survival, time: t}]", "the key 'event' is required"),
        ("name: a\nlake: 'data [old]/lake'\nsources: []", r"lake: .*'\[' in it .*choose another folder"),
        ("name: a\nlake: my%20lake\nsources: []", "lake: .*'%20' in it"),
        (CLEAN + "clinical: {path: c, columns: {e: Status (NED, D)}}", r"columns.D\): .*a comma split"),
        (CLEAN + "name: again", "line 6: 'name' is given twice"),
        (CLEAN + "seed: many", "seed: .*integer.*'many'"),
        (CLEAN + "regions:\n\ttumour: [1]", "line 7: .*Indent with plain spaces"),
        ("lake: x\nsources: []", "the key 'name' is required"),
        ("name: 、".encode("shift_jis"), "save it as UTF-8"),
        ("", "at least name, lake and sources"),
        (CLEAN + "spark: " + "[" * 5000, "nests deeper than 20"),
        (
            "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60)),
            "200,000 values",
        ),
        ("a: &a [*a]", "unknown key 'a'"),
        ("#" * 2_000_001, "larger than 2,000,000 bytes"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_wrong_file_is_explained(tmp_path, text, message):
    with pytest.raises(StudyError, match=message):
        load(tmp_path, text)


@pytest.mark.parametrize("preset", ["starter", "glioma", "cardiac", "lung-ct", "pet-ct", "table"])
def test_a_preset_is_valid_and_never_overwrites(tmp_path, preset):
    file = tmp_path / "my: study.yaml"
    write_preset(preset, file)
    study = load_study(file)
    assert (study.name, study.lake) == ("my: study", str(tmp_path / "my: study-lake"))
    assert study.experiments
    with pytest.raises(StudyError, match="exists already"):
        write_preset(preset, file)


def test_the_logged_settings_name_no_subject_path_or_secret(tmp_path):
    private = (
        "cohort: {exclude: [SECRET1]}\nreference: {subjects: [SECRET2]}\n"
        "normalizations: [{method: histogram-matching, subject: SECRET3},"
        " {method: 'SECRET6/own.py:scale', options: {template: SECRET8.nii, spread: 2}}]\n"
        "extraction: {params: /SECRET7/Params.yaml}\n"
        "spark: {spark.hadoop.fs.s3a.secret.key: SECRET4}\nmlflow: {tracking_uri: 'http://a:SECRET5@localhost'}\n"
    )
    text = shareable_yaml(load(tmp_path, CLEAN + private))
    assert "SECRET" not in text
    assert str(tmp_path) not in text
    assert "method: own.py:scale" in text
    assert "spread: 2" in text


def test_settings_stay_the_same_when_the_folder_moves(tmp_path):
    text = CLEAN + "normalizations: ['code/own.py:scale']"
    (tmp_path / "moved").mkdir()
    assert load(tmp_path, text).settings() == load(tmp_path / "moved", text).settings()


def test_the_shareable_study_names_no_subject_through_a_copied_column(tmp_path):
    private = (
        "variables: {patient: {from: subject}, arm: {from: patient, map: {P-17: treated}}}\n"
        "cohort: {where: {patient: [P-18]}}\n"
    )
    assert "P-1" not in shareable_yaml(load(tmp_path, CLEAN + private))
