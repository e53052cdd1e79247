"""What a team's files say about slot values besides the examples: synonyms, lists and patterns."""

import datetime
import unicodedata
from collections.abc import Iterable, Sequence
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict

from loras_keras.parsing.data.trees.tree import meanings

ANY_ENTITY = ""  # Rasa's synonyms belong to no entity

# The kinds of value behind the built-in entities of Dialogflow, LUIS and Snips.
_BUILT_IN = {
    "number": "sys.number sys.number-integer sys.cardinal number snips/number",
    "amount": "sys.unit-currency money snips/amountofmoney",
    "date": "sys.date snips/date",
    "time": "sys.time snips/time",
    "datetime": "sys.date-time datetimev2 snips/datetime",
    "duration": "sys.duration snips/duration",
}
_KIND_OF_ENTITY = {name: kind for kind, names in _BUILT_IN.items() for name in names.split()}


def key_of(value: str) -> str:
    """Returns a value in lower case and with single spaces."""
    return " ".join(value.lower().split())


class Lexicon(BaseModel):
    """An *entity* is a type of value. A slot has the entity of its own name, unless one is listed.

    Attributes:
        synonyms: For each entity, the canonical value of each spelling's `key_of`.
        values: The known values of each entity.
        everyday: Those of them that are also everyday words. Training finds them.
        patterns: For each entity, its regular expressions with the places that they came from.
        entities: The entity of a slot.
        kinds: How a slot's values are resolved, as a name in `KINDS`.
        language: The language in which they are resolved, such as `en` or `en-GB`.
        timezone: The zone whose day `today` is, such as `Europe/London`, if not the machine's.
        retrieval_intents: Rasa's intents of the form `faq/hours`.
    """

    model_config = ConfigDict(extra="forbid")

    synonyms: dict[str, dict[str, str]] = {}
    values: dict[str, list[str]] = {}
    everyday: list[str] = []
    patterns: dict[str, dict[str, str]] = {}
    entities: dict[str, str] = {}
    kinds: dict[str, str] = {}
    language: str | None = None
    timezone: str | None = None
    retrieval_intents: list[str] = []

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def now(self) -> datetime.datetime:
        return datetime.datetime.now(ZoneInfo(self.timezone) if self.timezone else None)

    def entity_of(self, slot: str) -> str:
        return self.entities.get(slot, slot)

    def listed_entities(self, labels: Sequence[str]) -> dict[str, list[bool]]:
        """Says for each entity with known values or patterns which of the slots' labels have it."""
        of_labels = [{self.entity_of(name) for name, _ in meanings(label)} for label in labels]
        listed = set().union(*of_labels) & {*self.values, *self.patterns}
        return {entity: [entity in own for own in of_labels] for entity in sorted(listed)}

    def set_entity(self, slot: str, entity: str) -> None:
        if kind := _KIND_OF_ENTITY.get(entity.lower()):
            self.kinds.setdefault(slot, kind)
        elif entity not in (slot, ANY_ENTITY):
            self.entities.setdefault(slot, entity)

    def add_synonym(self, entity: str, spelling: str, canonical: str) -> str | None:
        """Returns the earlier canonical value, which stays, if the spelling has another."""
        table, key = self.synonyms.setdefault(entity, {}), key_of(spelling)
        table.setdefault(key_of(canonical), canonical)
        if key_of(table.get(key, key)) == key:
            table[key] = canonical
        return None if table[key] == canonical else table[key]

    def canonical(self, slot: str, value: str) -> str | None:
        """A canonical value is its own synonym, in any letter case."""
        keys = key_of(value), key_of(unicodedata.normalize("NFC", value))
        tables = (self.synonyms.get(entity, {}) for entity in (self.entity_of(slot), ANY_ENTITY))
        return next((table[key] for table in tables for key in keys if key in table), None)


def merged(lexicons: Iterable[Lexicon | None]) -> Lexicon:
    """Where they disagree, the earlier wins. One object that comes many times counts once."""
    result = Lexicon()
    for lexicon in filter(None, {id(lexicon): lexicon for lexicon in lexicons}.values()):
        for ours, theirs in (
            (result.synonyms, lexicon.synonyms),
            (result.patterns, lexicon.patterns),
        ):
            for entity, table in theirs.items():
                ours[entity] = table | ours.get(entity, {})
        for entity, values in lexicon.values.items():
            result.values[entity] = list(dict.fromkeys([*result.values.get(entity, []), *values]))
        result.entities, result.kinds = (
            lexicon.entities | result.entities,
            lexicon.kinds | result.kinds,
        )
        result.language = result.language or lexicon.language
        result.timezone = result.timezone or lexicon.timezone
        result.retrieval_intents = sorted({*result.retrieval_intents, *lexicon.retrieval_intents})
    return result
