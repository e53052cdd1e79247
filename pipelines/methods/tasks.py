"""The four tasks of the study: their rows, and their small networks."""

import collections
import gzip
import io
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import keras
import numpy as np
from keras import layers
from scipy import signal
from scipy.io import wavfile

import loras_keras as lk
from pipelines.common.datasets import Rows, files_in, find_data

IGNORED = -1
DEBIAN_FASHION = Path("/usr/share/datasets/fashion-mnist")


class Task(NamedTuple):
    splits: list[Rows]  # train, validation and test
    layers: Callable[[], list[keras.Layer]]
    ignore_class: int | None = None


def fashion() -> Task:
    """Fashion-MNIST, from Debian's `dataset-fashion-mnist` or else Keras's download."""

    def read(part: str) -> Rows:
        images, labels = (
            np.frombuffer(
                gzip.decompress((DEBIAN_FASHION / f"{part}-{name}-ubyte.gz").read_bytes()), "u1"
            )
            for name in ("images-idx3", "labels-idx1")
        )
        return images[16:].reshape(-1, 28, 28), labels[8:]

    local = DEBIAN_FASHION.is_dir()
    (x, y), test = (
        map(read, ("train", "t10k")) if local else keras.datasets.fashion_mnist.load_data()
    )
    held_out = len(y) // 6
    return Task(
        [(x[:-held_out], y[:-held_out]), (x[-held_out:], y[-held_out:]), test],
        lambda: [
            keras.Input((28, 28)),
            layers.Rescaling(1 / 128, -0.5),
            layers.Flatten(),
            layers.Dense(256, "relu"),
            layers.Dense(128, "relu"),
            layers.Dense(10),
        ],
    )


def digits() -> Task:
    """Spoken digits. Of each speaker's 50 takes, 0–19 test, 20–34 validate and the rest train."""
    clips = {}
    for path, data in files_in(find_data("fsdd/recordings.tar.gz")):
        if match := re.search(r"(\d)_(\w+)_(\d+)\.wav$", path.name):
            samples = wavfile.read(io.BytesIO(data))[1]
            clips[int(match[3]), match[2], int(match[1])] = _log_bands(samples)
    takes, _, labels = map(np.array, zip(*sorted(clips), strict=True))
    x = np.stack([clips[key] for key in sorted(clips)])
    parts = takes >= 35, (takes >= 20) & (takes < 35), takes < 20
    return Task(
        [(x[part], labels[part]) for part in parts],
        lambda: [
            keras.Input(x.shape[1:]),
            layers.Conv1D(64, 5, activation="relu"),
            layers.Conv1D(64, 5, strides=2, activation="relu"),
            layers.Conv1D(64, 3, activation="relu"),
            layers.GlobalMaxPooling1D(),
            layers.Dense(10),
        ],
    )


def _log_bands(samples: np.ndarray, frames: int = 32, bands: int = 24) -> np.ndarray:
    """Returns the log energy in mel bands, stretched to a fixed number of frames."""
    hertz, _, power = signal.spectrogram(samples.astype(float), 8000, "hann", 256, 176)
    mels = np.log1p(hertz / 700)
    centres = np.linspace(0, mels[-1], bands + 2)
    triangles = np.maximum(0, 1 - abs(mels - centres[1:-1, None]) / centres[1])
    times = np.linspace(0, power.shape[1] - 1, frames)
    logs = np.log(triangles @ power + 1e-3)
    logs = np.stack([np.interp(times, np.arange(len(band)), band) for band in logs], axis=1)
    # Rounding keeps the last bits, which differ by machine, out of the log's checksum.
    return np.round((logs - logs.mean()) / 3, 2).astype("float32") + 0.0


