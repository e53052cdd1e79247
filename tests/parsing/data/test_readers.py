"""Every registered reader goes through the same checks. A new reader needs a sample here."""

import re
from typing import NamedTuple

import openpyxl
import pytest

from loras_keras.data import read
from loras_keras.errors import InputError
from loras_keras.parsing.data.readers import READERS, Reader
from loras_keras.parsing.data.reading import read_utterances
from loras_keras.parsing.data.records import add_record

UTTERANCES = ["to Zürich", "hello"]
TREES = ["[IN:go [SL:city Zürich ] ]", "[IN:greet ]"]
FORMS = ["( call go zürich )", "( call greet )"]


class Sample(NamedTuple):
    """The files of a data set that holds UTTERANCES."""

    files: dict[str, str]  # the first is the one to name; a workbook's text has tabs
    mistake: tuple[str, str]  # a replacement in the files that spoils only the first example
    place: str  # where the mistake is reported
    trees: list[str] = TREES


MARKED = "text\tintent\nto [Zürich](city)\tgo\nhello\tgreet\n"
UNCLOSED = ("(city)", "(city")
SAMPLES = {
    "csv": Sample({"a.csv": MARKED.replace("\t", ",")}, UNCLOSED, "a.csv:2"),
    "tsv": Sample({"a.tsv": MARKED}, UNCLOSED, "a.tsv:2"),
    "xlsx": Sample({"a.xlsx": MARKED}, UNCLOSED, "a.xlsx[Sheet]:2"),
    "top": Sample(
        {"a.tsv": f"to Zürich\t{TREES[0]}\nhello\t{TREES[1]}\n"}, ("] ]", "]"), "a.tsv:1"
    ),
    "overnight": Sample(
        {"a.tsv": f"to Zürich\t{FORMS[0]}\nhello\t{FORMS[1]}\n"}, ("ich )", "ich"), "a.tsv:1", FORMS
    ),
    "sempre": Sample(
        {
            "a.examples": f'(example (utterance "to Zürich")\n (targetFormula {FORMS[0]}))\n'
            f'(example (utterance "hello") (targetFormula {FORMS[1]}))\n'
        },
        ("\n (targetFormula", "\n (formula"),
        "a.examples:1",
        FORMS,
    ),
    "json": Sample(
        {
            "a.json": '[\n{"text": "to Zürich", "intent": "go", "spans": [[3, 9, "city"]]},\n'
            '{"text": "hello", "intent": "greet"}\n]'
        },
        ("9", "99"),
        "a.json:2",
    ),
    "jsonl": Sample(
        {
            "a.jsonl": f'{{"utterance": "to Zürich", "tree": "{TREES[0]}"}}\n'
            f'{{"utterance": "hello", "tree": "{TREES[1]}"}}\n'
        },
        ("] ]", "]"),
        "a.jsonl:1",
    ),
    "massive": Sample(
        {
            "a.jsonl": '{"intent": "go", "utt": "to Zürich", "annot_utt": "to [city : Zürich]"}\n'
            '{"intent": "greet", "utt": "hello", "annot_utt": "hello"}\n'
        },
        (": Zürich]", ": Bern]"),
        "a.jsonl:1",
    ),
    "snips": Sample(
        {
            "a.json": '{"go": [\n{"data": [{"text": "to "}, {"text": "Zürich", "entity": "city"}]}'
            '],\n"greet": [{"data": [{"text": "hello"}]}]}'
        },
        ('"to "', "2"),
        "a.json:2",
    ),
    "luis": Sample(
        {
            "a.json": '{"luis_schema_version": "7.0.0", "utterances": [\n{"text": "to Zürich", '
            '"intent": "go", "entities": [{"entity": "city", "startPos": 3, "endPos": 8}]},\n'
            '{"text": "hello", "intent": "greet"}]}'
        },
        ("8", "88"),
        "a.json:2",
    ),
    "clu": Sample(
        {
            "a.json": '{"projectFileVersion": "2022-05-01", "assets": {"utterances": [\n'
            '{"text": "to Zürich", "intent": "go", "entities": [{"category": "city", "offset": 3, '
            '"length": 6}]},\n{"text": "hello", "intent": "greet"}]}}'
        },
        ("6", "66"),
        "a.json:2",
    ),
    "watson": Sample(
        {
            "a.json": '{"intents": [{"intent": "go", "examples": [\n{"text": "to Zürich", '
            '"mentions": [{"entity": "city", "location": [3, 9]}]}]},\n'
            '{"intent": "greet", "examples": [{"text": "hello"}]}]}'
        },
        ("9", "99"),
        "a.json:2",
    ),
    "intents": Sample(
        {
            "a.json": '{"intents": [\n{"tag": "go", "patterns": ["to [Zürich](city)"]},\n'
            '{"tag": "greet", "patterns": ["hello"]}]}'
        },
        UNCLOSED,
        "a.json:2",
    ),
    "snips_yaml": Sample(
        {
            "a.yaml": "type: intent\nname: go\nutterances:\n- to [city](Zürich)\n---\n"
            "type: intent\nname: greet\nutterances:\n- hello\n"
        },
        ("ich)", "ich"),
        "a.yaml:4",
    ),
    "rasa_markdown": Sample(
        {"a.md": "## intent:go\n- to [Zürich](city)\n\n## intent:greet\n- hello\n"},
        UNCLOSED,
        "a.md:2",
    ),
    "dialogflow": Sample(
        {
            "go_usersays_en.json": '[\n{"data": [{"text": "to "}, '
            '{"text": "Zürich", "alias": "city"}]}]',
            "greet_usersays_en.json": '[{"data": [{"text": "hello"}]}]',
        },
        ('"to "', "2"),
        "go_usersays_en.json:2",
    ),
    "rasa": Sample(
        {
            "a.yml": "nlu:\n- intent: go\n  examples: |\n    - to [Zürich](city)\n"
            "- intent: greet\n  examples: |\n    - hello\n"
        },
        UNCLOSED,
        "a.yml:4",
    ),
    "conll": Sample(
        {"a.conll": "# intent = go\nto O\nZürich B-city\n\n# intent = greet\nhello O\n"},
        (" B-city", " x B-city"),
        "a.conll:3",
    ),
    "xsid": Sample(
        {"a.conll": "1\tto\tgo\tO\n2\tZürich\tgo\tB-city\n\n1\thello\tgreet\tO\n"},
        ("B-city", "X-city"),
        "a.conll:1",
    ),
    "mtop": Sample(
        {
            "a.txt": f"1\tIN:go\t3:9:SL:city\tto Zürich\tnav\ten_XX\t{TREES[0]}\t{{}}\n"
            f"2\tIN:greet\t\thello\tchat\ten_XX\t{TREES[1]}\t{{}}\n"
        },
        ("3:9", "3-9"),
        "a.txt:1",
    ),
    "bio": Sample(
        {"seq.in": "to Zürich\nhello\n", "seq.out": "O B-city\nO\n", "label": "go\ngreet\n"},
        ("O B-city", "O"),
        "seq.out:1",
    ),
}


