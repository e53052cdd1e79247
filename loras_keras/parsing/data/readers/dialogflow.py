"""Reads a Dialogflow ES agent: its zip file, its folder, or the JSON of its intents."""

import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic.alias_generators import to_snake

from loras_keras.errors import InputError
from loras_keras.parsing.data.archives import open_archive
from loras_keras.parsing.data.collector import NOT_READ, Collector, NotDataError
from loras_keras.parsing.data.fields import label_of, text_of
from loras_keras.parsing.data.json_text import Object, line_of, objects_in, parse_json
from loras_keras.parsing.data.readers.reader import DataFile, Reader
from loras_keras.parsing.data.text_files import decoded, read_text
from loras_keras.parsing.data.trees.spans import SlotSpan, flat_tree

Place = Path | zipfile.Path

_PART = re.compile(r"(.+)_(usersays|entries)_([\w-]+)\.json")
_OF_INTENT = re.compile(r'"(?:userSays|trainingPhrases|training_phrases|webhookUsed)"\s*:')
_IGNORED = "@sys.ignore"
_TEMPLATE = "TEMPLATE", 2  # the API gives an enumeration's name or its number


def recognises_dialogflow(file: DataFile) -> bool:
    if file.path.is_file():  # a pipe can be read only once
        if file.suffix == ".zip" and not zipfile.is_zipfile(file.path):
            return True  # to say that it is damaged
        with suppress(zipfile.BadZipFile, OSError), zipfile.ZipFile(file.path) as archive:
            return any(re.search(r"(^|/)intents/.+\.json$", name) for name in archive.namelist())
    return file.suffix == ".json" and bool(
        _PART.fullmatch(file.path.name) or _OF_INTENT.search(file.text)
    )


def is_agent(folder: Path) -> bool:
    """The folder `intents` may also be named alone."""
    has_phrases = any(
        any(place.glob("*_usersays_*.json")) for place in (folder, folder / "intents")
    )
    return has_phrases or ((folder / "agent.json").is_file() and (folder / "intents").is_dir())


def read_dialogflow(file: DataFile, collector: Collector) -> None:
    path = file.path
    if not path.is_dir():
        collector.split = None  # an intent may well be called `test drive`
    if path.is_dir():
        _read_agent(path, collector)
    elif file.suffix == ".zip" or zipfile.is_zipfile(path):
        with open_archive(path, "download it again, or unpack it first") as archive:
            names = (re.match(r"(?!__MACOSX)(.*/|)intents/", name) for name in archive.namelist())
            root = min((match[1] for match in names if match), key=len, default="")
            _read_agent(zipfile.Path(archive, root), collector)
    else:
        part = _PART.fullmatch(path.name)
        language = part[3] if part else _language(path.parent, path.stem, None, collector)
        read = _read_entity if part and part[2] == "entries" else _read_intent
        read(
            path.parent, part[1] if part else path.stem, language, collector, None if part else path
        )


def _read_agent(root: Place, collector: Collector) -> None:
    agent = _load(root / "agent.json", collector)
    if isinstance(agent, Object) and "defaultLanguageCode" in agent and "startFlow" in agent:
        raise InputError(f"{root}: is an agent of Dialogflow CX, and only those of ES are read")
    intents = root / "intents" if (root / "intents").is_dir() else root
    default = agent.get("language") if isinstance(agent, Object) else None
    language = _language(intents, None, default, collector)
    for folder, read in (root / "entities", _read_entity), (intents, _read_intent):
        names = (place.name for place in _files(folder))
        for stem in dict.fromkeys(m[1] if (m := _PART.fullmatch(n)) else n[:-5] for n in names):
            try:
                read(folder, stem, language, collector, None)
            except InputError as error:
                collector.fail(error)


def _language(folder: Place, stem: str | None, default: Any, collector: Collector) -> str:
    """Takes the agent's default language, and names the others."""
    parts = (_PART.fullmatch(place.name) for place in _files(folder))
    found = sorted({part[3] for part in parts if part and stem in (None, part[1])})
    chosen = next((code for code in found if code.lower() == str(default).lower()), None)
    if chosen is None and len(found) > 1:
        raise InputError(
            f"{folder}: has phrases in {', '.join(found)}, and no agent.json that names one; name "
            f"the files of one language, such as *_usersays_{found[0]}.json"
        )
    for code in found if chosen else ():
        if code != chosen:
            collector.note(f"the phrases in the language {code}", NOT_READ, str(folder))
    language = chosen or (found[0] if found else "")
    collector.lexicon.language = collector.lexicon.language or language or None
    return language


