"""CIFAR-10, CIFAR-100 and SVHN, and how their networks train."""

import io
from pathlib import Path, PurePath

import keras
import numpy as np
from PIL import Image
from scipy.io import loadmat

from loras_keras.errors import InputError
from pipelines.common.datasets import Rows, Splits, files_in, find_data, sample
from pipelines.common.params import Values
from pipelines.structural_paper.image_networks import NETWORKS

SMOOTHER = {"embedder": "autoencoder", "dimensions": 256}
_PIXELS = 32 * 32 * 3


def read(settings: Values) -> Splits:
    """Validation rows are held out of the official training set."""
    (x, y), test = read_images(find_data(settings["data"]))
    held = settings["validation_rows"]
    x, y = sample((x, y), settings["rows"] and settings["rows"] + held)
    return Splits((x[held:], y[held:]), (x[:held], y[:held]), sample(test, settings["test_rows"]))


def read_images(path: Path) -> list[Rows]:
    """Returns the training and the test images, from SVHN's folder or from a tar file."""
    if path.is_dir():
        return [_read_svhn(path / f"{split}_32x32.mat") for split in ("train", "test")]
    train: dict[str, Rows] = {}
    test: dict[str, Rows] = {}
    for name, data in files_in(path):
        if name.suffix == ".bin":
            (test if name.stem.startswith("test") else train)[str(name)] = _read_cifar(name, data)
        elif name.suffix in (".jpg", ".png"):
            image = np.array(Image.open(io.BytesIO(data)).convert("RGB"))[None]
            split = test if "test" in name.parts else train
            split[str(name)] = image, np.array([name.parent.name])
    if not train or not test:
        raise InputError(
            f"{path}: expected CIFAR's binary version, or images as train/CLASS/ and test/CLASS/"
        )
    (x, y), (test_x, test_y) = (
        map(np.concatenate, zip(*(parts[name] for name in sorted(parts)), strict=True))
        for parts in (train, test)
    )
    if y.dtype.kind == "U":
        y, test_y = np.split(np.unique(np.append(y, test_y), return_inverse=True)[1], [len(y)])
    return [(x, y), (test_x, test_y)]


def _read_cifar(name: PurePath, data: bytes) -> Rows:
    """A record is the label and three colour planes. CIFAR-100 puts a coarse label first."""
    width = _PIXELS + (2 if name.stem in ("train", "test") else 1)
    if len(data) % width:
        raise InputError(f"{name}: {len(data):,} bytes are no whole number of {width}-byte records")
    records = np.frombuffer(data, np.uint8).reshape(-1, width)
    images = records[:, -_PIXELS:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    return images, records[:, -_PIXELS - 1].astype(int)


def _read_svhn(path: Path) -> Rows:
    """The images come on the last axis, and the digit 0 has the label 10."""
    if not path.exists():
        raise InputError(f"{path} is missing; for CIFAR, name the tar file itself")
    arrays = loadmat(path)
    return arrays["X"].transpose(3, 0, 1, 2), arrays["y"].ravel().astype(int) % 10


def build(network: str, settings: Values, classes: int, steps: int) -> keras.Model:
    inputs = keras.Input((32, 32, 3))
    scaled = keras.layers.Rescaling(1 / 64, -2)(inputs)
    features = NETWORKS[network](scaled, settings["width"], settings["first_stride"])
    logits = keras.layers.Dense(classes)(keras.layers.GlobalAveragePooling2D()(features))
    model, first = keras.Model(inputs, logits), settings["learning_rate"]
    if network in ("mobilenet_without_normalisation", "vgg16"):
        first = settings["learning_rate_without_normalisation"]
    rate = keras.optimizers.schedules.PiecewiseConstantDecay([int(0.7 * steps)], [first, first / 5])
    model.compile(keras.optimizers.SGD(rate, momentum=0.9, global_clipnorm=1.0))
    return model
