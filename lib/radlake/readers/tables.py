"""Reads CSV, Excel and Parquet tables as people save them.

Feature tables, clinical sheets and manifests share one reader, which tells the format from the content:
delimited text, a workbook (`.xlsx`, or another format that python-calamine reads) or Parquet. Row numbers in
messages are those that a spreadsheet shows.

- **Commas, semicolons, tabs or bars; any line ends; spaces around cells.** Read.
- **UTF-8, or UTF-16 with a byte-order mark.** Read.
- **Any other text.** Read as Windows-1252, and `deliveries` says so. A sheet's few words do not show its code
  page, so another one needs `encoding`; save such a manifest as UTF-8.
- **A title or export details above the header.** Skipped; the header must be in the first 100 rows.
- **Headers in another case, or with other spaces or underscores.** Match the declared names.
- **Empty rows, a row of units, a footnote, the header again, a row that starts with Total, Sum, Mean, Average
  or Median.** Left out, unless Total or Subtotal stands beside a subject.
- **Several worksheets.** The first visible one among those with most of the declared columns.
- **A row with more cells than the header, an unclosed quote, a declared column that appears twice.** The file
  is refused.
- **A copy that was cut short.** Refused, and its last accepted version stays in use.

A file may have 2 GiB and 100 million cells, a workbook may unpack to 1 GiB, and a table may have 20,000
features. Larger ones are refused.
"""

import difflib
import hashlib
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import fs

from radlake import storage
from radlake.errors import Refusal
from radlake.readers.endings import CUT_SHORT, END_THE_LINE
from radlake.readers.rows import HEAD_ROWS, Rows, check_cells, text_rows, workbook_rows

MAX_FILE_BYTES = 2**31
CHUNK_CELLS = 1_000_000
SUBJECT_HEADERS = ("subject", "SubjectID", "PatientID", "participant_id", "patient", "CaseID", "ID")

_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_SUMMARY = re.compile(r"(grand |sub)?totals?:?|sum|mean|average|median", re.IGNORECASE)
_NOTE = re.compile(r"\S: |\S +\S+ +\S|^(foot)?notes?:?$", re.IGNORECASE)
"""A colon or three words, alone in a row, make a footnote and not an identifier."""
_RESECTIONS = ("total", "subtotal")
"""Also extents of resection, so a row that names a subject may start with one."""
_UNIT = re.compile(r"[-–]|[(\[][^\d()\[\]][^()\[\]]*[)\]]|%|[mck]?[mlg][23²³]?|HU|days|weeks|months|years")


@dataclass(frozen=True)
class Table:
    """A table's cells and how they were written.

    Attributes:
        cells: Text without surrounding spaces, "" where blank, indexed by row number in the file.
            A column without a header is named `Unnamed: N`, after its position from 0.
        separator: What separated the cells; None for Parquet, whose numbers have no locale.
        repairs: What was assumed or left out to find the table.
        open_ended: Whether the last row of a text file lacks its line break; None for other formats.
    """

    cells: pd.DataFrame
    separator: str | None = None
    repairs: tuple[str, ...] = ()
    open_ended: bool | None = None


def read_file(location: str) -> bytes:
    """Read the bytes of a table's file."""
    with _opened(location) as file:
        data: bytes = file.read()
    return data


def checksum(location: str) -> str:
    """Return the SHA-256 of a table's file, without holding it in memory."""
    total = hashlib.sha256()
    with _opened(location) as file:
        while block := file.read(2**20):
            total.update(block)
    return total.hexdigest()


@contextmanager
def _opened(location: str) -> Iterator[pa.NativeFile]:
    system, path = storage.filesystem(location)
    try:
        if system.get_file_info(path).type != fs.FileType.File:
            raise Refusal("the file is not there; restore it, or correct its path in the study file")
        with system.open_input_file(path) as file:
            if file.size() > MAX_FILE_BYTES:
                raise Refusal(f"it is larger than {MAX_FILE_BYTES >> 30} GiB; split it into several files")
            yield file
    except OSError as error:
        raise Refusal(f"it cannot be read ({error}); check its permissions and the connection") from None


