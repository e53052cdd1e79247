"""What both engines do around a network."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from loras_keras.parsing.data.folds import NO_FOLD
from loras_keras.parsing.data.trees.tree import Tree
from loras_keras.parsing.decoded import Decoded, Guess
from loras_keras.parsing.grammars.grammar import Grammar
from loras_keras.parsing.tokenizers.rows import Row, RowReader

ROWS_AT_ONCE = 64


class Engine:
    """Parses any number of Python strings, in batches of about equal length."""

    def __init__(self, grammar: Grammar, tokenizer: RowReader) -> None:
        self.grammar, self.tokenizer = grammar, tokenizer

    def __call__(
        self, utterances: Sequence[str], beam: int, folds: Sequence[int] | None = None
    ) -> list[Guess]:
        fold_of = np.full(len(utterances), NO_FOLD if folds is None else folds, np.int32)
        rows = self.tokenizer.rows(utterances)
        guesses = [Guess(row) for row in rows]
        usable = [i for i, row in enumerate(rows) if not row.error]
        usable.sort(key=lambda i: len(rows[i].ids))
        for part in self.batches([len(rows[i].ids) for i in usable]):
            batch = usable[part]
            texts = [utterances[i] for i in batch]
            decoded = self.decode(texts, [rows[i] for i in batch], beam, fold_of[batch])
            for i, *fields in zip(batch, *decoded, strict=True):
                guesses[i] = self._guess(utterances[i], rows[i], Decoded(*fields))
        return guesses

    def batches(self, lengths: Sequence[int]) -> Iterator[slice]:
        """Divides rows of these ascending lengths."""
        return (slice(i, i + ROWS_AT_ONCE) for i in range(0, len(lengths), ROWS_AT_ONCE))

    def decode(
        self, texts: Sequence[str], rows: Sequence[Row], beam: int, folds: np.ndarray
    ) -> Decoded:
        """Returns NumPy arrays for one batch."""
        raise NotImplementedError

    def judge(self, choices: Sequence[int], tree: Tree, row: Row) -> list[bool]:
        """Says for each of the first choices, as far as `tree` can tell, whether it is right."""
        raise NotImplementedError

    def recorded(self, utterance: str, row: Row, record: Mapping[str, Any]) -> Guess:
        """Returns the guess that has this `record`."""
        arrays = (np.array(record[field]) for field in Decoded._fields if field != "vectors")
        decoded = Decoded(*arrays)._replace(vectors=Guess(row).vector)
        return self._guess(utterance, row, decoded)._replace(in_scope=record["in_scope"])

    def _guess(self, utterance: str, row: Row, decoded: Decoded) -> Guess:
        acted, chose = decoded.actions >= 0, decoded.choices >= 0
        actions = decoded.actions[acted].tolist()
        return Guess(
            row,
            self.grammar.tree(actions, utterance, row, self.tokenizer),
            actions,
            decoded.log_probabilities[acted],
            decoded.intents,
            decoded.choices[chose].tolist(),
            decoded.choice_log_probabilities[chose],
            decoded.vectors,
        )
