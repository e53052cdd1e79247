"""What each architecture is trained on."""

from collections.abc import Callable
from typing import NamedTuple

from keras import ops

from loras_keras.backend import Tensor
from loras_keras.ops.crossentropy import at_labels
from loras_keras.parsing.networks.parser_network import Encoder
from loras_keras.parsing.networks.pointer_generator import Network
from loras_keras.parsing.networks.tagger import NO_TAG, Tagger
from loras_keras.parsing.networks.tagging_head import tagging_losses
from loras_keras.parsing.networks.transformer import Dropout
from loras_keras.parsing.networks.vocabulary_generator import Generator


class Step(NamedTuple):
    batch: dict[str, Tensor]
    dropout: Dropout
    dtype: str
    alpha: Tensor  # (B, 1)
    smoothed: Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]  # labels, logits, α, candidates
    steps_a_row: float
    tokens_a_row: float

    def over_steps(self, losses: Tensor) -> Tensor:
        is_step = ops.arange(ops.shape(losses)[1]) < self.batch["steps"][:, None]
        return ops.sum(ops.where(is_step, losses, 0), axis=1) / self.steps_a_row

    def over_tokens(self, losses: Tensor) -> Tensor:
        position = ops.arange(ops.shape(losses)[1])
        is_token = (position > 0) & (position <= self.batch["lengths"][:, None])
        return ops.sum(ops.where(is_token, losses, 0), axis=1) / self.tokens_a_row


def row_losses(network: Encoder, step: Step) -> Tensor:
    """Returns each row's loss, as a sum divided by what an average row holds."""
    if isinstance(network, Tagger):
        return _of_tags(network, step)
    if isinstance(network, Generator):
        return _of_forms(network, step)
    assert isinstance(network, Network)
    return _of_trees(network, step)


def _of_trees(network: Network, step: Step) -> Tensor:
    batch, (tokens, labels) = step.batch, network.noise_classes()
    logits, tags = network.teach(batch, step.dropout, step.dtype)
    symbols = ops.arange(tokens, tokens + len(labels), dtype="int32")
    candidates = ops.concatenate([symbols + ops.zeros_like(batch["ids"][:, :1]), batch["ids"]], 1)
    losses = step.over_steps(step.smoothed(batch["actions"], logits, step.alpha, candidates))
    if tags is None:
        return losses
    intents, words = tagging_losses(
        tags, batch["actions"][:, 0], batch["labels"], batch["boundaries"]
    )
    return losses + (intents + step.over_tokens(words))


def _of_forms(network: Generator, step: Step) -> Tensor:
    """Padding is left out, since each step has a logit for the whole vocabulary."""
    actions = step.batch["actions"]
    states, target, _ = network.forced(step.batch, step.dropout, step.dtype)
    alpha = target.pack(ops.broadcast_to(step.alpha, ops.shape(actions)))
    losses = step.smoothed(target.pack(actions), network.scores(states, step.dtype), alpha, None)
    return step.over_steps(target.unpack(losses))


def _of_tags(network: Tagger, step: Step) -> Tensor:
    """As in the paper, only the tags are smoothed."""
    batch, tags = step.batch, step.batch["tags"]
    intents, logits = network.logits(batch["ids"], batch["lengths"], step.dropout, step.dtype)
    losses = step.smoothed(ops.maximum(tags, 0), logits, step.alpha, None)
    intent = -at_labels(ops.log_softmax(intents), batch["actions"][:, 0] - 1)
    return intent + step.over_tokens(ops.where(tags == NO_TAG, 0, losses))
