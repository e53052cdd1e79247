"""Reads a Dialogflow ES agent: its zip file, its folder, or the JSON of its intents."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic.alias_generators import to_snake

from loras_keras.errors import InputError
from loras_keras.parsing.data.collector import NOT_READ, Collector, NotDataError, label_of
from loras_keras.parsing.data.documents import (
    Object,
    objects_in,
    open_archive,
    parse_json,
    read_text,
)
from loras_keras.parsing.data.readers.reader import DataFile, Reader

Place = Any  # a `Path`, or a `zipfile.Path`, which has the same methods

_PART = re.compile(r"(.+)_(usersays|entries)_([\w-]+)\.json")
_OF_INTENT = re.compile(r'"(?:userSays|training_?[Pp]hrases)"\s*:\s*\[\s*\{|"webhookUsed"')
_IGNORED = "sys.ignore"
_TEMPLATE = "TEMPLATE", 2  # the API gives an enumeration's name or its number


def recognises_dialogflow(file: DataFile) -> bool:
    if file.suffix == ".json":
        return bool(_PART.fullmatch(file.path.name) or _OF_INTENT.search(file.text))
    return file.suffix == ".zip"


def is_agent(folder: Path) -> bool:
    """The folder `intents` may also be named alone."""
    is_whole = (folder / "agent.json").is_file() and (folder / "intents").is_dir()
    return is_whole or any(any(p.glob("*_usersays_*.json")) for p in (folder, folder / "intents"))


def read_dialogflow(file: DataFile, collector: Collector) -> None:
    path = file.path
    if path.is_dir():
        _read_agent(path, collector)
        return
    collector.split = None  # an intent may well be called `test`
    if part := _PART.fullmatch(path.name):
        read = _read_entity if part[2] == "entries" else _read_intent
        read(path.with_name(f"{part[1]}.json"), part[3], collector)
    elif file.suffix == ".zip":
        with open_archive(path, "download it again, or unpack it first") as archive:
            names = (re.match(r"(?!__MACOSX)(.*/|)intents/", name) for name in archive.namelist())
            if not (roots := [match[1] for match in names if match]):
                raise NotDataError(f"{path}: is no Dialogflow agent; unpack it first")
            _read_agent(zipfile.Path(archive, min(roots, key=len)), collector)
    else:
        _read_intent(path, _language(path.parent, path.stem, None, collector), collector)


def _read_agent(root: Place, collector: Collector) -> None:
    agent = _object(root / "agent.json", collector)
    if "defaultLanguageCode" in agent and "startFlow" in agent:
        raise InputError(f"{root}: is an agent of Dialogflow CX, and only those of ES are read")
    intents = root / "intents" if (root / "intents").is_dir() else root
    language = _language(intents, None, agent.get("language"), collector)
    for folder, read in (root / "entities", _read_entity), (intents, _read_intent):
        names = (place.name for place in _files(folder))
        for stem in dict.fromkeys(m[1] if (m := _PART.fullmatch(n)) else n[:-5] for n in names):
            try:
                read(folder / f"{stem}.json", language, collector)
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
    language = chosen or "".join(found)
    for code in sorted({*found} - {language}):
        collector.note(f"the phrases in the language {code}", NOT_READ, str(folder))
    collector.set_language(language)
    return language


def _read_intent(place: Place, language: str, collector: Collector) -> None:
    document = _object(place, collector)
    for intent in document.objects("intents") or [document]:  # the API lists all of them
        name = _field(intent, "displayName") or intent.get("name") or place.stem
        collector.declare(name, intent.origin)
        if intent.get("contexts") or _field(intent, "inputContextNames"):
            collector.note("contexts, without which follow-up intents may clash", origin=str(place))
        own = intent.get("userSays") or _field(intent, "trainingPhrases")
        for phrase in _listed(place, own, f"usersays_{language}", collector):
            with collector.row(phrase.origin):
                if phrase.get("isTemplate") or phrase.get("type", phrase.get("type_")) in _TEMPLATE:
                    raise InputError("the phrase is a template; write it as an example")
                parts = phrase.objects("data" if "data" in phrase else "parts")
                collector.add_pieces((_piece(part, collector) for part in parts), name)


def _listed(place: Place, own: Any, ending: str, collector: Collector) -> list[Object]:
    """An intent's phrases and an entity's entries stand in its `own` file, or in one beside it."""
    beside = place if own else place.parent / f"{place.stem}_{ending}.json"
    return objects_in(beside, own or _load(beside, collector) or [], "its items")


def _field(message: Object, name: str) -> Any:
    """The API's JSON may also have a field's name as the protocol buffer spells it."""
    return message.get(name, message.get(to_snake(name)))


def _piece(part: Object, collector: Collector) -> tuple[Any, Any]:
    """A part's `alias` names the slot, and its `meta` the entity."""
    entity = str(part.get("meta") or _field(part, "entityType") or "").lstrip("@")
    name = part.get("alias") or _field(part, "parameterId") or entity
    if not name or entity == _IGNORED:
        return part.get("text"), None
    name = label_of(name, "slot's name")
    collector.lexicon.set_entity(name, entity or name)
    return part.get("text"), name


def _read_entity(place: Place, language: str, collector: Collector) -> None:
    entity = _object(place, collector)
    name = str(entity.get("name") or place.stem)
    for entry in _listed(place, entity.get("entries"), f"entries_{language}", collector):
        with collector.row(entry.origin):
            value = label_of(entry.get("value"), "entry's value")
            if entity.get("isRegexp"):
                collector.add_pattern(name, value)
            elif re.search(r"(^|\s)@\w", value):
                collector.note("composite entities")
            else:
                collector.add_value(name, value, entry.listed("synonyms"))


def _files(folder: Place) -> Iterator[Place]:
    places = sorted(folder.iterdir(), key=str) if folder.is_dir() else []
    return (p for p in places if p.name.endswith(".json") and not p.name.startswith("."))


def _object(place: Place, collector: Collector) -> Object:
    if not isinstance(found := _load(place, collector) or Object([], str(place)), Object):
        raise NotDataError(f"{place}:1: expected one of Dialogflow's JSON objects")
    return found


def _load(place: Place, collector: Collector) -> Any:
    """Returns `None` for a file that is missing or blank."""
    text = read_text(place, collector.encoding) if place.is_file() else ""
    return next(iter(parse_json(place, text)), None)


READER = Reader(
    read_dialogflow,
    (".zip", ".json"),
    recognises_dialogflow,
    opens_path=True,
    recognises_folder=is_agent,
)
