import hashlib
import json
import math
import os
import shutil

import pytest
import tensorflow as tf

import loras_keras as lk
from loras_keras.errors import InputError
from loras_keras.parsing import storage
from loras_keras.parsing.data.holdout import digest
from loras_keras.parsing.data.trees.tree import parse_tree
from loras_keras.parsing.engines.keras_files import write_network
from loras_keras.parsing.saved_rows import SavedRows
from tests.helpers import copy_model, run_python

AWKWARD = ["water [the] \\ balcony 😀", "東京の天気", "</s>", "a\0b\nc", "water  the   orchard"]


def test_a_parse(parser):
    text = "water the greenhouse for ten minutes"
    (result,) = parser.parse([text])
    assert result.tree == "[IN:WATER [SL:PLACE the greenhouse ] [SL:DURATION ten minutes ] ]"
    assert (result.intent, result.error) == ("WATER", None)
    assert [(s.name, s.value, s.start, s.end) for s in result.slots] == [
        ("PLACE", "the greenhouse", 6, 20),
        ("DURATION", "ten minutes", 25, 36),
    ]
    assert 0.5 < result.confidence < 1
    assert result.log_probability < 0
    assert all(result.confidence <= slot.confidence < 1 for slot in result.slots)
    names, chances = zip(*result.intents, strict=True)
    assert names[0] == "WATER"
    assert list(chances) == sorted(chances, reverse=True)
    assert sum(chances) == pytest.approx(1)
    assert result.fallback is False


def test_any_text_gets_a_tree_that_does_not_depend_on_the_batch(parser):
    texts = [*AWKWARD, "the " * 256]
    for text, result in zip(texts, parser.parse(texts), strict=True):
        assert [slot.name for slot in parse_tree(result.tree).slots] == [
            s.name for s in result.slots
        ]
        assert all(slot.value == text[slot.start : slot.end] for slot in result.slots)
        (alone,) = parser.parse([text])
        assert alone.tree == result.tree
        assert alone.confidence == pytest.approx(result.confidence, abs=1e-4)


def test_a_slot_that_its_intent_never_had_is_doubted(parser):
    model, text = parser, "water the greenhouse for ten minutes"
    (guess,), grammar = model.guess([text]), parser.network.grammar
    usual = model.describe(text, guess)
    other = next(
        s
        for s in grammar.symbols[grammar.first_slot :]
        if ("IN:WATER", s) not in grammar.intent_slots
    )
    actions = [guess.actions[0], grammar.index[other], *guess.actions[2:]]
    doubted = model.describe(text, guess._replace(actions=actions))
    assert doubted.confidence <= doubted.slots[0].confidence == 0.5 < usual.confidence
    assert doubted.slots[1].confidence > 0.5


def test_rows_that_cannot_be_parsed(parser):
    *failed, good = parser.parse([" ", "the " * 257, "\ud800", "water the orchard"])
    assert good.error is None
    for result in failed:
        assert (result.tree, result.slots, result.confidence) == ("", [], 0)
        assert result.error
        assert result.fallback
    assert parser.parse([]) == []
    with pytest.raises(TypeError, match="a list of utterances"):
        parser.parse("water the orchard")
    with pytest.raises(TypeError, match="utterance 1 must be a string, got nan"):
        parser.parse(["a", math.nan])


@pytest.mark.slow
def test_tokenizer_and_decoder_run_from_a_saved_model_in_bare_tensorflow(parser, tmp_path):
    module = tf.Module()
    module.weights = [weight.value for weight in parser.network.weights]
    module.decode = parser.engine.graph(1)
    tf.saved_model.save(module, str(tmp_path))
    texts, folds = [*AWKWARD, ""], [-1] * (len(AWKWARD) + 1)
    code = f"""
        import sys, tensorflow as tf
        loaded = tf.saved_model.load(".")
        print(loaded.decode(tf.constant({texts!r}), {folds})[0].numpy().tolist())
        assert not {{"loras_keras", "tensorflow_text"}} & set(sys.modules)
    """
    assert (
        json.loads(run_python(code, cwd=tmp_path))
        == module.decode(texts, folds)[0].numpy().tolist()
    )
    assert b"Xla" not in (tmp_path / "saved_model.pb").read_bytes().replace(b"_Xla", b"")


