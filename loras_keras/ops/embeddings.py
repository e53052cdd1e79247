"""How L starts, what protects it, and what it has learned."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops
from scipy.special import softmax

from loras_keras import backend
from loras_keras.backend import Tensor, Tensors
from loras_keras.ops.arguments import check_integer, invalid

_MOST_ON_THE_LABEL = 0.9
_LABELS_SAMPLED, _CLASSES_SAMPLED, _ROWS_SAMPLED = 128, 4096, 512
_STEEPEST = 1e8  # above any gradient that loss scaling gives, and its square is still a float32


def is_sound(gradient: Tensor) -> Tensor:
    return ops.all(ops.abs(gradient) < _STEEPEST)


def guarded(embeddings: Any) -> Tensor:
    """Returns L, whose gradient is 0 in a batch that would ruin it or its optimizer."""

    def backward(upstreams: Tensors, *_: Any) -> Tensors:
        return (ops.where(is_sound(upstreams[0]), upstreams[0], 0),)

    inputs = (ops.convert_to_tensor(embeddings),)
    return backend.with_gradient(lambda values: (values * 1,), backward, inputs, ())[0]


def starting_embeddings(vectors: Any, num_classes: int, rank: int) -> np.ndarray:
    """Returns the K × r matrix whose dot products are closest to those of the `vectors`."""
    rows = np.asarray(ops.convert_to_numpy(vectors), np.float64)
    if rows.ndim != 2 or len(rows) != num_classes or not rows.size:
        raise ValueError(
            f"Expected `initial_embeddings` to have a row for each of the {num_classes} classes. "
            f"Received: initial_embeddings.shape={rows.shape}"
        )
    if not np.isfinite(rows).all():
        raise ValueError("Expected finite `initial_embeddings`. Received: NaN or inf")
    if rows.shape[1] <= rank:
        return np.pad(rows, [(0, 0), (0, rank - rows.shape[1])])
    _, directions = np.linalg.eigh(rows.T @ rows)
    return rows @ directions[:, : -rank - 1 : -1]


def share_on_the_label(embeddings: np.ndarray, dropout: float) -> float:
    """Estimates the mean n[y] of LoRAS with dropout, from a seeded sample of labels and classes."""
    generator, size = np.random.default_rng(0), len(embeddings)
    sample = embeddings[generator.permutation(size)[:_CLASSES_SAMPLED]]
    labels = np.arange(min(size, _LABELS_SAMPLED))
    shares = []
    for _ in range(_ROWS_SAMPLED // len(labels)):
        kept = sample * (generator.random(sample.shape) >= dropout) / (1 - dropout)
        scores = kept[labels] @ kept.T
        scores[labels, labels] -= np.log((size - 1) / (len(sample) - 1))
        shares.append(softmax(scores, axis=1)[labels, labels].mean())
    return float(np.mean(shares))


def hard_label_notice(embeddings: np.ndarray, dropout: float, alternative: str) -> str | None:
    """Returns what to tell a user whose LoRAS would hardly smooth."""
    share = share_on_the_label(embeddings, dropout)
    if share <= _MOST_ON_THE_LABEL:
        return None
    return (
        f"With {len(embeddings)} classes, LoRAS starts with {share:.0%} of its noise on the true "
        f"label, so it is close to training on hard labels. Consider {alternative}."
    )


def warn_of_hard_labels(
    embeddings: Any, dropout: float, alternative: str, stacklevel: int = 3
) -> None:
    if notice := hard_label_notice(embeddings.numpy(), dropout, alternative):
        warnings.warn(notice, HardLabelWarning, stacklevel=stacklevel)


class HardLabelWarning(UserWarning):
    pass


class QuietWhenLoaded:
    """Does not repeat the warning when a config is loaded: the saved L is still to come."""

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        with warnings.catch_warnings(action="ignore", category=HardLabelWarning):
            return super().from_config(config)  # type: ignore[misc]


def label_id(label: Any, num_classes: int, names: Sequence[str] | None) -> int:
    """Takes a class id or, if there are `names`, one of them."""
    if names is not None and len(names) != num_classes:
        raise ValueError(f"Expected {num_classes} `names`. Received: {len(names)} names")
    if isinstance(label, str):
        if names is None or label not in list(names):
            raise invalid("label", "a class id, or one of `names`", label)
        return list(names).index(label)
    if check_integer("label", label, minimum=0) >= num_classes:
        raise invalid("label", f"a class id in [0, {num_classes})", label)
    return int(label)


class ShowsNoise:
    """For a loss or layer that has `noise(labels)`."""

    num_classes: Any
    noise: Any
    noise_axes = "label", "class that gets the noise"  # what its rows and its columns are

    def nearest_labels(
        self, label: int | str, count: int = 5, names: Sequence[str] | None = None
    ) -> list[tuple[Any, float]]:
        """Returns the other classes that get most of the label's noise, each with its share.

        Args:
            label: A class id, or one of `names`.
            count: How many classes to return.
            names: A name for each class. They are returned in place of ids.

        Returns:
            Pairs of a class and its share of the noise, the largest share first.

        Example:

        >>> loss = lk.losses.ConfusionSmoothing(3)
        >>> sorted(name for name, _ in loss.nearest_labels("cat", names=["cat", "dog", "fox"]))
        ['dog', 'fox']
        """
        index = label_id(label, self.num_classes or self.noise([0]).shape[1], names)
        shares = ops.convert_to_numpy(self.noise([index]))[0]
        order = np.argsort(-shares, kind="stable")
        nearest = order[order != index][: check_integer("count", count, minimum=1)].tolist()
        return [(k if names is None else list(names)[k], float(shares[k])) for k in nearest]
