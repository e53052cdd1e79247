"""Files that invite a wrong reading are read rightly, or refused with the cause."""

import json

import openpyxl
import pytest

from loras_keras.data import read
from loras_keras.errors import InputError
from loras_keras.parsing.data.checking import check
from loras_keras.parsing.data.reading import collect, gather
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


def test_check_names_shifted_and_long_rows_and_skipping_leaves_them_out(save):
    lines = ["text,intent,notes", "a,hi,", "b,hi,", "a " * 300 + ",hi,"]
    report = check(collect(save("a.csv", "\n".join(lines))))
    assert [item["origin"][-2:] for item in report["too_long"]] == [":4"]
    path = save("a.csv", "\n".join([*lines, "thanks, bye,goodbye"]))
    report = check(collect(path, skip_invalid=True))
    assert (report["rows"], report["probably_shifted"][0]["origin"][-2:]) == (2, ":5")


@pytest.mark.parametrize(
    "text",
    [
        "text,intent,notes\nthanks, bye,goodbye",
        "text;intent;notes\nthanks; bye;goodbye;\nsee you;bye;",
        "text, intent, notes\nthanks, bye, goodbye\nciao, goodbye",
        "text,intent,notes\nthanks,bye,goodbye\nciao,goodbye,",
        "intent,text,notes\ngoodbye,thanks, bye",
    ],
)
def test_a_row_that_a_separator_in_its_text_has_shifted_is_an_error(save, text):
    with pytest.raises(InputError, match=r"a\.csv:2: a separator .* after 'thanks'; put the text"):
        read(save("a.csv", text))


@pytest.mark.parametrize(
    "text",
    [
        'text,intent,notes\n"thanks", bye,goodbye',
        "text,intent,notes\nthanks, bye, a note",
        "text,intent,suggested\nthanks,bye,hi\nyo,hi,",
        "text,intent,parent\nthanks,bye,hi\nyo,hi,hi\nhey,hi,hi",
    ],
)
def test_rows_that_only_look_shifted(save, text):
    assert rows(save("a.csv", text))[0] == ("thanks", "[IN:bye ]")


@pytest.mark.parametrize(
    ("text", "utterances"),
    [
        ('text\tintent\n"say ""hi"""\ta\n"b, c"\ta\n5" nail\ta', ['say "hi"', "b, c", '5" nail']),
        ('text\tintent\n"Dune" please\ta\n"hi"\ta', ['"Dune" please', '"hi"']),
        ('text\tintent\n"open\ta\nsize 27"\ta', ['"open', 'size 27"']),
        ('"hi"\t[IN:a " hi " ]', ['"hi"']),
        ('text\tintent\n"two\nlines"\ta', ["two\nlines"]),
    ],
)
def test_a_tsv_file_quotes_its_cells_or_does_not(save, text, utterances):
    assert [row.utterance for row in read(save("a.tsv", text))] == utterances


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "| utterance | intent |\n|---|---|\n| hi | greet |\n"),
        ("a.md", "# Rows\n\n| **Text** | Intent |\n| :-- | :-: |\n| hi | greet\n"),
        ("a.tsv", "text;intent;tags\nhi;greet; O\n"),
        ("a.txt", "text | intent\n-----+-------\nhi   | greet\n"),
        ("a.csv", "Our rows, March 2027\nAuthor:,Ann\n\ntext,intent,x\n==,==,y\nhi,greet\n"),
    ],
)
def test_titles_and_rules_are_no_rows(save, name, text):
    assert rows(save(name, text)) == [("hi", "[IN:greet ]")]


def test_a_bar_in_a_markdown_cell_is_escaped_or_an_error(save):
    table = "| text | intent |\n|--|--|\n| a \\| b | go |\n"
    assert rows(save("a.md", table)) == [("a | b", "[IN:go ]")]
    with pytest.raises(InputError, match=r"a\.md:3: expected 3 columns"):
        read(save("a.md", table.replace("\\", "")))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "hi,greet\nquestion,category\nbye,leave"),
        ("a.tsv", "hi\t[IN:a ]\tx\n\ntext\ttree\nbye\t[IN:b ]"),
        ("a.xlsx", {"S": [("hi", "greet"), (), *GREETING]}),
    ],
)
def test_an_example_above_the_header_is_an_error(save, name, content):
    with pytest.raises(InputError, match=r":1: this looks like an example, but stands above"):
        read(save(name, content))


