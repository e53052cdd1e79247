"""Training targets, and their batches of similar length."""

import itertools
import logging
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from loras_keras.errors import InputError
from loras_keras.parsing.data.collector import listing
from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.folds import NO_FOLD
from loras_keras.parsing.grammars.grammar import IMPOSSIBLE, MAX_STEPS
from loras_keras.parsing.networks.parser_network import ParserNetwork, Target
from loras_keras.parsing.settings import Settings

logger = logging.getLogger(__name__)

_BATCHES_A_POOL = 40  # rows are sorted by length within a pool
_BUCKET = 8


def make_targets(
    examples: Sequence[Example],
    network: ParserNetwork,
    folds: Sequence[int] | None = None,
    skip_invalid: bool = False,
) -> list[Target]:
    """Encodes the training rows, and refuses or skips those that the network cannot learn.

    A target's `example` is the index of its row, or −1 for one that the network has added.
    """
    targets, indices, unusable = [], [], []
    for index, target in enumerate(encode(examples, network)):
        if isinstance(target, str):
            row = examples[index]
            unusable.append(f"{row.origin or repr(row.utterance[:40])}: {target}")
        else:
            targets.append(target)
            indices.append(index)
    if unusable and not (skip_invalid and targets):
        others = f", and {len(unusable) - 1:,} more rows cannot train" if unusable[1:] else ""
        raise InputError(
            f"{unusable[0]}{others}; correct or remove the row, or pass --skip-invalid"
        )
    if unusable:
        logger.warning("%s", listing(f"Skipped {len(unusable):,} training rows:", unusable))
    targets = network.prepared([examples[i].utterance for i in indices], targets)
    indices += [-1] * (len(targets) - len(indices))
    for target, index in zip(targets, indices, strict=True):
        fold = np.array(folds[index] if folds and index >= 0 else NO_FOLD, np.int32)
        target |= {"example": np.array(index, np.int32), "fold": fold, "value_fold": fold}
    return targets


def encode(examples: Sequence[Example], network: ParserNetwork) -> Iterator[Target | str]:
    """Yields each row's target, or why it has none."""
    rows = network.tokenizer.rows([example.utterance for example in examples])
    for example, row in zip(examples, rows, strict=True):
        actions = network.grammar.actions(example.tree, row, network.tokenizer)
        if row.error or len(actions) > MAX_STEPS:
            yield row.error or f"the tree takes more than {MAX_STEPS} steps"
        elif IMPOSSIBLE in actions:
            yield "a slot is empty, or has no word that the tokenizer can read"
        else:
            yield network.target(example.tree, row, actions)


def collate(targets: Sequence[Target], pad_id: int, multiple: int = 1) -> Target:
    batch = {}
    for key, first in targets[0].items():
        values = [target[key] for target in targets]
        if first.ndim == 0 or first.dtype.kind == "f":  # the same size in every row
            batch[key] = np.stack(values)
            continue
        width = multiple * math.ceil(max(map(len, values)) / multiple)
        batch[key] = np.full((len(values), width), pad_id * (key == "ids"), np.int32)
        for padded, value in zip(batch[key], values, strict=True):
            padded[: len(value)] = value
    return batch


def epoch_order(
    targets: Sequence[Target], batch_size: int, seed: int, epoch: int
) -> list[list[int]]:
    """Returns the rows of each batch. It depends on nothing but its arguments."""
    generator = np.random.default_rng([seed, epoch])
    rows = generator.permutation(len(targets)).tolist()
    pool_size = batch_size * _BATCHES_A_POOL
    batches = []
    for first in range(0, len(rows), pool_size):
        pool = sorted(
            rows[first : first + pool_size],
            key=lambda i: (len(targets[i]["ids"]), len(targets[i]["actions"])),
        )
        batches += [pool[i : i + batch_size] for i in range(0, len(pool), batch_size)]
    generator.shuffle(batches)
    return batches


def split(
    targets: Sequence[Target], pad_id: int, replicas: int, parts: int, bucketed: bool = False
) -> list[Target]:
    """Returns the rows of each replica. All have one shape, which `parts` divides.

    Rows whose `counts` is 0 fill what is missing. Widths that are `bucketed` are multiples of 8.
    """
    missing = -len(targets) % (replicas * parts)
    batch = collate([*targets, *[targets[0]] * missing], pad_id, _BUCKET if bucketed else 1)
    batch["counts"] = np.array([1] * len(targets) + [0] * missing, np.int32)
    return [{key: x[i::replicas] for key, x in batch.items()} for i in range(replicas)]


def make_dataset(targets: Sequence[Target], pad_id: int, settings: Settings, step: int = 0) -> Any:
    """Returns the batches from that step on, without end, split for the current strategy."""
    size = settings.batch_size or len(targets)
    first_epoch, done = divmod(step, math.ceil(len(targets) / size))
    signature = {
        key: tf.TensorSpec([None] * x.ndim, x.dtype)
        for key, x in split(targets[:1], pad_id, 1, 1)[0].items()
    }

    def of_worker(context: tf.distribute.InputContext) -> tf.data.Dataset:
        replicas, workers = context.num_replicas_in_sync, context.num_input_pipelines

        def shards() -> Iterator[Target]:
            epochs = itertools.count(first_epoch)
            order = (rows for e in epochs for rows in epoch_order(targets, size, settings.seed, e))
            for rows in itertools.islice(order, done, None):
                batch = [targets[i] for i in rows]
                by_replica = split(batch, pad_id, replicas, settings.accumulate, settings.xla)
                yield from by_replica[context.input_pipeline_id :: workers]

        # The tuning thread sleeps for up to a minute, and each epoch's end would wait for it.
        options = tf.data.Options()
        options.autotune.enabled = False
        batches = tf.data.Dataset.from_generator(shards, output_signature=signature)
        return batches.prefetch(2).with_options(options)

    return tf.distribute.get_strategy().distribute_datasets_from_function(of_worker)
