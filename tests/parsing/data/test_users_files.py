"""Files as teams keep them: what reads, what is refused, and what is said about it."""

import json

import pytest

from loras_keras.data import read
from loras_keras.errors import InputError
from loras_keras.parsing.data.reading import gather, read_utterances
from loras_keras.parsing.data.splits import split_of_sheet

NLU = "nlu:\n- intent: go\n  examples: |\n    - to [york](city)\n"


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def write(tmp_path):
    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text, "utf-8")
        return name

    return write


def seen(rows):
    return [(row.utterance, str(row.tree)) for row in rows]


def offsets(text, *entities):
    keys = ("start", "end", "entity", "value")
    found = [dict(zip(keys, entity, strict=False)) for entity in entities]
    return json.dumps({"text": text, "intent": "go", "entities": found}) + "\n"


@pytest.mark.parametrize(
    "text",
    [
        "text,intent\nto [york](city),go\n",
        "sep=;\nExamples;;\n\n Intent Name ;Notes; Training Phrase \n;;\n go ;x;to [york](city)",
        "Utterances, intents\ntext,intent\nto [york](city),go\n",
        'text, intent\n\n"to [york](city)", "go"\ntext, intent\n',
        '"text"\t"intent"\n"to [york](city)"\t"go"\n',
        'text\tintent\tnotes\nto [york](city)\tIN:go\t"two\nlines"\n',
        'text\tnotes\tintent\nto [york](city)\t"a\tb"\tgo\n',
        'text,intent,spans\nto york,go,"[[3.0, ""7"", ""city""]]"',
        "text|intent\nto [york](city)|go",
        "text,intent,slots\nto york,go,3:7:city\n",
        "text,intent,tags\nto york,go,O S-city\n",
        "text,annotated,intent\nto york,to  [city : york],go\n",
    ],
)
def test_tables_as_people_save_them(write, text):
    assert seen(read(write({"a.csv": text}))) == [("to york", "[IN:go [SL:city york ] ]")]


@pytest.mark.parametrize(
    ("typed", "utterance", "values"),
    [
        ("what does [sic] mean :[", "what does [sic] mean :[", []),
        ("play [one [live]](track)", "play one [live]", ["one [live]"]),
        (r"type \[a\](b) into [vim](app)", "type [a](b) into vim", ["vim"]),
        ("open [the page](https://example.org)", "open [the page](https://example.org)", []),
        ("[東京](city)の天気", "東京の天気", ["東京"]),
        ("at[ 5:30 ](time)or [time : 6 : 30]", "at 5:30 or 6 : 30", ["5:30", "6 : 30"]),
        ("mix it [3 : 1]", "mix it [3 : 1]", []),
    ],
)
def test_brackets_in_utterances(write, typed, utterance, values):
    (row,) = read(write({"a.tsv": f"text\tintent\n{typed}\tgo"}))
    assert row.utterance == utterance
    assert [utterance[slot.start : slot.end] for slot in row.tree.slots] == values