def write(folder, sample, edit=lambda text: text, encoding="utf-8"):
    """Writes a sample's files into a folder, and returns the one to name."""
    folder.mkdir(exist_ok=True)
    for name, text in sample.files.items():
        if name.endswith(".xlsx"):
            book = openpyxl.Workbook()
            for line in edit(text).splitlines():
                book.active.append(line.split("\t"))
            book.save(folder / name)
        else:
            (folder / name).write_bytes(edit(text).encode(encoding))
    first = next(iter(sample.files))
    return folder if "_usersays_" in first else folder / first


def rows(path, **arguments):
    return [(example.utterance, str(example.tree)) for example in read(path, **arguments)]


@pytest.mark.parametrize("format", READERS)
class TestEveryReader:
    @pytest.fixture
    def sample(self, format):
        assert format in SAMPLES, f"add a sample of the format {format!r} to SAMPLES"
        return SAMPLES[format]

    @pytest.fixture
    def expected(self, sample):
        return list(zip(UTTERANCES, sample.trees, strict=True))

    def test_reads_a_file_or_its_folder_named_or_not(self, tmp_path, format, sample, expected):
        for path in (write(tmp_path, sample), tmp_path):
            assert rows(path) == rows(path, format=format.upper()) == expected
            assert read_utterances(path) == UTTERANCES

    def test_subfolders_give_their_splits(self, tmp_path, format, sample, expected):
        for name in ("test", "train"):
            write(tmp_path / name, sample)
        splits = [example.split for example in read(tmp_path, format=format)]
        assert splits == ["train", "train", "test", "test"]
        assert rows(tmp_path, split="test") == expected

    def test_line_ends_and_encodings_change_nothing(self, tmp_path, sample, expected):
        for encoding, name in [("utf-8-sig", None), ("utf-16", "utf-16"), ("cp1252", "cp1252")]:
            path = write(tmp_path, sample, lambda text: text.replace("\n", "\r\n"), encoding)
            assert rows(path, encoding=name) == expected

    def test_a_bad_row_is_located_and_can_be_skipped(self, tmp_path, sample, expected):
        path = write(tmp_path, sample, lambda text: text.replace(*sample.mistake))
        with pytest.raises(InputError, match="^" + re.escape(f"{tmp_path / sample.place}: ")):
            read(path)
        assert rows(path, skip_invalid=True) == expected[1:]

    def test_an_empty_file_is_refused(self, tmp_path, format, sample):
        with pytest.raises(InputError, match=r"holds? no rows"):
            read(write(tmp_path, sample, lambda text: ""), format=format)

    def test_is_listed_in_errors(self, tmp_path, format):
        with pytest.raises(InputError, match=rf"use one of .*\b{format}\b"):
            read(tmp_path, format="unheard-of")
        with pytest.raises(InputError, match=re.escape(READERS[format].suffixes[0])):
            read(tmp_path, format=format)


def read_arrows(file, collector):
    for number, line in enumerate(file.lines, 1):
        if "->" in line:
            with collector.row(f"{file.path}:{number}"):
                utterance, intent = line.split("->")
                add_record({"utterance": utterance, "intent": intent}, collector)


def has_title(file):
    return file.head[0] == "ARROWS"


@pytest.mark.parametrize(
    ("suffix", "recognises"),
    [(".arrows", None), (".yml", has_title), (".json", has_title), (".zip", has_title)],
)
def test_a_new_format_takes_one_registration(tmp_path, monkeypatch, suffix, recognises):
    monkeypatch.setattr(READERS, "data", dict(READERS.data))
    READERS.register("arrows", Reader(read_arrows, (suffix,), recognises))
    text = "ARROWS\nto [Zürich](city) -> go\nhello -> greet\n"
    path = write(tmp_path, Sample({f"a{suffix}": text}, UNCLOSED, ""))
    expected = list(zip(UTTERANCES, TREES, strict=True))
    assert rows(path) == rows(tmp_path) == rows(path, format="arrows") == expected
    for format, sample in SAMPLES.items():
        assert read_utterances(write(tmp_path / format, sample)) == UTTERANCES
    with pytest.raises(InputError, match="arrows"):
        read(path, format="unheard-of")
