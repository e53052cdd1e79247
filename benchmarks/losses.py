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
from measure import BACKEND, MODES, Step, measure, on_torch, print_header, print_row, with_gradients

import loras_keras as lk

SIZES = [(2048, 100), (2048, 1000), (2048, 50_265), (512, 250_000)]
TENFOLD = [((256, 50_265), (2560, 50_265)), ((512, 25_000), (512, 250_000))]
HEAD = (8192, 768, 50_265)
ZIPF_EXPONENT = 1.2


def zipf_labels(tokens: int, classes: int) -> Any:
    weights = np.arange(1, classes + 1) ** -ZIPF_EXPONENT
    return ops.cast(
        np.random.default_rng(0).choice(classes, tokens, p=weights / weights.sum()), "int32"
    )


def problem(tokens: int, classes: int) -> tuple[Any, Any]:
    return keras.random.normal((tokens, classes), seed=0), zipf_labels(tokens, classes)


def ours(loss: Any, logits: Any, labels: Any, mode: str) -> Step:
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
    if mode == MODES[0] and importlib.util.find_spec("torch"):
        import torch

        z, y = (t if BACKEND == "torch" else torch.tensor(np.array(t)) for t in (logits, labels))
        steps["PyTorch"] = on_torch(torch.nn.CrossEntropyLoss(label_smoothing=0.1), [z], [y.long()])
    return steps


def sizes() -> None:
    names = ["Keras", "PyTorch", "uniform", "straight LoRAS", "LoRAS, Zipf", "LoRAS, distinct"]
    names += ["confusion, Zipf"]
    print_header("tokens × K", "mode", *names)
    for tokens, classes in SIZES:
        logits, labels = problem(tokens, classes)
        distinct = keras.random.shuffle(ops.arange(tokens) % classes, seed=0)
        for mode in MODES:
            own = {
                "uniform": (lk.losses.UniformSmoothing(from_logits=True), labels),
                "LoRAS, Zipf": (lk.losses.LoRAS(classes, from_logits=True), labels),
                "LoRAS, distinct": (lk.losses.LoRAS(classes, from_logits=True), distinct),
                "confusion, Zipf": (
                    lk.losses.ConfusionSmoothing(classes, from_logits=True),
                    labels,
                ),
            }
            steps = {name: ours(loss, logits, y, mode) for name, (loss, y) in own.items()}
            costs = measure(steps | peers(logits, labels, mode), 3 if classes > 1000 else 40)
            print_row(f"{tokens:,} × {classes:,}", mode, *(costs.get(name, "") for name in names))


def scaling() -> None:
    print_header("LoRAS, Zipf, from", "to", "mode", "times as long")
    for pair in TENFOLD:
        for mode in MODES:
            steps = {
                f"{n:,} × {k:,}": ours(lk.losses.LoRAS(k, from_logits=True), *problem(n, k), mode)
                for n, k in pair
            }
            small, large = measure(steps, 3).values()
            print_row(*steps, mode, f"{large.seconds / small.seconds:.1f}")


def head() -> None:
    tokens, width, classes = HEAD
    states, labels = keras.random.normal((tokens, width), seed=0), zipf_labels(tokens, classes)
    print_header(f"{tokens:,} × {width} × {classes:,}", "Dense, then LoRAS", "FusedHead")
    dense, loss = keras.layers.Dense(classes), lk.losses.LoRAS(classes, from_logits=True)
    model = lk.attach(keras.Sequential([keras.Input((width,)), dense]), loss)
    model.compile("sgd", loss)
    fused = lk.layers.FusedHead(classes, lk.losses.LoRAS(classes))
    fused.build(states.shape)
    functions = {
        "dense": (lambda h, y: loss(y, dense(h)), model),
        "fused": (lambda h, y: ops.mean(fused(h, y)[0]), fused),
    }
    for mode in MODES:
        steps = {
            name: with_gradients(function, [states], [labels], mode, owner.trainable_variables)
            for name, (function, owner) in functions.items()
        }
        print_row(mode, *measure(steps, 1).values())


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "With .* classes, LoRAS")
    parts = {part.__name__: part for part in (sizes, scaling, head)}
    if set(sys.argv[1:]) - set(parts):
        sys.exit(__doc__)
    for name in sys.argv[1:] or parts:
        parts[name]()
