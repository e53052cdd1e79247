"""What a line of Rasa's training data adds, whether it comes from YAML or from Markdown."""

import re
from collections.abc import Callable
from pathlib import Path

from loras_keras.errors import InputError
from loras_keras.parsing.data.collector import Collector
from loras_keras.parsing.data.fields import label_of, text_of
from loras_keras.parsing.data.lexicon import ANY_ENTITY
from loras_keras.parsing.data.markup import unmarked
from loras_keras.parsing.data.text_files import read_lines
from loras_keras.parsing.data.trees.spans import flat_tree

_ESCAPES = re.compile(r"(?<!\\)(?:\\u[0-9a-fA-F]{4}|\\U000[0-9a-fA-F]{5})+")


def add_item(section: str, name: str, text: str, collector: Collector) -> None:
    """Rasa reads `\\u00e9` as `é`, and writes an emoji as two such escapes."""

    def unescaped(match: re.Match[str]) -> str:
        halves = match[0].encode().decode("raw_unicode_escape").encode("utf-16", "surrogatepass")
        return halves.decode("utf-16", "surrogatepass")

    if section != "regex":
        name, text = (_ESCAPES.sub(unescaped, part) for part in (name, text))
    SECTIONS[section](label_of(name, section), text, collector)


def note_intent(name: str, collector: Collector) -> None:
    """In Rasa, `faq/hours` is the answer `hours` of the retrieval intent `faq`."""
    if name.count("/") == 1 and name not in collector.lexicon.retrieval_intents:
        collector.lexicon.retrieval_intents.append(name)


def add_lookup_file(name: str, written: str, beside: Path, collector: Collector) -> None:
    """Rasa 1 gives a table's path from the root of the project. It may not lead out of that."""
    relative = Path(written.strip().replace("\\", "/"))
    places = (folder / relative for folder in beside.resolve().parents[:3])
    is_inside = not relative.is_absolute() and ".." not in relative.parts
    if not is_inside or not (path := next(filter(Path.is_file, places), None)):
        raise InputError(
            f"the lookup table {written!r:.80} is not a file in this project; give its path from "
            "the project's folder, or list its values here"
        )
    for line in filter(str.strip, read_lines(path, collector.encoding)):
        collector.add_value(name, line)


def _add_example(intent: str, text: str, collector: Collector) -> None:
    utterance, slots = unmarked(text_of(text, "utterance"), collector, only_rasa=True)
    collector.add(utterance, flat_tree(utterance, intent, slots))
    note_intent(intent, collector)


SECTIONS: dict[str, Callable[[str, str, Collector], None]] = {
    "intent": _add_example,
    "synonym": lambda name, text, collector: collector.add_synonym(ANY_ENTITY, text, name),
    "lookup": lambda name, text, collector: collector.add_value(name, text),
    "regex": lambda name, text, collector: collector.add_pattern(name, text),
}
