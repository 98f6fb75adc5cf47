import pytest
from pydantic import ValidationError

from radlake.models.outcome_options import Duration
from radlake.readers.table_options import Sheet, TableSource, Variable, ancestry


def test_columns_mix_plain_and_renamed_entries():
    sheet = Sheet(path="a.csv", columns=["sex", {"age": "Age at MRI"}, 2020])
    assert sheet.columns == {"sex": "sex", "age": "Age at MRI", "2020": "2020"}


def test_a_variable_comes_only_from_those_above_it():
    sources = {"a": "b", "b": "c", "d": "b", "e": None}
    variables = {name: Variable(**{"from": source}) for name, source in sources.items()}
    assert [ancestry(name, variables) for name in "ade"] == [["a", "b"], ["d", "b", "c"], ["e"]]


@pytest.mark.parametrize(
    ("section", "keys", "message"),
    [
        (Sheet, {"path": "a.csv"}, "list them under 'columns'"),
        (Sheet, {"path": "a.csv", "columns": "centre"}, "'centre' identifies a scan"),
        (Sheet, {"path": "a.csv", "columns": "a", "units": {"b": "months"}}, "units names 'b'"),
        (Sheet, {"path": "a.csv", "columns": "a", "missing": {"b": 9}}, "codes for 'b'"),
        (Sheet, {"path": "a.csv", "columns": "a", "subject_pattern": "P.*"}, "capture the subject"),
        (Sheet, {"path": "a.csv", "columns": "a", "subject_pattern": "("}, "not a regular expression"),
        (Sheet, {"path": "a.csv", "columns": "a", "encoding": "ansi-ish"}, "is not an encoding"),
        (Sheet, {"path": "a.csv", "columns": "a", "encoding": "base64"}, "is not an encoding"),
        (Sheet, {"path": "a.csv", "columns": "a", "centre": {"pattern": "P.*"}}, "one pair of brackets"),
        (Sheet, {"path": "a.csv", "columns": "a", "constants": {"a": 1}}, "drop it from constants"),
        (TableSource, {"features": "a.csv", "centre": "any"}, "only a sheet can say"),
        (Variable, {"groups": {"a": [0, 2], "b": [1, None]}}, "'a' and 'b' overlap"),
        (Variable, {"groups": {"a": [1, 1]}}, "group 'a' is empty"),
        (Variable, {"groups": {"a": [0, 1]}, "map": {"x": "y"}}, "keep one"),
        (Duration, {"start": "diagnosed"}, "or the dates start and end"),
    ],
)
def test_mistakes_are_explained(section, keys, message):
    with pytest.raises(ValidationError, match=message):
        section.model_validate(keys)