def parse_table(
    data: bytes,
    *,
    expect: Sequence[str] = (),
    subject: int | str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Table:
    """Find the table in a file.

    Args:
        data: The file. Its format is told from the content.
        expect: Columns that may be there. They help to find the header, and take this spelling
            whatever their case and spacing in the file.
        subject: The column that names subjects, if it has none of the usual headers.
        sheet: A workbook's worksheet.
        encoding: A text file's encoding.

    Raises:
        Refusal: The file is not a table. The caller adds the file's name.
    """
    if data.startswith(b"PAR1"):
        return _parquet(data, expect)
    wanted = set(map(fold, expect))

    def score(head: Sequence[Sequence[str]]) -> int:
        return max((len(wanted.intersection(map(fold, row))) for row in head), default=0)

    if data.startswith(_WORKBOOK_SIGNATURES):
        return _below_header(workbook_rows(data, score, sheet=sheet), expect, subject)
    return _below_header(text_rows(data, score, encoding=encoding), expect, subject)


def fold(header: str) -> str:
    """Reduce a header to what stays the same under another case or spacing."""
    return "".join(unicodedata.normalize("NFKC", header).casefold().replace("_", " ").split())


def subject_position(headers: Sequence[str], subject: int | str | None = None) -> int | None:
    """Find the column that names subjects: the declared one, else the first with a usual header."""
    if isinstance(subject, int):
        return subject if subject < len(headers) else None
    wanted = [subject] if subject else SUBJECT_HEADERS
    return next((headers.index(header) for header in wanted if header in headers), None)


def require_columns(cells: pd.DataFrame, names: Iterable[str]) -> None:
    """Refuse a table that lacks one of these columns.

    Only a close header is quoted: in a file that lost its header, the others would be a patient's details.
    """
    problems = []
    for name in dict.fromkeys(names):
        if name not in cells.columns:
            close = difflib.get_close_matches(name, cells.columns, n=1)
            problems.append(f"'{name}'" + (f" (is it now '{close[0]}'?)" if close else ""))
    if problems:
        lacking = ", ".join(problems)
        recode = "" if lacking.isascii() else ", set `encoding` if the file is not UTF-8"
        raise Refusal(f"it has no column {lacking}; restore the header{recode}, or change the study file")


def _parquet(data: bytes, expect: Sequence[str]) -> Table:
    try:
        file = pq.ParquetFile(pa.BufferReader(data))
        check_cells(file.metadata.num_rows, file.metadata.num_columns)
        flat = [field.name for field in file.schema_arrow if not pa.types.is_nested(field.type)]
        columns = [file.read([name])[0].cast(pa.string()).fill_null("") for name in flat]
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise Refusal(f"it is not a readable Parquet file ({error}); write it again") from None
    names = _names(["" if name.startswith("__index_level_") else name for name in flat], expect)
    return Table(_frame(columns, names, range(1, file.metadata.num_rows + 1)))


def _below_header(rows: Rows, expect: Sequence[str], subject: int | str | None) -> Table:
    filled = ((number, row) for number, row in enumerate(rows.cells, 1) if any(map(str.strip, row)))
    head = list(islice(filled, HEAD_ROWS))
    if not head:
        raise Refusal("it is empty; export it again")
    place = _header_place([row for _, row in head], expect)
    number, header = head[place]
    repairs = [*rows.repairs, *([f"the header is in row {number}"] if place else [])]
    names = _names(header, expect)
    below = chain(head[place + 1 :], filled)
    body = _data_rows(below, header, subject_position(names, subject), repairs, open_ended=rows.open_ended)
    numbers: list[int] = []
    chunks: list[list[pa.Array]] = [[] for _ in header]
    while chunk := list(islice(body, max(1, CHUNK_CELLS // len(header)))):
        numbers += [number for number, _ in chunk]
        check_cells(len(numbers), len(header))
        lists = pa.array([row for _, row in chunk], pa.list_(pa.string()))
        for position, column in enumerate(chunks):
            column.append(pc.list_element(lists, position))
    columns = (pa.chunked_array(chunks.pop(0), pa.string()) for _ in header)
    return Table(_frame(columns, names, numbers), rows.separator, tuple(repairs), rows.open_ended)


def _header_place(head: list[list[str]], expect: Sequence[str]) -> int:
    """Of the rows with most of the expected names, take the first that is not much sparser than the rest."""
    wanted = set(map(fold, expect))
    cells = [set(map(fold, row)) - {""} for row in head]
    most = max(len(wanted & row) for row in cells)
    widths = [len(row) if len(wanted & row) == most else 0 for row in cells]
    widest = max(widths)
    return next(place for place, width in enumerate(widths) if 2 * width >= widest + (widest > 2))


def _data_rows(
    rows: Iterable[tuple[int, list[str]]],
    header: list[str],
    subject: int | None,
    repairs: list[str],
    *,
    open_ended: bool | None,
) -> Iterator[tuple[int, list[str]]]:
    """Pad rows to the header's width, leaving out notes, totals, units and repeats of the header."""
    first_short, number, row = None, 0, header
    for place, (number, row) in enumerate(rows):
        if kind := _furniture(row, header, subject, first=place == 0):
            repairs.append(f"row {number} is {kind} and was left out")
        elif any(map(str.strip, row[len(header) :])):
            raise Refusal(
                f"row {number} has {len(row)} cells under {len(header)} headers; name every column, "
                "and put quotes around values that hold the separator"
            )
        else:
            first_short = first_short or (number if len(row) < len(header) else None)
            yield number, row + [""] * (len(header) - len(row))
    if open_ended and first_short == number:
        raise Refusal(
            f"{CUT_SHORT}: row {number} stops after {len(row)} of {len(header)} cells; {END_THE_LINE}"
        )


def _furniture(row: list[str], header: list[str], subject: int | None, *, first: bool) -> str | None:
    if row == header:
        return "the header again"
    if len(row) == 1 < len(header) and row[0].startswith(("#", "```")):
        return "a comment"
    label = row[0].strip() or next(filter(None, map(str.strip, row)))
    if first and all(map(_UNIT.fullmatch, filter(None, map(str.strip, row)))):
        return "a row of units"
    if label[-1].isdigit() and " " not in label:  # The usual identifier needs no further look.
        return None
    if len(header) > 1 and _NOTE.search(row[0]) and not any(map(str.strip, row[1:])):
        return "a note"
    if label.lower() in _RESECTIONS and subject is not None and subject < len(row):
        label = row[subject].strip() or label
    return "a summary" if _SUMMARY.fullmatch(label) else None


def _names(header: Sequence[str], expect: Sequence[str]) -> list[str]:
    names = [" ".join(cell.split()) or f"Unnamed: {position}" for position, cell in enumerate(header)]
    places: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        places.setdefault(fold(name), []).append(position)
    exact = set(expect)
    for name in reversed(expect):
        alike = places.get(fold(name), [])
        found = [at for at in alike if name in (names[at], header[at])]
        found = found or [at for at in alike if header[at] not in exact]
        if len(found) > 1:
            raise Refusal(f"{len(found)} columns are named '{name}'; rename or remove all but one")
        for position in found:
            names[position] = name
    return names


def _frame(columns: Iterable[pa.ChunkedArray], names: list[str], numbers: Iterable[int]) -> pd.DataFrame:
    arrays = (pd.arrays.ArrowStringArray(pc.utf8_trim_whitespace(column)) for column in columns)
    frame = pd.DataFrame(dict(enumerate(arrays)), copy=False)
    frame.index = pd.Index(numbers, dtype="int64", name="row")
    frame.columns = pd.Index(names)
    return frame
