import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from loras_keras.data import read
from loras_keras.errors import InputError
from loras_keras.parsing.data.jsonl import to_json
from tests.helpers import example

ROWS = [
    ('"Dune", please; now', '[IN:PLAY " [SL:TITLE Dune ] " , please ; now ]'),
    ("rain in Zürich", "[IN:Get.Weather [SL:city Zürich ] ]"),
    ("null", "[IN:NONE ]"),
]
EXAMPLES = [example(*row) for row in ROWS]
TSV = "".join(f"{a}\t{b}\n" for a, b in [("utterance", "tree"), *ROWS])
JSONL = "".join(to_json(row) + "\n" for row in EXAMPLES)
BIO = {
    "seq.in": " play  blue train by coltrane \nstop\n",
    "seq.out": "O B-album I-album O B-artist \nO\n",
    "label": "Play\nstop#all\n",
}


def write(folder, files):
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


def spreadsheet(delimiter, rows=(("utterance", "tree"), *ROWS), **options):
    csv.writer(text := io.StringIO(), delimiter=delimiter, **options).writerows(rows)
    return text.getvalue()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.tsv", TSV),
        ("a.TSV", "\ufeff" + TSV.replace("\n", "\r\n")),
        ("a.tsv", TSV.replace("\n", "\r")),
        ("a.tsv", "My rows\n\n" + TSV.replace("\n", "\n\t\n")),
        ("a.txt", TSV.replace("utterance\ttree", " Utterance \tSemantic Parse")),
        ("a.tsv", TSV.replace("\n", "\t\t\n")),
        ("a.tsv", "".join(f"{a}\t{a.lower()} \t{b}\n" for a, b in ROWS)),
        ("a.tsv", spreadsheet("\t")),
        ("a.tsv", spreadsheet("\t", quoting=csv.QUOTE_ALL)),
        ("a.csv", spreadsheet(",")),
        ("a.csv", spreadsheet(";")),
        ("a.csv", spreadsheet(",", [(b, "x", a) for a, b in [("text", "seqlogical"), *ROWS]])),
        ("a.jsonl", JSONL),
        ("a.jsonl", "\ufeff" + JSONL.replace("\n", "\r\n\r\n").replace('"tree"', '"Tree"')),
    ],
)
def test_files_as_people_save_them(tmp_path, name, text):
    assert read(write(tmp_path, {name: text})) == EXAMPLES


def test_bio_folders(tmp_path):
    for name in ("test", "dev", "train"):
        write(tmp_path / name, BIO)
    rows = read(tmp_path)
    assert [row.split for row in rows[::2]] == ["train", "valid", "test"]
    assert [str(row.tree) for row in rows[:2]] == [
        "[IN:Play [SL:album blue train ] [SL:artist coltrane ] ]",
        "[IN:stop#all ]",
    ]
    assert [rows[0].utterance[s.start : s.end] for s in rows[0].tree.slots] == [
        "blue train",
        "coltrane",
    ]
    assert read(tmp_path, split="Validation") == read(tmp_path / "dev" / "seq.in") == rows[2:4]
    assert read(write(tmp_path, {"a.jsonl": "\n".join(map(to_json, rows))})) == rows


def test_a_folder_of_tables_takes_splits_from_names_and_says_what_it_left(tmp_path, caplog):
    write(tmp_path, {"a_eval.tsv": TSV, "a_train.tsv": TSV, "latest.tsv": TSV, "more.xlsx": ""})
    assert [row.split for row in read(tmp_path)[::3]] == ["train", None, "valid"]
    assert "not read: more.xlsx" in caplog.text
    with pytest.raises(ValueError, match="has no test rows"):
        read(tmp_path, split="test")


