"""Files that invite a wrong reading are read rightly, or refused with the cause."""

import json

import openpyxl
import pytest

from loras_keras.data import read
from loras_keras.errors import InputError
from loras_keras.parsing.data.checking import check
from loras_keras.parsing.data.reading import collect
from loras_keras.parsing.data.spreadsheets import Spreadsheet

GREETING = [("utterance", "intent"), ("hi", "greet")]


@pytest.fixture
def save(tmp_path):
    def save(name, content, encoding="utf-8"):
        if isinstance(content, str):
            (tmp_path / name).write_bytes(content.encode(encoding))
            return tmp_path / name
        book = openpyxl.Workbook()
        book.remove(book.active)
        for title, rows in content.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / name)
        return tmp_path / name

    return save


def rows(path, **arguments):
    return [(row.utterance, str(row.tree)) for row in read(path, **arguments)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "# intent = a\n2 CD B-NP B-n\npizzas NNS I-NP O\n",
            [("2 pizzas", "[IN:a [SL:n 2 ] ]")],
        ),
        (
            "# intent = a\nfly\tO\n# intent = b\njazz\tB-g\n",
            [("fly", "[IN:a ]"), ("jazz", "[IN:b [SL:g jazz ] ]")],
        ),
        ("fly\tO\n# intent = a\ngo\tO\n# intent = b\n", [("fly", "[IN:a ]"), ("go", "[IN:b ]")]),
        (
            "# intent = a\nto O\nNew I-c\nYork I-c\nBern B-c\n",
            [("to New York Bern", "[IN:a [SL:c New York ] [SL:c Bern ] ]")],
        ),
        (
            "1\tto\ta\tO\n2\t \ta\tB-c\n3\tBern\ta\tI-c\n",
            [("to Bern", "[IN:a [SL:c Bern ] ]")],
        ),
    ],
    ids=["a number first", "no blank line", "comments last", "IOB1", "a blank token"],
)
def test_conll(save, text, expected):
    assert rows(save("a.conll", text)) == expected


def test_a_stray_inside_tag_is_a_mistake_where_other_slots_begin_with_b(save):
    with pytest.raises(InputError, match=r"a\.csv:3: I-c .* continues no slot"):
        read(save("a.csv", "text,intent,tags\nto x,go,O B-c\nto y,go,O I-c\n"))


def test_a_sheet_of_counts_is_left_out_and_named(save, caplog):
    counts = [("Intent", "Examples"), ("greet", 120), ("bye", 80)]
    assert rows(save("a.xlsx", {"Rows": GREETING, "Sum": counts})) == [("hi", "[IN:greet ]")]
    assert "the sheet 'Sum', which holds counts" in caplog.text
    path = save("a.csv", "intent,examples\npin,1234\n")
    with pytest.raises(InputError, match=r"a\.csv:1: .* only numbers"):
        read(path)
    assert rows(path, columns={"utterance": "examples"}) == [("1234", "[IN:pin ]")]


def test_a_second_header_in_another_order_is_refused_even_when_skipping(save):
    sheet = [*GREETING, (), ("intent", "text"), ("bye", "see you")]
    with pytest.raises(InputError, match=r"\[S\]:4: the header comes again"):
        read(save("a.xlsx", {"S": sheet}), skip_invalid=True)


def test_empty_styled_cells_far_to_the_right_do_not_count(save, monkeypatch):
    monkeypatch.setattr("loras_keras.parsing.data.readers.workbook._MAX_CELLS", 1000)
    book = openpyxl.load_workbook(path := save("a.xlsx", {"S": GREETING}))
    book["S"]["XFD2"].number_format = "0"
    book.save(path)
    assert rows(path) == [("hi", "[IN:greet ]")]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_excels_unicode_text(save, encoding):
    path = save("a.txt", "\ufefftext\tintent\r\nZürich\tgo\r\n", encoding)
    assert rows(path) == [("Zürich", "[IN:go ]")]


@pytest.mark.parametrize("header", ["answer_annotation,answer,question", "text,x,query"])
def test_several_columns_that_could_be_the_text(save, header):
    path = save("a.csv", f"{header},intent\na,b,c,go\n")
    with pytest.raises(InputError, match=r"a\.csv:1: the text could be in .* --column utterance="):
        read(path)
    assert read(path, columns={"utterance": header.split(",")[1]})[0].utterance == "b"


def test_check_names_shifted_and_long_rows_and_skipping_leaves_the_long_out(save):
    lines = ["text,intent,notes", "thanks, bye,goodbye", "ok,then,hi", "a,hi,", "b,hi,"]
    path = save("a.csv", "\n".join([*lines, "a " * 300 + ",hi,"]))
    report = check(collect(path))
    assert [item["origin"][-2:] for item in report["probably_shifted"]] == [":2", ":3"]
    assert [item["origin"][-2:] for item in report["too_long"]] == [":6"]
    assert len(read(path, skip_invalid=True)) == 4


def test_a_span_twice_is_one_and_check_names_a_cut_word(save):
    row = {"text": "🙂 to Paris now", "intent": "go", "spans": [[6, 11, "c"]] * 2}
    report = check(collect(save("a.jsonl", json.dumps(row))))
    assert (report["slots"], report["cut_words"][0]["what"]) == ({"c": 1}, "c 'aris'")


def test_mtop_offsets_that_do_not_fit_yield_only_to_words_with_one_place(save):
    line = "1\tIN:A\t0:1:SL:B\t{}\td\tl\t[IN:A [SL:B y ] ]\t{{}}"
    assert read(save("a.txt", line.format("x y")))[0].tree.slots[0].start == 2
    with pytest.raises(InputError, match="holds 'x'"):
        read(save("a.txt", line.format("x y y")))


def test_the_scores_beside_snips_data_are_not_read(save, tmp_path):
    save("train_go.json", json.dumps({"go": [{"data": [{"text": "go"}]}]}))
    save("snips_metrics.json", '{"queries": [{"text": "go", "intent": "other"}]}')
    assert rows(tmp_path) == [("go", "[IN:go ]")]


def test_a_workbook_is_written_whatever_its_text_and_a_failure_keeps_the_last(tmp_path):
    kind, path = Spreadsheet("rows", "S", {"text": 9}), tmp_path / "a.xlsx"
    kind.write([["=a\uffff"]], path)
    with pytest.raises(ValueError, match="Cannot convert"):
        kind.write([[object()]], path)
    assert list(openpyxl.load_workbook(path)["S"].values) == [("text",), ("=a\ufffd",)]