@pytest.mark.parametrize("typed", ["to [york", "to york]", "to [york] (city)", "to [city: york]"])
def test_a_doubtful_bracket_is_a_mistake_only_among_marked_slots(write, typed):
    table = f"text,intent\n{typed},go\n"
    assert read(write({"a.csv": table}))[0].utterance == typed
    with pytest.raises(InputError, match=r"a.csv:2: .* write a slot as"):
        read(write({"a.csv": table + "to [rome](city),go\n"}))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "text,intent\nto [york(city),go", r":2: unbalanced brackets: \[ is never"),
        ("a.csv", "text,intent\nto york](city),go", r":2: unbalanced brackets: \] closes"),
        ("a.csv", "text,intent\nto [city : york,go", ":2: unbalanced brackets"),
        ("a.csv", "text,intent\nto [york](city,go", ":2: a slot is unclosed"),
        ("a.csv", "text,intent\nto [](city),go", ":2: a slot is unclosed or empty"),
        ("a.csv", "text,intent\nto [york](),go", ":2: the slot's name is blank"),
        ("a.csv", "text,intent\nto [york]{entity: city},go", ":2: expected JSON such as"),
        ("a.csv", "text,intent\nhi,you,go", ":2: expected 2 columns separated by ','"),
        ("a.csv", "text,intent\nhi,", ":2: the intent is blank"),
        ("a.csv", "text,label\nhi,[IN:go ]", ":2: the intent is a whole tree.*--column tree="),
        ("a.csv", "text,intent,tags\nto york,go,O", ":2: 1 tags for the 2 words"),
        ("a.csv", "text,intent,tags\nhi,go,urgent", ":2: expected the tags O.*--column tags="),
        ("a.csv", "text,intent,slots\nto york,go,city=york", ":2: expected slots such as"),
        ("a.csv", "text,tags\nhi,O", ":1: .*a column `intent` or `tree`, only 'text', 'tags'"),
        ("a.csv", "text,intent,annotated\nhi,go,[a : ho]", ":2: .*'ho' is not the utterance"),
        ("a.jsonl", offsets("to york", (3, 8, "a")), ":1: .*does not lie in .* 7 characters"),
        ("a.jsonl", offsets("to york", (0, 5, "a"), (3, 7, "b")), ":1: .* of b overlaps .* of a"),
        ("a.jsonl", offsets("to york", (2, 3, "a")), ":1: .*holds no text"),
        ("a.jsonl", offsets("to york", (3, 6, "a", "york")), ":1: .*holds 'yor', not 'york'"),
        ("a.jsonl", offsets("to york", (3, 6.5, "a")), ':1: .*integers such as "start" and "end"'),
        ("a.json", '[\n{"text": "hi", "intent": "go"},\n{"text": "{"}]', ":3: .*`intent`"),
        ("a.json", '[\n{"text": "hi",}]', ":2: not valid JSON at column 15"),
        ("a.json", '{"go": [],\n"go": []}', ":1: the key 'go' is given twice"),
        ("a.json", '{"go": [\n{"data": [{"txt": "a"}]}]}', ':2: a piece .* has no "text"'),
        ("a.yml", NLU + "\n    hello\n", ":6: an example must begin with `- `"),
        ("a.yml", NLU + "  intent: stop\n", ":5: the key 'intent' is given twice"),
        ("a.yml", NLU + "- intnet: stop\n", ":5: expected `- intent:`"),
        ("a.yml", NLU + "- intent: [a]\n", ":5: the intent needs a name, and `examples:`"),
        ("a.yml", NLU + "\t- stop\n", ":5: not valid YAML"),
        ("a.yml", NLU.replace("|", ">"), r":3: write `examples: \|`"),
        ("a.yml", "stories: []\n", ": has no `nlu:` list"),
        ("a.conll", "to\tO\nyork\tB-city\n", ":1: has words and tags but no intents"),
        ("a.conll", "# intent = go\nto\tO\nyork\nnow\tO\n", ":3: expected 2 columns"),
        ("a.conll", "# intent = go\nto\tO\n\nyork\tO\n", ":4: the utterance has no intent"),
        ("a.conll", "1\tto\tgo\tO\n1\thi\tgo\tO\n", ":2: the words are numbered anew"),
        ("a.txt", "1\tIN:A\t0:1:SL:B\tx y y\td\tl\t[IN:A [SL:B y ] ]\t{}", ":1: .*holds 'x'"),
        ("a.txt", "1\tIN:A\t\tx y y\td\tl\t[IN:A [SL:B y ] ]\t{}", ":1: the offsets are of"),
        ("a.ods", "", ": .*save it as .xlsx or CSV"),
    ],
)
def test_one_problem_is_one_line_with_its_place(write, name, text, message):
    with pytest.raises(InputError, match=f"^{name}{message}") as raised:
        read(write({name: text}))
    assert "\n" not in str(raised.value)


