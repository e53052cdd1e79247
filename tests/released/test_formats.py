"""Earlier formats, made here by hand so that these tests need no history."""

import json
import shutil

import pytest
from safetensors.numpy import load_file, save_file

import loras_keras as lk

_SINCE_3 = "checksums", "least_in_scope", "slotless_weights"
_SINCE_1 = *_SINCE_3, "slot_weights", "intent_temperature", "threshold", "family", "network"
_SETTINGS_SINCE_1 = "network", "init_from", "form", "columns", "skip_invalid"
TEXT = "water the greenhouse for ten minutes"


def test_a_folder_of_format_1_parses_as_before_and_takes_a_threshold(
    parser, model_folder, tmp_path, caplog
):
    path = shutil.copytree(model_folder, tmp_path / "model") / "parser.json"
    card = {k: v for k, v in json.loads(path.read_text()).items() if k not in _SINCE_1}
    card["settings"] = {k: v for k, v in card["settings"].items() if k not in _SETTINGS_SINCE_1}
    path.write_text(json.dumps(card | {"format_version": 1, "architecture": "seq2seq"}))
    old = lk.Parser.load(path.parent)
    (found,), (expected,) = old.parse([TEXT]), parser.parse([TEXT])
    assert (found.tree, found.log_probability) == (expected.tree, expected.log_probability)
    assert found.in_scope == 1
    assert all(found.confidence <= slot.confidence < 1 for slot in found.slots)
    lk.choose_threshold(old, lk.data.read("demo", "valid"), precision=0.6)
    assert "training rows are unknown" in caplog.text
    assert json.loads(path.read_text())["format_version"] == 1


def test_a_folder_of_format_3_keeps_its_rows_and_answers_and_shows_damage(model_folder, tmp_path):
    folder = shutil.copytree(model_folder, tmp_path / "model")
    for name in "held_out.jsonl", "trained_on.txt":
        shutil.copy(f"{model_folder}.rows/{name}", folder)
    card = json.loads((folder / "parser.json").read_text())
    card = {key: value for key, value in card.items() if key not in _SINCE_3}
    (folder / "parser.json").write_text(json.dumps(card | {"format_version": 3}))
    old = lk.Parser.load(folder)
    assert lk.evaluate(old)["rows"] == len(lk.data.read("demo", "test"))
    (junk,) = old.parse(["..."])
    assert (junk.in_scope < 0.5, junk.fallback) == (True, False)

    weights = load_file(folder / "weights.safetensors")
    blank = {name: weight * (i % 2) for i, (name, weight) in enumerate(sorted(weights.items()))}
    save_file(
        {n: w.astype(weights[n].dtype) for n, w in blank.items()}, folder / "weights.safetensors"
    )
    with pytest.raises(lk.InputError, match=r"weights\.safetensors is damaged"):
        lk.Parser.load(folder)


def test_a_folder_of_tables_is_still_read_without_its_copies_and_notes(tmp_path, caplog):
    (tmp_path / "data").mkdir()
    row = '{"utterance": "hi", "tree": "[IN:OTHER ]"}'
    for name in "rows.json", "notes.txt", "rows.xlsx", "config.yml", "data/more.json":
        (tmp_path / name).write_text(row if name != "config.yml" else "seed: 1")
    (tmp_path / "meta.json").write_text('{"text": 1, "intent": null}')
    (tmp_path / "rows.csv").write_text("utterance,tree\nhi,[IN:A ]")
    assert [row.tree.name for row in lk.data.read(tmp_path)] == ["A"]
    assert all(
        name in caplog.text
        for name in ("rows.json", "meta.json", "notes.txt", "rows.xlsx", "data (")
    )
