"""What every network has: the encoder of its backbone, its tokenizer and its grammar."""

import re
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from loras_keras.backend import Tensor
from loras_keras.parsing.backbones.backbone import Backbone
from loras_keras.parsing.confidence import ConfidencePrior
from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.folds import NO_FOLD
from loras_keras.parsing.data.lexicon import Lexicon
from loras_keras.parsing.data.trees.tree import Tree
from loras_keras.parsing.decoded import Decoded
from loras_keras.parsing.grammars.grammar import Grammar
from loras_keras.parsing.networks.transformer import Block, Dropout, Packing, no_dropout
from loras_keras.parsing.settings import Settings
from loras_keras.parsing.tokenizers.rows import Row
from loras_keras.parsing.tokenizers.tokenizer import Tokens

Target = dict[str, np.ndarray]  # one training row, as scalars and vectors

_NEW_WEIGHT_RATE = 10.0  # as a multiple of the learning rate
_BETWEEN_WORDS = re.compile(r"^(?:IN:|SL:|\( call SW|en\.)|(?<=[a-z])(?=[A-Z])|[\W_]+")
_ROWS_AT_ONCE = 64
SMALL_DATA = 2000  # rows; from there on, a hold-out is large enough to calibrate on


class Encoded(NamedTuple):
    tokens: Tensor  # (B, S, width): the embeddings
    packed: Tensor  # (N, width): the states of the real positions
    states: Tensor  # (B, S, width)
    source: Packing
    copyable: Tensor  # (B, S): all but padding, <s> and </s>
    layers: list[Tensor]  # the packed states after each layer


class NoiseClasses(NamedTuple):
    """The classes that the smoothing loss sees: so many tokens, and then these labels."""

    num_tokens: int
    labels: Sequence[str]

    @property
    def size(self) -> int:
        return self.num_tokens + len(self.labels)


class TrainingStep(NamedTuple):
    """A batch of targets, and all else that a network needs for their loss."""

    batch: dict[str, Tensor]
    dropout: Dropout
    dtype: str  # of the large matrix products
    alpha: Tensor  # (B, 1)
    smoothed: Callable[..., Tensor]  # from labels, logits, α and any candidate ids to the losses
    steps_a_row: float
    tokens_a_row: float
    rows: int  # of the whole training set
    smoothing_left: Tensor = 1.0  # the share of the first α that annealing has left

    def over_steps(self, losses: Tensor) -> Tensor:
        """Sums each row's losses (B, T), and divides them by the steps of an average row."""
        is_step = ops.arange(ops.shape(losses)[1]) < self.batch["steps"][:, None]
        return ops.sum(ops.where(is_step, losses, 0), axis=1) / self.steps_a_row

    def over_tokens(self, losses: Tensor) -> Tensor:
        """Sums each row's losses (B, S), and divides them by the tokens of an average row."""
        position = ops.arange(ops.shape(losses)[1])
        is_token = (position > 0) & (position <= self.batch["lengths"][:, None])
        return ops.sum(ops.where(is_token, losses, 0), axis=1) / self.tokens_a_row


