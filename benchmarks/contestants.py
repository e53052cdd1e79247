"""One contestant of `parser.py` at one task, in float32 and in a process of its own.

The peers have random weights of the model's sizes, the same layers frozen, and write as many tokens
as the right tree has. Usage: contestants.py NAME TASK JOB
"""

import json
import re
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

Rows = list[dict[str, Any]]
Work = Callable[[Rows], Any]
_PAD, _END = 1, 2
ROUNDS = {"train": 3, "parse": 2}


@dataclass
class Job:
    model: str
    scratch: str
    sizes: dict[str, Any]
    frozen_layers: int
    training: list[Rows]
    batches: list[Rows]
    singles: Rows


def our_parser(job: Job, task: str, xla: bool = False) -> Work:
    import loras_keras as lk
    from loras_keras.parsing.data.trees.alignment import align
    from loras_keras.parsing.data.trees.tree import parse_tree

    parser = lk.Parser.load(job.model)
    if task == "parse":
        return lambda rows: parser.parse([row["utterance"] for row in rows])

    from loras_keras.parsing.training.batches import make_targets, split
    from loras_keras.parsing.training.objective import Objective
    from loras_keras.parsing.training.optimizer import make_optimizer

    card, network = parser.card, parser.network
    network.freeze_encoder(job.frozen_layers)
    targets = {}
    for rows in job.training:
        pairs = [(row["utterance"], parse_tree(row["tree"])) for row in rows]
        examples = [lk.data.Example(text, align(tree, text)) for text, tree in pairs]
        targets[id(rows)] = make_targets(examples, network)
    settings = card.settings.model_copy(update={"precision": "float32", "xla": xla})
    model = Objective(network, settings, targets[id(job.training[0])])
    model.prepare(make_optimizer(1e-5, 1000, 0.1))
    batches = {key: split(batch, _PAD, 1, 1, xla)[0] for key, batch in targets.items()}
    step = _traced(model.train_step, batches[id(job.training[0])])
    return lambda rows: step(batches[id(rows)])["loss"].numpy()


def exported(job: Job, task: str) -> Work:
    import tensorflow as tf

    loaded = tf.saved_model.load(Path(job.scratch, "export", "1"))
    return lambda rows: loaded.serve(tf.constant([row["utterance"] for row in rows]))


