"""`demo`: generated requests to an assistant in a garden centre, for runs without a download.

Three things keep a parser from being always right, so that there is something to calibrate:

- Some wordings and values occur only in the validation rows, and others only in the test rows.
- Some values belong to several slots (`rose` is a plant, a colour and a person).
- Some wordings belong to two intents, and the generator picks one of them at random.
"""

import random
import re
from collections.abc import Iterator

from loras_keras.parsing.data.example import Example
from loras_keras.parsing.data.trees.tree import INTENT, SLOT, Tree, Words, enclosing

_ROWS = {"train": 1500, "valid": 400, "test": 600}
_HELD_OUT_SHARE = 0.2

# In each list the last entry is kept for the test rows, and the one before it for validation.
_WORDINGS = {
    "ORDER_PLANT": [
        "order {AMOUNT} {COLOUR} {PLANT} seedlings",
        "send {AMOUNT} pots of {PLANT} to {PERSON}",
        "i need {PLANT} for {PLACE}",
        "get me some {PLANT} by {DATE}",
        "buy {PERSON} a {COLOUR} {PLANT}",
        "{PLANT} for {PERSON} {DATE}",
        "order some {PLANT} for {PERSON} by {DATE}",
        "i need {AMOUNT} pots of {COLOUR} {PLANT}",
    ],
    "CHECK_STOCK": [
        "do you have {COLOUR} {PLANT}",
        "is there any {PLANT} left",
        "i need {PLANT} for {PLACE}",
        "are {AMOUNT} pots of {PLANT} in stock",
        "will you have {PLANT} {DATE}",
        "is there any {COLOUR} {PLANT} in stock {DATE}",
        "do you have {AMOUNT} {PLANT} seedlings left",
    ],
    "WATER": [
        "water {PLACE} for {DURATION}",
        "give the {PLANT} a drink {DATE}",
        "run the sprinkler in {PLACE} {DATE}",
        "the {PLANT} looks dry",
        "{PLACE} needs doing {DATE}",
        "give {PLACE} a drink for {DURATION}",
        "water the {COLOUR} {PLANT} {DATE}",
    ],
    "BOOK_GARDENER": [
        "book {PERSON} for {DATE}",
        "have {PERSON} weed {PLACE} for {DURATION}",
        "can someone prune the {PLANT} {DATE}",
        "{PLACE} needs doing {DATE}",
        "send {PERSON} to {PLACE}",
        "have someone prune the {PLANT} in {PLACE}",
        "book {PERSON} to weed {PLACE} {DATE}",
    ],
    "GET_ADVICE": [
        "how do i look after {PLANT}",
        "will {PLANT} grow in {PLACE}",
        "the {PLANT} looks dry",
        "why is my {PLANT} turning {COLOUR}",
        "can i sow {PLANT} {DATE}",
        "how do i grow {COLOUR} {PLANT} in {PLACE}",
        "why is the {PLANT} in {PLACE} {COLOUR}",
    ],
    "SET_REMINDER": [
        "remind me to {TASK}",
        "remind {PERSON} to {TASK}",
        "{DATE} remind me to {TASK}",
        "make a note to {TASK}",
        "make a note for {PERSON} to {TASK}",
        "{DATE} tell {PERSON} to {TASK}",
    ],
}
_VALUES = {
    "PLANT": "rose|basil|ivy|lavender|olive|violet|sweet pea|fern|mint|lemon thyme|heather|"
    "sage|box hedge|tulip|lemon basil|sweet violet",
    "COLOUR": "red|white|rose|violet|lavender|olive|pale yellow|deep blue|lemon|pale blue|deep red",
    "PERSON": "rose|basil|ivy|heather|my neighbour|the caretaker|april|my aunt|olive|my caretaker",
    "PLACE": "the balcony|the greenhouse|the front lawn|the herb bed|the rose bed|the orchard|"
    "the back border|the front border|the back lawn",
    "DATE": "today|tomorrow|next week|on friday|this evening|in april|at dawn|next friday|"
    "this week",
    "AMOUNT": "two|three|ten|a dozen|6|20|half a dozen|two dozen|12",
    "DURATION": "ten minutes|an hour|20 minutes|two hours|half an hour|three hours|6 minutes",
}
# Frames that may stand in a slot in place of a plain value, and how often they do.
_FRAMES = {
    "PLACE": (0.2, {"FIND_PLACE": ["the bed with the {PLANT}", "the garden of {PERSON}"]}),
    "DATE": (0.1, {"FIND_VISIT": ["when {PERSON} comes", "after the visit from {PERSON}"]}),
    "TASK": (
        1.0,
        {
            "WATER": ["water {PLACE}", "water the {PLANT} for {DURATION}"],
            "ORDER_PLANT": ["order {AMOUNT} {PLANT} seedlings", "buy {PERSON} a {PLANT}"],
            "BOOK_GARDENER": ["book {PERSON} for {DATE}"],
        },
    ),
}
_OPENINGS = ["", "", "", "please ", "hello ", "okay ", "one more thing "]
_ENDINGS = ["", "", "", " please", " thanks", " if possible"]


def generate(seed: int = 0) -> Iterator[Example]:
    generator = random.Random(seed)
    for split, count in _ROWS.items():
        for number in range(1, count + 1):
            writer = _Writer(generator, split)
            intent = generator.choice(list(_WORDINGS))
            wording = writer.pick(_WORDINGS[intent])
            opening, ending = generator.choice(_OPENINGS), generator.choice(_ENDINGS)
            tree = writer.frame(intent, opening + wording + ending)
            yield Example(writer.text, tree, split, f"demo/{split}:{number}")


class _Writer:
    """Writes one utterance from left to right, and builds its tree on the way."""

    def __init__(self, generator: random.Random, split: str) -> None:
        self.generator = generator
        self.split = split
        self.text = ""

    def pick(self, options: list[str]) -> str:
        if self.split != "train" and self.generator.random() < _HELD_OUT_SHARE:
            return options[-1 if self.split == "test" else -2]
        return self.generator.choice(options[:-2])

    def frame(self, intent: str, wording: str) -> Tree:
        slots: list[Tree | Words] = []
        for index, part in enumerate(re.split("[{}]", wording)):
            if index % 2:
                slots.append(enclosing(SLOT + part, [self._value(part)], 0))
            else:
                self.text += part
        return enclosing(INTENT + intent, slots, 0)

    def _value(self, slot: str) -> Tree | Words:
        chance, frames = _FRAMES.get(slot, (0.0, {}))
        if self.generator.random() < chance:
            intent = self.generator.choice(list(frames))
            return self.frame(intent, self.generator.choice(frames[intent]))
        value = self.pick(_VALUES[slot].split("|"))
        self.text += value
        return Words(value, len(self.text) - len(value), len(self.text))
