"""Time and peak memory of a loss with its gradients, beside its peers. Prints Markdown.

Usage: losses.py [sizes] [scaling] [head]. Without arguments it runs all three. Use idle cores.
"""

import importlib.util
import os
import sys
import warnings
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # its allocator would hide the memory

import keras
import numpy as np
from keras import ops
from measure import BACKEND, MODES, Step, measure, on_torch, print_table, run_parts, with_gradients

import loras_keras as lk

SIZES = [(2048, 100), (2048, 1000), (2048, 50_265), (512, 250_000)]
TENFOLD = [((256, 50_265), (2560, 50_265)), ((512, 25_000), (512, 250_000))]
HEAD = (8192, 768, 50_265)
ROUNDS, ROUNDS_WITH_FEW_CLASSES = 3, 40
ZIPF_EXPONENT = 1.2
HAS_TORCH = importlib.util.find_spec("torch") is not None


def zipf_labels(tokens: int, classes: int) -> Any:
    weights = np.arange(1, classes + 1) ** -ZIPF_EXPONENT
    return ops.cast(
        np.random.default_rng(0).choice(classes, tokens, p=weights / weights.sum()), "int32"
    )


def problem(tokens: int, classes: int) -> tuple[Any, Any]:
    return keras.random.normal((tokens, classes), seed=0), zipf_labels(tokens, classes)


def our_step(loss: Any, logits: Any, labels: Any, mode: str) -> Step:
    """As `compile` gets it. On TensorFlow that includes the Adam step on L."""
    variables = []
    if BACKEND != "tensorflow":
        model = lk.attach(keras.Sequential([keras.layers.Identity()]), loss)
        model.compile("sgd", loss)
        variables = model.trainable_variables
    return with_gradients(lambda z, y: loss(y, z), [logits], [labels], mode, variables)


def straight_loras(logits: Any, embeddings: Any, labels: Any, mask: Any) -> Any:
    dropped = embeddings * mask
    log_noise = ops.log_softmax(ops.take(dropped, labels, axis=0) @ ops.transpose(dropped))
    noise, log_p = ops.exp(log_noise), ops.log_softmax(logits)
    target = 0.9 * ops.one_hot(labels, logits.shape[-1]) + 0.1 * noise
    return ops.mean(-ops.sum(target * log_p, axis=-1) - 0.1 * ops.sum(noise * log_noise, axis=-1))


def peers(logits: Any, labels: Any, mode: str) -> dict[str, Step]:
    classes = logits.shape[-1]
    smoothed = keras.losses.CategoricalCrossentropy(from_logits=True, label_smoothing=0.1)
    one_hot, ones = ops.one_hot(labels, classes), ops.ones((classes, 25))
    mask = keras.random.dropout(ones, 0.5, seed=0)
    steps = {
        "Keras": with_gradients(lambda z, y: smoothed(y, z), [logits], [one_hot], mode),
        "straight LoRAS": with_gradients(straight_loras, [logits, ones], [labels, mask], mode),
    }
    if mode == MODES[0] and HAS_TORCH:
        import torch

        z, y = (t if BACKEND == "torch" else torch.tensor(np.array(t)) for t in (logits, labels))
        steps["PyTorch"] = on_torch(torch.nn.CrossEntropyLoss(label_smoothing=0.1), [z], [y.long()])
    return steps


def sizes() -> None:
    names = ["Keras", "PyTorch", "uniform", "straight LoRAS", "LoRAS, Zipf", "LoRAS, distinct"]
    names += ["confusion, Zipf"]
    if not HAS_TORCH:
        print("Skipping PyTorch, which is not installed.\n")
    rows = []
    for tokens, classes in SIZES:
        logits, labels = problem(tokens, classes)
        distinct = keras.random.shuffle(ops.arange(tokens) % classes, seed=0)
        for mode in MODES:
            losses = {
                "uniform": (lk.losses.UniformSmoothing(from_logits=True), labels),
                "LoRAS, Zipf": (lk.losses.LoRAS(classes, from_logits=True), labels),
                "LoRAS, distinct": (lk.losses.LoRAS(classes, from_logits=True), distinct),
                "confusion, Zipf": (
                    lk.losses.ConfusionSmoothing(classes, from_logits=True),
                    labels,
                ),
            }
            steps = {name: our_step(loss, logits, y, mode) for name, (loss, y) in losses.items()}
            rounds = ROUNDS if classes > 1000 else ROUNDS_WITH_FEW_CLASSES
            costs = measure(steps | peers(logits, labels, mode), rounds)
            rows.append([f"{tokens:,} × {classes:,}", mode, *map(costs.get, names)])
    print_table(["tokens × K", "mode", *names], rows)


def scaling() -> None:
    rows = []
    for pair in TENFOLD:
        for mode in MODES:
            steps = {
                f"{n:,} × {k:,}": our_step(
                    lk.losses.LoRAS(k, from_logits=True), *problem(n, k), mode
                )
                for n, k in pair
            }
            small, large = measure(steps, ROUNDS).values()
            rows.append([*steps, mode, f"{large.seconds / small.seconds:.1f}"])
    print_table(["LoRAS, Zipf, from", "to", "mode", "times as long"], rows)


def head() -> None:
    tokens, width, classes = HEAD
    states, labels = keras.random.normal((tokens, width), seed=0), zipf_labels(tokens, classes)
    dense, loss = keras.layers.Dense(classes), lk.losses.LoRAS(classes, from_logits=True)
    model = lk.attach(keras.Sequential([keras.Input((width,)), dense]), loss)
    model.compile("sgd", loss)
    fused = lk.layers.FusedHead(classes, lk.losses.LoRAS(classes))
    fused.build(states.shape)
    functions = {
        "dense": (lambda h, y: loss(y, dense(h)), model),
        "fused": (lambda h, y: ops.mean(fused(h, y)[0]), fused),
    }
    rows = []
    for mode in MODES:
        steps = {
            name: with_gradients(function, [states], [labels], mode, owner.trainable_variables)
            for name, (function, owner) in functions.items()
        }
        rows.append([mode, *measure(steps, 1).values()])
    print_table([f"{tokens:,} × {width} × {classes:,}", "Dense, then LoRAS", "FusedHead"], rows)


def main(*parts: str) -> None:
    warnings.filterwarnings("ignore", "With .* classes, LoRAS")
    run_parts(parts, __doc__, sizes, scaling, head)


if __name__ == "__main__":
    main(*sys.argv[1:])