def keras_nlp_bart(job: Job, task: str) -> Work:
    import keras
    import keras_nlp

    sizes = dict(job.sizes)
    depth, decoders = sizes.pop("num_layers"), sizes.pop("decoder_layers")

    class Encoders(keras.layers.Layer):
        """Stands for one encoder layer, since the backbone has one depth for both its halves."""

        def __init__(self, name: str, **options: Any) -> None:
            super().__init__(name=name)
            count = depth // decoders
            self.stack = [keras_nlp.layers.TransformerEncoder(**options) for _ in range(count)]

        def build(self, shape: Any) -> None:
            for layer in self.stack:
                layer.build(shape)

        def call(self, x: Any, padding_mask: Any, training: bool = False) -> Any:
            for layer in self.stack:
                x = layer(x, padding_mask=padding_mask, training=training)
            return x

    with mock.patch(f"{keras_nlp.models.BartBackbone.__module__}.TransformerEncoder", Encoders):
        backbone = keras_nlp.models.BartBackbone(**sizes, num_layers=decoders)
    model = keras_nlp.models.BartSeq2SeqLM(backbone, preprocessor=None)
    weights = Path(job.scratch, "keras.weights.h5")

    def inputs(source: np.ndarray, target: np.ndarray) -> dict[str, np.ndarray]:
        encoder = {"encoder_token_ids": source, "encoder_padding_mask": source != _PAD}
        return encoder | {"decoder_token_ids": target, "decoder_padding_mask": target != _PAD}

    def generate(rows: Rows) -> Any:
        """Shapes come in steps of 16, for XLA. A longer prompt leaves just the tree's steps."""
        steps = max(len(row["actions"]) for row in rows)
        target = np.full((len(rows), 16 * (steps // 16 + 1)), _PAD, np.int32)
        target[:, :-steps] = _END
        return model.generate(inputs(_padded(rows, "ids", 16), target), stop_token_ids=None)

    if task == "parse":
        backbone.load_weights(weights)
        model.compile(sampler="greedy", jit_compile=True)
        return generate

    backbone.save_weights(weights)
    stack = [layer for group in backbone.encoder_transformer_layers for layer in group.stack]
    below = [backbone.encoder_position_embedding, backbone.encoder_embeddings_layer_norm]
    for layer in backbone.token_embedding, *below, *stack[: job.frozen_layers]:
        layer.trainable = False
    model.compile(keras.optimizers.Adam(1e-5, global_clipnorm=1.0), weighted_metrics=None)
    model.optimizer.build(model.trainable_weights)

    def batch(rows: Rows) -> tuple[Any, ...]:
        labels = _padded(rows, "actions")
        before = np.pad(labels[:, :-1], [(0, 0), (1, 0)], constant_values=_END)
        return inputs(_padded(rows, "ids"), before), labels, (labels != _PAD).astype("float32")

    step = _traced(model.train_step, batch(job.training[0]))
    return lambda rows: step(batch(rows))["loss"].numpy()


def hugging_face(job: Job, task: str) -> Work:
    import torch
    from transformers import BartConfig, BartForConditionalGeneration

    folder, sizes = Path(job.scratch, "hugging_face"), job.sizes

    def inputs(rows: Rows) -> dict[str, Any]:
        ids = torch.from_numpy(_padded(rows, "ids")).long()
        return {"input_ids": ids, "attention_mask": ids != _PAD}

    def generate(rows: Rows) -> Any:
        steps = max(len(row["actions"]) for row in rows)
        return model.generate(**inputs(rows), min_new_tokens=steps, max_new_tokens=steps)

    if task == "parse":
        model = BartForConditionalGeneration.from_pretrained(folder).eval()
        return generate

    config = {"vocab_size": sizes["vocabulary_size"], "d_model": sizes["hidden_dim"]}
    config |= {"encoder_layers": sizes["num_layers"], "decoder_layers": sizes["decoder_layers"]}
    for half in ("encoder", "decoder"):
        config[f"{half}_attention_heads"] = sizes["num_heads"]
        config[f"{half}_ffn_dim"] = sizes["intermediate_dim"]
    model = BartForConditionalGeneration(BartConfig.from_dict(config))
    model.save_pretrained(folder)
    encoder = model.train().model.encoder
    below = [model.model.shared, encoder.embed_positions, encoder.layernorm_embedding]
    for module in *below, *encoder.layers[: job.frozen_layers]:
        module.requires_grad_(False)
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.Adam(weights, 1e-5, fused=True)

    def step(rows: Rows) -> None:
        labels = torch.from_numpy(_padded(rows, "actions")).long()
        model(**inputs(rows), labels=labels.masked_fill(labels == _PAD, -100)).loss.backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()
        optimizer.zero_grad()

    return step


def _padded(rows: Rows, key: str, multiple: int = 1) -> np.ndarray:
    width = -(-max(len(row[key]) for row in rows) // multiple) * multiple
    return np.array([row[key] + [_PAD] * (width - len(row[key])) for row in rows], np.int32)


def _traced(function: Any, sample: Any) -> Any:
    import tensorflow as tf

    signature = tf.nest.map_structure(lambda x: tf.TensorSpec([None] * x.ndim, x.dtype), sample)
    return tf.function(function, [signature], autograph=False)


def seconds(work: Work, batches: Sequence[Rows], rounds: int) -> np.ndarray:
    """Returns each batch's median time, after a round that compiles for every shape."""
    times = np.zeros((1 + rounds, len(batches)))
    for turn, index in np.ndindex(times.shape):
        began = time.perf_counter()
        work(batches[index])
        times[turn, index] = time.perf_counter() - began
    return np.median(times[1:], axis=0)


def main(name: str, task: str, path: str) -> None:
    began, job = time.perf_counter(), Job(**json.loads(Path(path).read_text()))
    contestants: dict[str, Callable[[Job, str], Work]] = {
        "ours": our_parser,
        "ours, XLA": lambda job, task: our_parser(job, task, xla=True),
        "ours, exported": exported,
        "keras-nlp": keras_nlp_bart,
        "Hugging Face": hugging_face,
    }
    work = contestants[name](job, task)

    def rate(batches: list[Rows]) -> str:
        return f"{sum(map(len, batches)) / seconds(work, batches, ROUNDS[task]).sum():.1f}"

    if task == "train":
        figures = {"trained": rate(job.training)}
    else:
        work(job.singles[:1])
        figures = {"start": f"{time.perf_counter() - began:.1f}", "parsed": rate(job.batches)}
        median, p99 = np.percentile(seconds(work, [[row] for row in job.singles], 1), [50, 99])
        figures |= {"median": f"{median * 1e3:.0f}", "p99": f"{p99 * 1e3:.0f}"}
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    print(json.dumps(figures | {f"{task}_mb": f"{int(peak) * 1024 / 1e6:,.0f}"}))


if __name__ == "__main__":
    main(*sys.argv[1:])
