"""Makes new rows by swapping slot values, adding marks and hiding tokens."""

import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.lexicon import Lexicon
from loras_keras.parsing.data.trees.tree import Tree, Words, is_slot
from loras_keras.parsing.networks.parser_network import ParserNetwork, Target
from loras_keras.parsing.settings import Settings
from loras_keras.parsing.tokenizers.tokenizer import Tokenizer
from loras_keras.parsing.training.batches import encode
from loras_keras.parsing.training.late_rows import rows_of_epoch
from loras_keras.parsing.training.stray_marks import with_stray_mark

_MASKS = ("[MASK]", "<mask>")


class Augmentation:
    """Gives each epoch its own targets, which depend only on the seed and the epoch.

    A row takes all its new values from one fold, its `value_fold`. So the member of an ensemble
    that is judged on that fold can leave the row out.
    """

    def __init__(
        self,
        examples: Sequence[Example],
        targets: Sequence[Target],
        network: ParserNetwork,
        settings: Settings,
        lexicon: Lexicon,
    ) -> None:
        self.targets, self.network, self.settings = targets, network, settings
        indices = (int(target["example"]) for target in targets)
        self.marks = 0 if network.has_decoder else settings.marks or 0
        changes = settings.augment or self.marks
        self.rows = {i: examples[n] for i, n in enumerate(indices) if n >= 0 and changes}
        self.values: dict[int, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for i, row in self.rows.items():
            for slot in _plain_slots(row.tree):
                value = row.utterance[slot.start : slot.end]
                self.values[int(targets[i]["fold"])][slot.label].append(value)
        # A lookup table gives up to half of a slot's values. It would teach that `Nice` is a city
        # wherever it stands, so everyday words stay out.
        generator, everyday = random.Random(settings.seed), set(lexicon.everyday)
        for by_label in self.values.values():
            for label, own in by_label.items():
                listed = lexicon.values.get(lexicon.entity_of(Tree(label).name), [])
                known = [value for value in listed if value not in everyday]
                own += generator.sample(known, min(len(known), len(own)))
        self.mask_id = _mask_id(network.tokenizer) if settings.masking else None

    def targets_of(self, epoch: int) -> Sequence[Target]:
        indices = rows_of_epoch(self.targets, self.settings, epoch)
        targets = self._changed(indices, epoch)
        if self.mask_id is None:
            return targets
        generator = np.random.default_rng([self.settings.seed, epoch, 1])
        share = self.settings.masking or 0
        for i, target in enumerate(targets):
            is_hidden = np.pad(generator.random(target["lengths"]) < share, 1)
            targets[i] = target | {"ids": np.where(is_hidden, self.mask_id, target["ids"])}
        return targets

    def _changed(self, indices: Sequence[int], epoch: int) -> list[Target]:
        generator = random.Random(f"{self.settings.seed} {epoch}")
        targets, folds = [self.targets[i] for i in indices], sorted(self.values)
        if self.settings.rejoin:  # a fold lends its values as often as this epoch has its rows
            folds = [fold for target in targets if (fold := int(target["fold"])) in self.values]
        changed, share = {}, self.settings.augment or 0
        for place, i in enumerate(indices if folds else ()):
            if row := self.rows.get(i):
                fold = generator.choice(folds)
                new = with_swapped_values(row, self.values[fold], share, generator)
                if self.marks and generator.random() < self.marks:
                    new = with_stray_mark(new, generator)
                if new is not row:
                    changed[place, fold] = new
        encoded = encode([*changed.values()], self.network)
        for (place, fold), target in zip(changed, encoded, strict=True):
            if isinstance(target, dict):  # the new value may be too long, or join its neighbour
                targets[place] = targets[place] | target | {"value_fold": np.array(fold, np.int32)}
        return targets


def with_swapped_values(
    row: Example, values: Mapping[str, Sequence[str]], share: float, generator: random.Random
) -> Example:
    """Gives a share of the row's slots one of the `values` of their label."""
    spans = ((slot.start, slot.end, slot.label) for slot in _plain_slots(row.tree))
    for start, end, label in sorted(spans, reverse=True):
        if label in values and generator.random() < share:
            value = generator.choice(values[label])
            utterance = row.utterance[:start] + value + row.utterance[end:]
            row = replace(row, utterance=utterance, tree=_rewritten(row.tree, start, end, value))
    return row


def _mask_id(tokenizer: Tokenizer) -> int:
    """A vocabulary that was learned from the rows has no mask, but its padding is as blank."""
    masks = (tokenizer.vocabulary.index(token) for token in _MASKS if token in tokenizer.vocabulary)
    return next(masks, tokenizer.pad_id)


def _plain_slots(tree: Tree) -> Iterator[Tree]:
    """Yields the slots that hold one run of words and nothing else."""
    for child in tree.children:
        if isinstance(child, Tree):
            if is_slot(child) and [*map(type, child.children)] == [Words]:
                yield child
            else:
                yield from _plain_slots(child)


def _rewritten(tree: Tree, start: int, end: int, value: str) -> Tree:
    """Returns the tree of the utterance that has `value` in place of that span."""
    shift = len(value) - (end - start)
    children: list[Tree | Words] = []
    for child in tree.children:
        if isinstance(child, Tree):
            children.append(_rewritten(child, start, end, value))
        elif child.start >= end:
            children.append(Words(child.text, child.start + shift, child.end + shift))
        elif child.start >= start:
            children.append(Words(" ".join(value.split()), start, end + shift))
        else:
            children.append(child)
    edges = (edge + shift * (edge >= end) for edge in (tree.start, tree.end))
    return Tree(tree.label, tuple(children), *edges)
