"""Decides whether a parse should be acted on."""

from loras_keras.parsing.card import Card
from loras_keras.parsing.data.out_of_scope import means_out_of_scope
from loras_keras.parsing.parse import Parse


def falls_back(parse: Parse, card: Card) -> bool:
    return is_out_of_scope(parse, card) or gated_confidence(parse, card) < (card.threshold or 0)


def is_out_of_scope(parse: Parse, card: Card) -> bool:
    return (0 if means_out_of_scope(parse.intent) else parse.in_scope) < card.scope_limit


def gated_confidence(parse: Parse, card: Card) -> float:
    """Returns what the threshold is compared with: the confidence in the tree, or in the intent."""
    if means_out_of_scope(parse.intent):
        return 0.0
    return parse.confidence if card.threshold_on == "tree" else intent_confidence(parse)


def intent_confidence(parse: Parse) -> float:
    return parse.in_scope * dict(parse.intents).get(parse.intent, 0.0)
