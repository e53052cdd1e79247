import stat

import pytest

import loras_keras as lk
from loras_keras.parsing.parse import Parse
from loras_keras.parsing.serving.http import unsure
from loras_keras.parsing.serving.http.unsure import UnsureFile
from tests.helpers import example


def parsed(text, tree="[IN:GO ]", confidence=0.2, of_intent=0.9):
    tree = example(text, tree).tree
    return Parse(
        text, str(tree), tree.name, [], confidence, 0, None, [(tree.name, of_intent)]
    ), tree


def test_the_rows_train_once_they_are_labelled_and_keep_their_text(tmp_path):
    file = UnsureFile(path := tmp_path / "unsure.jsonl")
    texts = ["=1+1", "007", "see [this](link)", 'a "b"\nc \u2028 東京 \\']
    rows = [parsed("to rye", "[IN:GO [SL:TO rye ] ]"), *map(parsed, texts)]
    file.add([*rows, parsed("sure", confidence=0.6), parsed("who won", "[IN:oos ]", 0.0)])
    file.add([parsed("To  Rye")])
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    with pytest.raises(lk.InputError, match=r"unsure\.jsonl:1: the intent is blank"):
        lk.data.read(path)
    path.write_text(path.read_text("utf-8").replace('"intent": ""', '"intent": "GO"'), "utf-8")
    read = [(row.utterance, str(row.tree)) for row in lk.data.read(path)]
    assert read == [(parse.utterance, parse.tree) for parse, _ in rows]


def test_a_tree_that_markup_cannot_write_is_labelled_as_a_tree(tmp_path):
    UnsureFile(path := tmp_path / "u.jsonl").add([parsed("to rye", "[IN:GO to [SL:TO rye ] ]")])
    assert '"tree": "", "guess": "[IN:GO to [SL:TO rye ] ]"' in path.read_text("utf-8")


def test_a_full_file_warns_once_and_a_new_one_follows_it(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(unsure, "MAX_BYTES", 10)
    file = UnsureFile(path := tmp_path / "unsure.jsonl")
    for text in "abc":
        file.add([parsed(text)])
    assert (len(path.read_text().splitlines()), len(caplog.messages)) == (1, 1)
    path.rename(tmp_path / "to_label.jsonl")
    file.add([parsed("a")])
    assert '"a"' in path.read_text()


def test_a_file_of_other_rows_is_refused_and_an_edited_one_goes_on(tmp_path):
    (path := tmp_path / "rows.jsonl").write_text('{"text": "a", "intent": "GO"}')
    with pytest.raises(lk.InputError, match="holds other rows"):
        UnsureFile(path)
    path.write_text('{"text": "a", "intent": "GO", "guess": "GO"}')
    UnsureFile(path).add([parsed("b")])
    assert len(path.read_text().splitlines()) == 2