def slots() -> Task:
    """SNIPS slot tags. 3,000 training sentences train; the others enlarge validation and test."""
    pool, validation, test = (lk.data.read("snips", split) for split in ("train", "valid", "test"))
    pool = _distinct_and_shuffled(pool, without=validation + test)
    splits = [pool[:3000], validation + pool[3000:6000], test + pool[6000:]]
    tagged = [[_tagged(example) for example in split] for split in splits]
    counts = collections.Counter(word for row in tagged[0] for word, _ in row)
    words = {word: i for i, word in enumerate((w for w in counts if counts[w] > 1), 2)}
    names = sorted({tag for split in tagged for row in split for _, tag in row})
    tags = {tag: i for i, tag in enumerate(names)}

    def packed(sentences: Sequence[Sequence[tuple[str, str]]], width: int = 48) -> Rows:
        """Fills rows with whole sentences, two blanks apart, so that little is padding."""
        rows: list[list[tuple[int, int]]] = [[]]
        for sentence in sentences:
            if len(rows[-1]) + len(sentence) > width:
                rows.append([])
            rows[-1] += [(words.get(word, 1), tags[tag]) for word, tag in sentence]
            rows[-1] += [(0, IGNORED)] * 2
        array = np.array([(row + [(0, IGNORED)] * width)[:width] for row in rows], "int32")
        return array[..., 0], array[..., 1]

    return Task(
        [packed(split) for split in tagged],
        lambda: [
            keras.Input((None,), dtype="int32"),
            layers.Embedding(len(words) + 2, 64),
            layers.Dropout(0.3),
            *(layers.Conv1D(96, size, padding="same", activation="relu") for size in (5, 5, 3)),
            layers.Dense(len(tags)),
        ],
        IGNORED,
    )


def _tagged(example: lk.data.Example) -> list[tuple[str, str]]:
    pairs = []
    for word in re.finditer(r"\S+", example.utterance):
        slot = next((s for s in example.tree.slots if s.start <= word.start() < s.end), None)
        tag = "O" if slot is None else ("B-" if slot.start == word.start() else "I-") + slot.name
        pairs.append((word[0], tag))
    return pairs


def next_word(classes: int = 2500, context: int = 4) -> Task:
    """The next word of TOPv2 utterances. Class 0 is the end, and 1 any rare word."""
    sizes = {"train": 8000, "valid": 1500, "test": 3000}
    everything = lk.data.read("topv2")
    splits: list[list[lk.data.Example]] = []
    for split, size in sizes.items():
        earlier = [example for rows in splits for example in rows]
        pool = [example for example in everything if example.split == split]
        splits.append(_distinct_and_shuffled(pool, earlier)[:size])
    texts = [[re.findall(r"\w+|\S", e.utterance.lower()) for e in split] for split in splits]
    common = collections.Counter(word for row in texts[0] for word in row).most_common(classes - 2)
    ids = {word: i for i, (word, _) in enumerate(common, 2)}

    def windows(sentences: Sequence[Sequence[str]]) -> Rows:
        padded = ([0] * context + [ids.get(word, 1) for word in row] + [0] for row in sentences)
        rows = [row[i : i + context + 1] for row in padded for i in range(len(row) - context)]
        array = np.array(rows, "int32")
        return array[:, :-1], array[:, -1]

    return Task(
        [windows(split) for split in texts],
        lambda: [
            keras.Input((context,), dtype="int32"),
            layers.Embedding(classes, 48),
            layers.Flatten(),
            layers.Dense(96, "tanh"),
            layers.Dense(classes),
        ],
    )


def _distinct_and_shuffled(
    examples: Sequence[lk.data.Example], without: Sequence[lk.data.Example]
) -> list[lk.data.Example]:
    seen = {example.utterance.lower() for example in without}
    kept = list(
        {e.utterance.lower(): e for e in examples if e.utterance.lower() not in seen}.values()
    )
    return [kept[i] for i in np.random.default_rng(0).permutation(len(kept))]


TASKS = {task.__name__: task for task in (fashion, digits, slots, next_word)}