class ParserNetwork(keras.layers.Layer):
    """Takes over the encoder of a backbone. A subclass adds heads, targets and loss terms."""

    grammar_class: ClassVar[type[Grammar]]
    has_decoder: ClassVar[bool] = False
    can_be_ensemble: ClassVar[bool] = False
    default_smoothing: ClassVar[dict[str, Any]] = {}  # what it adds to annealed uniform smoothing
    confidence_prior = ConfidencePrior()
    num_decoder_layers = 0
    members = 1
    converts_to_onnx = False  # if so, the ONNX engine needs its `judge` in `JUDGES`

    def __init__(self, backbone: Backbone, grammar: Any, settings: Settings) -> None:
        super().__init__(dtype="float32", name="network")
        self.family, self.sizes, self.revision = type(backbone), backbone.sizes, backbone.revision
        self.tokenizer, self.grammar = backbone.tokenizer, grammar
        self.token_embedding = backbone.model.token_embedding
        self.encoder = backbone.encoder()
        self.built = True

    @classmethod
    def check(cls, family: type[Backbone], grammar: Any, examples: Sequence[Example]) -> None:
        """Refuses a backbone or examples that this network cannot use, before any download."""

    @classmethod
    def default_settings(cls, rows: int) -> dict[str, Any]:
        """Returns the settings in which this network, on so many rows, differs from the others."""
        return {}

    def predict(self, tokens: Tokens, beam: int, folds: Tensor | None = None) -> Decoded:
        """Uses only core TensorFlow ops, since validation, parsing and the export all run it.

        An ensemble judges a row that has one of the `folds` by the member that has not seen it.
        A network without a decoder defines the next two methods in place of this one.
        """
        folds = tf.fill(tf.shape(tokens.lengths), NO_FOLD) if folds is None else folds
        encoded = self.read(tokens.ids, tokens.lengths)
        return self.heads(encoded, tokens.starts, folds, **self.look_up(tokens))

    def look_up(self, tokens: Tokens) -> dict[str, Tensor]:
        """Does all the work on strings that `heads` needs."""
        raise NotImplementedError

    def look_up_specs(self) -> dict[str, tf.TensorSpec]:
        """Describes what `look_up` returns."""
        raise NotImplementedError

    def heads(self, encoded: Encoded, starts: Tensor, folds: Tensor, **found: Tensor) -> Decoded:
        """Decodes from numbers alone: the `Tokens.starts`, and what `look_up` found."""
        raise NotImplementedError

    def judge(self, choices: Sequence[int], tree: Tree, row: Row) -> list[bool]:
        """Says for each of the first choices, as far as `tree` can tell, whether it is right."""
        raise NotImplementedError

    def target(self, tree: Tree, row: Row, actions: Sequence[int]) -> Target:
        """Returns what `row_losses` needs of one example. A subclass adds to these entries."""
        return {
            "ids": row.ids,
            "lengths": np.array(len(row.ids) - 2, np.int32),
            "actions": np.array(actions, np.int32),
            "steps": np.array(len(actions), np.int32),
        }

    def prepared(self, utterances: Sequence[str], targets: Sequence[Target]) -> list[Target]:
        """Sees all training rows once. It may add entries to their targets, and append targets."""
        return list(targets)

    def use_lexicon(self, lexicon: Lexicon) -> None:
        """Takes the lookup tables and patterns, before the first call of `predict`."""

    def row_losses(self, step: TrainingStep) -> Tensor:
        """Returns each row's loss, as a sum divided by what an average row holds."""
        raise NotImplementedError

    def noise_classes(self) -> NoiseClasses:
        raise NotImplementedError

    def target_classes(self, target: Target) -> np.ndarray:
        """Returns the index among the `noise_classes` of each of a target's smoothed labels."""
        raise NotImplementedError

    def num_candidates(self, num_tokens: int) -> int:
        """Returns how many of the `noise_classes` have a logit, for an utterance of that length."""
        return self.noise_classes().size

    def labelled_rows(self) -> dict[str, Sequence[str]]:
        """Returns, for each weight that has a row for each label, its name and those labels."""
        raise NotImplementedError

    def named_weights(self) -> dict[str, keras.Variable]:
        """Returns the weights under the names that model folders and checkpoints store."""
        weights = self.transformer_weights()
        taken = set(map(id, weights.values()))
        return weights | {head.path: head for head in self.weights if id(head) not in taken}

    def learning_rate_factors(self) -> dict[str, float]:
        """Returns the multiple of the learning rate for each weight that is not pretrained."""
        pretrained = "token_embedding", "encoder/"
        names = (name for name in self.named_weights() if not name.startswith(pretrained))
        return dict.fromkeys(names, _NEW_WEIGHT_RATE)

    def use_pretrained_embeddings(self) -> None:
        self.token_embedding.trainable = False

    def name_embeddings(self, labels: Sequence[str]) -> np.ndarray:
        """Returns the mean embedding of the tokens in each label's name."""
        table = self.token_embedding.embeddings.numpy()
        rows = self.tokenizer.rows([in_words(label) for label in labels])
        return np.stack([table[row.ids if row.error else row.ids[1:-1]].mean(0) for row in rows])

    def freeze_encoder(self, num_layers: int) -> None:
        """Fixes the lowest encoder layers and all below them, so no gradient has to reach them."""
        self.token_embedding.trainable = False
        self.encoder.freeze(num_layers)

    def read(
        self,
        ids: Tensor,
        lengths: Tensor,
        dropout: Dropout = no_dropout,
        dtype: str = "float32",
        keeps_padding: bool = False,
    ) -> Encoded:
        """Runs the encoder."""
        position = ops.arange(ops.shape(ids)[1])[None, :]
        source = Packing(position <= lengths[:, None] + 1, keeps_padding)
        copyable = (position > 0) & (position <= lengths[:, None])
        tokens = self.token_embedding(ids)
        placed = tokens + self.encoder.positions(tokens)
        if self.encoder.segments is not None:
            placed += self.encoder.segments.embeddings[0]
        packed = source.pack(dropout(self.encoder.norm(placed)))
        layers = []
        for layer in self.encoder.layers:
            layers.append(packed := Block(layer, dropout, dtype).encode(packed, source))
        return Encoded(tokens, packed, source.unpack(packed), source, copyable, layers)

    def in_batches(
        self, summary: Callable[[Encoded], Tensor], targets: Sequence[Target]
    ) -> np.ndarray:
        """Runs the encoder on any number of targets, and returns a summary of each."""
        signature = tf.TensorSpec([None, None], tf.int32), tf.TensorSpec([None], tf.int32)
        run = tf.function(lambda *x: summary(self.read(*x)), signature, autograph=False)
        lengths = np.array([target["lengths"] for target in targets])
        order, parts = np.argsort(lengths, kind="stable"), []
        for first in range(0, len(order), _ROWS_AT_ONCE):
            rows = order[first : first + _ROWS_AT_ONCE]
            ids = [targets[i]["ids"] for i in rows]
            ids = keras.utils.pad_sequences(ids, padding="post", value=self.tokenizer.pad_id)
            parts.append(run(ids, lengths[rows]).numpy())
        return np.concatenate(parts)[np.argsort(order)]

    def transformer_weights(self) -> dict[str, keras.Variable]:
        embedding = {"token_embedding": self.token_embedding.embeddings}
        return embedding | self.encoder.named_weights("encoder")


def mean_state(states: Tensor, source: Packing) -> Tensor:
    """Averages each row's states (B, S, width) without its padding, as sentence encoders do."""
    real = tf.cast(source.real, states.dtype)[..., None]
    return tf.reduce_sum(states * real, 1) / tf.reduce_sum(real, 1)


def in_words(label: str) -> str:
    """Returns `get weather` for `IN:GetWeather`."""
    return _BETWEEN_WORDS.sub(" ", label).lower().strip() or label


def small_weights() -> keras.Initializer:
    return keras.initializers.TruncatedNormal(stddev=0.02)
