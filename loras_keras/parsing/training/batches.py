"""Training targets, and their batches of similar length."""

import itertools
import logging
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from loras_keras.errors import InputError
from loras_keras.parsing.data.example import Example
from loras_keras.parsing.grammars.grammar import IMPOSSIBLE, MAX_STEPS
from loras_keras.parsing.networks.parser_network import ParserNetwork, Target
from loras_keras.parsing.settings import Settings

logger = logging.getLogger(__name__)

_BATCHES_A_POOL = 40  # rows are sorted by length within a pool
_BUCKET = 8


def make_targets(examples: Sequence[Example], network: ParserNetwork) -> list[Target]:
    """Encodes the training rows, and reports those whose trees no actions can build."""
    targets, unreachable = [], []
    rows = network.tokenizer.rows([example.utterance for example in examples])
    for example, row in zip(examples, rows, strict=True):
        where = example.origin or repr(example.utterance[:40])
        actions = network.grammar.actions(example.tree, row, network.tokenizer)
        if row.error or len(actions) > MAX_STEPS:
            cause = row.error or f"the tree takes more than {MAX_STEPS} steps"
            raise InputError(f"{where}: {cause}; shorten or remove the row")
        if IMPOSSIBLE in actions:
            unreachable.append(where)
        else:
            targets.append(network.target(example.tree, row, actions))
    if unreachable:
        report = (
            f"{len(unreachable)} of {len(examples)} training rows are unreachable, because a slot "
            f"is empty, or starts or ends inside a word: {', '.join(unreachable[:5])}"
            + (", ..." if len(unreachable) > 5 else "")
        )
        if not targets:
            raise InputError(f"{report}; mark whole words")
        logger.warning("%s. Training leaves them out.", report)
    return targets


def collate(targets: Sequence[Target], pad_id: int, multiple: int = 1) -> Target:
    batch = {}
    for key, first in targets[0].items():
        values = [target[key] for target in targets]
        if first.ndim == 0:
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
        key: tf.TensorSpec([None] * x.ndim, tf.int32)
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
