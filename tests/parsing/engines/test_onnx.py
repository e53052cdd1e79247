"""Networks on ONNX Runtime, against the same networks on TensorFlow."""

import dataclasses
import json
import os
import re
import shutil
import sys
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pytest

import loras_keras as lk
from loras_keras.parsing import storage
from loras_keras.parsing.data.lexicon import Lexicon
from loras_keras.parsing.engines import conversion
from loras_keras.parsing.engines.conversion import agree
from loras_keras.parsing.engines.keras_engine import KerasEngine
from loras_keras.parsing.engines.keras_files import write_network
from loras_keras.parsing.engines.onnx_engine import OnnxEngine
from loras_keras.parsing.grammars import learn_grammar
from loras_keras.parsing.serving import onnx_folder
from loras_keras.parsing.serving.onnx_folder import Cost
from loras_keras.parsing.settings import make_settings
from loras_keras.parsing.training import defaults
from loras_keras.parsing.training.initial_network import initial_network
from tests.helpers import ROOT, example, run, run_python, start
from tests.parsing.serving.awkward import awkward_strings

TEST = lk.data.read(ROOT / "examples/reminders.test.csv")
UTTERANCES = [row.utterance for row in TEST]
TEXTS = UTTERANCES + awkward_strings(100, UTTERANCES)
FLAT = [
    example("go to Bern by 10", "[IN:GO [SL:TO Bern ] [SL:AT 10 ] ]"),
    example("hi there", "[IN:HI ]"),
]


@pytest.fixture(scope="module")
def spans(span_folder):
    return lk.Parser.load(span_folder)


@pytest.fixture(scope="module")
def on_keras(spans):
    return spans.on_tensorflow()


@pytest.fixture(scope="module")
def exported(on_keras, tmp_path_factory):
    return lk.export(on_keras, tmp_path_factory.mktemp("onnx") / "light", format="ONNX", bits=8)


def test_a_trained_parser_runs_on_onnx_and_gives_tensorflows_answers(spans, on_keras):
    assert (type(spans.engine), type(on_keras.engine)) == (OnnxEngine, KerasEngine)
    texts = [*TEXTS, "pay " * 60]
    for ours, theirs in zip(spans.parse(texts), on_keras.parse(texts), strict=True):
        assert (ours.tree, ours.error) == (theirs.tree, theirs.error)
        assert [s.resolved for s in ours.slots] == [s.resolved for s in theirs.slots]
        chances = (
            [p.confidence, p.in_scope, *(s.confidence for s in p.slots)] for p in (ours, theirs)
        )
        np.testing.assert_allclose(*chances, atol=1e-3)
    scores, expected = lk.evaluate(spans, TEST), lk.evaluate(on_keras, TEST)
    for key in "frame_accuracy", "step_ece", "slot_ece", "auroc":
        assert scores[key] == pytest.approx(expected[key], abs=1e-3)


@pytest.mark.parametrize(
    ("name", "rows", "more"),
    [
        ("span_parser", FLAT, {}),
        ("sentence_tagger", [FLAT[1], example("go on", "[IN:GO ]")], {"ensemble": 3}),
    ],
)
def test_flat_trees_with_tables_and_intents_with_folds_convert(name, rows, more, spans, tmp_path):
    chosen = defaults.complete(
        make_settings({"backbone": "tiny-compact", "network": name} | more), 2
    )
    network, generator = (
        initial_network(rows, learn_grammar(rows), chosen),
        np.random.default_rng(0),
    )
    for weight in network.weights:
        if weight.dtype == "float32" and "rarities" not in weight.path:
            weight.assign_add(generator.normal(0, 0.2, weight.shape))
    lexicon = Lexicon(values={"TO": ["me to", "pay"]}, patterns={"AT": {r"\d+": ""}})
    network.use_lexicon(lexicon)
    if more:
        network.grams.learn(UTTERANCES)
    card = spans.card.model_copy(
        update={"network": name, "rules": network.grammar, "lexicon": lexicon}
    )
    write_network(tmp_path, network, None, None)
    conversion.add_graph(tmp_path, card, network, original := KerasEngine(network), ["hi"])
    folds = [i % 4 - 1 for i in range(len(TEXTS))]
    guesses = OnnxEngine(tmp_path, card)(TEXTS, 1, folds)
    assert all(map(agree, original(TEXTS, 1, folds), guesses))
    assert len({str(guess.tree) for guess in guesses}) > (2 if more else 20)


