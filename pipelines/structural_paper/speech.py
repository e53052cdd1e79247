"""Frames of labelled clips, as MFCC features, and a network of five layers."""

import io
import struct
import sys
from collections.abc import Iterator
from pathlib import Path, PurePath

import keras
import numpy as np
import tensorflow as tf
from scipy import signal
from scipy.io import wavfile
from sklearn.model_selection import train_test_split

from loras_keras.errors import InputError
from pipelines.common.datasets import Rows, Splits, files_in, find_data, sample
from pipelines.common.params import Values

SMOOTHER = {"embedder": "none"}
_SILENCE = 1e-3  # of the power of the clip's loudest frame
_FEWEST_CLIPS = 5


def read(settings: Values) -> Splits:
    """Of each label's clips, 60% train, 20% validate and 20% test. A frame has its clip's label."""
    source, rate = find_data(settings["data"]), settings["sample_rate"]
    clips = dict(sorted(_wav_files(source)))
    in_folders = len({path.parent for path in clips}) > 1
    names = [path.parent.name if in_folders else path.stem.split("_")[0] for path in clips]
    classes, labels, counts = np.unique(names, return_inverse=True, return_counts=True)
    if len(classes) < 2 or counts.min() < _FEWEST_CLIPS:
        first = dict(zip(classes[:5].tolist(), counts[:5].tolist(), strict=True))
        raise InputError(
            f"{source}: expected 2 or more labels with {_FEWEST_CLIPS} or more clips each, as "
            f"LABEL/NAME.wav or LABEL_NAME.wav; found {len(classes)} labels, starting with {first}"
        )
    frames = [mfcc(_samples(source / path, data, rate), rate) for path, data in clips.items()]
    ids = np.arange(len(clips))
    train, rest = train_test_split(ids, test_size=0.4, stratify=labels, random_state=0)
    others = train_test_split(rest, test_size=0.5, stratify=labels[rest], random_state=0)

    def rows(chosen: np.ndarray, count: int) -> Rows:
        by_clip = [frames[i] for i in chosen]
        return sample(
            (np.concatenate(by_clip), labels[chosen].repeat(list(map(len, by_clip)))), count
        )

    splits = [rows(train, settings["rows"]), *(rows(i, settings["scored_rows"]) for i in others)]
    mean, deviation = splits[0][0].mean(0), splits[0][0].std(0) + 1e-6
    return Splits(*(((x - mean) / deviation, y) for x, y in splits))


def mfcc(samples: np.ndarray, rate: int) -> np.ndarray:
    """Returns 13 coefficients and two differences for every 10 ms that are not silent."""
    window, hop = rate // 40, rate // 100
    samples = np.pad(samples, (0, max(0, window + hop - len(samples))))
    power = np.abs(tf.signal.stft(samples.astype("float32"), window, hop)) ** 2
    mels = (
        power
        @ tf.signal.linear_to_mel_weight_matrix(26, power.shape[1], rate, 60, rate / 2).numpy()
    )
    cepstra = tf.signal.mfccs_from_log_mel_spectrograms(np.log(mels + 1e-8)).numpy()[:, :13]
    slopes = [
        signal.savgol_filter(cepstra, 9, 2, order, axis=0, mode="nearest") for order in (1, 2)
    ]
    loudness = power.sum(1)
    return np.hstack([cepstra, *slopes])[loudness >= _SILENCE * loudness.max()]


def build(network: str, settings: Values, classes: int, steps: int) -> keras.Model:
    hidden = [keras.layers.Dense(settings["width"], "relu") for _ in range(4)]
    model = keras.Sequential([keras.Input((39,)), *hidden, keras.layers.Dense(classes)])
    rate = keras.optimizers.schedules.CosineDecay(settings["learning_rate"], steps, alpha=0.1)
    model.compile(keras.optimizers.Adam(rate))
    return model


def _wav_files(source: Path) -> Iterator[tuple[PurePath, bytes]]:
    others = 0
    for path, data in files_in(source):
        if path.suffix.lower() == ".wav" and not path.name.startswith("."):
            yield path, data
        else:
            others += 1
    if others:
        print(f"{source}: leaving out {others} files that are not WAV clips", file=sys.stderr)


def _samples(path: PurePath, data: bytes, rate: int) -> np.ndarray:
    """Returns one channel at `rate`, with a mean of 0 and a peak of 1."""
    try:
        clip_rate, samples = wavfile.read(io.BytesIO(data))
        samples = samples.reshape(len(samples), -1).mean(axis=1, dtype=np.float64)
    except (ValueError, struct.error) as error:
        raise InputError(f"{path}: not a WAV clip with samples in it: {error}") from None
    samples = signal.resample_poly(samples - samples.mean(), rate, clip_rate)
    return samples / (np.abs(samples).max() or 1)