def _read_intent(
    folder: Place, stem: str, language: str, collector: Collector, given: Place | None
) -> None:
    place = given or folder / f"{stem}.json"
    intent = _load(place, collector) or Object()
    if not isinstance(intent, Object):
        raise NotDataError(f"{place}:1: expected the JSON object of a Dialogflow intent")
    if "intents" in intent:  # the API's reply to a request for all of them
        for each in objects_in(place, intent["intents"], '"intents"'):
            _add_phrases(each, stem, place, _field(each, "trainingPhrases"), collector)
        return
    if not (phrases := intent.get("userSays") or _field(intent, "trainingPhrases")):
        beside = folder / f"{stem}_usersays_{language}.json"
        if phrases := _load(beside, collector):
            place = beside
    _add_phrases(intent, stem, place, phrases, collector)


def _add_phrases(
    intent: Object, stem: str, place: Place, phrases: Any, collector: Collector
) -> None:
    name = _field(intent, "displayName") or intent.get("name") or stem
    if not phrases:
        collector.note(f"the intent {name!r}, which has no examples", origin=str(place))
    if intent.get("contexts") or _field(intent, "inputContextNames"):
        collector.note("contexts, without which follow-up intents may clash", origin=str(place))
    for phrase in objects_in(place, phrases or [], "the training phrases"):
        with collector.row(f"{place}:{phrase.line}"):
            if phrase.get("isTemplate") or phrase.get("type", phrase.get("type_")) in _TEMPLATE:
                raise InputError("the phrase is a template, with no values; write it as an example")
            utterance, slots = _joined(place, phrase.get("data", phrase.get("parts")), collector)
            collector.add(utterance, flat_tree(utterance, label_of(name, "intent"), slots))


def _field(message: Object, name: str) -> Any:
    """The API's JSON may also have a field's name as the protocol buffer spells it."""
    return message.get(name, message.get(to_snake(name)))


def _joined(place: Place, parts: Any, collector: Collector) -> tuple[str, list[SlotSpan]]:
    """A part's `alias` names the slot, and its `meta` the entity."""
    utterance, slots = "", []
    for part in objects_in(place, parts, "the parts of a phrase"):
        if not isinstance(text := part.get("text"), str):
            raise InputError(f'a part of the phrase has no "text": {part!r:.60}')
        entity = str(part.get("meta") or _field(part, "entityType") or "")
        name = part.get("alias") or _field(part, "parameterId") or entity.lstrip("@")
        if name and entity != _IGNORED:
            name = label_of(name, "slot's name")
            slots.append(SlotSpan(len(utterance), len(utterance) + len(text), name))
            collector.lexicon.set_entity(name, entity.lstrip("@") or name)
        utterance += text
    return text_of(utterance, "utterance"), slots


def _read_entity(
    folder: Place, stem: str, language: str, collector: Collector, given: Place | None
) -> None:
    entity = _load(folder / f"{stem}.json", collector)
    entity = entity if isinstance(entity, Object) else Object()
    place, name = folder / f"{stem}_entries_{language}.json", str(entity.get("name") or stem)
    for entry in objects_in(
        place, _load(place, collector) or entity.get("entries", []), "the entries"
    ):
        with collector.row(f"{place}:{line_of(entry, 1)}"):
            value = label_of(entry.get("value"), "entry's value")
            if entity.get("isRegexp"):
                collector.add_pattern(name, value)
            elif re.search(r"(^|\s)@\w", value):
                collector.note("composite entities")
            else:
                collector.add_value(name, value, entry.get("synonyms") or [])


def _files(folder: Place) -> Iterator[Place]:
    places: list[Place] = [*folder.iterdir()] if folder.is_dir() else []
    places.sort(key=lambda place: place.name)
    return (p for p in places if p.name.endswith(".json") and not p.name.startswith("."))


def _load(place: Place, collector: Collector) -> Any:
    """Returns `None` for a file that is missing or blank."""
    if not place.is_file():
        return None
    if isinstance(place, Path):
        text = read_text(place, collector.encoding)
    else:
        text = decoded(place, place.read_bytes(), collector.encoding)
    return next(iter(parse_json(place, text)), None)


READER = Reader(
    read_dialogflow,
    (".zip", ".json"),
    recognises_dialogflow,
    opens_path=True,
    recognises_folder=is_agent,
)
