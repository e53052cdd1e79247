"""What each smoothing method adds to a training step of the parser. Prints Markdown.

Usage: parser_step.py [DATA [BACKBONE]], by default snips and bart-fast. Use idle cores.
"""

import os
import sys

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")

from measure import Step, measure, print_header, print_row

import loras_keras as lk
from loras_keras.models.grammar import TopGrammar
from loras_keras.settings import make_settings
from loras_keras.training import defaults
from loras_keras.training.batches import make_dataset, make_targets
from loras_keras.training.objective import Objective
from loras_keras.training.optimizer import make_optimizer
from loras_keras.training.run import start

ROUNDS = 15


def main(data: str = "snips", backbone: str = "bart-fast") -> None:
    rows = lk.data.read(data, "train")
    settings = defaults.complete(make_settings({"backbone": backbone}), len(rows))
    grammar = TopGrammar.learn(rows)
    tokenizer, network = start(rows, grammar, settings)
    targets = make_targets(rows, tokenizer, grammar)

    def step(smoothing: str) -> Step:
        """Every method trains the same network, on the same batches."""
        own = make_settings({"backbone": backbone, "smoothing": smoothing})
        objective = Objective(network, defaults.complete(own, len(rows)), targets)
        objective.compile(make_optimizer(1e-5, 1000, 0.1), jit_compile=False)
        objective.optimizer.build(objective.trainable_variables)
        objective.make_train_function()
        batches = iter(make_dataset(targets, tokenizer.pad_id, objective.rows_a_batch, 0))
        return lambda: objective.train_function(batches)

    names = ["none", "uniform", "loras", "confusion"]
    costs = measure(dict(zip(names, map(step, names), strict=True)), ROUNDS)
    print_header("smoothing", "step", "against none")
    for name, cost in costs.items():
        print_row(name, f"{cost.seconds:.2f} s", f"{cost.seconds / costs['none'].seconds - 1:+.1%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
