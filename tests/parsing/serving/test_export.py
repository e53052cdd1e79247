import json
import random
import re
import shutil
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
import tensorflow as tf
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet
from numpy.testing import assert_allclose
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

import loras_keras as lk
from loras_keras.errors import InputError
from loras_keras.parsing.grammars import top_text as text
from loras_keras.parsing.grammars.grammar import CLOSE
from loras_keras.parsing.grammars.top_actions import slot_steps, to_tree
from loras_keras.parsing.serving.saved_model import differences
from tests.helpers import classifier, run, run_python, table
from tests.parsing.serving.awkward import awkward_strings


@pytest.fixture(scope="module")
def parser(model_folder, tmp_path_factory):
    card = shutil.copytree(model_folder, tmp_path_factory.mktemp("own") / "model") / "parser.json"
    card.write_text(card.read_text().replace('"threshold": null', '"threshold": 0.5'))
    return lk.Parser.load(card.parent)


@pytest.fixture(scope="module")
def exported(parser, tmp_path_factory):
    base = tmp_path_factory.mktemp("export")
    (base / "9").mkdir()
    assert run("loras", "export", parser.folder, "--out", base).stdout == f"{base / '10'}\n"
    assert sorted(path.name for path in base.iterdir()) == ["10", "9"]
    return base / "10"


@pytest.fixture(scope="module")
def serve(exported):
    loaded = tf.saved_model.load(exported)
    yield loaded.signatures["serving_default"]  # noqa: PT022  (the variables live in `loaded`)


@pytest.mark.parametrize("rows", [awkward_strings(300), [], [""], ["\udcff", "water the roses"]])
def test_the_export_answers_as_the_parser_does(parser, serve, rows):
    if rows:
        assert differences(parser, serve, rows) == []
    else:
        assert serve(utterance=tf.constant([], tf.string))["tree"].shape == [0]


def test_the_warm_up_file_holds_requests_that_the_export_answers(exported, serve):
    def field(message, number):
        (unknown,) = (
            x for x in UnknownFieldSet(Empty.FromString(message)) if x.field_number == number
        )
        return unknown.data

    path, sizes = exported / "assets.extra/tf_serving_warmup_requests", []
    for log in tf.data.TFRecordDataset(str(path)).as_numpy_iterator():
        request = field(field(log, 6), 1)
        assert field(field(request, 1), 3) == b"serving_default"
        name, tensor = (field(field(request, 2), number) for number in (1, 2))
        sizes.append(len(serve(**{name.decode(): tf.io.parse_tensor(tensor, tf.string)})["tree"]))
    assert sizes == [1, 5]


def test_only_the_network_is_left_for_a_gpu(exported):
    saved = SavedModel.FromString((exported / "saved_model.pb").read_bytes())
    functions = saved.meta_graphs[0].graph_def.library.function
    (serve,) = (f for f in functions if "inference_serve_" in f.signature.name)
    by_name, devices = {f.signature.name: f for f in functions}, defaultdict(set)

    def visit(function, outer):
        for node in function.node_def:
            devices[node.op].add(node.device or outer)
            for called in filter(None, (value.func.name for value in node.attr.values())):
                visit(by_name[called], node.device or outer)

    visit(serve, "")
    of_strings = [devices[op] for op in devices if re.search("String|Unicode|Regex|Substr", op)]
    assert set().union(*of_strings) == {"/device:CPU:0"}
    assert "" in devices["Softmax"]


def test_the_export_carries_the_threshold(serve):
    answer = serve(utterance=tf.constant([row.utterance for row in lk.data.read("demo", "test")]))
    assert set(answer["fallback"].numpy()) == {False, True}
    assert np.array_equal(answer["fallback"], answer["confidence"] < 0.5)


def random_actions(generator, num_tokens, depth=0):
    """Any nesting, with empty nodes and copies in any order, which no one model would give."""
    actions = [generator.choice([3, 4] if depth % 2 else [1, 2])]
    for _ in range(generator.randint(0, 3)):
        if depth < 4 and generator.random() < 0.5:
            actions += random_actions(generator, num_tokens, depth + 1)
        else:
            first = generator.randint(1, num_tokens)
            actions += range(5 + first, 6 + min(num_tokens, first + generator.randint(0, 9)))
    return [*actions, CLOSE]


