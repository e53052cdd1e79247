"""Converts the numeric part of a Keras network into an ONNX graph, with tf2onnx."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import onnx
import tensorflow as tf
from tf2onnx.tfonnx import process_tf_graph

from loras_keras.backend import Tensor
from loras_keras.parsing import storage
from loras_keras.parsing.card import Card
from loras_keras.parsing.decoded import Decoded, Guess
from loras_keras.parsing.engines.engine import Engine
from loras_keras.parsing.engines.keras_engine import true_float32
from loras_keras.parsing.engines.onnx_engine import ENCODER, MICROSOFT, OnnxEngine
from loras_keras.parsing.engines.onnx_rewriting import REWRITERS
from loras_keras.parsing.engines.plain_tokenizer import PLAIN_TOKENIZERS
from loras_keras.parsing.networks.parser_network import ParserNetwork
from loras_keras.parsing.tokenizers.units import LEGACY

logger = logging.getLogger(__name__)

_OPSET = 18
_TOLERANCE = 2e-3  # of a log-probability


def add_graph(
    folder: Path, card: Card, network: ParserNetwork, original: Engine, texts: Sequence[str]
) -> None:
    """Adds the graph to a folder's weights, if it gives the `original` answers on these texts.

    A trained model must not be lost, so after any failure the folder just stays without a graph.
    """
    has_tokenizer = card.tokenizer in PLAIN_TOKENIZERS and network.tokenizer.slot_edges != LEGACY
    if not (network.converts_to_onnx and has_tokenizer):
        return
    logger.info("Converting the network for ONNX Runtime")
    try:
        onnx.save(convert(network, folder / storage.WEIGHTS), folder / storage.GRAPH)
        if (text := first_difference(original, OnnxEngine(folder, card), texts)) is not None:
            raise ValueError(f"its answer to {text!r} differs")
    except Exception as error:
        (folder / storage.GRAPH).unlink(missing_ok=True)
        logger.warning(f"The model will run on TensorFlow, since it did not convert: {error}")


def first_difference(original: Engine, converted: Engine, texts: Sequence[str]) -> str | None:
    """Returns the first text on which two engines do not `agree`, if there is one."""
    with true_float32():
        expected = original(texts, 1)
    answers = zip(texts, expected, converted(texts, 1), strict=True)
    return next((text for text, *guesses in answers if not agree(*guesses)), None)


def agree(first: Guess, second: Guess) -> bool:
    """Two trees may differ only where the network chose otherwise between equally likely ones."""
    if not np.array_equal(first.row[:3], second.row[:3]) or first.row.error or second.row.error:
        return first.row.error == second.row.error != ""
    pairs = [(first.vector, second.vector), (first.intents, second.intents)]
    pairs.append((total := first.log_probabilities.sum(), second.log_probabilities.sum()))
    if first.actions == second.actions:
        pairs.append((first.log_probabilities, second.log_probabilities))
    elif sorted(first.choices) == sorted(second.choices) or total > _TOLERANCE - np.log(2):
        return False
    return all(np.allclose(*pair, _TOLERANCE, _TOLERANCE) for pair in pairs)


def convert(network: ParserNetwork, weights_file: Path) -> onnx.ModelProto:
    """Returns a graph whose weights are places in that file, so that they are stored only once."""
    weights = network.named_weights()

    def run(inputs: dict[str, Tensor], values: dict[str, Tensor]) -> list[Tensor]:
        with keras.StatelessScope([(weights[name], value) for name, value in values.items()]):
            others = dict(inputs)
            with tf.name_scope(ENCODER):
                encoded = network.read(others.pop("ids"), others.pop("lengths"), keeps_padding=True)
            decoded = network.heads(encoded, **others)
        return [tf.identity(x, name) for name, x in decoded._asdict().items()]

    stored = {name: tf.TensorSpec(w.shape, w.dtype, name) for name, w in weights.items()}
    inputs = _input_specs(network)
    function = tf.function(run, autograph=False).get_concrete_function(inputs, stored)
    names = [spec.name for spec in tf.nest.flatten([inputs, stored])] + list(Decoded._fields)
    tensors = [x.name for x in (*function.inputs, *function.outputs)]
    graph = process_tf_graph(
        function.graph,
        opset=_OPSET,
        extra_opset=[onnx.helper.make_opsetid(MICROSOFT, 1)],
        custom_rewriter=REWRITERS,
        input_names=[x.name for x in function.inputs],
        output_names=[x.name for x in function.outputs],
        tensors_to_rename=dict(zip(tensors, names, strict=True)),
    )
    model = graph.make_model("A loras_keras parser", graph_name="parser")
    _refer_to_weights(model.graph, weights_file)
    return model


def _input_specs(network: ParserNetwork) -> dict[str, tf.TensorSpec]:
    ranks = {"ids": 2, "starts": 2, "lengths": 1, "folds": 1}
    specs = {name: tf.TensorSpec([None] * rank, tf.int32, name) for name, rank in ranks.items()}
    return specs | network.look_up_specs()


def _refer_to_weights(graph: onnx.GraphProto, file: Path) -> None:
    """Turns the inputs that a safetensors file holds into external data."""
    with file.open("rb") as stored:
        size = int.from_bytes(stored.read(8), "little")
        header: dict[str, Any] = json.loads(stored.read(size))
    for value in [value for value in graph.input if value.name in header]:
        graph.input.remove(value)
        start, end = header[value.name]["data_offsets"]
        weight = graph.initializer.add(
            name=value.name,
            dims=header[value.name]["shape"],
            data_type=value.type.tensor_type.elem_type,
            data_location=onnx.TensorProto.EXTERNAL,
        )
        place = {"location": file.name, "offset": 8 + size + start, "length": end - start}
        for key, text in place.items():
            weight.external_data.add(key=key, value=str(text))
