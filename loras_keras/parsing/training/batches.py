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
from loras_keras.parsing.grammars.top import MAX_STEPS, TopGrammar
from loras_keras.parsing.grammars.top_actions import CLOSE, IMPOSSIBLE
from loras_keras.parsing.networks.architectures import Grammar
from loras_keras.parsing.networks.tagger import tags_of
from loras_keras.parsing.networks.tagging_head import BEGINS, CONTINUES
from loras_keras.parsing.settings import Settings
from loras_keras.parsing.tokenizers.tokenizer import Row, Tokenizer

logger = logging.getLogger(__name__)

Target = dict[str, np.ndarray]

_BATCHES_A_POOL = 40  # rows are sorted by length within a pool
_BUCKET = 8


def make_targets(
    examples: Sequence[Example], tokenizer: Tokenizer, grammar: Grammar, tagged: bool = False
) -> list[Target]:
    """Encodes the training rows, and reports those whose trees no actions can build.

    They are `tagged` for a tagger.
    """
    targets, unreachable = [], []
    rows = tokenizer.rows([example.utterance for example in examples])
    for example, row in zip(examples, rows, strict=True):
        where = example.origin or repr(example.utterance[:40])
        actions = grammar.actions(example.tree, row, tokenizer)
        if row.error or len(actions) > MAX_STEPS:
            cause = row.error or f"the tree takes more than {MAX_STEPS} steps"
            raise InputError(f"{where}: {cause}; shorten or remove the row")
        if IMPOSSIBLE in actions:
            unreachable.append(where)
        elif not isinstance(grammar, TopGrammar):
            previous = np.array([CLOSE, *actions[:-1]], np.int32)
            targets.append(_sequence(actions, row) | {"previous": previous})
        elif tagged:
            targets.append(_sequence(actions, row) | {"tags": tags_of(example.tree, row, grammar)})
        else:
            targets.append(make_target(actions, row, grammar))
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


def make_target(actions: Sequence[int], row: Row, grammar: TopGrammar) -> Target:
    """Returns the actions, the grammar's state before each, and the tags of the tokens."""
    num_symbols = len(grammar.symbols)
    labels, boundaries = np.zeros((2, len(row.ids)), np.int32)
    previous, cursor = num_symbols, 0
    states: list[tuple[int, int, int]] = []
    stack: list[int] = []
    for action in actions:
        states.append((previous, cursor, len(stack)))
        if action == CLOSE:
            stack.pop()
        elif action < num_symbols:
            stack.append(action)
        else:
            cursor = action - num_symbols
            if len(stack) > 1:
                labels[cursor] = stack[-1 - len(stack) % 2]
                boundaries[cursor] = CONTINUES if previous >= num_symbols else BEGINS
        previous = action
    return {
        **_sequence(actions, row),
        **dict(zip(("previous", "cursor", "depth"), np.array(states, np.int32).T, strict=True)),
        "labels": labels,
        "boundaries": boundaries,
    }


def _sequence(actions: Sequence[int], row: Row) -> Target:
    return {
        "ids": row.ids,
        "lengths": np.array(len(row.ids) - 2, np.int32),
        "actions": np.array(actions, np.int32),
        "steps": np.array(len(actions), np.int32),
    }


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
                own = [targets[i] for i in rows]
                every = split(own, pad_id, replicas, settings.accumulate, settings.xla)
                yield from every[context.input_pipeline_id :: workers]

        # The tuning thread sleeps for up to a minute, and each epoch's end would wait for it.
        options = tf.data.Options()
        options.autotune.enabled = False
        batches = tf.data.Dataset.from_generator(shards, output_signature=signature)
        return batches.prefetch(2).with_options(options)

    return tf.distribute.get_strategy().distribute_datasets_from_function(of_worker)
