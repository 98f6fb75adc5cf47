import numpy as np
import pandas as pd
import pytest

from radlake.errors import Refusal
from radlake.models.outcome_options import Duration, EventColumn
from radlake.models.outcomes import class_outcome, duration_problems, survival_outcome


def events(statuses, **meanings):
    table = pd.DataFrame({"days": 10.0, "status": statuses})
    event = EventColumn(column="status", map=meanings.get("map", {}))
    return survival_outcome(table, time="days", event=event)["event"].to_dict()


@pytest.mark.parametrize(
    "statuses",
    [[1.0, 0.0, np.nan], ["TRUE", "false", np.nan], ["Deceased", "alive", None], ["dead", "0", None]],
)
def test_plain_codings_are_read_and_a_missing_status_is_not_censoring(statuses):
    assert events(statuses) == {0: True, 1: False}


def test_one_and_two_need_a_map_for_both():
    with pytest.raises(Refusal, match=r"could mean an event or not \('2'\)"):
        events([1.0, 2.0])
    with pytest.raises(Refusal, match="say what 1 means too"):
        events([1.0, 2.0], map={2: 1})
    assert events([1.0, 2.0], map={1: 0, 2: 1}) == {0: False, 1: True}


def test_a_third_status_needs_a_rule():
    statuses = ["dead", "alive", "Lost to follow-up"]
    with pytest.raises(Refusal, match="'Lost to follow-up'"):
        events(statuses)
    assert events(statuses, map={"lost*": 0}) == {0: True, 1: False, 2: False}
    assert events(statuses, map={"lost*": None}) == {0: True, 1: False}


def test_the_first_duration_present_wins():
    table = pd.DataFrame({"death": [5, np.nan, np.nan], "seen": [9, 7, np.nan], "event": [1.0, 0, 0]})
    outcome = survival_outcome(table, time=Duration(columns=["death", "seen"]), event="event")
    assert outcome["time"].to_dict() == {0: 5, 1: 7}


def test_two_dates_give_days():
    table = pd.DataFrame(
        {
            "from": "2020-02-28",
            "died": ["2020-03-01", np.nan],
            "seen": [np.nan, "2021-02-28"],
            "event": [1.0, 0],
        }
    )
    outcome = survival_outcome(table, time=Duration(start="from", end=["died", "seen"]), event="event")
    assert list(outcome["time"]) == [2, 366]
    with pytest.raises(Refusal, match="'died' does not hold durations"):
        survival_outcome(table, time="died", event="event")


@pytest.mark.parametrize(
    ("zero", "times", "refused"),
    [("refuse", {2: 4}, [0, 1]), ("exclude", {2: 4}, [0]), ("half-day", {1: 0.5, 2: 4}, [0])],
)
def test_negative_durations_are_refused_and_zero_follows_its_policy(zero, times, refused):
    table, time = pd.DataFrame({"days": [-3.0, 0, 4], "event": 1.0}), Duration(columns="days", zero=zero)
    assert survival_outcome(table, time=time, event="event")["time"].to_dict() == times
    assert list(duration_problems(table, time=time).index) == refused


def test_classes_are_text_and_measurements_are_refused():
    table = pd.DataFrame({"grade": [3, np.nan, 4], "age": [61.5, 40, 50]})
    assert class_outcome(table, target="grade").to_dict() == {0: "3", 2: "4"}
    with pytest.raises(Refusal, match="derive classes from it"):
        class_outcome(table, target="age")
    with pytest.raises(Refusal, match="did you mean 'grade'"):
        class_outcome(table, target="grades")