BAD = {
    "a.csv": 'text,intent\nhi,go\n[a(b),go\n"open,go\nho,\n',
    "b.jsonl": offsets("to york", (3, 9, "a")) + "{\n" + offsets("hey"),
    "c.yml": NLU + "    - [a](b\n",
}
PLACES = ["a.csv:3", "a.csv:4", "a.csv:5", "b.jsonl:1", "b.jsonl:2", "c.yml:5"]


def test_problems_come_together_from_all_rows_and_files(write):
    write(BAD)
    for data in (list(BAD), "."):
        with pytest.raises(InputError) as raised:
            gather(data)
        *problems, total = str(raised.value).splitlines()
        assert [line.partition(": ")[0] for line in problems] == PLACES
        assert total.startswith("6 problems in all; fix them, or")


def test_a_long_list_of_problems_is_cut_and_counted(write):
    with pytest.raises(InputError, match="1,500 problems in all, of which 20 are shown") as raised:
        read(write({"a.csv": "text,intent\n" + "hi,\n" * 1500}), skip_invalid=True)
    assert len(str(raised.value).splitlines()) == 21


def test_rows_are_skipped_on_request_and_counted_but_files_never(write, caplog):
    write(BAD)
    assert [row.utterance for row in read(".", skip_invalid=True)] == ["hi", "hey", "to york"]
    assert "Skipped 6 of 9 rows" in caplog.text
    assert all(place in caplog.text for place in PLACES)
    write({"d.yml": "nlu: ["})
    with pytest.raises(InputError, match=r"^d.yml:1: not valid YAML"):
        read(".", skip_invalid=True)


def test_messages_hold_no_control_characters(write, caplog):
    with pytest.raises(InputError, match=r"IN:\\x1bc is never closed"):
        read(write({"a.csv": "text,tree\nhi,[IN:\x1bc\n"}))
    read(write({"a\x1b.csv": "text,intent,x\nhi,go,\n"}))
    assert "a\\x1b.csv:1" in caplog.text


def test_what_is_not_used_is_named_once(write, caplog):
    extras = (
        '    - [a]{"entity": "b", "role": "c", "group": "1", "value": "d"} [e](f:g)\n'
        "- lookup: y\nresponses: {}\n"
    )
    table = "text,intent,Notes\nhi,go,\n"
    write({"a.yml": NLU + extras, "b.yml": NLU + extras, "c.csv": table, "d.csv": table})
    assert len(read(".")) == 6
    assert caplog.messages == [
        "not used: entity groups (a.yml:5), the lookup 'y', which has no examples (a.yml:6), "
        "the key 'responses' (a.yml:7), the column 'Notes' (c.csv:1)"
    ]


def test_columns_can_be_named(write):
    write({"a.csv": "Frage,Thema,text,tags,Satz\nto [york](city),go,x,urgent,dev\n"})
    write({"b.json": '[{"frage": "to [york](city)", "thema": "go", "satz": "dev"}]'})
    columns = {"utterance": "frage", "Intent": "Thema", "tags": "", "split": "Satz"}
    rows = read(".", split="valid", columns=columns)
    assert seen(rows) == [("to york", "[IN:go [SL:city york ] ]")] * 2
    for wrong, message in [
        ({"split": "Stz"}, "no column or key 'Stz' to use as the split"),
        ({"intent": "Thma"}, "found no header with a column `Thma`"),
        ({"question": "Frage"}, "unknown column role 'question'"),
    ]:
        with pytest.raises(InputError, match=message):
            read("a.csv", columns=columns | wrong)


def test_beside_a_tree_other_labels_are_not_read(write):
    (row,) = read(write({"a.csv": "text,intent,tree,partition,tags\nhi,a,[IN:b ],7,x"}))
    assert (row.tree.name, row.split) == ("b", None)
    assert read("a.csv", columns={"intent": "intent", "tags": "", "split": ""})[0].tree.name == "a"


