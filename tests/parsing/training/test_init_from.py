import logging
from dataclasses import replace

import numpy as np
import pytest
from safetensors.numpy import load_file

import loras_keras as lk
from loras_keras.errors import InputError
from loras_keras.parsing.data.holdout import digest
from loras_keras.parsing.settings import make_settings
from loras_keras.parsing.training.warm_start import WarmStart
from tests.helpers import copy_model, example

# The new labels sort before the old, so every old symbol moves.
NEW = [example(f"abseil {i} metres", f"[IN:ABSEIL [SL:ALTITUDE {i} ] ]") for i in range(20)]
OLD = [replace(row, split=None) for row in lk.data.read("demo", "train")[:30]]


@pytest.mark.slow
def test_a_model_grows_and_keeps_what_it_knew(model_folder, parser, tmp_path, caplog):
    caplog.set_level(logging.INFO)
    options = {"init_from": model_folder, "epochs": 1, "learning_rate": 1e-12}
    grown = lk.train(OLD[:5] + NEW, tmp_path / "model", **options)
    assert "new labels: IN:ABSEIL, SL:ALTITUDE" in caplog.text
    assert "train on the old and the new rows together" in caplog.text
    old, symbols = parser.card.rules.symbols, grown.card.rules.symbols
    assert set(symbols) == {*old, "IN:ABSEIL", "SL:ALTITUDE"}

    before, after = (load_file(f / "weights.safetensors") for f in (model_folder, grown.folder))
    places, tokens = [symbols.index(s) for s in old], parser.card.sizes["vocabulary_size"]
    assert after["label_embeddings"].shape == (tokens + len(symbols), 25)
    assert after["label_embeddings"][tokens + 1] == pytest.approx(1)
    for name, value in before.items():
        if name.startswith("scope/"):
            continue
        rows = places if "/symbol_" in name else slice(None)
        if name == "label_embeddings":
            rows = np.r_[:tokens, tokens + np.array(places)]
        assert after[name][rows] == pytest.approx(value, abs=1e-9), name

    held_out = grown.saved_rows.held_out
    assert [row.tree.name for row in held_out] == ["ABSEIL"] * 2
    assert lk.evaluate(grown, OLD[:5] + NEW)["intents"] == lk.evaluate(grown)["intents"]
    assert digest(OLD[-1].utterance) in grown.saved_rows.trained_on


@pytest.mark.slow
def test_a_new_intent_is_learned_in_place_beside_the_old(model_folder, parser, tmp_path):
    model = copy_model(model_folder, tmp_path / "model")
    rows = lk.data.read("demo") + NEW * 3
    grown = lk.train(rows, model, init_from=model, overwrite=True, epochs=4, smoothing="confusion")
    assert grown.parse(["abseil 31 metres"])[0].intent == "ABSEIL"
    assert lk.evaluate(grown)["frame_accuracy"] >= lk.evaluate(parser)["frame_accuracy"] - 0.02


def test_the_method_is_inherited_but_not_the_schedule(model_folder):
    earlier = WarmStart(str(model_folder))
    earlier.card.settings = earlier.card.settings.model_copy(update={"alpha": 0.3, "beam": 2})
    same, other = (earlier.settings(make_settings(s)) for s in ({"rank": 5}, {"smoothing": "none"}))
    assert (same.backbone, same.alpha, same.beam, same.rank, same.epochs) == (
        "tiny",
        0.3,
        2,
        5,
        None,
    )
    assert (other.alpha, other.support, other.beam) == (0.1, None, 2)
    with pytest.raises(InputError, match=r"has backbone 'tiny', .* cannot change to 'bart-fast'"):
        earlier.settings(make_settings({"backbone": "bart-fast"}))


def test_a_missing_model_is_named_before_training(tmp_path):
    with pytest.raises(InputError, match="nowhere is not a model folder"):
        lk.train("demo", tmp_path / "model", init_from=tmp_path / "nowhere")