def test_any_actions_are_written_as_python_writes_them(parser):
    symbols = "]", "IN:a b", "IN:[é]", 'SL:"x"\\', "SL:y#role=z"
    tokenizer, generator = parser.engine.tokenizer, random.Random(0)
    strings = awkward_strings(500)
    pairs = [
        pair for pair in zip(strings, tokenizer.rows(strings), strict=True) if not pair[1].error
    ]
    actions = [random_actions(generator, len(row.ids) - 2) for _, row in pairs]
    texts = tf.constant([string.encode() for string, _ in pairs])
    steps = text.read_steps(tf.ragged.constant(actions).to_tensor(-1), tokenizer(texts), 5)
    found = text.find_slots(steps, symbols)
    lengths = tf.math.count_nonzero(found.steps, 1, dtype=tf.float32)  # in place of confidences
    trees = text.trees(texts, steps, symbols).numpy()
    slots = text.slots(texts, steps, symbols, found, lengths).numpy()
    for i, (string, row) in enumerate(pairs):
        tree = to_tree(actions[i], string, row, symbols)
        assert trees[i].decode() == str(tree)
        expected = [
            (s.name, s.role, string[s.start : s.end], s.start, s.end, own.stop - own.start)
            for s, own in zip(tree.slots, slot_steps(actions[i], 5), strict=True)
        ]
        assert [tuple(slot.values()) for slot in json.loads(slots[i])] == expected


@pytest.mark.slow
def test_eight_threads_get_the_answers_of_one(serve):
    def answer(string):
        found = serve(utterance=tf.constant([string.encode("utf-8", "surrogatepass")]))
        return {key: value.numpy().tolist() for key, value in found.items()}

    strings = awkward_strings(64)
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(answer, strings)) == list(map(answer, strings))


def test_it_holds_the_network_and_nothing_of_training(exported, parser):
    stored = tf.train.list_variables(str(exported / "variables" / "variables"))
    shapes = [tuple(shape) for name, shape in stored if "VARIABLE_VALUE" in name]
    assert sorted(shapes) == sorted(tuple(w.shape) for w in parser.network.weights)


@pytest.mark.slow
def test_an_export_that_differs_is_not_kept(parser, tmp_path, monkeypatch):
    monkeypatch.setattr(text, "intents", lambda steps, symbols: tf.as_string(steps.symbols[:, 0]))
    with pytest.raises(InputError, match="differs on 'hello': its intent is"):
        lk.export(parser, tmp_path)
    assert not any(tmp_path.iterdir())


@pytest.mark.slow
def test_a_beam_is_exported_and_the_saved_rows_are_not_needed(model_folder, tmp_path):
    card = shutil.copytree(model_folder, tmp_path / "model") / "parser.json"
    card.write_text(card.read_text().replace('"beam": 1', '"beam": 3'))
    loaded = tf.saved_model.load(lk.export(card.parent, tmp_path / "export"))
    serve = loaded.signatures["serving_default"]
    assert differences(lk.Parser.load(card.parent), serve, awkward_strings(200)) == []


def test_a_model_or_a_file_is_no_place_for_exports(model_folder, exported):
    for out in model_folder, model_folder / "export", exported, exported / "saved_model.pb":
        with pytest.raises(InputError, match="name a folder for the"):
            lk.export(model_folder, out)
    with pytest.raises(InputError, match="is a URL"):
        lk.export(model_folder, "gs://bucket/parser")


@pytest.mark.ci
def test_exports_need_only_tensorflow(exported, parser, tmp_path):
    """The parser's, and those of users' own models."""
    x, y = table()
    expected = []
    for index, loss in enumerate([lk.losses.LoRAS(5), lk.losses.ConfusionSmoothing(5)] * 2):
        model = classifier(activation="softmax")
        model = lk.attach(model, loss) if index > 1 else model
        model.compile("sgd", loss)
        model.fit(x, y, verbose=0)
        model.export(tmp_path / str(index), verbose=False)
        expected.append(keras.ops.convert_to_numpy(model(x)))
    code = f"""
        import json, sys
        sys.modules.update(loras_keras=None, keras_nlp=None, keras_hub=None, tensorflow_text=None)
        import tensorflow as tf
        parser = tf.saved_model.load({str(exported)!r})
        found = parser.signatures["serving_default"](utterance=tf.constant(["water the roses"]))
        models = [tf.saved_model.load(str(index)) for index in range(4)]
        outputs = [model.serve({x.tolist()}).numpy().tolist() for model in models]
        print(json.dumps([found["tree"].numpy()[0].decode(), outputs]))
    """
    tree, outputs = json.loads(run_python(code, cwd=tmp_path))
    assert tree == parser.parse(["water the roses"])[0].tree
    assert_allclose(outputs, np.stack(expected), atol=1e-6)