def test_a_header_that_comes_again_under_other_names_is_no_example(save):
    with pytest.raises(InputError, match=r"a\.csv:3: the header comes again, with other names"):
        read(save("a.csv", "text,intent\nhi,go\nutterance,label\nho,go"))


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("parcel #88 now", "YAML reads only 'parcel'"),
        ("press the # key", "YAML reads only 'press the'"),
        ("!help me", "YAML reads only 'me'"),
        ("hi\n    - there", "the next item is indented more"),
        ("note: this", "expected text"),
    ],
)
@pytest.mark.parametrize(
    "head", ["nlu:\n- intent: a\n  examples:", "type: intent\nname: a\nutterances:"]
)
def test_a_text_that_yaml_would_cut_is_an_error(save, head, typed, cause):
    with pytest.raises(InputError, match=rf"a\.yml:4: {cause}"):
        read(save("a.yml", f"{head}\n  - {typed}\n"))
    found = read(save("a.yml", f"{head}\n  - 'parcel #88' # a note\n  - hi  # a note\n"))
    assert [row.utterance for row in found] == ["parcel #88", "hi"]
    assert {type(row.utterance) for row in found} == {str}


@pytest.mark.parametrize(
    "splits",
    [
        {"blood_test_requests": None, "dev_tools": None, "train_tickets": "train", "bills": None},
        {"blood_test.train": "train", "bills": None},
        {"train_tickets": None, "bills": None},
        {"blood_test_requests": None},
        {"train": "train", "dev_tools": None, "oos_test": "test"},
        {"bank": None, "bank_test": "test", "TestData": "test", "devset": "valid"},
        {"train_bank": "train", "test_bank": "test", "bank.dev": "valid"},
        {"a_dev_EN": "valid", "b_test_v2": "test"},
    ],
)
def test_a_name_gives_a_split_only_where_it_clearly_means_one(save, tmp_path, splits, caplog):
    paths = [save(f"{name}.csv", f"text,intent\n{name},go") for name in splits]
    for data in tmp_path, paths:
        assert {row.utterance: row.split for row in gather(data)} == splits
    assert ("dev_tools as the name of a split" in caplog.text) == ("dev_tools" in splits)


@pytest.mark.parametrize("name", ["blood_test", "web_dev", "performance_eval", "test_hard"])
def test_a_name_that_may_mean_a_split_or_a_topic_is_refused(save, tmp_path, name):
    save("bills.csv", "text,intent\npay,bill")
    save("book_train.csv", "text,intent\nto Rome,book")
    save(f"{name}.csv", "text,intent\nhi,go\nhello,go")
    with pytest.raises(InputError, match=f"{name}.csv:2: .* may mean a split or a topic"):
        gather(tmp_path, skip_invalid=True)
    save(f"{name}.csv", "text,intent,split\nhi,go,train")
    assert {row.utterance: row.split for row in gather(tmp_path)}["hi"] == "train"


def test_a_stray_quotation_mark_does_not_swallow_rows(save):
    with pytest.raises(InputError, match=r"a\.csv:2: a quotation mark has joined"):
        read(save("a.csv", 'text,intent\n"my tv broke,claim\nhi,greet\nit is 55",claim'))
    assert len(read(save("a.csv", 'text,intent\n"hi, Ana\nit broke, sadly",claim'))) == 1


def test_the_rows_saved_with_a_model_are_not_read_with_the_folder_around_them(save, tmp_path):
    (tmp_path / "model.rows").mkdir()
    save("model.rows/held_out.jsonl", '{"utterance": "deleted since", "intent": "go"}')
    save("nlu.yml", "nlu:\n- intent: go\n  examples: |\n    - hi\n")
    assert [row.utterance for row in gather(tmp_path)] == ["hi"]


@pytest.mark.parametrize("name", ["demo", "snips", "topv2/weather"])
def test_a_folder_with_a_data_sets_name_is_ambiguous(save, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).mkdir(parents=True)
    save(f"{name}/a.csv", "text,intent\nhi,greet")
    with pytest.raises(InputError, match=f"{name} is ambiguous.* write ./{name} for"):
        read(name)
    assert rows(f"./{name}") == [("hi", "[IN:greet ]")]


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


def test_a_lookup_table_that_is_named_after_no_slot_is_listed(tmp_path):
    items = {"intent: go": "to [York](city)", "lookup: cities": "Bern", "lookup: city": "Rome"}
    text = "".join(f"- {head}\n  examples: |\n    - {item}\n" for head, item in items.items())
    (path := tmp_path / "nlu.yml").write_text(f"nlu:\n{text}")
    assert check(collect(path), [str(path)])["not_used"] == [
        {"what": "the lookup table 'cities', which no slot is named after", "origin": str(path)}
    ]