def test_a_network_that_converts_wrongly_stays_on_tensorflow(
    spans, on_keras, tmp_path, monkeypatch, caplog
):
    def other(texts, beam):
        return [guess._replace(vector=-guess.vector) for guess in spans.engine(texts, beam)]

    monkeypatch.setattr(
        conversion,
        "convert",
        lambda *_: conversion.onnx.load(spans.folder / storage.GRAPH, load_external_data=False),
    )
    write_network(tmp_path, on_keras.network, spans.scope, None)
    conversion.add_graph(tmp_path, spans.card, on_keras.network, other, ["hi"])
    assert not (tmp_path / storage.GRAPH).exists()
    assert "will run on TensorFlow, since it did not convert: its answer to 'hi'" in caplog.text


def test_8_bits_are_small_and_near_and_do_not_depend_on_the_batch(spans, exported):
    light = lk.Parser.load(exported)
    assert light.card.bits == 8
    sizes = (sum(f.stat().st_size for f in d.iterdir()) for d in (exported, spans.folder))
    assert next(sizes) < next(sizes)
    together = light.parse(TEXTS)
    assert 0 < Cost.of(spans.parse(TEXTS), together).confidence < 0.01
    alone = [light.parse([text])[0].confidence for text in TEXTS]
    assert np.median(np.abs(np.subtract(alone, [parse.confidence for parse in together]))) < 1e-6


