"""A task of the study: its rows, with right and with given labels, and its network."""

import math
from collections.abc import Callable
from pathlib import Path

import keras
import numpy as np
from keras import layers

from pipelines.common.datasets import fingerprint
from pipelines.common.params import Values, read_params
from pipelines.common.provenance import Code, code_of

_CLASSES_MISTAKEN_FOR = 3


class Task:
    """`given` holds the training labels, and `right` what they should have been."""

    def __init__(self, name: str) -> None:
        self.params = read_params()
        self.settings: Values = self.params["defaults"] | self.params["tasks"][name]
        arrays = np.load(Path("features", f"{self.settings['data']}.npz"))
        self.x, self.right = arrays["train_x"], arrays["train_y"].astype(int)
        self.validation, self.test = (
            (arrays[f"{split}_x"], arrays[f"{split}_y"].astype(int)) for split in ("valid", "test")
        )
        self.num_classes = int(self.right.max()) + 1
        self.given, self.given_validation = self.right, None
        if isinstance(noise := self.settings.get("noise"), str):
            self.given = arrays[f"train_y_{noise}"]
            self.given_validation = arrays.get(f"valid_y_{noise}")
        elif noise:
            labels = np.append(self.right, self.validation[1])
            mistaken = with_mistakes(labels, noise, self.num_classes)
            self.given, self.given_validation = np.split(mistaken, [len(self.x)])

    @property
    def setup(self) -> Values:
        return {**self.settings, "sizes": self.params["data"][self.settings["data"]]}

    def code_of(self, stage: str) -> Code:
        """Scores of other features or labels are as stale as those of other code."""
        code = code_of("wrong_labels", stage)
        code["data"] = fingerprint(self.x, self.right, self.given, *self.validation, *self.test)
        return code

    def build_model(self, share_of_steps: float = 1) -> keras.Model:
        """Adam's rate falls to a tenth over that share of the steps of a whole run."""
        steps = self.settings["epochs"] * math.ceil(len(self.x) / self.settings["batch_size"])
        rate = keras.optimizers.schedules.CosineDecay(
            self.settings["learning_rate"], math.ceil(steps * share_of_steps), alpha=0.1
        )
        hidden = NETWORKS[self.settings["network"]](self.setup["sizes"])
        inputs = keras.Input(self.x.shape[1:], dtype="int32" if self.x.dtype == "i4" else None)
        model = keras.Sequential([inputs, *hidden, layers.Dense(self.num_classes)])
        model.compile(keras.optimizers.Adam(rate), steps_per_execution=32)
        return model


def with_mistakes(labels: np.ndarray, share: float, num_classes: int) -> np.ndarray:
    """Mistakes that share of each class's rows for a few other classes."""
    generator, count = np.random.default_rng(0), min(_CLASSES_MISTAKEN_FOR, num_classes - 1)
    others = (np.delete(np.arange(num_classes), k) for k in range(num_classes))
    mistaken_for = np.stack([generator.permutation(classes)[:count] for classes in others])
    wrong = mistaken_for[labels, generator.integers(count, size=len(labels))]
    return np.where(generator.random(len(labels)) < share, wrong, labels)


def _convolution(filters: int, size: int) -> list[keras.Layer]:
    convolution = layers.Conv2D(filters, size, strides=2, padding="same", use_bias=False)
    return [convolution, layers.BatchNormalization(), layers.ReLU()]


def _pretrained(sizes: Values) -> list[keras.Layer]:
    """A BERT that is fine-tuned, all but its table of tokens."""
    import keras_nlp

    encoder = keras_nlp.models.BertBackbone.from_preset(f"hf://{sizes['encoder']}")
    encoder.token_embedding.trainable = False
    ids = keras.Input((sizes["tokens"],), dtype="int32")
    inputs = {"token_ids": ids, "segment_ids": 0 * ids, "padding_mask": keras.ops.sign(ids)}
    states = encoder(inputs)["sequence_output"]
    return [keras.Model(ids, layers.GlobalAveragePooling1D()(states, mask=ids > 0))]


NETWORKS: dict[str, Callable[[Values], list[keras.Layer]]] = {
    "pretrained": _pretrained,
    "dense": lambda _: [layers.Dense(256, "relu")],
    "dense_on_pixels": lambda _: [
        layers.Rescaling(1 / 128, -0.5),
        layers.Flatten(),
        layers.Dense(128, "relu"),
    ],
    "convolutions_on_sound": lambda _: [
        layers.Conv1D(64, 5, activation="relu"),
        layers.Conv1D(64, 5, strides=2, activation="relu"),
        layers.Conv1D(64, 3, activation="relu"),
        layers.GlobalMaxPooling1D(),
    ],
    "convolutions_on_pixels": lambda _: [
        layers.Rescaling(1 / 128, -1),
        *_convolution(16, 3),
        *_convolution(32, 3),
        layers.Flatten(),
        layers.Dense(128, "relu"),
    ],
}
