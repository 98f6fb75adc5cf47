"""The feature tables, clinical sheets, `variables` and `cohort` of a study file."""

import codecs
import re
from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from radlake.options import Location, Names, OneOrMany, Section, Word

IDENTITY = ("scan_id", "person_id", "centre", "subject", "visit", "sequence", "phase")
"""Columns of the cohort that say which scan a row is; nothing else may take these names."""
EVERY_COLUMN = "*"
ANY_CENTRE = "any"
"""As a sheet's `centre`: each row belongs to the centre that has scans of its subject."""
DAYS_PER = {"days": 1.0, "weeks": 7.0, "months": 365.25 / 12, "years": 365.25}

DateOrder = Literal["day-first", "month-first"]
Kind = Literal["numeric", "categorical", "date"]


def _compiled(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise ValueError(f"'{pattern}' is not a regular expression ({error})") from None


def _pattern(pattern: str) -> str:
    compiled = _compiled(pattern)
    if compiled.groups == 0 or set(compiled.groupindex) - {"subject", "visit"}:
        raise ValueError(
            f"'{pattern}' must capture the subject in brackets; the only group names are subject and visit. "
            "For another part of the identifier, write centre: {pattern: ...}"
        )
    if compiled.groupindex and "subject" not in compiled.groupindex:
        raise ValueError(f"'{pattern}' names the visit's group, so name the other too: (?P<subject>...)")
    return pattern


def _encoding(name: str) -> str:
    try:
        "".encode(name)  # Unlike a look-up, this fails for base64 and other codecs that give no text.
        return codecs.lookup(name).name
    except LookupError:
        raise ValueError(f"'{name}' is not an encoding; use a name such as cp1250 or shift_jis") from None


class FromColumn(Section):
    """A label that each row states for itself.

    Attributes:
        column: Its header; by default the column of identifiers.
        pattern: A regular expression whose group is the part of the cell to take.
    """

    KEY_FIELDS = "column"

    column: str | None
    pattern: str | None

    @model_validator(mode="after")
    def _says_where(self) -> Self:
        if not (self.column or self.pattern):
            raise ValueError(
                "give the `column` that holds it, or a `pattern` that finds it in the identifier"
            )
        if self.pattern and _compiled(self.pattern).groups != 1:
            raise ValueError(f"'{self.pattern}' must have one pair of brackets, around the part to take")
        return self


def _label(given: Any) -> Any:
    """Validate a mapping here, so that its mistake is not also reported as a failure to be text."""
    return FromColumn.model_validate(given) if isinstance(given, dict) else given


Label = Annotated[str | FromColumn | None, BeforeValidator(_label)]


class SubjectTable(Section):
    """What clinical sheets and feature tables share: rows about subjects, and how their cells are written.

    Attributes:
        centre: A name; `{column: Site}`; `{pattern: 'TCGA-(..)-'}` for a part of the identifier; or, in a
            sheet, `any`. By default a column named `centre`. Without one, a sheet takes the study's only
            centre and a feature table takes `none`.
        subject: The column of identifiers: its header, or its position from 0. By default the first of
            `subject`, `SubjectID`, `PatientID`, `participant_id`, `patient`, `CaseID` and `ID`.
        subject_pattern: A regular expression whose first group is the subject.
            `'(?P<subject>.+)_(?P<visit>[0-9]+)'` also takes the visit.
        visit: A name, a column or a pattern, as for `centre`. By default a sheet's rows hold for every visit,
            and a feature table uses a column named `visit`.
        columns: The headers to import, or `{name: header}` to rename them.
        missing: Codes for no value: a list for every column, or `{name: codes}`.
        worksheet: By default, the first visible one among those with most of the declared columns.
        encoding: A Python codec name, such as `cp1250`. By default UTF-8 or UTF-16, else Windows-1252.
        decimal: The decimal mark, for a file whose numbers do not show it.
        date_order: The order of day and month, for a file whose dates do not show it.
        constants: Columns with one value in the whole file: `{scanner: Prisma, split: test}`.
        may_shrink: `true` accepts a new version whose last subjects are gone.
    """

    KEY_FIELDS = "centre subject subject_pattern visit columns missing worksheet encoding decimal date_order"

    centre: Label
    subject: Annotated[int, Field(strict=True, ge=0)] | str | None
    subject_pattern: Annotated[str, AfterValidator(_pattern)] | None
    visit: Label
    columns: dict[str, str]
    missing: dict[str, Names]
    worksheet: str | None
    encoding: Annotated[str, AfterValidator(_encoding)] | None
    decimal: Literal["point", "comma"] | None
    date_order: DateOrder | None
    constants: dict[str, Word]
    may_shrink: bool

    @property
    def imported(self) -> list[str]:
        """The names of the columns that it gives the cohort."""
        return [*self.columns, *self.constants]

    @field_validator("columns", mode="before")
    @classmethod
    def _keep_headers_as_names(cls, given: Any) -> Any:
        if isinstance(given, dict):
            return given
        columns: dict[Any, Any] = {}
        for entry in given if isinstance(given, list | tuple) else [] if given is None else [given]:
            columns |= entry if isinstance(entry, dict) else {str(entry): entry}
        return columns

    @field_validator("missing", mode="before")
    @classmethod
    def _codes_of_every_column(cls, given: Any) -> Any:
        return given if isinstance(given, dict) else {EVERY_COLUMN: given}

    @field_validator("centre")
    @classmethod
    def _any_in_any_case(cls, centre: Label) -> Label:
        return ANY_CENTRE if isinstance(centre, str) and centre.lower() == ANY_CENTRE else centre

    @model_validator(mode="after")
    def _names_are_free(self) -> Self:
        for name in self.columns:
            if name in IDENTITY:
                raise ValueError(
                    f"'{name}' identifies a scan; drop it from columns, or rename it: {{new_name: {name}}}"
                )
        for name in self.constants:
            if name in (*IDENTITY, *self.columns):
                raise ValueError(f"'{name}' is a key or a column already; drop it from constants")
        for name in self.missing:
            if name != EVERY_COLUMN and name not in self.columns:
                raise ValueError(f"missing has codes for '{name}', which is not among columns; add it there")
        return self


class Sheet(SubjectTable):
    """A clinical sheet: one row per subject, or per subject and visit.

    Attributes:
        path: A CSV, Excel or Parquet file.
        units: The unit of each column of durations. The lake holds them in days, with 30.4375 to a month.
    """

    KEY_FIELDS = "path units"

    path: Location
    units: dict[str, Literal["days", "weeks", "months", "years"]]

    @property
    def location(self) -> str:
        """The file."""
        return self.path

    @model_validator(mode="after")
    def _imports_something(self) -> Self:
        if not self.imported:
            raise ValueError("only declared columns are imported; list them under 'columns'")
        for name in self.units:
            if name not in self.columns:
                raise ValueError(f"units names '{name}', which is not among columns; add it there")
        return self


class TableSource(SubjectTable):
    """A wide table of features that were extracted elsewhere.

    Attributes:
        features: A CSV, Excel or Parquet file with a row for each scan and region.
        sequence: A name, a column or a pattern, as for `centre`. By default a column of this name, else
            `none`.
        phase: As for `sequence`.
        region: As for `sequence`.
        normalization: As for `sequence`.
        discretization: As for `sequence`.
        modality: `MR`, `CT` and so on.
        prefix: Take only the columns that start with this, and strip it from their names.
        select: Patterns for the feature columns, such as `["deep_*"]`, in place of the names that radlake
            knows.
        ignore: Patterns for columns that are not features.
    """

    KEY_FIELDS = "features sequence phase region normalization discretization modality prefix select ignore"

    features: Location
    sequence: Label
    phase: Label
    region: Label
    normalization: Label
    discretization: Label
    modality: str | None
    prefix: str
    select: Names
    ignore: Names

    @property
    def location(self) -> str:
        """The file."""
        return self.features

    @model_validator(mode="after")
    def _states_its_centres(self) -> Self:
        if self.centre == ANY_CENTRE:
            raise ValueError(
                "only a sheet can say `centre: any`; give a name, {column: ...} or {pattern: ...}"
            )
        return self


class Variable(Section):
    """A column derived from another, or the type of a column that exists.

    Attributes:
        source: The column of `scans`, a manifest, a sheet or a feature table, or an earlier variable. By
            default the variable's own name.
        type: Overrides the type that the values suggest. The result of `map` is categorical by default.
        map: Patterns with `*` and `?`, in any case, and what they become. The first match wins, and `"*"` is
            tried last wherever it stands. `null` makes a value missing; a value that matches nothing stays.
        groups: Names for ranges `[low, high]`, which include `low` and leave out `high`; `null` is an open
            end. Other values are missing. A continuous setting needs groups to be a batch variable.
        keep_case: `true` keeps `Aa` and `AA` apart.
    """

    KEY_FIELDS = "source type map groups keep_case"

    source: str | None = Field(alias="from")
    type: Kind | None
    map: dict[Word, Word | None]
    groups: dict[str, tuple[float | None, float | None]]
    keep_case: bool

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        if self.map and self.groups:
            raise ValueError("map and groups both say what a value becomes; keep one")
        if self.groups and self.type not in (None, "categorical"):
            raise ValueError("groups are categories; remove type")
        ranges = sorted(self.ranges().items(), key=lambda item: item[1])
        for name, (low, high) in ranges:
            if low >= high:
                raise ValueError(f"group '{name}' is empty; write [low, high], which leaves out high")
        for (name, (_, high)), (other, (low, _)) in pairwise(ranges):
            if low < high:
                raise ValueError(f"groups '{name}' and '{other}' overlap; end one where the other starts")
        return self

    def ranges(self) -> dict[str, tuple[float, float]]:
        """Return the groups, with infinity for an open end."""
        endless = float("inf")
        return {
            name: (-endless if low is None else low, endless if high is None else high)
            for name, (low, high) in self.groups.items()
        }


def ancestry(name: str, variables: Mapping[str, Variable]) -> list[str]:
    """List a column, then the one that it comes from, and so on. A variable sees only those above it."""
    names = [name]
    for derived, variable in reversed(list(variables.items())):
        if derived == names[-1] and variable.source and variable.source != derived:
            names.append(variable.source)
    return names


class Cohort(Section):
    """Who takes part in harmonization and experiments.

    Attributes:
        exclude: Subjects to leave out, as `centre/subject`, or as `subject` for every centre. An entry that
            matches no one is listed in `deliveries`.
        where: Keep only the scans that have one of these values in each of these columns.
    """

    KEY_FIELDS = "exclude where"

    exclude: Names
    where: dict[str, Annotated[tuple[Word, ...], OneOrMany]]
