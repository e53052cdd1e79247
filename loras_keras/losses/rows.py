"""What the hook of a loss, `row_losses`, is given."""

from typing import NamedTuple

from loras_keras.backend import Tensor


class Candidates(NamedTuple):
    """Says what the columns of logits (B, T, C) stand for, when they are only some of the classes.

    A pointer-generator, for one, scores its labels and the words of one utterance.

    Attributes:
        ids: The class of each column, with shape (B, C).
        num_classes: The number of all classes.
        support: Whether the noise is spread over the `"candidates"` or the whole `"vocabulary"`.
    """

    ids: Tensor
    num_classes: int
    support: str


class Rows(NamedTuple):
    """The rows whose losses are wanted. All values have been checked.

    Attributes:
        labels: Integers of shape (...), which index the columns, or floats of shape (..., C).
        logits: Of shape (..., C). A column whose logit is −inf does not exist for that row.
        alpha: One α, or an α for each row.
        embeddings: L after any dropout, for a loss that learns one.
        shown: L without dropout, if the value of the loss should use that.
        candidates: Set if the columns are not simply the classes.
    """

    labels: Tensor
    logits: Tensor
    alpha: Tensor
    embeddings: Tensor | None = None
    shown: Tensor | None = None
    candidates: Candidates | None = None

    @property
    def candidate_ids(self) -> Tensor | None:
        return None if self.candidates is None else self.candidates.ids