def test_format_4_keeps_its_files_fields_and_weight_names(parser, model_folder):
    """Stored models must open in every later release: a change here needs a migration."""
    assert sorted(path.name for path in model_folder.iterdir()) == [
        "parser.json",
        "tokenizer.json",
        "weights.safetensors",
    ]
    card = json.loads((model_folder / "parser.json").read_text())
    assert (card["format_version"], card["network"], card["grammar"]) == (
        4,
        "pointer_generator",
        "top",
    )
    names = "\n".join(parser.network.named_weights())  # old checkpoints rely on the order
    assert hashlib.sha256(names.encode()).hexdigest()[:12] == "b979559d3484", names


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("parser.json", None, "is not a model folder"),
        ("parser.json", '{"format_version": 5}', "format version 5.*upgrade"),
        ("parser.json", '{"format_version": 1}', "parser.json is missing or damaged"),
        ("tokenizer.json", None, "tokenizer.json is missing or damaged"),
        ("weights.safetensors", "cut", "weights.safetensors is damaged"),
    ],
)
def test_damaged_folders(model_folder, tmp_path, name, content, message):
    copy = shutil.copytree(model_folder, tmp_path / "model")
    (copy / name).write_text(content) if content else (copy / name).unlink()
    with pytest.raises(InputError, match=message):
        lk.Parser.load(copy)


def half_zeroed(content):
    return content[: len(content) // 2].ljust(len(content), b"\0")


def with_two_tokens_swapped(content):
    config = json.loads(content)
    config["vocabulary"][-2:] = config["vocabulary"][:-3:-1]
    return json.dumps(config).encode()


@pytest.mark.parametrize(
    ("name", "change"),
    [("weights.safetensors", half_zeroed), ("tokenizer.json", with_two_tokens_swapped)],
)
def test_a_file_that_still_reads_but_is_not_the_models_own(model_folder, tmp_path, name, change):
    path = shutil.copytree(model_folder, tmp_path / "model") / name
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(InputError, match=f"{name} is damaged, or is another model's"):
        lk.Parser.load(path.parent)


def test_a_model_that_is_replaced_while_it_loads_is_refused(parser, model_folder, monkeypatch):
    cards = iter([parser.card, parser.card.model_copy(update={"checksums": {}})])
    monkeypatch.setattr(storage, "read_card", lambda _: next(cards))
    with pytest.raises(InputError, match="was replaced since it was opened"):
        lk.Parser.load(model_folder)


def test_other_line_ends_are_no_damage(model_folder, tmp_path):
    for path in shutil.copytree(model_folder, tmp_path / "model").glob("*.json"):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert lk.Parser.load(tmp_path / "model").card == storage.read_card(model_folder)


def test_the_folder_holds_no_row_and_no_hash_of_one(model_folder):
    content = b"".join(path.read_bytes() for path in model_folder.iterdir())
    for row in lk.data.read("demo")[::20]:
        assert digest(row.utterance).encode() not in content
        assert " " not in row.utterance or row.utterance.encode() not in content


def test_rows_follow_their_model_and_no_other(model_folder, tmp_path):
    renamed = copy_model(model_folder, tmp_path / "model").rename(tmp_path / "live")
    card = storage.read_card(renamed)
    assert SavedRows.read(renamed, card) == SavedRows.read(model_folder, card) != ([], {})
    other = card.model_copy(update={"checksums": {"weights.safetensors": "0"}})
    assert SavedRows.read(tmp_path / "model", other) == ([], {}, {})
    (tmp_path / "model.rows/notes.txt").touch()
    with pytest.raises(InputError, match=r"model\.rows is needed for the model's rows"):
        storage.check_destination(tmp_path / "model", overwrite=True)
    shutil.rmtree(tmp_path / "model.rows")
    with pytest.raises(InputError, match=r"not in .*live\.rows; copy that folder"):
        lk.evaluate(lk.Parser.load(renamed))


def test_a_renamed_model_keeps_its_rows_when_a_new_one_takes_its_name(parser, tmp_path):
    live = copy_model(parser.folder, tmp_path / "model").rename(tmp_path / "live")
    storage.write(tmp_path / "model", parser.card, lambda draft: None, SavedRows([], {}))
    assert SavedRows.read(live, parser.card) == parser.saved_rows != ([], {})


def test_a_failed_write_leaves_the_old_folder_whole(parser, model_folder, tmp_path, monkeypatch):
    copy = shutil.copytree(model_folder, tmp_path / "model")
    parts = (
        copy,
        parser.card,
        lambda draft: write_network(draft, parser.network, None, None),
        SavedRows([], {}),
    )
    before = {path.name: path.read_bytes() for path in copy.iterdir()}

    def full_disk(*args):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full_disk)
        with pytest.raises(OSError, match="No space"):
            storage.write(*parts)
    assert {path.name: path.read_bytes() for path in copy.iterdir()} == before
    storage.write(*parts)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model", "model.rows"]