def test_format_and_encoding_can_be_named(tmp_path):
    path = write(tmp_path, {"rows": TSV.encode("utf-16")})
    assert read(path, format="top", encoding="utf-16") == EXAMPLES
    with pytest.raises(ValueError, match="unknown encoding: klingon"):
        read(path, format="top", encoding="klingon")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.tsv": TSV.encode("latin-1")}, "a.tsv:3: not UTF-8 text.*--encoding"),
        ({"a.tsv": TSV + "\nhi\t[IN:A\n"}, "a.tsv:6: unbalanced brackets"),
        ({"a.tsv": TSV + "hi [IN:A ]\n"}, "a.tsv:5: expected 2 columns"),
        ({"a.tsv": TSV + "\t[IN:A ]\n"}, "a.tsv:5: the utterance is blank"),
        ({"a.csv": "text,tree\nhi, you,[IN:A ]\n"}, "a.csv:2: a separator in the text"),
        ({"a.csv": 'text,tree\n"hi,[IN:A ]\nho,[IN:B ]\n'}, "a.csv:2: unbalanced quotation"),
        ({"a.csv": "text,tree,split\nhi,[IN:A ],tset\n"}, "a.csv:2: unknown split 'tset'"),
        ({"a.csv": "text,tree,text\n"}, "a.csv:1: two columns are named 'text'"),
        ({"a.csv": "\nquestion,answer\nhi,[IN:A ]\n"}, "a.csv:2: found no header"),
        ({"a.tsv": "weather\thi\t[IN:A ]\n"}, "a.tsv:1: found no header"),
        ({"a.tsv": "utterance\ttree\n"}, "holds no rows"),
        ({"a.tsv": TSV + "x" * 100_001}, "a.tsv:5: longer than the limit"),
        ({"a.xlsx": ""}, "a.xlsx: not a readable archive.*save it again"),
        ({"a.jsonl": JSONL + "{"}, "a.jsonl:4: expected one JSON object"),
        ({"a.jsonl": "[" * 90_000}, "a.jsonl:1: .*too deeply nested"),
        ({"a.jsonl": '{"utterance": "hi"}'}, "a.jsonl:1: .* a key `intent` or `tree`"),
        ({"a.jsonl": '{"utterance": 7, "intent": "a"}'}, '"utterance" must be text'),
        ({"a.jsonl": r'{"utterance": "\ud83d", "intent": "a"}'}, "half of a surrogate pair"),
        ({"a.jsonl": JSONL.replace("[[1, 5]]", "[1, 5]")}, '"spans" must be a list'),
        ({"a.jsonl": '{"version": 2}'}, "format version 2.*upgrade"),
        (BIO | {"seq.out": "O\nO\n"}, "seq.out:1: 1 tags for the 5 words"),
        (BIO | {"seq.out": "O O O O O\nX\n"}, "seq.out:2: expected the tag O, B-name or I-name"),
        (BIO | {"seq.out": "O B-a I-b O O\nO\n"}, "seq.out:1: I-b at 'train' continues no slot"),
        (BIO | {"label": "Play\n"}, "label:2: is missing, but the other files go on"),
        ({"seq.in": "hi\n"}, "seq.out: No such file"),
    ],
)
def test_bad_files_are_named_with_line_and_cause(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read(write(tmp_path, files))


@given(
    st.sampled_from([("a.tsv", TSV), ("a.csv", spreadsheet(",")), ("a.jsonl", JSONL)]), st.data()
)
def test_mangled_files_read_back_or_raise_our_error(tmp_path_factory, sample, data):
    name, text = sample
    folder, cut = tmp_path_factory.mktemp("mangled"), data.draw(st.integers(0, len(text)))
    insert = data.draw(st.text('[]\\"\t,;\n\0 :{0', max_size=3))
    path = write(folder, {name: text[:cut] + insert + text[cut + data.draw(st.integers(0, 9)) :]})
    try:
        rows = read(path)
    except InputError as error:
        message = str(error)
    else:
        assert read(write(folder, {"again.jsonl": "\n".join(map(to_json, rows))})) == rows
        return
    assert message.startswith(str(path))


def test_held_out_rows_are_recognised_however_they_are_filed(tmp_path):
    write(tmp_path / "test", {"rows.tsv": TSV})
    write(tmp_path / "test_bot", BIO)
    write(tmp_path, {"test.jsonl": JSONL, "TestData.tsv": TSV})
    for name in ("test", "test.jsonl", "TestData.tsv"):
        assert {row.split for row in read(tmp_path / name)} == {"test"}
    for name in ("test_bot", "test/rows.tsv"):
        assert {row.split for row in read(tmp_path / name)} == {None}


def test_a_slot_without_words_reads_back(tmp_path):
    row = example("find gas", "[IN:GO [SL:TO [IN:FIND [SL:NEAR [IN:HOME ] ] [SL:KIND gas ] ] ] ]")
    assert read(write(tmp_path, {"a.jsonl": to_json(row)})) == [row]
