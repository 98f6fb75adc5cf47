import datetime
import io

import openpyxl
import pandas as pd
import pytest

from radlake.errors import Refusal
from radlake.readers import rows, tables
from radlake.readers.tables import parse_table, read_file, require_columns

EXPECT = ["subject", "site name", "age"]
CLEAN = 'subject,site name,age\n007,Zürich,61\nNA,"Lyon, Sud",\n'
CELLS = [["007", "Zürich", "61"], ["NA", "Lyon, Sud", ""]]


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, content in sheets.items():
        sheet = book.create_sheet(name)
        for row in content:
            sheet.append(row)
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


SAVED = {
    "clean": CLEAN.encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "old mac": CLEAN.replace("\n", "\r").encode(),
    "semicolons": "sep=;\nsubject;site name;age\n007;Zürich;61\nNA;Lyon, Sud;".encode(),
    "tabs": "subject\tsite name\tage\n007\tZürich\t61\nNA\tLyon, Sud\t\n".encode(),
    "spaces": 'subject , site name , age\n007 , Zürich\0, 61\nNA, "Lyon, Sud",\n'.encode(),
    "headers": CLEAN.replace("subject,site name,age", "SUBJECT,Site_Name,Age").encode(),
    "title": ('Export, "final" version\n\nWho,,What\n' + CLEAN).encode(),
    "empty rows": CLEAN.replace("61\n", "61\n,,\n  \n\n").encode(),
    "short row": CLEAN.replace(",\n", "\n").encode(),
    "units and total": (CLEAN.replace("age\n", "age\n,,(years)\n") + "Total,,61\n").encode(),
    "appended": CLEAN.replace("61\n", "61\nsubject,site name,age\n").encode(),
    "fenced": f"```csv\n{CLEAN}```\n".encode(),
    "workbook": workbook(notes=[["Read me"]], data=[["Title"], [], EXPECT, ["007", "Zürich", 61], CELLS[1]]),
    "parquet": pd.DataFrame(CELLS, columns=EXPECT).assign(age=[61, None]).to_parquet(),
}


@pytest.mark.parametrize("form", SAVED)
def test_every_way_of_saving_gives_the_same_cells(form):
    cells = parse_table(SAVED[form], expect=EXPECT).cells
    assert list(cells.columns) == EXPECT
    assert cells.to_numpy().tolist() == CELLS


def test_rows_keep_their_numbers_and_repairs_are_recorded():
    table = parse_table(b"Title\n\n,a,b\nx,1,2\n\ny,3,4\nTotal,4,6\n")
    assert list(table.cells.columns) == ["Unnamed: 0", "a", "b"]
    assert list(table.cells.index) == [4, 6]
    assert table.repairs == ("the header is in row 3", "row 7 is a summary and was left out")


@pytest.mark.parametrize(("header", "subject"), [("subject", None), ("Nr", "Nr"), ("Nr", 1)])
def test_a_total_resection_is_no_summary(header, subject):
    text = f"resection,{header},age\nTotal,17,61\nSubtotal,18,59\nMean,17.5,60\n,Total,120\nTotal,,120\n"
    assert list(parse_table(text.encode(), subject=subject).cells.index) == [2, 3]


@pytest.mark.parametrize(
    "header", ["Survival  (months)", "Survival\xa0(months)", "Survival\n(months)", "OS "]
)
def test_a_header_copied_exactly_is_found(header):
    assert list(parse_table(f'id,"{header}"\n1,2\n'.encode(), expect=[header]).cells[header]) == ["2"]


@pytest.mark.parametrize("end", ["2,48,M", "2,48\n3,50", "Exported by hand", "# end"])
def test_a_last_line_without_a_line_break_need_not_be_cut(end):
    assert parse_table(f"subject,age,sex\n1,61,F\n{end}".encode()).cells.age[2] == "61"


def test_decimal_commas_are_not_taken_for_separators():
    assert parse_table(b"id;a;b\nx;1,5;2,5\ny;3,5;4,5\n").cells.shape == (2, 3)


@pytest.mark.parametrize("rows", [3, 60])
@pytest.mark.parametrize(
    ("cell", "codec"), [("≥3", "utf-8"), ("男", "utf-8"), ("décédé", "cp1252"), ("Genève", "cp1252")]
)
def test_what_the_cells_say_does_not_sway_the_decoding(cell, codec, rows):
    table = parse_table(("subject,site,age\n" + f"P1,{cell},61\n" * rows).encode(codec))
    assert set(table.cells.site) == {cell}


