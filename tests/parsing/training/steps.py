"""Twenty steps of SGD, in the tests' process or as a worker. Usage: steps.py OUT"""

import sys

import keras
import numpy as np
import tensorflow as tf

import loras_keras as lk
from loras_keras.parsing.grammars.top import TopGrammar
from loras_keras.parsing.settings import make_settings
from loras_keras.parsing.training import defaults
from loras_keras.parsing.training.batches import collate, epoch_order, make_dataset, make_targets
from loras_keras.parsing.training.devices import Devices
from loras_keras.parsing.training.initial_network import initial_network
from loras_keras.parsing.training.objective import Objective

# Batches of 7, 7, 7 and 1 rows: the shards are uneven, and then one is empty.
ROWS = lk.data.read("demo", "train")[:22]
SETTINGS = {
    "backbone": "tiny",
    "batch_size": 7,
    "epochs": 5,
    "smoothing": "loras",
    "dropout": 0,
    "final_alpha": 0.01,
}


def untrained(**settings):
    settings = defaults.complete(make_settings(SETTINGS | settings), len(ROWS))
    keras.utils.set_random_seed(0)
    network = initial_network(ROWS, TopGrammar.learn(ROWS), settings)
    targets, ratios = make_targets(ROWS, network), []
    if settings.smoothing == "structural":
        targets = [row | {"cluster": np.array(i % 2, np.int32)} for i, row in enumerate(targets)]
        ratios = [0.5, 1.5]
    model = Objective(network, settings, targets, ratios)
    if (table := model.label_embeddings) is not None:
        table.assign(np.random.default_rng(0).normal(size=table.shape) / 3)
    return model, targets


def weights_of(model):
    return np.concatenate([weight.numpy().ravel() for weight in model.trainable_weights])


def by_keras(**settings):
    """The reference: whole batches, and Keras's own clipping. Also returns each step's norm."""
    model, targets = untrained(**settings)
    model.compile(keras.optimizers.SGD(0.1, global_clipnorm=1.0))
    model.optimizer.build(weights := model.trainable_weights)

    def step(batch):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(model.call(batch, training=True))
        gradients = list(map(tf.convert_to_tensor, tape.gradient(loss, weights)))
        model.optimizer.apply(gradients, weights)
        return tf.linalg.global_norm(gradients)

    order = [rows for epoch in range(5) for rows in epoch_order(targets, 7, 0, epoch)]
    batches = [collate([targets[i] for i in rows], 1) for rows in order]
    signature = {key: tf.TensorSpec([None] * x.ndim, tf.int32) for key, x in batches[0].items()}
    norms = list(map(tf.function(step, [signature], autograph=False), batches))
    return weights_of(model), np.array(norms)


def by_fit(strategy, **settings):
    with strategy.scope():
        model, targets = untrained(**settings)
        model.prepare(keras.optimizers.SGD(0.1))
        batches = make_dataset(targets, 1, model.settings)
        model.fit(batches, steps_per_epoch=20, shuffle=False, verbose=0)
    return weights_of(model)


if __name__ == "__main__":
    devices = Devices("multi_worker")
    np.save(f"{sys.argv[1]}{devices.worker}.npy", by_fit(devices.strategy))
