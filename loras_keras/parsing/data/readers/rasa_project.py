"""Reads what a Rasa project says beside its training data, in its config and its domain."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from zoneinfo import available_timezones

from loras_keras.errors import InputError
from loras_keras.parsing.data.collector import NOT_READ, Collector
from loras_keras.parsing.data.documents import Object, objects_in, parse_yaml, read_text
from loras_keras.parsing.data.out_of_scope import means_out_of_scope
from loras_keras.parsing.data.trees.tree import SLOT, full_name, meanings

YAML_SUFFIXES = (".yml", ".yaml")
SUFFIXES = (*YAML_SUFFIXES, ".json", ".md")
_CONFIGS = ("config.yml", "config.yaml")
_DOMAINS = ("domain.yml", "domain.yaml", "domain")
_PRETRAINED = re.compile("(?i)duckling|SpacyEntityExtractor|ner_spacy")
_BUILT_IN_INTENTS = ("restart", "back", "session_start", "session_end", "silence_timeout")


def project_data(folder: Path) -> Path | None:
    paths = (folder / "data").rglob("*") if _is_project(folder) else ()
    files = (path for path in paths if path.stem.upper() != "README")
    return folder / "data" if any(path.suffix.lower() in SUFFIXES for path in files) else None


def _is_project(folder: Path) -> bool:
    return any((folder / name).exists() for name in (*_DOMAINS, *_CONFIGS))


def _project_of(source: Path) -> Path | None:
    """Returns the source if it is a project, or the nearest one in whose `data/` it lies."""
    in_full = Path(os.path.abspath(source))
    above = (source, *source.parents, in_full, *in_full.parents)
    return next(filter(_is_project, [source, *(p.parent for p in above if p.name == "data")]), None)


def pretrained_entities(source: Path) -> Iterator[tuple[str, str, str]]:
    """Yields the extractor, name and place of what a project leaves to Duckling and spaCy."""
    for extractor in _pretrained_extractors(source):
        for entity in extractor.listed("dimensions") or ["any entity"]:
            yield str(extractor.get("name")), str(entity), extractor.origin


def _pretrained_extractors(source: Path) -> Iterator[Object]:
    project = _project_of(source)
    path = project and next(filter(Path.is_file, (project / name for name in _CONFIGS)), None)
    if not path or not _PRETRAINED.search(text := read_text(path, None)):
        return
    for config in objects_in(path, parse_yaml(path, text), "its documents"):
        yield from (c for c in config.objects("pipeline") if _PRETRAINED.search(str(c.get("name"))))


def follow_duckling(source: Path, collector: Collector) -> None:
    """Takes its locale and time zone, and lets the rows' `time` be a day or an hour, as it does.

    The project's `language` tells less, since many leave it at the template's.
    """
    try:
        for extractor in _pretrained_extractors(source):
            collector.set_language(extractor.get("locale"))
            _take_timezone(extractor, collector)
            is_duckling = "duckling" in str(extractor.get("name")).lower()
            names = (slot.name for row in collector.examples for slot in row.tree.slots)
            has_time = "time" in (extractor.listed("dimensions") or ["time"])
            if is_duckling and has_time and "time" in names:
                collector.lexicon.kinds.setdefault("time", "datetime")
    except InputError as error:
        collector.note("any locale in the project's config", NOT_READ, str(error))


def _take_timezone(extractor: Object, collector: Collector) -> None:
    if not (zone := extractor.get("timezone")) or collector.lexicon.timezone:
        return
    if str(zone) in available_timezones():
        collector.lexicon.timezone = str(zone)
    else:
        collector.note(f"the unknown time zone {zone!r:.40}", origin=extractor.origin)


@dataclass
class Domain:
    """The intents that Rasa's dialogues know, and the entities with their roles."""

    intents: set[str] = field(default_factory=set)
    entities: dict[str, set[str]] = field(default_factory=dict)

    def lacks(self, label: str) -> Iterator[str]:
        """Describes what it does not list of a label. A list that is left empty allows anything."""
        if label.startswith(SLOT):
            for entity, role in meanings(label):
                if self.entities and entity not in self.entities:
                    yield f"the entity {entity!r}"
                elif role and (roles := self.entities.get(entity)) and role not in roles:
                    yield f"the role {role!r} of {entity!r}"
        elif self.intents and not means_out_of_scope(intent := full_name(label)):
            known = self.intents.union(_BUILT_IN_INTENTS)
            if intent not in known and intent.partition("/")[0] not in known:
                yield f"the intent {intent!r}"


def read_domain(sources: Iterable[Path], encoding: str | None) -> Domain:
    """Merges the domains of the sources' projects. If one of them has none, it allows anything."""
    domain = Domain()
    for project in filter(None, map(_project_of, sources)):
        if not (documents := list(_domain_documents(project, encoding))):
            return Domain()
        for document in documents:
            domain.intents.update(name for name, _ in _declared(document, "intents"))
            for name, settings in _declared(document, "entities"):
                roles = domain.entities.setdefault(name, set())
                roles.update(role for role, _ in _declared(settings, "roles"))
    return domain


def _domain_documents(project: Path, encoding: str | None) -> Iterator[Object]:
    for place in (project / name for name in _DOMAINS):
        for path in place, *sorted(place.rglob("*")):
            if path.is_file() and path.suffix.lower() in YAML_SUFFIXES:
                documents = parse_yaml(path, read_text(path, encoding), keep_case=True)
                yield from (document for document in documents if isinstance(document, Object))


def _declared(section: object, key: str) -> Iterator[tuple[str, Any]]:
    """Yields the names in a list, each with its settings if it has any."""
    if isinstance(section, Object) and section.get(key) not in ("null", "~"):
        for item in section.listed(key):
            yield from item.items() if isinstance(item, Object) else [(str(item), None)]
