import datetime
import zipfile

import openpyxl
import pytest

from loras_keras.data import read
from loras_keras.errors import InputError

HEADER = ["Utterance", "Intent"]


def book(**sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return workbook


def saved(workbook, folder):
    workbook.save(folder / "a.xlsx")
    return folder / "a.xlsx"


def rewritten(path, old, new):
    """Changes the first sheet's XML in a way that openpyxl would not."""
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    assert old in parts["xl/worksheets/sheet1.xml"]
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, content.replace(old, new) if "sheet1" in name else content)
    return path


def test_every_sheet_with_data_is_read_and_the_others_are_named(tmp_path, caplog):
    workbook = book(
        About=[["Ask Ann"]],
        Travel=[["Our examples"], [], [None, *HEADER], [None, "to [york](city)", "go"]],
        Empty=[],
        Old=[HEADER, ["gone", "go"]],
        Test=[HEADER[::-1], [], ["greet", "hi"]],
    )
    workbook["Old"].sheet_state = "hidden"
    rows = read(saved(workbook, tmp_path))
    assert [(row.utterance, row.split, row.origin.partition(".xlsx")[2]) for row in rows] == [
        ("to york", None, "[Travel]:4"),
        ("hi", "test", "[Test]:3"),
    ]
    assert "the sheet 'About'" in caplog.text
    assert "the hidden sheet 'Old'" in caplog.text


def test_cells_read_as_they_are_shown(tmp_path):
    workbook = book(A=[HEADER, *([value, 1] for value in ("007", 7, 7, 2.5, 3.0, True))])
    workbook["A"]["A4"].number_format = "000"
    rows = read(saved(workbook, tmp_path))
    assert [row.utterance for row in rows] == ["007", "7", "007", "2.5", "3", "TRUE"]


def test_an_intent_may_be_merged_down_its_examples(tmp_path):
    workbook = book(A=[HEADER, ["hi", "greet"], ["hello"], [], ["bye", "leave"], ["so long"]])
    workbook["A"].merge_cells("B2:B4")
    with pytest.raises(InputError, match=r"\[A\]:6: the intent is blank"):
        read(saved(workbook, tmp_path))
    workbook["A"].merge_cells("B5:B6")
    assert [r.tree.name for r in read(saved(workbook, tmp_path))] == ["greet"] * 2 + ["leave"] * 2


@pytest.mark.parametrize(
    ("value", "shown", "message"),
    [
        (datetime.date(2024, 3, 1), "d-mmm", "was stored as the date or time 2024-03-01"),
        (datetime.time(17, 30), "h:mm", "was stored as the date or time 17:30"),
        (0.5, "0%", "was stored as the number 0.5 in the format '0%'"),
        (1e20, "General", "was stored as the number"),
        ("#NAME?", "General", "is the spreadsheet error #NAME"),
        ("=1+1", "General", "is a formula without a saved result"),
    ],
)
def test_cells_whose_text_is_lost_are_refused_where_they_are_used(tmp_path, value, shown, message):
    workbook = book(A=[[*HEADER, "Added"], ["hi", "greet", value], [value, "greet"]])
    workbook["A"]["A3"].number_format = shown
    with pytest.raises(InputError, match=rf"^\S*a.xlsx\[A\]:3: the utterance {message}"):
        read(saved(workbook, tmp_path))


def test_a_formula_gives_its_saved_result(tmp_path):
    path = saved(book(A=[HEADER, ["=1+1", "count"]]), tmp_path)
    assert read(rewritten(path, b"</f>", b"</f><v>2</v>"))[0].utterance == "2"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        pytest.param(b"<sheetData>", b"<sheetData>" + b" " * 10**7, "unpacks to", id="bomb"),
        (b"</sheetData>", b'<row r="999999999"/></sheetData>', "past the limit of 1,048,576 rows"),
        (b"<worksheet", b'<!DOCTYPE a [<!ENTITY b "c">]><worksheet', "not a readable .xlsx"),
        (b"</sheetData>", b"", "not a readable .xlsx"),
    ],
)
def test_expanding_and_damaged_workbooks_are_refused(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        read(rewritten(saved(book(A=[HEADER, ["hi", "greet"]]), tmp_path), old, new))


def test_a_workbook_without_a_header_says_what_is_missing(tmp_path):
    with pytest.raises(InputError, match=r"\[A\]:1: found no header with a column `intent` or"):
        read(saved(book(A=[["Text", "Thema"], ["hi", "greet"]]), tmp_path))


@pytest.mark.parametrize(
    ("merges", "under"),
    [
        (["B1:C1", "A1:A2"], [[None, "English", "German"], ["greet", "hi", "hallo"]]),
        (["B1:C1"], [["greet", "hi", "hallo"]]),
        (["A1:A2"], [[None, "English"], ["greet", "hi"]]),
    ],
)
def test_a_heading_that_is_merged_over_others_is_refused(tmp_path, merges, under):
    workbook = book(A=[HEADER[::-1], *under])
    for cells in merges:
        workbook["A"].merge_cells(cells)
    with pytest.raises(InputError, match=r"\[A\]:1: the heading '\w+' is merged over several"):
        read(saved(workbook, tmp_path), skip_invalid=True)


def test_headings_may_be_merged_for_their_looks(tmp_path):
    workbook = book(A=[HEADER, [], ["hi", "greet"]])
    for cells in "A1:A2", "B1:C2", "B3:C3":
        workbook["A"].merge_cells(cells)
    assert [row.utterance for row in read(saved(workbook, tmp_path))] == ["hi"]


def test_far_cells_are_named_and_cost_no_work(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("loras_keras.parsing.data.readers.workbook._MAX_CELLS", 10)
    workbook = book(A=[HEADER, ["hi", "greet"], ["ho", "greet"]])
    for place, text in {"XFD2": "note", "A50000": "bye", "B50000": "leave"}.items():
        workbook["A"][place] = text
    merge = b'</sheetData><mergeCells><mergeCell ref="XFD2:XFD50000"/></mergeCells>'
    rows = read(rewritten(saved(workbook, tmp_path), b"</sheetData>", merge))
    assert [row.utterance for row in rows] == ["hi", "ho", "bye"]
    assert "the cells beyond column ZZ" in caplog.text
    workbook["A"]["Z2"] = "note"
    with pytest.raises(InputError, match=r"past the limit of .* 10 cells"):
        read(saved(workbook, tmp_path))
