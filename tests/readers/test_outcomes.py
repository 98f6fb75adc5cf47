import numpy as np
import pandas as pd
import pytest

from radlake.errors import Refusal
from radlake.models.outcome_options import Duration, EventColumn
from radlake.readers.outcomes import class_outcome, outcome_problems, survival_outcome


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


def judged(names, rows, **time):
    table = pd.DataFrame(rows, columns=[*names, "status"])
    keys = {"time": Duration(columns=names, **time), "event": EventColumn(column="status")}
    return survival_outcome(table, **keys)["time"].to_dict(), outcome_problems(table, **keys).to_dict()


def test_a_status_that_contradicts_the_column_of_its_time_is_refused():
    names = ["days_to_death", "days_to_last_follow_up"]
    rows = [(900, 100, "Alive"), (None, 30, "Dead"), (50, 40, "Dead"), (None, 60, "Alive")]
    times, problems = judged(names, rows)
    assert times == {2: 50, 3: 60}
    assert problems[0].startswith("'status' shows no event, which contradicts a time from 'days_to_death'")
    assert "shows an event, which contradicts a time from 'days_to_last_follow_up'" in problems[1]
    assert judged(names, rows, contradiction="keep") == ({0: 900, 1: 30, 2: 50, 3: 60}, {})


def test_a_death_is_not_dated_by_a_follow_up_that_is_listed_first():
    assert list(judged(["last_contact", "death"], [(40, 50, "dead"), (None, 70, "dead")])[1]) == [0]


def test_the_rows_show_what_columns_are_for_when_their_names_do_not():
    rows = [(9, 8, "alive"), (None, 7, "dead"), *[(5, None, "dead"), (None, 6, "alive")] * 9]
    assert list(judged(["Tod", "Kontakt"], rows)[1]) == [0, 1]


def test_alternative_columns_and_competing_deaths_contradict_nothing():
    rows = [(1, None, "dead"), (2, None, "alive"), (None, 3, "dead"), (None, 4, "alive")]
    assert judged(["os_lyon", "os_oslo"], rows)[1] == {}
    assert judged(["death_or_last_seen", "follow_up"], rows)[1] == {}
    rows = [(1, None, None, "1"), (None, 2, None, "0"), (None, None, 3, "0")]
    assert judged(["progression", "death", "last_seen"], rows) == ({0: 1, 1: 2, 2: 3}, {})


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
    assert list(outcome_problems(table, time=time, event=EventColumn(column="event")).index) == refused


def test_classes_are_text_and_measurements_are_refused():
    table = pd.DataFrame({"grade": [3, np.nan, 4], "age": [61.5, 40, 50]})
    assert class_outcome(table, target="grade").to_dict() == {0: "3", 2: "4"}
    with pytest.raises(Refusal, match="derive classes from it"):
        class_outcome(table, target="age")
    with pytest.raises(Refusal, match="did you mean 'grade'"):
        class_outcome(table, target="grades")