@pytest.mark.parametrize(("cell", "codec"), [("Łódź", "cp1250"), ("Москва", "cp1251")])
def test_another_code_page_is_pointed_out_until_it_is_declared(cell, codec):
    data = f"subject,site\n1,{cell}\n".encode(codec)
    (repair,) = parse_table(data).repairs
    assert "read as Windows-1252" in repair
    declared = parse_table(data, encoding=codec)
    assert (declared.cells.site[2], declared.repairs) == (cell, ())
    with pytest.raises(Refusal, match="not in the declared `encoding`"):
        parse_table(data, encoding="utf-8")
    with pytest.raises(Refusal, match=f"no column '{cell}'.*set `encoding`"):
        require_columns(parse_table(f"subject,{cell}\n1,2\n".encode(codec)).cells, [cell])


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig"])
def test_a_byte_order_mark_is_dropped_under_a_declared_encoding(codec):
    assert list(parse_table(SAVED["byte-order mark"], encoding=codec).cells) == EXPECT


def test_typed_workbook_cells_become_plain_text():
    data = workbook(a=[["x"], [1]], b=[list("nfdt"), [7.0, 0.1, datetime.datetime(2020, 3, 4), True]])
    assert parse_table(data, sheet="B").cells.to_numpy().tolist() == [["7", "0.1", "2020-03-04", "true"]]
    with pytest.raises(Refusal, match="no worksheet 'c'; use one of: a, b"):
        parse_table(data, sheet="c")


def test_many_chunks_keep_their_order(monkeypatch):
    monkeypatch.setattr(tables, "CHUNK_CELLS", 6)
    cells = parse_table(("a,b\n" + "".join(f"{n},{-n}\n" for n in range(1, 11))).encode()).cells
    assert list(cells.b) == [str(-n) for n in range(1, 11)]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "it is empty"),
        ("subject\n、".encode("shift_jis"), "not UTF-8, UTF-16 or Windows-1252"),
        (b"subject,age\n1,61,5\n", "row 2 has 3 cells under 2 headers"),
        (b'subject,age\n1,2\n3,"4\n5,6\n', "row 3 has a quotation mark that is never closed"),
        (b"subject,age,age\n1,2,3\n", "2 columns are named 'age'"),
        (b"subject,age,sex\n1,61,F\n2,4", "cut short in copying: row 3 stops after 2 of 3 cells"),
        (SAVED["workbook"][:900], "not a readable workbook"),
        (SAVED["workbook"][:46] + b"\xff" * 8 + SAVED["workbook"][54:], "not a readable workbook"),
        (SAVED["parquet"][:200], "not a readable Parquet file"),
    ],
    ids=[
        "empty",
        "code page",
        "shifted",
        "quote",
        "twice",
        "cut text",
        "cut workbook",
        "damaged workbook",
        "cut parquet",
    ],
)
def test_what_cannot_be_read_safely_is_refused(data, message):
    with pytest.raises(Refusal, match=message):
        parse_table(data, expect=EXPECT)


def test_a_stray_cell_far_away_is_refused_before_the_sheet_is_unpacked():
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active["A1"] = book.active["XFD1048576"] = "x"
    book.save(file)
    with pytest.raises(Refusal, match="more than 100,000,000 cells"):
        parse_table(file.getvalue())


def test_limits_on_files_and_cells(tmp_path, monkeypatch):
    file = tmp_path / "table.csv"
    with pytest.raises(Refusal, match="the file is not there"):
        read_file(str(file))
    file.write_bytes(SAVED["clean"])
    monkeypatch.setattr(rows, "MAX_CELLS", 5)
    with pytest.raises(Refusal, match="more than 5 cells"):
        parse_table(SAVED["clean"])
    monkeypatch.setattr(tables, "MAX_FILE_BYTES", 10)
    with pytest.raises(Refusal, match="it is larger than"):
        read_file(str(file))


def test_a_missing_column_quotes_only_a_close_header():
    with pytest.raises(Refusal, match=r"no column 'age' \(is it now 'ages'\?\), 'sex';") as refusal:
        require_columns(parse_table(b"Jane Example,ages\n1,2\n").cells, ["age", "sex"])
    assert "Jane" not in str(refusal.value)