def test_a_rasa_project_reads_as_its_nlu_data(write):
    write({
        "bot/domain.yml": "intents: [go]\n",
        "bot/config.yml": "language: en\n",
        "bot/endpoints.yml": "nlu:\n  url: http://localhost:5005\n",
        "bot/results/errors.csv": "text,intent\nwrong,go\n",
        "bot/train_test_split/test_data.yml": NLU,
        "bot/data/stories.yml": "stories:\n- story: a\n  steps:\n  - intent: go\n",
        "bot/data/nlu.yml": NLU,
        "bot/data/nlu/cars/test_drive.yaml": "nlu:\n- intent: no\n  examples:\n  - 007\n  - yes\n",
    })  # fmt: skip
    assert [(r.utterance, r.tree.name, r.split, r.origin) for r in read("bot")] == [
        ("007", "no", None, "bot/data/nlu/cars/test_drive.yaml:4"),
        ("yes", "no", None, "bot/data/nlu/cars/test_drive.yaml:5"),
        ("to york", "go", None, "bot/data/nlu.yml:4"),
    ]
    assert seen(read("bot/data")) == seen(read("bot"))


def test_subfolders_give_splits_and_are_left_alone_beside_tables(write, caplog):
    table = "text,intent\nhi,go\n"
    write({"test/en/a.csv": table, "train/a.yml": NLU})
    assert [row.split for row in read(".")] == ["train", "test"]
    write({"a.csv": table, "notes.txt": "id, text, tree\nare the columns", "b.json": "{// c"})
    assert [row.origin for row in read(".")] == ["a.csv:2"]
    assert all(f"{name} (.)" in caplog.text for name in ("train", "test", "notes.txt", "b.json"))


def test_lists_in_json_take_their_split_from_their_key(write):
    rows = [{"text": "hi", "label": 3}]
    found = read(write({"a.json": json.dumps({"version": 2, "dev": rows, "test": rows})}))
    assert [(row.tree.name, row.split) for row in found] == [("3", "valid"), ("3", "test")]


def test_slots_move_to_the_text_as_it_is_written(write):
    write({
        "a.conll": "# text = 東京の天気\n1\t東\tgo\tB-city\n2\t京\tgo\tI-city\n3\tの天気\tgo\tO\n",
        "b.jsonl": '{"intent": "go", "utt": "東京の天気", "annot_utt": "[city : 東京] の天気"}',
        "c.txt": "Title\n1\tIN:go\t0:6:SL:city\t東京の天気\td\tja\t[IN:go [SL:city 東京 ] ]\t{}",
    })  # fmt: skip
    assert seen(read(".") + read("c.txt")) == [("東京の天気", "[IN:go [SL:city 東京 ] ]")] * 3


def test_conll_with_the_intent_on_the_last_line(write):
    rows = read(write({"a.txt": "to O\n#york B-city\ngo\n\nhi O\ngreet\n"}))
    assert seen(rows) == [("to #york", "[IN:go [SL:city #york ] ]"), ("hi", "[IN:greet ]")]


def test_nested_mtop_slots_are_found_inside_their_parent(write):
    tree = "[IN:A [SL:WHO [IN:B [SL:OF my ] [SL:KIN son ] ] ] ]"
    (row,) = read(write({"a.txt": f"1\tIN:A\t10:16:SL:WHO\tmy pal or my son\td\tl\t{tree}\t{{}}"}))
    assert [(slot.start, slot.end) for slot in row.tree.slots] == [(10, 16), (10, 12), (13, 16)]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "well, hi\n\n question \n007\n"),
        ("a.csv", '"well, hi"\nquestion\n007\n'),
        ("a.csv", 'Utterance\n"well, hi"\nquestion\n007\n'),
        ("a.csv", 'id,text,intent\n1,"well, [hi](word)",\n2,question,\n3,007,x\n'),
        ("a.json", '["well, hi", "question", {"text": "007"}]'),
        ("a.yml", "nlu:\n- intent: x\n  examples: |\n    - well, hi\n    - question\n    - 007"),
    ],
)
def test_utterances_need_no_labels(write, name, text):
    assert read_utterances(write({name: text})) == ["well, hi", "question", "007"]


