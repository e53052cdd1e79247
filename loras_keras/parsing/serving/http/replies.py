"""A parse in the form of Rasa's `ParseResult`, with our own fields beside Rasa's."""

import json
import re
from collections import defaultdict
from typing import Any

from loras_keras.parsing.card import Card
from loras_keras.parsing.parse import Parse, Slot

Reply = dict[str, Any]

_FALLBACK = "nlu_fallback"
_PAYLOAD = re.compile(r"/([^{@\s]+)(\{.*\})?\s*", re.DOTALL)
_NAME = re.compile(r"\w[\w.+-]*")


def reply_of(parse: Parse, card: Card) -> Reply:
    """A retrieval intent such as `faq/hours` is the intent `faq`, and a selected response."""
    retrieval = card.lexicon.retrieval_intents

    def base(intent: str) -> str:
        return intent.partition("/")[0] if intent in retrieval else intent

    chances: dict[str, float] = defaultdict(float)
    for name, chance in parse.intents:
        chances[base(name)] += chance * parse.in_scope
    own = base(parse.intent)
    names = sorted(chances, key=lambda name: (name != own, -chances[name]))
    ranking = [{"name": name, "confidence": min(1.0, chances[name])} for name in names]
    if parse.fallback:
        ranking.insert(0, {"name": _FALLBACK, "confidence": card.threshold or 0.0})
    reply = {
        "text": parse.utterance,
        "intent": ranking[0] if ranking else {"name": None, "confidence": 0.0},
        "entities": [_entity(slot, card) for slot in parse.slots],
        "intent_ranking": ranking,
        "tree": parse.tree,
        "confidence": parse.confidence,
        "in_scope": parse.in_scope,
        "fallback": parse.fallback,
    }
    if retrieval:
        reply["response_selector"] = _response_selector(parse, retrieval)
    return reply


def reply_to_payload(text: str, card: Card) -> Reply | None:
    """Answers a button's `/intent{"slot": "value"}` without the model.

    Many intents of buttons have no examples, so any name counts, as in a Rasa without a domain.
    """
    match = _PAYLOAD.fullmatch(text)
    if not match or not (_NAME.fullmatch(match[1]) or match[1] in card.rules.intents):
        return None
    try:
        values = json.loads(match[2] or "{}", parse_constant=str)
        json.dumps(values, allow_nan=False)
    except (ValueError, RecursionError):
        return None
    intent, span = (
        {"name": match[1], "confidence": 1.0},
        {"start": match.start(2), "end": match.end(2)},
    )
    entities = [
        {"entity": name, "value": value, **span}
        for name, given in values.items()
        for value in (given if isinstance(given, list) else [given])
    ]
    ours = {"tree": "", "confidence": 1.0, "in_scope": 1.0, "fallback": False}
    return {
        "text": text,
        "intent": intent,
        "entities": entities,
        "intent_ranking": [intent],
        **ours,
    }


def _entity(slot: Slot, card: Card) -> Reply:
    return {
        "entity": slot.name,
        "start": slot.start,
        "end": slot.end,
        "value": card.lexicon.canonical(slot.name, slot.value) or slot.value,
        **({"role": slot.role} if slot.role else {}),
        "confidence": slot.confidence,
        "confidence_entity": slot.confidence,
        "extractor": "loras",
        "resolved": slot.resolved,
    }


def _response_selector(parse: Parse, retrieval: list[str]) -> Reply:
    groups: dict[str, list[tuple[str, float]]] = defaultdict(list)
    for name, chance in parse.intents:
        if name in retrieval:
            groups[name.partition("/")[0]].append((name, chance))
    selector: Reply = {"all_retrieval_intents": sorted({n.partition("/")[0] for n in retrieval})}
    for base, pairs in groups.items():
        total = sum(chance for _, chance in pairs) or 1
        ranking = [{"intent_response_key": name, "confidence": p / total} for name, p in pairs]
        response = {**ranking[0], "utter_action": f"utter_{pairs[0][0]}"}
        selector[base] = {"response": response, "ranking": ranking}
        selector.setdefault("default", selector[base])
    return selector
