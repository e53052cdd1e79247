"""Finds the units that training slots need, and the tokens that stand in their way."""

import unicodedata
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from loras_keras.backend import Tensor
from loras_keras.parsing.data.limits import are_many
from loras_keras.parsing.tokenizers.units import Pieces, allowed_starts
from loras_keras.parsing.tokenizers.words import Characters

_BATCH = 1024
_MANY_HOSTS = 3


class _Crossing(NamedTuple):
    """A token that has an edge inside it."""

    text: str
    token: int
    ending: str  # what it covers after the edge


class SlotEdges:
    """The places in some texts at which a unit should start.

    Args:
        texts: The training utterances.
        spans: The start and the end of each text's slots.
        cut: Returns the characters, tokens and errors of texts, given the usable tokens.
        usable: Whether each token of the vocabulary may be used so far.
    """

    def __init__(
        self,
        texts: Sequence[str],
        spans: Sequence[Sequence[tuple[int, int]]],
        cut: Callable[[Tensor, Tensor], tuple[Characters, Pieces, Tensor]],
        usable: np.ndarray,
    ) -> None:
        self._cut, self._usable = cut, usable.copy()
        self._texts_with_slots = len({t for t, slots in zip(texts, spans, strict=True) if slots})
        # An edge next to a space is always between two units.
        self._edges: dict[str, set[int]] = {}
        for text, slots in zip(texts, spans, strict=True):
            for edge in (edge for start, end in slots if start < end for edge in (start, end)):
                if 0 < edge < len(text) and " " not in text[edge - 1 : edge + 1]:
                    self._edges.setdefault(text, set()).add(edge)

    def restrict(self, levels: Sequence[str]) -> str:
        """Returns the finest level that many texts need, and drops the edges that it bars."""
        barred: dict[str, list[tuple[str, int]]] = {level: [] for level in levels}
        for texts, characters, _, edges in self._batches(list(self._edges)):
            rows, firsts = characters.row_of.numpy(), characters.firsts.numpy()
            for level in levels:
                allowed = allowed_starts(characters, level) | ~characters.visible
                for edge in edges[~allowed.numpy()[edges]]:
                    barred[level].append((texts[rows[edge]], edge - firsts[rows[edge]]))
        chosen = levels[0]
        for coarser, level in pairwise(levels):
            needing = {text for text, _ in set(barred[coarser]) - set(barred[level])}
            if are_many(len(needing), self._texts_with_slots, level):
                chosen = level
        for text, edge in barred[chosen]:
            self._edges[text].remove(edge)
        return chosen

    def avoided(self, vocabulary: Sequence[str], avoidable: Callable[[str], bool]) -> list[str]:
        """Gives up the tokens that lie across an edge, until none does that can be given up.

        An ending that is cut off several tokens is taken for a particle, and is cut off all tokens.
        Letters that have a case are exempt, or a few plurals would change how all English is read.
        """
        texts = everything = [text for text, edges in self._edges.items() if edges]
        hosts: dict[str, set[int]] = {}
        while texts:
            found = [one for one in self._crossings(texts) if avoidable(vocabulary[one.token])]
            for _, token, ending in found:
                self._usable[token] = False
                if all(unicodedata.category(letter) == "Lo" for letter in ending):
                    hosts.setdefault(ending, set()).add(token)
            particles = tuple({e for _, _, e in found if len(hosts.get(e, ())) >= _MANY_HOSTS})
            for i, spelling in enumerate(vocabulary if particles else ()):
                if spelling.endswith(particles) and _has_stem(spelling, particles):
                    self._usable[i] &= not avoidable(spelling)
            if found:
                texts = list(dict.fromkeys(one.text for one in found))
            else:
                # A text that was cut well may be cut otherwise now.
                texts = [] if texts is everything else everything
        return [vocabulary[i] for i in np.flatnonzero(~self._usable).tolist()]

    def _crossings(self, texts: Sequence[str]) -> Iterator[_Crossing]:
        for batch, characters, pieces, edges in self._batches(texts):
            ids, starts, ends = (x.numpy() for x in pieces)
            rows, firsts = characters.row_of.numpy(), characters.firsts.numpy()
            passed = np.searchsorted(edges, ends)
            for i in np.flatnonzero(passed > np.searchsorted(edges, starts, "right")):
                text, first = batch[rows[starts[i]]], firsts[rows[starts[i]]]
                yield _Crossing(text, ids[i], text[edges[passed[i] - 1] - first : ends[i] - first])

    def _batches(
        self, texts: Sequence[str]
    ) -> Iterator[tuple[Sequence[str], Characters, Pieces, np.ndarray]]:
        """Yields texts, their characters and tokens, and the sorted edges of the readable ones."""
        for first in range(0, len(texts), _BATCH):
            batch = texts[first : first + _BATCH]
            encoded = tf.constant([text.encode("utf-8", "surrogatepass") for text in batch])
            characters, pieces, errors = self._cut(encoded, self._usable)
            rows = zip(batch, characters.firsts.numpy(), errors.numpy(), strict=True)
            edges = [
                at + edge for text, at, error in rows if not error for edge in self._edges[text]
            ]
            yield batch, characters, pieces, np.sort(np.array(edges, int))


def _has_stem(token: str, particles: Sequence[str]) -> bool:
    """Says whether a token ends in a particle that follows a letter or a digit."""
    return any(token.endswith(p) and token.removesuffix(p)[-1:].isalnum() for p in particles)
