"""A small convolutional autoencoder, whose code embeds images."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
from keras import layers

from loras_keras import backend
from loras_keras.classifier.batches import Batches
from loras_keras.structural.points import numbers, sample

_SIDE, _FILTERS = 32, (32, 64, 128)
_BATCH, _MOST_IMAGES, _MOST_EPOCHS, _MOST_STEPS = 64, 50_000, 20, 1600
_PLAIN: dict[str, Any] = {"dtype": "float32"}
_LAST: dict[str, Any] = {"data_format": "channels_last", **_PLAIN}


def is_image(shape: tuple[int, ...]) -> bool:
    """Takes the shape of one row: height, width and perhaps up to 4 channels."""
    return len(shape) in (2, 3) and min(shape[:2]) >= 8 and math.prod(shape[2:]) <= 4


def train_encoder(
    rows: Batches,
    shape: tuple[int, ...],
    dimensions: int,
    seed: int | None,
    progress: Callable[[int], Callable[[int], Any]],
) -> keras.Model:
    """Trains on a sample of the images, resized to 32 × 32 and scaled to unit variance."""
    if not is_image(shape):
        raise ValueError(
            "Expected images of at least 8 × 8 for the autoencoder, with any channels last. "
            f"Received: rows of shape {shape}"
        )
    generator, channels = np.random.default_rng(seed), math.prod(shape[2:])
    resizing = [
        layers.Reshape((*shape[:2], channels), **_PLAIN),
        layers.Resizing(_SIDE, _SIDE, antialias=True, **_LAST),
    ]
    resize = _chain(shape, resizing)
    images, _ = sample(rows, _MOST_IMAGES, seed, lambda x: resize.predict_on_batch(numbers(x)))
    mean, deviation = float(images.mean()), float(images[:4096].std()) or 1.0
    images -= mean
    images /= deviation

    encoding, decoding = _layers(channels, dimensions, generator)
    model = _chain(images.shape[1:], encoding + decoding)
    steps = min(_MOST_EPOCHS * math.ceil(len(images) / _BATCH), _MOST_STEPS)
    rate = keras.optimizers.schedules.CosineDecay(2e-3, steps)
    model.compile(keras.optimizers.Adam(rate), "mse", auto_scale_loss=False)
    advance = progress(steps)
    for batch in itertools.islice(_batches(len(images), generator), steps):
        model.train_on_batch(images[batch], images[batch])
        advance(1)
    rescaling = layers.Rescaling(1 / deviation, -mean / deviation, **_PLAIN)
    return _chain(shape, [*resizing, rescaling, *encoding])


def _chain(shape: tuple[int, ...], steps: list[keras.Layer]) -> keras.Model:
    """A `Sequential` would round its inputs under a global policy of mixed precision."""
    outputs = inputs = keras.Input(shape)
    for step in steps:
        outputs = step(outputs)
    model = keras.Model(inputs, outputs)
    model.jit_compile = backend.ON_JAX  # TensorFlow's XLA cannot resize with antialiasing
    return model


def _layers(
    channels: int, dimensions: int, generator: np.random.Generator
) -> tuple[list[keras.Layer], list[keras.Layer]]:
    def start() -> dict[str, Any]:
        return {
            "kernel_initializer": keras.initializers.GlorotUniform(int(generator.integers(2**31)))
        }

    def convolution(kind: Any, filters: int, activation: str | None = "relu") -> keras.Layer:
        return kind(filters, 3, 2, "same", activation=activation, **start(), **_LAST)

    grid = (_SIDE >> len(_FILTERS),) * 2 + (_FILTERS[-1],)
    encoding = [
        *(convolution(layers.Conv2D, filters) for filters in _FILTERS),
        layers.Flatten(**_LAST),
        layers.Dense(dimensions, **start(), **_PLAIN),
    ]
    decoding = [
        layers.Dense(math.prod(grid), "relu", **start(), **_PLAIN),
        layers.Reshape(grid, **_PLAIN),
        *(convolution(layers.Conv2DTranspose, filters) for filters in _FILTERS[-2::-1]),
        convolution(layers.Conv2DTranspose, channels, None),
    ]
    return encoding, decoding


def _batches(count: int, generator: np.random.Generator) -> Iterator[np.ndarray]:
    while True:
        order = generator.permutation(count)
        yield from order[: max(1, count // _BATCH) * _BATCH].reshape(-1, min(count, _BATCH))
