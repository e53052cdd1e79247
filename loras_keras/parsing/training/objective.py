"""The Keras model that `fit` trains: the network and its smoothing loss."""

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
from loras_keras.callbacks.alpha_schedule import annealed
from loras_keras.losses.smoothing_loss import Candidates
from loras_keras.parsing.backbones.loading import is_pretrained
from loras_keras.parsing.migrations import LABEL_NOISE
from loras_keras.parsing.networks.parser_network import ParserNetwork, Target, TrainingStep
from loras_keras.parsing.networks.transformer import Dropout, no_dropout
from loras_keras.parsing.settings import Settings
from loras_keras.parsing.training.late_rows import early_epochs
from loras_keras.parsing.training.smoothing import make_smoothing
from loras_keras.parsing.training.update import Update


class Objective(keras.Model):
    """Owns any L of the loss, whose rows are the network's `noise_classes`.

    Each term of the loss is a sum divided by what an average batch holds. So a row weighs the
    same whatever its length bucket, and the sum over replicas is the loss of the whole batch.
    For structural smoothing, `cluster_ratios` holds each cluster's α as a multiple of `alpha`.
    """

    def __init__(
        self,
        network: ParserNetwork,
        settings: Settings,
        targets: Sequence[Target],
        cluster_ratios: Sequence[float] = (),
    ) -> None:
        super().__init__(dtype="float32", name="objective")
        self.network = network
        self.settings = settings
        self.cluster_ratios = np.array(cluster_ratios, np.float32)
        self.rows = len(targets)
        self.rows_a_batch = min(settings.batch_size or len(targets), len(targets))
        self.steps_an_epoch = math.ceil(len(targets) / self.rows_a_batch)
        self.steps_a_run = self.steps_an_epoch * (settings.epochs or 1)
        self.early_steps = self.steps_an_epoch * early_epochs(settings)
        self.steps_a_row = float(np.mean([target["steps"] for target in targets]))
        self.tokens_a_row = float(np.mean([target["lengths"] for target in targets]))
        self.smoothing = make_smoothing(settings, network, targets)
        self.label_embeddings = getattr(self.smoothing, "label_embeddings", None)
        self.built = True

    def prepare(self, optimizer: keras.optimizers.Optimizer) -> None:
        """Compiles the model for `fit`, on the batches of `make_dataset`."""
        self.compile(optimizer, jit_compile=False)
        pretrained, weights = is_pretrained(self.settings.backbone), self.trained_weights()
        factors = self.network.learning_rate_factors() if pretrained else {}
        factors["label_embeddings"] = self.settings.label_rate
        self.update = Update(
            lambda rows, part: self.call(rows, True, part) * ops.cast(rows["counts"], "float32"),
            list(weights.values()),
            optimizer,
            self.settings.accumulate,
            scaled=self.settings.precision == "mixed_float16",
            xla=self.settings.xla,
            rate_factors=[factors.get(name, 1) for name in weights],
        )

    def trained_weights(self) -> dict[str, keras.Variable]:
        weights = {"label_embeddings": self.label_embeddings, **self.network.named_weights()}
        return {name: w for name, w in weights.items() if w is not None and w.trainable}

    def checkpoint_variables(self) -> dict[str, Any]:
        """Returns all that an update changes. `migrations` relies on their order."""
        weights = self.trained_weights()
        scaling = {"loss_scale": self.update.scale, "good_steps": self.update.good_steps}
        counts = {f"{LABEL_NOISE}/{variable.name}": variable for variable in self.smoothing.sums}
        return weights | self.optimizer.named_variables(list(weights)) | scaling | counts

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
        sizes = self.steps_a_row, self.tokens_a_row, self.rows
        anneals = self.settings.anneals and self.settings.alpha
        left = self._alpha() / self.settings.alpha if anneals else 1.0
        step = TrainingStep(batch, dropout, dtype, alpha, smoothed, *sizes, left)
        return self.network.row_losses(step) / self.rows_a_batch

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
        self,
        labels: Tensor,
        logits: Tensor,
        alpha: Tensor,
        candidate_ids: Tensor | None = None,
        *,
        training: bool,
    ) -> Tensor:
        candidates, size = None, self.network.noise_classes().size
        if candidate_ids is not None:
            candidates = Candidates(candidate_ids, size, str(self.settings.support))
        step = self.optimizer.iterations if training else None
        return self.smoothing.step_losses(labels, logits, alpha, candidates, step)

    def _alpha(self) -> Tensor:
        """Follows the default `AlphaSchedule` if there is a `final_alpha`, by the step count.

        If rows rejoin, each stage follows it, so that they calibrate a model like the final one.
        """
        alpha, final_alpha = self.smoothing.alpha, self.settings.final_alpha
        if final_alpha is None or not self.settings.anneals:
            return alpha
        done, early = ops.cast(self.optimizer.iterations, "float32") + 1, self.early_steps
        later = (done - early) / max(self.steps_a_run - early, 1)
        return annealed(alpha, final_alpha, ops.where(done <= early, done / early, later))

    def hard_label_notice(self) -> str | None:
        size = self.network.noise_classes().size
        if self.settings.support == "candidates":
            size = self.network.num_candidates(round(self.tokens_a_row))
        return self.smoothing.hard_label_notice(size, "--smoothing confusion")
