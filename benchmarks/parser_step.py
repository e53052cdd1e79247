"""What each smoothing method adds to a training step of the parser. Prints Markdown.

Whole steps vary by more than the methods differ, so each method's own work is timed alone.

Usage: parser_step.py [DATA [BACKBONE]], by default snips and bart-fast. Use idle cores.
"""

import itertools
import os
import sys
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")

import tensorflow as tf
from measure import Step, measure, print_table

import loras_keras as lk
from loras_keras.parsing.grammars.top import TopGrammar
from loras_keras.parsing.settings import make_settings
from loras_keras.parsing.training import defaults
from loras_keras.parsing.training.batches import make_dataset, make_targets
from loras_keras.parsing.training.initial_network import start
from loras_keras.parsing.training.objective import Objective
from loras_keras.parsing.training.optimizer import make_optimizer

ROUNDS = 9


def main(data: str = "snips", backbone: str = "bart-fast") -> None:
    rows = lk.data.read(data, "train")
    settings = defaults.complete(make_settings({"backbone": backbone}), len(rows))
    grammar = TopGrammar.learn(rows)
    tokenizer, network = start(rows, grammar, settings)
    targets = make_targets(rows, tokenizer, grammar)

    def objective(smoothing: str) -> Objective:
        own = make_settings({"backbone": backbone, "smoothing": smoothing})
        model = Objective(network, defaults.complete(own, len(rows)), targets)
        model.compile(make_optimizer(1e-5, 1000, 0.1), jit_compile=False)
        return model

    plain = objective("none")
    dataset = make_dataset(targets, tokenizer.pad_id, settings)
    batches = list(itertools.islice(dataset, 1 + ROUNDS))
    pairs = [(batch, network.teach(batch)[0]) for batch in batches]

    def loss_alone(model: Objective) -> Step:
        """The loss, its gradients and the update of L, on the logits of the same batches."""
        own = [] if model.label_embeddings is None else [model.label_embeddings]
        model.optimizer.build(own)

        def step(batch: Any, logits: Any) -> Any:
            with tf.GradientTape() as tape:
                tape.watch(logits)
                losses = model._step_losses(batch, logits, training=True)
            by_logits, *by_own = tape.gradient(losses, [logits, *own])
            if own:
                model.optimizer.apply(by_own, own)
            return by_logits

        signature = dataset.element_spec, tf.TensorSpec([None] * 3)
        traced, inputs = tf.function(step, signature, autograph=False), iter(pairs)
        return lambda: traced(*next(inputs))

    plain.prepare(make_optimizer(1e-5, 1000, 0.1))
    plain.make_train_function()
    stream, names = iter(dataset), ["none", "uniform", "loras", "confusion"]
    steps = {name: loss_alone(objective(name)) for name in names}
    costs = measure({"whole": lambda: plain.train_function(stream), **steps}, ROUNDS)
    whole, base = costs.pop("whole").seconds, costs["none"].seconds
    print_table(
        ["smoothing", "the loss alone", f"added to a step of {whole:.2f} s"],
        [
            [name, f"{cost.seconds * 1e3:.0f} ms", f"{(cost.seconds - base) / whole:+.1%}"]
            for name, cost in costs.items()
        ],
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
