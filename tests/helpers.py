import os
import subprocess
import sys
import textwrap
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from loras_keras.data import Example
from loras_keras.data.alignment import align
from loras_keras.data.tree import parse_tree

ROOT = Path(__file__).parents[1]


def run(*command, check=True, env=None, **kwargs):
    """Runs a command with the programs of this environment on its path."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    result = subprocess.run(
        list(map(str, command)),
        capture_output=True,
        encoding="utf-8",
        errors="surrogateescape",
        env={**os.environ, "PATH": path, **(env or {})},
        **kwargs,
    )
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


def run_python(code, **kwargs):
    return run(sys.executable, "-c", textwrap.dedent(code), **kwargs).stdout


def value_and_gradients(function, *arrays):
    tensors = [tf.convert_to_tensor(array) for array in arrays]
    with tf.GradientTape() as tape:
        tape.watch(tensors)
        value = function(*tensors)
    return value, *map(tf.convert_to_tensor, tape.gradient(value, tensors))


def classifier(num_classes=5, activation=None, seed=0):
    initializer = keras.initializers.GlorotUniform(seed)
    return keras.Sequential(
        [keras.Input((4,)), keras.layers.Dense(num_classes, activation, True, initializer)]
    )


def table(rows=16, num_classes=5):
    generator = np.random.default_rng(0)
    return generator.normal(size=(rows, 4)).astype("float32"), np.arange(rows) % num_classes


def with_random_embeddings(loss):
    shape = loss.label_embeddings.shape
    loss.label_embeddings.assign(np.random.default_rng(1).normal(size=shape))
    return loss


def example(utterance, tree, split=None, spans=None):
    return Example(utterance, align(parse_tree(tree), utterance, spans), split)