def test_the_check_chooses_the_bits(on_keras, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(onnx_folder, "_PROBES", 40)
    caplog.set_level("INFO", "loras_keras")
    for cost, bits in (Cost(0, 0.01, 0), 8), (Cost(0.01, 0.01, 0), 32), (Cost(0, 0.01, 0.01), 32):
        monkeypatch.setattr(Cost, "of", lambda *_, cost=cost: cost)
        assert lk.Parser.load(lk.export(on_keras, tmp_path, format="onnx")).card.bits == bits
        light = lk.Parser.load(tmp_path)
        assert light.threshold == (0.7 if cost.drift else None)
        light.set_threshold(0.7)
    assert caplog.text.count("had the threshold 0.700, and this one has none") == 1
    assert re.findall(r"(\w+ \d+) bits. On 40", caplog.text) == ["Chose 8", "Kept 32", "Kept 32"]


def test_a_wrongly_written_tree_does_not_agree(spans):
    for guess in spans.guess(UTTERANCES):
        assert agree(guess, guess)
        assert not agree(guess, guess._replace(actions=guess.actions[::-1]))


def test_8_bits_are_never_judged_on_rows_that_they_trained_on(exported, span_folder, tmp_path):
    light, rows = shutil.copytree(exported, tmp_path / "light"), ROOT / "examples/reminders.csv"
    for use in lk.evaluate, lk.choose_threshold:
        with pytest.raises(lk.InputError, match=r"trained on most of these rows.*light\.rows"):
            use(lk.Parser.load(light), rows)
    mixed = [dataclasses.replace(row, split=None) for row in [*TEST, *lk.data.read(rows)[:9]]]
    assert 0.8 * len(TEST) < lk.evaluate(lk.Parser.load(light), mixed)["rows"] <= len(TEST)
    shutil.copytree(f"{span_folder}.rows", tmp_path / "model.rows")
    for data in None, rows:
        with pytest.raises(lk.InputError, match="has trained on all of these rows"):
            lk.evaluate(lk.Parser.load(light), data)
    assert lk.evaluate(lk.Parser.load(light), TEST)["rows"] == len(TEST)
    assert lk.report([light], tmp_path / "report", TEST).exists()


def test_the_cost_counts_only_the_sure_answers_that_change(spans):
    (parse,) = spans.parse(["hello"])
    before = [dataclasses.replace(parse, confidence=c) for c in (0.9, 0.3, 0.9, 0.5)]
    after = [dataclasses.replace(parse, tree=t, confidence=0.7) for t in ("", "", parse.tree, "")]
    assert Cost.of(before, after) == pytest.approx((0.25, 0.25, 0.05))


def test_what_cannot_be_exported_or_loaded_is_named(spans, parser, exported, tmp_path):
    (tmp_path / "notes.txt").touch()
    for model, out, options, message in [
        (parser, tmp_path / "new", {"format": "onnx"}, "runs only on TensorFlow"),
        (spans, tmp_path, {"format": "onnx"}, "holds other files"),
        (spans, spans.folder, {"format": "onnx"}, "holds other files"),
        (spans, tmp_path / "new", {"format": "onnx", "bits": 4}, "8 or 32"),
        (spans, tmp_path / "new", {"bits": 8}, "a SavedModel has 32 bits"),
        (spans, tmp_path / "new", {"format": "tflite"}, "use one of savedmodel, onnx"),
        (exported, tmp_path / "new", {}, "is an ONNX export, which holds no Keras network"),
    ]:
        with pytest.raises(lk.InputError, match=message):
            lk.export(model, out, **options)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_loaded_parser_outlives_its_files(span_folder, tmp_path):
    folder = shutil.copytree(span_folder, tmp_path / "model")
    loaded = lk.Parser.load(folder)
    before = loaded.parse(UTTERANCES)
    for name in storage.WEIGHTS, storage.GRAPH:
        (folder / name).write_bytes(b"")
    assert loaded.parse(UTTERANCES) == before
    with pytest.raises(lk.InputError, match="is damaged"):
        lk.Parser.load(folder)


def test_the_parser_and_its_commands_import_nothing_heavy(span_folder, exported):
    code = f"""
        import os, sys
        os.environ.pop("ORT_DISABLE_TELEMETRY", None)
        import loras_keras as lk
        lk.Parser.load({str(span_folder)!r}).parse(["hello"])
        from loras_keras.parsing.cli.app import app
        from loras_keras.parsing.serving.http import server
        app(["evaluate", {str(span_folder)!r}], standalone_mode=False)
        app(["parse", {str(exported)!r}, "remind me to pay tomorrow"], standalone_mode=False)
        assert not {{"tensorflow", "keras", "sklearn", "scipy"}} & set(sys.modules)
        assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
    """
    assert run_python(code).splitlines()[-1].startswith("[IN:")


@pytest.mark.ci
def test_the_dockerfiles_commands_in_a_new_environment(exported, model_folder, tmp_path):
    """No container runs here, so its files are copied, and its commands run as they stand."""
    lines = dict(line.split(" ", 1) for line in (ROOT / "Dockerfile").read_text().splitlines())
    source, environment = tmp_path / "source", tmp_path / "environment"
    source.mkdir()
    run(
        "cp",
        "-r",
        *re.findall(r"(?m)^!(.*)", (ROOT / ".dockerignore").read_text()),
        source,
        cwd=ROOT,
    )
    run(sys.executable, "-m", "venv", environment)
    path = {"PATH": f"{environment}/bin:{os.environ['PATH']}"}
    run("sh", "-c", lines["RUN"], cwd=source, env=path)
    shutil.rmtree(source)
    assert sum(file.stat().st_size for file in environment.glob("lib/**/*")) < 400e6

    command = [str(exported) if word == "/model" else word for word in json.loads(lines["CMD"])]
    with start(*command, "--host", "127.0.0.1", "--port", 0, env=path) as server:
        try:
            address = next(line for line in server.stdout if line.startswith("Serving")).split()[-1]
            body = json.dumps({"text": UTTERANCES[0]}).encode()
            reply = json.load(build_opener(ProxyHandler({})).open(f"{address}/model/parse", body))
        finally:
            server.terminate()
    assert reply["tree"] == lk.Parser.load(exported).parse(UTTERANCES[:1])[0].tree
    data = ROOT / "examples/reminders.test.csv"
    run("loras", "evaluate", exported, data, "--errors", tmp_path / "errors.xlsx", env=path)
    for command in ("parse", model_folder, "hi"), ("train", data):
        refusal = run("loras", *command, env=path, cwd=tmp_path, check=False)
        assert "needs the [parser] extra" in refusal.stderr


def test_a_batch_holds_little_padding_and_every_row(spans):
    lengths = sorted(np.random.default_rng(0).integers(3, 60, 200).tolist())
    batches = [lengths[part] for part in spans.engine.batches(lengths)]
    assert [length for batch in batches for length in batch] == lengths
    assert max(len(batch) * batch[-1] - sum(batch) for batch in batches) <= 16
    assert len(batches) < 50
