"""The real files in LORAS_DATA_DIR, each against what the file says in another way."""

import json
import re
from collections import Counter

import pytest

from loras_keras.data import read
from loras_keras.errors import InputError


def lines(path):
    return path.read_text("utf-8").splitlines()


def values(row):
    return [(slot.name, row.utterance[slot.start : slot.end]) for slot in row.tree.slots]


def test_massive(data_dir):
    path = data_dir / "format_samples/massive_en-US.jsonl"
    for row, given in zip(read(path), map(json.loads, lines(path)), strict=True):
        assert (row.utterance, row.tree.name) == (given["utt"], given["intent"])
        assert row.split == given["partition"].replace("dev", "valid")
        assert values(row) == re.findall(r"\[(\w+) : (.*?)\]", given["annot_utt"])


def test_mtop(data_dir):
    path = data_dir / "format_samples/mtop_en_eval.txt"
    for row, line in zip(read(path, "valid"), lines(path), strict=True):
        cells = line.split("\t")
        assert (row.utterance, str(row.tree)) == (cells[3], cells[6])
        assert ",".join(f"{s.start}:{s.end}:{s.label}" for s in row.tree.children) == cells[2]


def test_multiatis(data_dir):
    path = data_dir / "format_samples/multiatis_dev_EN.tsv"
    for row, line in zip(read(path, "valid"), lines(path)[1:], strict=True):
        _, utterance, tags, intent = line.split("\t")
        assert (row.utterance, row.tree.name) == (utterance, intent)
        assert [name for name, _ in values(row)] == re.findall(r"B-(\S+)", tags)
        assert [word for _, value in values(row) for word in value.split()] == [
            word for word, tag in zip(utterance.split(), tags.split(), strict=True) if tag != "O"
        ]


@pytest.mark.parametrize("language", ["en", "ja"])
def test_xsid(data_dir, language):
    path = data_dir / f"format_samples/xsid_{language}.valid.conll"
    blocks = path.read_text("utf-8").strip().split("\n\n")
    for row, block in zip(read(path, "valid"), blocks, strict=True):
        assert f"# text = {row.utterance}\n# intent = {row.tree.name}\n" in block
        assert [name for name, _ in values(row)] == re.findall(r"\tB-(\S+)", block)
        tagged = "".join(re.findall(r"\d\t(\S+)\t\S+\t[BI]-", block))
        assert "".join(value for _, value in values(row)).replace(" ", "") == tagged


@pytest.mark.parametrize(("name", "intents"), [("financial_demo", 6), ("restaurant", 4)])
def test_rasa(data_dir, name, intents):
    path = data_dir / f"format_samples/rasa_{name}_nlu.yml"
    rows, text = read(path), lines(path)
    assert len(rows) == sum(line.startswith("    - ") for line in text)
    assert len(Counter(row.tree.name for row in rows)) == intents
    markup = r'\[(.*?)\](?:\((.*?)\)|\{"entity": "(.*?)".*?\})'
    for row in rows:
        *above, line = text[: int(row.origin.rpartition(":")[2])]
        assert row.tree.name == re.findall(r"intent: (\S+)", "\n".join(above))[-1]
        assert row.utterance == re.sub(markup, r"\1", line.strip()[2:])
        assert values(row) == [(a or b, value) for value, a, b in re.findall(markup, line)]


@pytest.mark.parametrize("intent", ["GetWeather", "PlayMusic"])
def test_snips(data_dir, intent):
    path = data_dir / f"snips_original/validate_{intent}.json"
    for row, given in zip(read(path, "valid"), json.loads(path.read_bytes())[intent], strict=True):
        pieces = given["data"]
        assert (row.utterance, row.tree.name) == ("".join(p["text"] for p in pieces), intent)
        assert values(row) == [(p["entity"], p["text"].strip()) for p in pieces if "entity" in p]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("snips_original/train_PlayMusic_full.json", ":9091: not UTF-8 text at byte 150732"),
        ("snips_original", "train_PlayMusic_full.json:9091: not UTF-8"),
        ("format_samples/wnut17train.conll", ":1: has words and tags but no intents"),
        ("vowel_deterding", "no data files with utterances and intents"),
        ("vowel_hillenbrand/h95_data.csv", "a column `utterance` and a column `intent` or `tree`"),
        ("vowel_hillenbrand/h95_data.RDS", ".rds files are not read"),
        ("phoneme_elena/phoneme.csv", "found no header with a column `utterance`"),
        ("fsdd/recordings.tar.gz", ".gz files are not read; unpack it"),
    ],
)
def test_other_files_are_told_what_they_lack(data_dir, name, message):
    with pytest.raises(InputError, match=message):
        read(data_dir / name)


@pytest.mark.parametrize(("split", "rows"), [("train", 669), ("test", 168)])
def test_both_copies_of_overnight_give_the_same_rows(data_dir, split, rows):
    original = read(data_dir / f"overnight_sempre/calendar.paraphrases.{split}.examples")
    assert original == read("overnight/calendar", split)
    forms = [line.split("\t")[1] for line in lines(data_dir / f"overnight/calendar_{split}.tsv")]
    assert [str(row.tree) for row in original] == [form.replace("! ", "!") for form in forms]
    assert len(original) == rows
