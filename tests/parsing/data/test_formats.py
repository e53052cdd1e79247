"""Every format gives the same examples for the same rows, and survives being mangled."""

import csv
import io
import json
import re

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from loras_keras.data import read
from loras_keras.errors import InputError
from loras_keras.parsing.data.jsonl import to_json

# A row is an intent and its pieces, each a text and the name of its slot, if it is one.
ROWS = [
    ("go", [("york to", None), ("york", "to")]),
    ("go", [("start the", None), ("art", "what"), ('"Dune", now;', "title")]),
    ("Réserver une table/v1.0", [("à", None), ("Zürich Süd", "ville.né/e")]),
    ("play", [("😀 the [live] one by", None), ("東京", "artist")]),
    *(("other", [(text, None)]) for text in ("null", "NA", "no", "007", "1e5", "#1")),
]


def text(pieces):
    return " ".join(words for words, _ in pieces)


def places(pieces):
    ends = [len(text(pieces[: index + 1])) for index in range(len(pieces))]
    return [(end - len(w), end, n) for (w, n), end in zip(pieces, ends, strict=True) if n]


def marked(pieces, form):
    return " ".join(form % {"v": words, "n": name} if name else words for words, name in pieces)


def tags(pieces):
    return [
        f"{'I' if index else 'B'}-{name}" if name else "O"
        for words, name in pieces
        for index in range(len(words.split()))
    ]


def tree(intent, pieces, complete=False):
    def escaped(words):
        return re.sub(r"[][]", r"\\\g<0>", words)

    parts = [f"[SL:{n} {escaped(w)} ]" if n else escaped(w) for w, n in pieces if n or complete]
    return " ".join(["[IN:" + intent.replace(" ", "\\ "), *parts, "]"])


def entities(pieces):
    return [{"start": start, "end": end, "entity": name} for start, end, name in places(pieces)]


def chunks(pieces, key):
    found = [{"text": w, "entity": "kind", key: n} if n else {"text": w} for w, n in pieces]
    return {"data": [chunk for piece in found for chunk in ({"text": " "}, piece)][1:]}


def table(header, row, delimiter=","):
    def write(rows):
        csv.writer(out := io.StringIO(), delimiter=delimiter).writerows(
            [header, *(row(*r) for r in rows)]
        )
        return out.getvalue()

    return write


def workbook(rows):
    book = openpyxl.Workbook()
    for row in [("Utterance", "Intent"), *((marked(p, RASA), i) for i, p in rows)]:
        book.active.append(row)
    book.save(out := io.BytesIO())
    return out.getvalue()


def lines(row):
    return lambda rows: "".join(json.dumps(row(*r)) + "\n" for r in rows)


def with_offsets(intent, pieces):
    return {"text": text(pieces), "intent": intent, "entities": entities(pieces)}


def snips(rows, key):
    return {i: [chunks(p, key) for other, p in rows if other == i] for i, _ in rows}


def rasa(form, example="  examples: |\n    - %s\n"):
    return lambda rows: (
        "version: '3.1'\nnlu:\n"
        + "".join(f"- intent: {i}\n" + example % marked(p, form) for i, p in rows)
    )


def conll(head, row, tail=""):
    def block(intent, pieces):
        pairs = enumerate(zip(text(pieces).split(), tags(pieces), strict=True), 1)
        names = {"text": text(pieces), "intent": intent}
        body = "".join(row.format(n=n, word=word, tag=tag, **names) for n, (word, tag) in pairs)
        return head.format(**names) + body + tail.format(**names)

    return lambda rows: "\n".join(block(*r) for r in rows)


def mtop(rows):
    return "".join(
        f"1\tIN:{i}\t{','.join(f'{s}:{e}:SL:{n}' for s, e, n in places(p))}\t{text(p)}\tnav\t"
        f'en_XX\t{tree(i, p)}\t{{"tokens":[]}}\n'
        for i, p in rows
    )


RASA, MASSIVE = "[%(v)s](%(n)s)", "[%(n)s : %(v)s]"
WRITERS = {
    "tree.csv": table(["text", "tree"], lambda i, p: [text(p), tree(i, p, True)]),
    "inline.csv": table(["Intent", "Example"], lambda i, p: [i, marked(p, RASA)], ";"),
    "inline.tsv": table(["query", "label"], lambda i, p: [marked(p, MASSIVE), i], "\t"),
    "tags.tsv": table(
        ["utterance", "slot_labels", "intent"], lambda i, p: [text(p), " ".join(tags(p)), i], "\t"
    ),
    "pandas.csv": table(["", "text", "intent", "slots"], lambda i, p: [0, text(p), i, tags(p)]),
    "offsets.csv": table(
        ["text", "intent", "entities"], lambda i, p: [text(p), i, json.dumps(entities(p))]
    ),
    "book.xlsx": workbook,
    "offsets.jsonl": lines(with_offsets),
    "triples.jsonl": lines(lambda i, p: {"text": text(p), "intent": i, "spans": places(p)}),
    "tokens.jsonl": lines(lambda i, p: {"tokens": text(p).split(), "tags": tags(p), "intent": i}),
    "massive.jsonl": lines(
        lambda i, p: {"intent": i, "utt": text(p), "annot_utt": marked(p, MASSIVE)}
    ),
    "list.json": lambda rows: json.dumps([with_offsets(*r) for r in rows], indent=2),
    "wrapped.json": lambda rows: json.dumps({"examples": [with_offsets(*r) for r in rows]}),
    "rasa.json": lambda rows: json.dumps(
        {"rasa_nlu_data": {"common_examples": [with_offsets(*r) for r in rows]}}, indent=1
    ),
    "benchmark.json": lambda rows: json.dumps(snips(rows, "entity"), indent=1),
    "dataset.json": lambda rows: json.dumps(
        {"intents": {i: {"utterances": u} for i, u in snips(rows, "slot_name").items()}}
    ),
    "short.yml": rasa(RASA),
    "synonym.yml": rasa("[%(v)s](%(n)s:other)"),
    "json.yml": rasa('[%(v)s]{"entity": "%(n)s", "value": "a}b"}'),
    "list.yml": rasa('[%(v)s][{"entity": "%(n)s"}, {"entity": "%(n)s", "role": "x"}]'),
    "text.yml": rasa(RASA, "  examples:\n  - text: |\n      %s\n    metadata: {mood: good}\n"),
    "xsid.conll": conll("# text = {text}\n# intent = {intent}\n", "{n}\t{word}\t{intent}\t{tag}\n"),
    "spaces.conll": conll("# intent: {intent}\n", "{word} {tag}\n"),
    "mtop.txt": mtop,
}
each_format = pytest.mark.parametrize("name", WRITERS)


