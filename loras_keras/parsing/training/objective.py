"""The Keras model that `fit` trains: the network, L and the loss."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from loras_keras.backend import Tensor
from loras_keras.ops.annealing import annealed
from loras_keras.ops.confusion import START_DEVIATION, confusion_loss
from loras_keras.ops.embeddings import hard_label_notice
from loras_keras.ops.loras import dropped, loras_loss
from loras_keras.ops.uniform import uniform_loss
from loras_keras.parsing.backbones.backbone import TINY
from loras_keras.parsing.networks.parser_network import Encoder
from loras_keras.parsing.networks.pointer_generator import Network
from loras_keras.parsing.networks.transformer import Dropout, no_dropout
from loras_keras.parsing.settings import Settings
from loras_keras.parsing.training.batches import Target
from loras_keras.parsing.training.row_losses import Step, row_losses
from loras_keras.parsing.training.update import Update


class Objective(keras.Model):
    """Owns L, whose rows are the network's `noise_classes`.

    Each term of the loss is a sum divided by what an average batch holds. So a row weighs the
    same whatever its length bucket, and the sum over replicas is the loss of the whole batch.
    For structural smoothing, `cluster_ratios` holds each cluster's α as a multiple of `alpha`.
    """

    def __init__(
        self,
        network: Encoder,
        settings: Settings,
        targets: Sequence[Target],
        cluster_ratios: Sequence[float] = (),
    ) -> None:
        super().__init__(dtype="float32", name="objective")
        self.network = network
        self.settings = settings
        self.cluster_ratios = np.array(cluster_ratios, np.float32)
        self.num_tokens, labels = network.noise_classes()
        self.num_classes = self.num_tokens + len(labels)
        self.rows = len(targets)
        self.rows_a_batch = min(settings.batch_size or len(targets), len(targets))
        self.steps_an_epoch = math.ceil(len(targets) / self.rows_a_batch)
        self.steps_a_run = self.steps_an_epoch * (settings.epochs or 1)
        self.steps_a_row = float(np.mean([target["steps"] for target in targets]))
        self.tokens_a_row = float(np.mean([target["lengths"] for target in targets]))
        self.label_embeddings = None
        if settings.smoothing in ("loras", "confusion"):
            small = keras.initializers.RandomNormal(stddev=START_DEVIATION, seed=settings.seed)
            self.label_embeddings = self.add_weight(
                shape=(self.num_classes, settings.rank),
                initializer="ones" if settings.smoothing == "loras" else small,
                name="label_embeddings",
            )
        self.built = True

    def prepare(self, optimizer: keras.optimizers.Optimizer) -> None:
        """Compiles the model for `fit`, on the batches of `make_dataset`."""
        self.compile(optimizer, jit_compile=False)
        paces = {} if self.settings.backbone in TINY else self.network.paces()
        self.update = Update(
            lambda rows, part: self.call(rows, True, part) * ops.cast(rows["counts"], "float32"),
            self.trainable_weights,
            optimizer,
            self.settings.accumulate,
            scaled=self.settings.precision == "mixed_float16",
            xla=self.settings.xla,
            paces=[paces.get(weight.path, 1) for weight in self.trainable_weights],
        )

    @tf.autograph.experimental.do_not_convert
    def train_step(self, data: Any) -> Any:
        return {"loss": self.update(data)}

    def call(self, batch: dict[str, Tensor], training: bool = False, part: Tensor = 0) -> Tensor:
        """Returns each row's share of the loss."""
        dtype = keras.DTypePolicy(self.settings.precision).compute_dtype
        dropout = self._dropout(part) if training and self.settings.dropout else no_dropout
        alpha = self._alpha() * ops.ones_like(batch["lengths"][:, None], "float32")
        if self.cluster_ratios.size:
            alpha = ops.minimum(alpha * ops.take(self.cluster_ratios, batch["cluster"])[:, None], 1)
        smoothed = functools.partial(self._smoothed, training=training)
        step = Step(batch, dropout, dtype, alpha, smoothed, self.steps_a_row, self.tokens_a_row)
        return row_losses(self.network, step) / self.rows_a_batch

    def compute_loss(self, x: Any, y: Any, y_pred: Tensor, sample_weight: Any = None) -> Tensor:
        return ops.sum(y_pred)

    def _dropout(self, part: Tensor) -> Dropout:
        """A mask follows from the seed, the step, the batch's part and its place in the net."""
        context = tf.distribute.get_replica_context()
        replica = tf.cast(context.replica_id_in_sync_group if context else 0, tf.int64)
        piece = replica * self.settings.accumulate + tf.cast(part, tf.int64)
        step = tf.cast(self.optimizer.iterations, tf.int64)
        seed, places = tf.stack([self.settings.seed + piece * 2**48, step]), itertools.count(1)
        return lambda x: tf.nn.experimental.stateless_dropout(
            x, self.settings.dropout, tf.add(seed, [next(places) * 2**32, 0]), rng_alg="philox"
        )

    def _smoothed(
        self, labels: Tensor, logits: Tensor, alpha: Tensor, candidates: Tensor, training: bool
    ) -> Tensor:
        """Without `candidates`, the logits are of the labels and then of the tokens."""
        settings = self.settings
        if self.label_embeddings is None:
            is_wider = settings.support == "vocabulary" and candidates is not None
            size = self.num_classes if is_wider else None
            return uniform_loss(labels, logits, alpha, candidates=candidates, vocabulary_size=size)
        embeddings = ops.convert_to_tensor(self.label_embeddings)
        if candidates is None:
            embeddings = ops.roll(embeddings, -self.num_tokens, 0)
        if settings.smoothing == "confusion":
            return confusion_loss(labels, logits, embeddings, alpha, candidates)
        if training:
            step = self.optimizer.iterations
            embeddings = dropped(embeddings, settings.label_dropout, settings.seed, step)
        support = str(settings.support)
        return loras_loss(labels, logits, embeddings, alpha, settings.eta, candidates, support)

    def _alpha(self) -> Tensor:
        """Follows the default `AlphaSchedule` if there is a `final_alpha`, by the step count."""
        settings = self.settings
        if settings.smoothing == "none":
            return 0.0
        if settings.final_alpha is None:
            return settings.alpha
        done = ops.cast(self.optimizer.iterations, "float32") + 1
        return annealed(settings.alpha, settings.final_alpha, done / self.steps_a_run)

    def hard_label_notice(self) -> str | None:
        settings = self.settings
        if settings.smoothing != "loras":
            return None
        size = self.num_classes
        if settings.support == "candidates" and isinstance(self.network, Network):
            size += round(self.tokens_a_row) - self.num_tokens
        start = np.ones((size, settings.rank))
        return hard_label_notice(start, settings.label_dropout, "--smoothing confusion")
