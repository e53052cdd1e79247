"""Every registered reader passes the same checks."""

import json

import pytest

from loras_keras.data import read
from loras_keras.errors import InputError
from loras_keras.parsing.data.readers import READERS
from tests.parsing.data.test_formats import ROWS, WRITERS, save

FORM = "( call SW.add ( number 1 ) )"
SAMPLES = {
    "json": "list.json",
    "jsonl": "offsets.jsonl",
    "massive": "massive.jsonl",
    "snips": "dataset.json",
    "conll": "spaces.conll",
    "xsid": "xsid.conll",
    "rasa": "short.yml",
    "mtop": "mtop.txt",
    "top": "tree.csv",
    "tsv": "inline.tsv",
    "csv": "inline.csv",
    "xlsx": "book.xlsx",
}
OTHER_SAMPLES = {
    "overnight": {"forms.tsv": f"add 1\t{FORM}\n"},
    "sempre": {
        "forms.examples": f"(example (utterance {json.dumps('add 1')}) (targetFormula {FORM}))"
    },
    "luis": {
        "a.json": '{"luis_schema_version": "7", "utterances": [{"text": "a", "intent": "b"}]}'
    },
    "clu": {"a.json": '[{"text": "a", "intent": "b", "dataset": "Train"}]'},
    "watson": {"a.json": '{"intents": [{"intent": "b", "examples": [{"text": "a"}]}]}'},
    "intents": {"a.json": '{"intents": [{"tag": "b", "patterns": ["a"]}]}'},
    "snips_yaml": {"a.yaml": "type: intent\nname: go\nutterances:\n- go [to](york)\n"},
    "rasa_markdown": {"a.md": "## intent:go\n- go [york](to)\n"},
    "dialogflow": {"go_usersays_en.json": '[{"data": [{"text": "go"}]}]'},
    "bio": {"seq.in": "go york\n", "seq.out": "O B-to\n", "label": "go\n"},
}
each_reader = pytest.mark.parametrize("name", READERS)


def files_of(name):
    """A new reader needs a sample in one of the two tables."""
    return OTHER_SAMPLES.get(name) or {SAMPLES[name]: WRITERS[SAMPLES[name]](ROWS)}


@each_reader
def test_its_rows_are_the_same_by_name_by_recognition_and_in_a_folder(tmp_path, name):
    path, *_ = [save(tmp_path / file, content) for file, content in files_of(name).items()]
    rows = read(path, format=name.upper())
    assert rows == read(path) == read(tmp_path)
    assert all(str(tmp_path) in row.origin for row in rows)


@each_reader
@pytest.mark.parametrize("content", [b"", b"\x00\xff\xfe{[(" * 9], ids=["empty", "binary"])
def test_it_names_a_file_without_rows(tmp_path, name, content):
    path, *_ = [save(tmp_path / file, content) for file in files_of(name)]
    with pytest.raises(InputError, match=tmp_path.name):
        read(path, format=name)