def save(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def assert_reads_as(path, rows):
    found = read(path)
    assert [
        (row.tree.name, row.utterance, [(s.start, s.end, s.name) for s in row.tree.slots])
        for row in found
    ] == [(intent, text(pieces), places(pieces)) for intent, pieces in rows]
    assert_converts(found, path.parent)


def assert_converts(rows, folder):
    assert read(save(folder / "converted.jsonl", "\n".join(map(to_json, rows)))) == rows


@each_format
def test_the_content_tells_the_format(tmp_path, name):
    content = WRITERS[name](ROWS)
    assert_reads_as(save(tmp_path / name, content), ROWS)
    assert_reads_as(save(tmp_path / "unnamed", content), ROWS)
    if isinstance(content, str):
        assert_reads_as(save(tmp_path / name, "\ufeff" + re.sub("\r?\n", "\r\n", content)), ROWS)


WORDS = st.lists(st.text("aO7é東'\",;.", min_size=1, max_size=3), min_size=1, max_size=2)
PIECES = st.lists(
    st.tuples(WORDS.map(" ".join), st.sampled_from([None, "to", "é.t/x"])), min_size=1, max_size=4
)


@given(st.lists(PIECES, min_size=1, max_size=3))
def test_any_rows_read_back_from_every_format_and_from_convert(tmp_path_factory, utterances):
    folder = tmp_path_factory.mktemp("rows")
    rows = [("an intent", [("so", None), *pieces]) for pieces in utterances]
    for name, write in WRITERS.items():
        assert_reads_as(save(folder / name, write(rows)), rows)


CONTENTS = {name: write(ROWS[:4]) for name, write in WRITERS.items()}
PARTS = [*'[]{}()\\"\t,;:|\n\0 -#*&0\x1b', "null", "[]", "{}", "-1", "\\ud83d", "!!x ", "é"]


@given(st.floats(0, 1), st.integers(0, 12), st.lists(st.sampled_from(PARTS), max_size=3))
def test_mangled_files_raise_only_our_error(tmp_path_factory, where, length, parts):
    folder = tmp_path_factory.mktemp("mangled")
    for name, content in CONTENTS.items():
        data = content if isinstance(content, bytes) else content.encode()
        cut = int(where * len(data))
        path = save(folder / name, data[:cut] + "".join(parts).encode() + data[cut + length :])
        try:
            rows = read(path)
        except InputError as error:
            message = str(error)
        else:
            assert_converts(rows, folder)
            continue
        assert message.startswith(str(path))
        assert message.replace("\n", "").isprintable()


def nodes(value):
    """Yields each place in a JSON value, as its container and its key."""
    for key in range(len(value)) if isinstance(value, list) else value:
        yield value, key
        if isinstance(value[key], list | dict):
            yield from nodes(value[key])


@pytest.mark.parametrize("name", ["list.json", "rasa.json", "benchmark.json", "dataset.json"])
def test_json_values_of_the_wrong_type_raise_only_our_error(tmp_path, name):
    document, refused = json.loads(WRITERS[name](ROWS[:1])), 0
    for container, key in list(nodes(document)):
        right = container[key]
        for container[key] in (None, True, -1, 1.5, "", "\ud83d", [], [[]], [None], {}, {"a": {}}):
            try:
                assert_converts(read(save(tmp_path / name, json.dumps(document))), tmp_path)
            except InputError:
                refused += 1
        container[key] = right
    assert refused > 50


@pytest.mark.parametrize(
    ("name", "format"),
    [
        ("inline.csv", "CSV"),
        ("tags.tsv", "tsv"),
        ("book.xlsx", "xlsx"),
        ("list.json", "json"),
        ("massive.jsonl", "massive"),
        ("dataset.json", "snips"),
        ("rasa.json", "rasa"),
        ("short.yml", "rasa"),
        ("xsid.conll", "xsid"),
        ("mtop.txt", "mtop"),
    ],
)
def test_a_named_format_picks_its_files_from_a_folder(tmp_path, name, format):
    save(tmp_path / "other.md", "notes")
    assert read(save(tmp_path / name, CONTENTS[name])) == read(tmp_path, format=format)
    with pytest.raises(InputError):
        read(tmp_path / name, format="conll" if format == "xlsx" else "xlsx")
