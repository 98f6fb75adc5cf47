"""The rows of a text file or a workbook, before anything is known about its header."""

import csv
import datetime
import io
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from radlake.errors import Refusal, suggestion
from radlake.storage import encoding_of

HEAD_ROWS = 100
"""The header is looked for in this many rows."""
MAX_CELLS = 100_000_000
MAX_WORKBOOK_BYTES = 2**30
SEPARATORS = ";\t,|"

Score = Callable[[Sequence[Sequence[str]]], int]
"""Says how many of the expected columns some first rows hold."""

_RECODE = "save it as CSV UTF-8, or name a sheet's or feature table's code page in `encoding`"
_WESTERN = f"it is not UTF-8, so it was read as Windows-1252: if that garbles its letters, {_RECODE}"
_END = "\0"
"""Read after the file's last line. Text holds no NUL, so finding it inside a cell shows an open quote."""
_DAMAGE = (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)
_EXTENT = re.compile(rb'<dimension ref="(?:\w+:)?([A-Z]+)(\d+)"')


@dataclass(frozen=True)
class Rows:
    """Cells as text, from the file's first row on. A workbook counts as tab-separated.

    Attributes:
        open_ended: Whether a text file's last line lacks its line break.
    """

    cells: Iterator[list[str]]
    separator: str = "\t"
    repairs: tuple[str, ...] = ()
    open_ended: bool | None = None


def text_rows(data: bytes, score: Score, *, encoding: str | None) -> Rows:
    """Split delimited text at the separator that shows the expected columns, else the most even rows."""
    if not (codec := encoding or encoding_of(data)):
        raise Refusal(f"its text is not UTF-8, UTF-16 or Windows-1252; {_RECODE}")

    def split(separator: str) -> Iterator[list[str]]:
        lines = io.TextIOWrapper(io.BytesIO(data), codec, newline="")
        return _split((line.replace("\0", "").removeprefix("\ufeff") for line in lines), separator)

    def fit(separator: str) -> tuple[int, int]:
        head = list(islice(split(separator), HEAD_ROWS))
        widths = Counter(len(row) for row in head if len(row) > 1)
        return score(head), max(widths.values(), default=0)

    separator = max(SEPARATORS, key=fit)
    repairs = (_WESTERN,) if codec == "cp1252" and not encoding else ()
    open_ended = not data.rstrip(b"\0 ").endswith((b"\n", b"\r"))
    return Rows(_quotes_closed(split(separator)), separator, repairs, open_ended)


def _split(lines: Iterator[str], separator: str) -> Iterator[list[str]]:
    reader = csv.reader(chain(lines, [_END]), delimiter=separator, skipinitialspace=True)
    try:
        yield from reader
    except csv.Error:  # A cell beyond the module's limit of 131,072 characters.
        return
    except UnicodeError:
        raise Refusal("its text is not in the declared `encoding`; correct that, or remove it") from None


def _quotes_closed(rows: Iterator[list[str]]) -> Iterator[list[str]]:
    number = 1
    for row in rows:
        if row == [_END]:
            return
        if row and row[-1].endswith(_END):
            break
        yield row
        number += 1
    raise Refusal(
        f"row {number} has a quotation mark that is never closed; close or remove it, or copy the file again"
    )


def workbook_rows(data: bytes, score: Score, *, sheet: str | None) -> Rows:
    """Read the named worksheet, else the first visible one among those with most of the expected columns."""
    try:
        _check_size(data)
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        names = [about.name for about in book.sheets_metadata if about.visible == SheetVisibleEnum.Visible]
        if sheet is not None:
            names = [name for name in book.sheet_names if name.strip().casefold() == sheet.casefold()]
        if not names:
            raise Refusal(f"it has no worksheet '{sheet}'; {suggestion(sheet, book.sheet_names)}")

        def cells(name: str, limit: int | None = None) -> Iterator[list[str]]:
            worksheet = book.get_sheet_by_name(name, load_merged_cells=False)
            return (list(map(_text, row)) for row in worksheet.to_python(skip_empty_area=False, nrows=limit))

        def fit(name: str) -> tuple[int, bool]:
            head = list(cells(name, HEAD_ROWS))
            return score(head), bool(head)

        return Rows(cells(max(names, key=fit) if len(names) > 1 else names[0]))
    except Refusal:
        raise
    except _DAMAGE as error:
        raise Refusal(f"it is not a readable workbook ({error}); save it again, without a password") from None


def _check_size(data: bytes) -> None:
    """A worksheet is unpacked as a full rectangle, so one stray cell far away can exhaust memory."""
    if not data.startswith(b"PK"):
        return
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise Refusal(f"it unpacks to over {MAX_WORKBOOK_BYTES >> 30} GiB; save it as CSV or Parquet")
        for name in archive.namelist():
            with archive.open(name) as member:
                extent = _EXTENT.search(member.read(4096))
            if extent:
                width = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(extent[1])))
                check_cells(int(extent[2]), width)


def check_cells(height: int, width: int) -> None:
    """Refuse a table beyond the limit."""
    if height * width > MAX_CELLS:
        raise Refusal(f"it spans more than {MAX_CELLS:,} cells; delete stray cells, or split it")


def _text(cell: object) -> str:
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        # A fourth decimal tells the number 1.234 from the text 1.234, whose point may mark thousands.
        return text + "0" if text[-4:-3] == "." and "e" not in text and 1 <= abs(cell) < 1000 else text
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, datetime.datetime):
        return cell.isoformat(" ").removesuffix(" 00:00:00")
    return str(cell)
