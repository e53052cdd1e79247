"""What several robustly trained models make of each row."""

import math
from typing import Any, NamedTuple

import keras
import numpy as np
from scipy.special import log_softmax, softmax

from loras_keras.classifier.batches import Batches, take
from loras_keras.classifier.inference import predict_rows, single_output
from loras_keras.classifier.labels import with_both_classes
from loras_keras.classifier.predictions import Output, predict
from loras_keras.comparison.user_model import BuildModel, Restartable
from loras_keras.label_errors.estimate import wrong_count
from loras_keras.losses import BinarySmoothing, RobustSmoothing
from loras_keras.utils.progress import Progress

_LOOKS = 10  # how many of a model's epochs vote
_RARE = 2  # how many times as many rows the likeliest class has, where a label is called rare
_LOWEST = -30.0  # a log-probability; one vote may not outweigh all the others
_TITLE = "Looking for wrong labels"


class Search(NamedTuple):
    build_model: BuildModel
    x: Any
    epochs: int
    batch_size: int
    folds: int
    seed: int
    progress: Progress

    def vote(self, ids: np.ndarray, size: int, from_logits: bool) -> tuple[np.ndarray, int]:
        """Returns each row's probabilities, and the estimated number of wrong labels."""
        trainings = self._trainings(RobustSmoothing(size, from_logits=from_logits))
        fold_of, sizes = self._deal(ids), np.bincount(ids, minlength=size)

        def judge(title: str, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            total, unseen = np.zeros((2, len(ids), size))
            self.progress.begin(title, self.folds * self.epochs)
            for fold in range(self.folds):
                votes = _Votes(self.x, from_logits, self.epochs)
                self._train(trainings, title, fold, fold_of, (ids, weights), votes)
                total += (mean := votes.mean())
                unseen[fold_of == fold] = mean[fold_of == fold]
            return softmax(total / self.folds, axis=1), unseen

        chances, unseen = judge(_TITLE, np.ones(len(ids), np.float32))
        # A model learns to doubt a rare class everywhere.
        if (is_outnumbered := sizes[chances.argmax(1)] > _RARE * sizes[ids]).any():
            weights = len(ids) / np.count_nonzero(sizes) / sizes[ids]
            balanced, _ = judge("Checking the rare classes", weights.astype(np.float32))
            balanced *= np.minimum(sizes / sizes[ids, None], 1)  # no help for still rarer classes
            cleared = is_outnumbered & (balanced.argmax(1) == ids)
            chances[cleared] = balanced[cleared] / balanced[cleared].sum(1, keepdims=True)
        return chances, wrong_count(unseen, ids)

    def cross_validate(self, y: np.ndarray, first: Output) -> Output:
        """For several labels an example. `first` is what an untrained model gave for them."""
        reading, rows = first.reading, first.rows
        options: dict[str, Any] = {
            "from_logits": first.from_logits,
            "ignore_class": first.ignore_class,
        }
        loss = (
            BinarySmoothing(0, **options)
            if first.sigmoids > 1
            else RobustSmoothing(rows.logits.shape[1], **options)
        )
        trainings, fold_of = self._trainings(loss), self._deal(np.zeros(len(y)))
        logits = np.empty_like(rows.logits)
        self.progress.begin(_TITLE, self.folds * self.epochs)
        for fold in range(self.folds):
            model = self._train(trainings, _TITLE, fold, fold_of, (y, None))
            own = np.flatnonzero(fold_of == fold)
            data = Batches(take((self.x, y), own), "data", self.batch_size)
            logits[fold_of[rows.examples] == fold] = predict(model, data, reading).rows.logits
        return first._replace(rows=rows._replace(logits=logits))

    def _trainings(self, loss: keras.Loss) -> Restartable:
        return Restartable(self.build_model, loss, take(self.x, slice(self.batch_size)))

    def _train(
        self,
        trainings: Restartable,
        title: str,
        fold: int,
        fold_of: np.ndarray,
        targets: Any,
        *callbacks: Any,
    ) -> keras.Model:
        if not self.progress.shows_bar:
            self.progress.say(f"{title}: training {fold + 1} of {self.folds}")
        advance = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: self.progress.advance())
        x, y, weights = take(
            (self.x, *targets), np.flatnonzero((fold_of != fold) | (self.folds == 1))
        )
        model = trainings.start(self.seed + fold)
        model.fit(
            x, y, self.batch_size, self.epochs, 0, [*callbacks, advance], sample_weight=weights
        )
        return model

    def _deal(self, ids: np.ndarray) -> np.ndarray:
        """Spreads each class evenly over the folds."""
        order = np.lexsort([np.random.default_rng(self.seed).random(len(ids)), ids])
        return np.argsort(order) % self.folds


class _Votes(keras.callbacks.Callback):
    """Adds up the log-probabilities of all rows after some of the epochs, the last among them."""

    def __init__(self, x: Any, from_logits: bool, epochs: int) -> None:
        super().__init__()
        self.x, self.from_logits = x, from_logits
        self.epochs = range(epochs - 1, -1, -math.ceil(epochs / _LOOKS))
        self.total: Any = 0
        self.count = 0

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if epoch not in self.epochs:
            return
        scores = single_output(predict_rows(self.model, self.x))
        if scores.ndim != 2:
            raise ValueError(
                f"Expected one prediction for each row. Received: outputs of shape {scores.shape}"
            )
        if np.isnan(scores).any():
            raise ValueError(
                f"Expected finite predictions. Received: NaN after epoch {epoch + 1}; scale the "
                "inputs, or lower the learning rate"
            )
        scores = with_both_classes(scores, self.from_logits)
        log_p = log_softmax(scores, axis=1) if self.from_logits else np.log(scores + 1e-30)
        self.total, self.count = self.total + np.maximum(log_p, _LOWEST), self.count + 1

    def mean(self) -> np.ndarray:
        return self.total.astype(np.float64) / self.count
