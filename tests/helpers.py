import contextlib
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path
from unittest import mock

import keras
import numpy as np
import pytest
import tensorflow as tf

from loras_keras.data import Example
from loras_keras.parsing.data.trees.alignment import align
from loras_keras.parsing.data.trees.tree import parse_tree

ROOT = Path(__file__).parents[1]
BACKEND = keras.backend.backend()
MODES = {"tensorflow": ["eager", "graph", "xla"], "jax": ["xla"], "torch": ["eager"]}[BACKEND]
# The folders of tests that need neither the parser's packages nor TensorFlow as the backend.
LIBRARY_TESTS = ["losses", "ops", "layers", "metrics", "callbacks", "classifier", "calibration"]
LIBRARY_TESTS += ["comparison", "structural", "label_errors"]
SPAN_OPTIONS = {
    "backbone": "tiny-compact",
    "network": "span_parser",
    "epochs": 24,
    "dropout": 0.1,
    "batch_size": 16,
}
tensorflow_only = pytest.mark.skipif(BACKEND != "tensorflow", reason="about TensorFlow itself")
each_policy = pytest.mark.parametrize("policy", ["float32", "mixed_float16", "mixed_bfloat16"])


def _environment(more):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return {**os.environ, "PATH": path, **(more or {})}


def start(*command, env=None, **kwargs):
    """Starts a command in a process group of its own, with both its outputs in `stdout`."""
    return subprocess.Popen(
        list(map(str, command)),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        env=_environment(env),
        process_group=0,
        **kwargs,
    )


def run(*command, check=True, env=None, **kwargs):
    """Runs a command with the programs of this environment on its path."""
    result = subprocess.run(
        list(map(str, command)),
        capture_output=True,
        encoding="utf-8",
        errors="surrogateescape",
        env=_environment(env),
        **kwargs,
    )
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


def run_tests(parts, *options, python=sys.executable, env=None):
    """Runs some of the tests in another process, which may have another backend or Keras."""
    paths = [f"tests/{part}" for part in parts]
    result = run(
        python, "-m", "pytest", "-p", "no:cacheprovider", *paths, *options, cwd=ROOT, env=env
    )
    assert " passed" in result.stdout


def run_python(code, **kwargs):
    return run(sys.executable, "-c", textwrap.dedent(code), **kwargs).stdout


def value_and_gradients(function, *arrays):
    """Differentiates the sum of the value, with the backend's own tool."""
    tensors = [keras.ops.convert_to_tensor(array) for array in arrays]
    if BACKEND == "jax":
        import jax

        value, pull_back = jax.vjp(function, *tensors)
        return value, *pull_back(keras.ops.ones_like(value))
    if BACKEND == "torch":
        import torch

        value = function(*(tensor.requires_grad_() for tensor in tensors))
        return numpy(value), *map(numpy, torch.autograd.grad(value.sum(), tensors))
    with tf.GradientTape() as tape:
        tape.watch(tensors)
        value = function(*tensors)
    return value, *map(tf.convert_to_tensor, tape.gradient(value, tensors))


def numpy(tensor):
    is_half = "float16" in str(tensor.dtype)
    return keras.ops.convert_to_numpy(keras.ops.cast(tensor, "float32") if is_half else tensor)


def in_mode(mode, function):
    if mode == "eager":
        return function
    if BACKEND == "jax":
        import jax

        return jax.jit(function)
    return tf.function(function, jit_compile=mode == "xla", autograph=False)


def in_default_mode(function):
    """Runs eagerly, but not on JAX, which would then compile every operation apart."""
    return in_mode(MODES[0], function)


@contextlib.contextmanager
def untraced(unless=False):
    """Makes TensorFlow run `fit`, `evaluate` and `predict` eagerly, in a sixth of the time.

    Each feature keeps a case that is traced. With TRACE_EVERY_TEST set, all cases are.
    """
    if unless or BACKEND != "tensorflow" or os.environ.get("TRACE_EVERY_TEST"):
        yield
        return
    with mock.patch.object(keras.Model, "run_eagerly", property(lambda _: True, lambda *_: None)):
        yield


def classifier(num_classes=5, activation=None, seed=0):
    initializer = keras.initializers.GlorotUniform(seed)
    return keras.Sequential(
        [keras.Input((4,)), keras.layers.Dense(num_classes, activation, True, initializer)]
    )


def table(rows=16, num_classes=5):
    generator = np.random.default_rng(0)
    return generator.normal(size=(rows, 4)).astype("float32"), np.arange(rows) % num_classes


def predictions(rows=500, num_classes=5):
    """Returns labels, and the probabilities of a model whose right temperature is 2."""
    generator = np.random.default_rng(0)
    logits = 3 * generator.normal(size=(rows, num_classes))
    labels = np.argmax(logits / 2 + generator.gumbel(size=logits.shape), axis=1)
    return labels, np.exp(logits) / np.exp(logits).sum(1, keepdims=True)


def with_random_embeddings(loss):
    shape = loss.label_embeddings.shape
    loss.label_embeddings.assign(np.random.default_rng(1).normal(size=shape))
    return loss


def copy_model(source, destination):
    """Copies a model folder, and the rows beside it."""
    shutil.copytree(f"{source}.rows", f"{destination}.rows")
    return shutil.copytree(source, destination)


def example(utterance, tree, split=None, spans=None):
    return Example(utterance, align(parse_tree(tree), utterance, spans), split)
