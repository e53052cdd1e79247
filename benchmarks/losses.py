"""Time and peak memory of a loss with its gradients, beside its peers. Prints Markdown.

Usage: losses.py [sizes] [memory] [fit] [scaling] [head]. Without arguments it runs all. Use idle
cores. PyTorch and Optax take part if they are installed. Which contestant is fastest depends on
oneDNN, so run `sizes` with TF_ENABLE_ONEDNN_OPTS=1 too. Its allocator hides the memory.
"""

import functools
import importlib.util
import os
import sys
import warnings
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

import keras
import numpy as np
from keras import ops
from measure import BACKEND, MODES, Step, measure, on_torch, print_table, run_parts, with_gradients

import loras_keras as lk
from loras_keras.comparison.user_model import needs_attaching

SIZES = [(2048, 100), (2048, 1000), (2048, 50_265)]
FIT_ROWS, FIT_CLASSES, FIT_ROUNDS = 25_600, [10, 100], 25
FIT_METHODS = ["uniform", "loras", "robust"]
TENFOLD = [((256, 50_265), (2560, 50_265)), ((512, 25_000), (512, 250_000))]
HEAD = (4096, 256, 50_265)
ROUNDS, ROUNDS_WITH_FEW_CLASSES = 5, 40
ZIPF_EXPONENT = 1.2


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
    if BACKEND == "jax":  # where some losses learn only through their model
        step = lambda z, y: model.compute_loss(None, y, z)  # noqa: E731
        return with_gradients(step, [logits], [labels], mode, variables)
    return with_gradients(lambda z, y: loss(y, z), [logits], [labels], mode, variables)


def peers(logits: Any, labels: Any) -> dict[str, Step]:
    """Each peer gets integer labels too, and makes any one-hot labels inside its compiled step."""
    classes = logits.shape[-1]
    smoothed = keras.losses.CategoricalCrossentropy(from_logits=True, label_smoothing=0.1)
    steps = {
        f"Keras, {mode}": with_gradients(
            lambda z, y: smoothed(ops.one_hot(y, classes), z), [logits], [labels], mode
        )
        for mode in MODES
    }
    if importlib.util.find_spec("torch"):
        import torch

        z, y = (t if BACKEND == "torch" else torch.tensor(np.array(t)) for t in (logits, labels))
        steps["PyTorch"] = on_torch(torch.nn.CrossEntropyLoss(label_smoothing=0.1), [z], [y.long()])
    if importlib.util.find_spec("optax"):
        import jax
        import optax

        def loss(z: Any, y: Any) -> Any:
            targets = optax.smooth_labels(jax.nn.one_hot(y, classes), 0.1)
            return optax.softmax_cross_entropy(z, targets).mean()

        compiled = jax.jit(jax.value_and_grad(loss))
        arrays = [jax.numpy.array(ops.convert_to_numpy(t)) for t in (logits, labels)]
        steps["Optax"] = lambda: jax.block_until_ready(compiled(*arrays))
    return steps


def contestants(tokens: int, classes: int) -> tuple[dict[str, Step], dict[str, Step]]:
    """Returns the peers' steps, and ours."""
    logits, labels = problem(tokens, classes)
    distinct = keras.random.shuffle(ops.arange(tokens) % classes, seed=0)
    methods = "uniform", "robust", "LoRAS"
    cases = [(title, title.lower(), labels, mode) for title in methods for mode in MODES]
    cases += [
        ("LoRAS, distinct labels", "loras", distinct, MODES[-1]),
        ("confusion", "confusion", labels, MODES[-1]),
        ("uniform, one-hot labels", "uniform", ops.one_hot(labels, classes), MODES[-1]),
    ]
    return peers(logits, labels), {
        f"{title}, {mode}": our_step(
            lk.losses.get(name, classes, from_logits=True), logits, y, mode
        )
        for title, name, y, mode in cases
    }


def sizes() -> None:
    """Has a column for each size, where each time is also a multiple of the fastest peer's."""
    columns = []
    for tokens, classes in SIZES:
        theirs, ours = contestants(tokens, classes)
        rounds = ROUNDS if classes > 1000 else ROUNDS_WITH_FEW_CLASSES
        costs = measure(theirs | ours, rounds, for_memory=False)
        fastest = min(costs[name].seconds for name in theirs)
        columns.append([f"{s / fastest:.2f} ({1e3 * s:,.1f} ms)" for s, _ in costs.values()])
    header = ["loss", *(f"{tokens:,} × {classes:,}" for tokens, classes in SIZES)]
    print_table(header, zip(costs, *columns, strict=True))


def memory() -> None:
    theirs, ours = contestants(*SIZES[-1])
    costs = measure(theirs | ours, 1)
    print_table(["loss", "MB"], ([name, f"{cost.megabytes:,.0f}"] for name, cost in costs.items()))


def batches(x: Any, labels: Any) -> Any:
    """With tuning, the end of each epoch would wait for a thread that sleeps ever longer."""
    import tensorflow as tf

    options = tf.data.Options()
    options.autotune.enabled = False
    rows = tf.data.Dataset.from_tensor_slices((x, labels))
    return rows.batch(128).cache().with_options(options)


def fit() -> None:
    """Times an epoch of a small network. Keras's loss is given its one-hot labels beforehand."""
    x, rows = np.random.default_rng(0).normal(size=(FIT_ROWS, 128)).astype("float32"), []
    for classes in FIT_CLASSES:
        y = np.arange(FIT_ROWS) % classes
        smoothed = keras.losses.CategoricalCrossentropy(from_logits=True, label_smoothing=0.1)
        cases = {"Keras": (smoothed, np.eye(classes, dtype="float32")[y])}
        cases |= {m: (lk.losses.get(m, classes, from_logits=True), y) for m in FIT_METHODS}
        steps: dict[str, Step] = {}
        for name, (loss, labels) in cases.items():
            hidden = [keras.layers.Dense(256, "relu") for _ in range(2)]
            model = keras.Sequential([keras.Input((128,)), *hidden, keras.layers.Dense(classes)])
            if needs_attaching(loss):
                model = lk.attach(model, loss)
            model.compile("adam", loss)
            steps[name] = functools.partial(model.fit, batches(x, labels), shuffle=False, verbose=0)
        baseline, *ours = measure(steps, FIT_ROUNDS, for_memory=False).values()
        ratios = (f"{cost.seconds / baseline.seconds:.2f}" for cost in ours)
        rows.append([classes, f"{1e3 * baseline.seconds:,.0f} ms", *ratios])
    print_table(["classes", "an epoch with Keras's loss", *FIT_METHODS], rows)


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
    run_parts(parts, __doc__, sizes, memory, fit, scaling, head)


if __name__ == "__main__":
    main(*sys.argv[1:])
