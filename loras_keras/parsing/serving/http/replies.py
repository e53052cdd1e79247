"""A parse in the form of Rasa's `ParseResult`, with our own fields beside Rasa's."""

import json
import re
from collections import defaultdict
from typing import Any

from loras_keras.parsing.card import Card
from loras_keras.parsing.data.out_of_scope import means_out_of_scope
from loras_keras.parsing.fallback import is_out_of_scope
from loras_keras.parsing.parse import Parse, Slot

Reply = dict[str, Any]

ECHOED = 1000  # characters of a text that cannot be parsed
FAILED = "the parser failed"
_MOST_VALUES, _LONGEST_NAME = 256, 200  # of a button, whose reply repeats the name for each value
_FALLBACK = "nlu_fallback"
_PAYLOAD = re.compile(
    r"\s*+/(?P<intent>[^{@]++)(?:@(?P<confidence>\d++\.?+\d*+|\.\d++))?\s*+(?P<values>\{.*)?",
    re.DOTALL,
)
_NAME = re.compile(r"\w[\w.+-]*")


def reply_of(parse: Parse, card: Card, text: str | None = None) -> Reply:
    """Takes the parse of a message, or of the beginning of that longer `text`."""
    retrieval, ranking = card.lexicon.retrieval_intents, _ranking(parse, card)
    reply = {
        "text": text or parse.utterance,
        "intent": ranking[0] if ranking else {"name": None, "confidence": 0.0},
        "entities": [_entity(slot, card) for slot in parse.slots],
        "intent_ranking": ranking,
        "tree": parse.tree,
        "confidence": parse.confidence,
        "in_scope": parse.in_scope,
        "fallback": parse.fallback,
        "truncated": False,
    }
    if reply["text"] != parse.utterance:
        reply |= {"truncated": True, "truncated_at": len(parse.utterance)}
    if retrieval:
        reply["response_selector"] = _response_selector(parse, retrieval)
    return reply


def refusal(text: str, cause: str) -> Reply:
    return {"text": text[:ECHOED], "error": cause}


def reply_without_model(text: Any, card: Card) -> Reply | None:
    """Answers a button, and what the parser would refuse."""
    if not isinstance(text, str):
        return {"text": None, "error": '"text" must be a string'}
    return _reply_to_button(text, card) if text.strip() else refusal(text, "the utterance is blank")


def _reply_to_button(text: str, card: Card) -> Reply | None:
    """Reads `/intent@0.8{"slot": "value"}`, and keeps the intent if the JSON is bad, as Rasa does.

    Many intents of buttons have no examples, so any name counts, as in a Rasa without a domain.
    """
    match = _PAYLOAD.match(text)
    name = match["intent"].strip() if match else ""
    if not match or not (_NAME.fullmatch(name) or name in card.rules.intents):
        return None
    written = (match["values"] or "").rpartition("}")[0] + "}"
    try:
        values = json.loads(written, parse_constant=str)
        json.dumps(values, allow_nan=False)
    except (ValueError, RecursionError):
        values = {}
    confidence = min(float(match["confidence"] or 1), 1.0)
    intent = {"name": name, "confidence": confidence}
    span = {"start": match.start("values"), "end": match.start("values") + len(written)}
    entities = [
        {"entity": entity, "value": value, **span}
        for entity, given in values.items()
        for value in (given if isinstance(given, list) else [given])
    ]
    if len(entities) > _MOST_VALUES or any(len(entity) > _LONGEST_NAME for entity in values):
        limits = f"{_MOST_VALUES} values, with names of up to {_LONGEST_NAME} characters"
        return refusal(text, f"a button holds up to {limits}")
    ours = {
        "tree": "",
        "confidence": confidence,
        "in_scope": 1.0,
        "fallback": False,
        "truncated": False,
    }
    return {
        "text": text,
        "intent": intent,
        "entities": entities,
        "intent_ranking": [intent],
        **ours,
    }


def _ranking(parse: Parse, card: Card) -> list[Reply]:
    """A retrieval intent such as `faq/hours` counts as the intent `faq`.

    A team's own intent for unrelated messages keeps its name, which their rules wait for.
    """

    def base(intent: str) -> str:
        return intent.partition("/")[0] if intent in card.lexicon.retrieval_intents else intent

    chances: dict[str, float] = defaultdict(float)
    for name, chance in parse.intents:
        chances[base(name)] += chance if means_out_of_scope(name) else chance * parse.in_scope
    first = base(parse.intent)
    if parse.fallback and not means_out_of_scope(parse.intent):
        first = _FALLBACK
        chances[first] = 1 - parse.in_scope if is_out_of_scope(parse, card) else card.threshold or 0
    names = sorted(chances, key=lambda name: (name != first, -chances[name]))
    return [{"name": name, "confidence": min(1.0, chances[name])} for name in names]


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
