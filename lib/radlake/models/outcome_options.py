"""The `time` and `event` of a survival experiment. Each may be written as just a column's name."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from radlake.options import Names, Section, Word


class Duration(Section):
    """Follow-up in days: the first of `columns` that is present, or from `start` to the first `end` present.

    A column's name, or a list of names, stands for `columns`.

    Attributes:
        columns: Columns of days, such as `[days_to_death, days_to_last_contact]`.
        start: The column of dates at which follow-up starts.
        end: Columns of dates at which it ends, such as `[died, last_seen]`.
        zero: What a duration of zero means: an error, a subject to leave out, or half a day.
        contradiction: What becomes of a subject whose status contradicts the column that gave their time.
    """

    KEY_FIELDS = "columns start end zero"

    columns: Names
    start: str | None
    end: Names
    zero: Literal["refuse", "exclude", "half-day"]
    contradiction: Literal["refuse", "keep"]

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if bool(self.columns) == bool(self.start) or bool(self.start) != bool(self.end):
            raise ValueError("give either the columns that hold durations, or the dates start and end")
        return self

    def names(self) -> tuple[str, ...]:
        """Return every column that is read."""
        return (self.start, *self.end) if self.start else self.columns


class EventColumn(Section):
    """A status column, and what its values mean. A column's name stands for `column`.

    Attributes:
        column: In it, 1, true, yes, event, dead, deceased or died is an event; 0, false, no, censored, alive
            or living is censored.
        map: Patterns that mean an event (1), censored (0) or unknown (`null`), tried before those words: `{1:
            0, 2: 1, "lost*": null}`.
    """

    KEY_FIELDS = "column map"

    column: str
    map: dict[Word, Annotated[int, Field(ge=0, le=1)] | None]


Time = Annotated[
    Duration, BeforeValidator(lambda v: {"columns": v} if isinstance(v, str | list | tuple) else v)
]
Event = Annotated[EventColumn, BeforeValidator(lambda v: {"column": v} if isinstance(v, str) else v)]
