"""What each smoothing method adds to a training step of the parser. Prints Markdown.

Whole steps vary by more than the methods differ, so each method's own work is timed alone.

Usage: parser_step.py [DATA [BACKBONE]], by default snips and bart-fast. Use idle cores.
"""

import itertools
import os
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")

import tensorflow as tf
from measure import Step, measure, print_table

import loras_keras as lk
from loras_keras.backend import Tensor
from loras_keras.methods import METHODS
from loras_keras.parsing.grammars import learn_grammar
from loras_keras.parsing.networks.parser_network import TrainingStep
from loras_keras.parsing.networks.transformer import no_dropout
from loras_keras.parsing.settings import make_settings
from loras_keras.parsing.training import defaults
from loras_keras.parsing.training.batches import make_dataset, make_targets
from loras_keras.parsing.training.initial_network import initial_network
from loras_keras.parsing.training.objective import Objective
from loras_keras.parsing.training.optimizer import make_optimizer
from loras_keras.parsing.training.smoothing import uses_clusters

ROUNDS = 9


class LossInputs(NamedTuple):
    labels: Tensor
    logits: Tensor
    alpha: Tensor
    candidate_ids: Tensor | None = None


def loss_inputs(objective: Objective, batch: dict[str, Tensor]) -> LossInputs:
    """Runs the network on a batch, and returns what it hands to the smoothing loss."""
    calls = []

    def record(*arguments: Tensor) -> Tensor:
        calls.append(LossInputs(*arguments))
        return tf.zeros(tf.shape(calls[0].labels))

    alpha = tf.fill([len(batch["ids"]), 1], objective.settings.alpha)
    objective.network.row_losses(TrainingStep(batch, no_dropout, "float32", alpha, record, 1, 1, 1))
    return calls[0]


def loss_alone(objective: Objective, inputs: Sequence[LossInputs]) -> Step:
    """Returns a step with the loss, its gradients and the update of L, on the next inputs."""
    learned = [] if objective.label_embeddings is None else [objective.label_embeddings]
    objective.compile(make_optimizer(1e-5, 1000, 0.1), jit_compile=False)
    objective.optimizer.build(learned)

    def step(*arguments: Tensor) -> Any:
        logits = LossInputs(*arguments).logits
        with tf.GradientTape() as tape:
            tape.watch(logits)
            losses = objective._smoothed(*arguments, training=True)
        by_logits, *by_learned = tape.gradient(losses, [logits, *learned])
        if learned:
            objective.optimizer.apply(by_learned, learned)
        return by_logits

    tensors = [[x for x in arguments if x is not None] for arguments in inputs]
    signature = [tf.TensorSpec([None] * x.ndim, x.dtype) for x in tensors[0]]
    traced, remaining = tf.function(step, signature, autograph=False), iter(tensors)
    return lambda: traced(*next(remaining))


def main(data: str = "snips", backbone: str = "bart-fast") -> None:
    rows = lk.data.read(data, "train")
    by_method = {
        name: defaults.complete(make_settings({"backbone": backbone, "smoothing": name}), len(rows))
        for name in METHODS
    }
    network = initial_network(rows, learn_grammar(rows), by_method["none"])
    targets = make_targets(rows, network)
    dataset = make_dataset(targets, network.tokenizer.pad_id, by_method["none"])

    plain = Objective(network, by_method["none"], targets)
    plain.prepare(make_optimizer(1e-5, 1000, 0.1))
    plain.make_train_function()
    inputs = [loss_inputs(plain, batch) for batch in itertools.islice(dataset, 1 + ROUNDS)]
    steps = {
        name: loss_alone(Objective(network, settings, targets), inputs)
        for name, settings in by_method.items()
        if not uses_clusters(settings)  # whose step is that of uniform smoothing
    }
    stream = iter(dataset)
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