def test_a_table_of_utterances_must_say_which_column(write):
    with pytest.raises(InputError, match="found no header with a column `utterance`"):
        read_utterances(write({"a.csv": "id,Frage\n1,hi\n"}))
    assert read_utterances("a.csv", columns={"utterance": "Frage"}) == ["hi"]


ALIASES = "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        pytest.param("a.yml", "a0: &a0 x\n" + ALIASES + NLU, ":1: aliases expand", id="aliases"),
        pytest.param("a.yml", "nlu: &a [*a]", ":1: too deeply nested", id="cycle"),
        pytest.param("a.yml", "nlu:\n" + "- " * 5000, ".*too deeply nested", id="deep yaml"),
        pytest.param("a.yml", NLU + "x" * 100_001, ":5: longer than the limit", id="line"),
        pytest.param("a.json", '{"a":\n' * 100, ":65: too deeply nested", id="deep json"),
        pytest.param("a.json", offsets("x" * 100_001), ":1: .*longer than the limit", id="text"),
    ],
)
def test_limits(write, name, text, message):
    with pytest.raises(InputError, match=name + message):
        read(write({name: text}))


def test_a_huge_file_is_refused_unread_and_minified_json_may_be_one_long_line(write):
    with open("a.csv", "wb") as file:
        file.truncate(2**30 + 1)
    with pytest.raises(InputError, match="larger than the limit of 1 GiB"):
        read("a.csv")
    rows = [{"text": "hello " * 20, "intent": "go"}] * 1000
    assert len(read(write({"a.json": json.dumps(rows)}))) == 1000


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.jsonl", '{"text": "to [rome](city)", "intent": "go", "entities": []}'),
        ("a.csv", "text,intent,entities\nto [rome](city),go,[]"),
        ("a.csv", "text,intent\nto [rome](city),go\nText,INTENT\n"),
    ],
)
def test_an_empty_list_of_slots_and_a_repeated_header_change_nothing(write, name, text):
    assert seen(read(write({name: text}))) == [("to rome", "[IN:go [SL:city rome ] ]")]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "text,intent\nhi,go\nintent,text\ngo,hi", ":3: the header comes again"),
        ("a.yml", 'nlu:\n- intent: a\n  examples: "- x\n    - y"', ":3: write `examples: |`"),
        (
            "a.yml",
            "nlu:\n- intent: a\n  examples: |\n    - intent: b\n      examples: |",
            ":5: .*left",
        ),
        ("a.yml", "- intent: a\n  examples: |\n    - x", "no line `nlu:` above"),
    ],
)
def test_what_would_mislabel_other_rows_cannot_be_skipped(write, name, text, message):
    write({"b.yml": NLU, name: text})
    with pytest.raises(InputError, match=message):
        read(".", skip_invalid=True)


def test_rows_that_a_stray_quote_joined_are_pointed_out(write, caplog):
    assert len(read(write({"a.csv": 'text,intent\n"hi,go\nthe 27",size'}))) == 1
    assert "line breaks inside an utterance (a.csv:2)" in caplog.text


def test_the_first_line_of_plain_text_is_an_utterance(write):
    assert read_utterances(write({"a.txt": "question\nhi"})) == ["question", "hi"]


def test_only_a_sheets_whole_name_gives_a_split():
    titles = "Test", " dev set", "TRAINING_DATA", "Book test drive", "Dev tools"
    assert [*map(split_of_sheet, titles)] == ["test", "valid", "train", None, None]
