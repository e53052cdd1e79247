"""Exports of other tools, with what they say besides their examples."""

import json
import zipfile

import pytest

from loras_keras.data import read
from loras_keras.errors import InputError
from loras_keras.parsing.cli.data_commands import check, convert
from loras_keras.parsing.cli.findings import harmful
from loras_keras.parsing.data.collector import Collector
from loras_keras.parsing.data.lexicon import merged
from loras_keras.parsing.data.markup import marked_up, unmarked
from loras_keras.parsing.data.trees.nesting import nested_tree

AGENT = {
    "agent.json": {"language": "en"},
    "intents/fly.json": {"name": "book flight"},
    "intents/fly_usersays_de.json": [{"data": [{"text": "fliegen"}]}],
    "intents/fly_usersays_en.json": [
        {
            "data": [
                {"text": "to "},
                {"text": "NYC", "alias": "to", "meta": "@city"},
                {"text": " please", "meta": "@sys.ignore"},
                {"text": " "},
                {"text": "today", "alias": "day", "meta": "@sys.date"},
            ]
        }
    ],
    "entities/city.json": {"name": "city"},
    "entities/city_entries_en.json": [{"value": "New York", "synonyms": ["NYC"]}],
}
RASA = r"""nlu:
- intent: faq/hours
  examples: |
    - caf\u00e9 \ud83d\ude42 hours a] please
- intent: fly
  examples: |
    - [Bern]{"entity": "city", "role": "from"} [NYC]{"entity": "city", "value": "New York"}
    - [Rome][{"entity": "city"}, {"entity": "band"}] by [travel]("card")
- intent: unused
- synonym: New York
  examples: |
    - the big apple
- lookup: city
  examples: |
    - Oslo
- regex: code
  examples: |
    - \d{4}
"""


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str) else json.dumps(content)
        (folder / name).write_text(text, "utf-8")
    return folder / next(iter(files))


def trees(rows):
    return [str(row.tree) for row in rows]


def test_a_dialogflow_agent_zipped_unpacked_or_as_one_intent(tmp_path, caplog):
    write(tmp_path / "agent", AGENT)
    with zipfile.ZipFile(tmp_path / "agent.zip", "w") as archive:
        for name, content in AGENT.items():
            archive.writestr(f"bot/{name}", json.dumps(content))
    for path in "agent", "agent.zip", "agent/intents/fly_usersays_en.json":
        (row,) = read(tmp_path / path)
        assert str(row.tree) == r"[IN:book\ flight [SL:to NYC ] [SL:day today ] ]"
        assert row.lexicon.kinds == {"day": "date"}
    assert read(tmp_path / "agent.zip")[0].lexicon.canonical("to", "nyc") == "New York"
    assert "the phrases in the language de" in caplog.text


def test_luis_counts_in_utf16_and_includes_the_end(tmp_path):
    entity = {"entity": "city", "role": "to", "startPos": 6, "endPos": 8}
    app = {
        "luis_schema_version": "7.0.0",
        "utterances": [{"text": "🙂 to NYC [a](b)", "intent": "fly", "entities": [entity]}],
        "closedLists": [{"name": "city", "subLists": [{"canonicalForm": "X", "list": ["nyc"]}]}],
    }
    (row,) = read(write(tmp_path, {"app.json": app}))
    (slot,) = row.tree.slots
    assert (slot.name, slot.role, row.utterance[slot.start : slot.end]) == ("city", "to", "NYC")
    assert row.lexicon.canonical("city", "NYC") == "X"


def test_snips_yaml_names_the_slot_first_and_fills_in_values(tmp_path):
    text = (
        "type: intent\nname: go\nutterances:\n- to [to:city](Bern)\n- to [to]\n"
        "---\ntype: entity\nname: city\nvalues:\n- [New York, NYC]\n"
    )
    rows = read(write(tmp_path, {"a.yaml": text}))
    assert trees(rows) == ["[IN:go [SL:to Bern ] ]", "[IN:go [SL:to New York ] ]"]
    assert rows[0].lexicon.canonical("to", "nyc") == "New York"


def test_all_of_a_rasa_project_is_read_beside_an_unrelated_table(tmp_path, caplog):
    write(tmp_path, {"data/nlu.yml": RASA, "domain.yml": "", "prices.csv": "item,price\na,1\n"})
    faq, roles, both = read(tmp_path)
    assert faq.utterance == "café 🙂 hours a] please"
    assert [(slot.name, slot.role) for slot in roles.tree.slots] == [
        ("city", "from"),
        ("city", None),
    ]
    assert str(both.tree) == "[IN:fly [SL:band#also=city Rome ] [SL:card travel ] ]"
    lexicon = faq.lexicon
    assert {lexicon.canonical("city", x) for x in ("nyc", "The Big  Apple")} == {"New York"}
    assert (lexicon.values, list(lexicon.patterns["code"])) == ({"city": ["Oslo"]}, [r"\d{4}"])
    assert lexicon.retrieval_intents == ["faq/hours"]
    assert "the intent 'unused', which has no examples" in caplog.text
    for row in faq, roles, both:
        text, slots = unmarked(marked_up(row.utterance, row.tree), Collector({}))
        assert (text, nested_tree(text, row.tree.name, slots)) == (row.utterance, row.tree)


def test_a_markdown_project_with_a_lookup_file(tmp_path):
    nlu = "## intent:go\n- to [NYC](city:New York) <!-- a note -->\n## lookup:city\ndata/c.txt\n"
    files = {"data/nlu.md": nlu, "data/c.txt": "Oslo\n", "config.yml": ""}
    write(tmp_path, files | {"data/stories.md": "## happy\n* go\n  - utter_go\n"})
    (row,) = read(tmp_path)
    assert (row.lexicon.values, row.lexicon.canonical("city", "NYC")) == (
        {"city": ["Oslo"]},
        "New York",
    )
    write(tmp_path, {"data/nlu.md": nlu.replace("data/c.txt", "../c.txt")})
    with pytest.raises(InputError, match=r"nlu\.md:4: the lookup table .* not a file in this"):
        read(tmp_path)


def test_slots_that_map_names_to_values(tmp_path):
    row = {"text": "York to New York for 2", "intent": "go"}
    slots = {"from": "york", "to": "New York", "seats": 2, "day": None}
    assert trees(read(write(tmp_path, {"a.json": [row | {"slots": slots}]}))) == [
        "[IN:go [SL:from York ] [SL:to New York ] [SL:seats 2 ] ]"
    ]
    for value, places in ("York", 2), ("Yor", 0):
        with pytest.raises(InputError, match=f"a.json:1: .* has {places} free places"):
            read(write(tmp_path, {"a.json": [row | {"slots": {"to": value}}]}))


def test_the_advice_in_a_rasa_file_has_only_rasas_markup(tmp_path):
    path = write(tmp_path, {"a.yml": "nlu:\n- intent: go\n  examples: |\n    - to [a](b\n"})
    with pytest.raises(InputError, match=r"as \[value\]\(slot\), and"):
        read(path)


@pytest.mark.parametrize("line", ["# intent:b", "#intent: b", "intent:b", "**bold**"])
def test_a_mistyped_markdown_line_gives_no_example_to_the_intent_above(tmp_path, line):
    with pytest.raises(InputError, match=r"a\.md:3: "):
        read(write(tmp_path, {"a.md": f"## intent:a\n- hi\n{line}\n- yo\n"}))


def test_what_markdown_and_luis_leave_aside_is_named(tmp_path, caplog):
    text = "# Title\n- a note\n## intent:a\n- hi\n---\n## intent:b\n"
    app = {
        "luis_schema_version": "7.0.0",
        "intents": [{"name": "a"}, {"name": "c"}],
        "utterances": [{"text": "hi", "intent": "a"}],
    }
    for files in {"a.md": text}, {"app.json": app}:
        assert [row.utterance for row in read(write(tmp_path, files))] == ["hi"]
    for subject in "the text above the first heading", "'b', which has no", "'c', which has no":
        assert subject in caplog.text


def test_a_mapped_number_is_a_whole_number_of_the_text(tmp_path):
    row = {"text": "2.50 for 2 at 12:2", "intent": "go", "slots": {"seats": 2.0}}
    (example,) = read(write(tmp_path, {"a.json": [row]}))
    assert [(slot.start, slot.end) for slot in example.tree.slots] == [(9, 10)]


def test_a_part_may_name_its_slot_by_parameter_id(tmp_path):
    parts = [{"text": "to "}, {"text": "Rome", "parameterId": "city"}]
    intent = {"displayName": "go", "trainingPhrases": [{"parts": parts}]}
    assert trees(read(write(tmp_path, {"a.json": intent}))) == ["[IN:go [SL:city Rome ] ]"]


def test_a_snips_slot_without_an_entity_has_that_of_its_name(tmp_path):
    text = (
        "type: intent\nname: go\nslots:\n- name: city\nutterances:\n- to [city]\n"
        "---\ntype: entity\nname: city\nvalues:\n- Rome\n"
    )
    assert trees(read(write(tmp_path, {"a.yaml": text}))) == ["[IN:go [SL:city Rome ] ]"]


def test_check_counts_the_synonyms_values_and_patterns(tmp_path, capsys):
    check([str(write(tmp_path, {"a.yml": RASA}))])
    assert "synonyms 2, listed values 1, patterns 1" in capsys.readouterr().out


def test_converting_names_all_that_rows_cannot_hold(tmp_path, caplog):
    write(tmp_path / "agent", AGENT)
    convert([str(tmp_path / "agent"), str(write(tmp_path, {"a.yml": RASA}))])
    for subject in (
        "synonyms, lookup tables",
        "--kind day=date",
        "faq/hours as a retrieval",
        "language=en",
    ):
        assert subject in caplog.text


@pytest.mark.parametrize(
    ("name", "phrases", "entity", "template"),
    [
        ("displayName", "trainingPhrases", "entityType", {"type": "TEMPLATE"}),
        ("display_name", "training_phrases", "entity_type", {"type_": 2}),
    ],
)
def test_the_replies_of_dialogflows_api(tmp_path, caplog, name, phrases, entity, template):
    phrase = {"parts": [{"text": "on "}, {"text": "Monday", "alias": "day", entity: "@sys.date"}]}
    intent = {"name": "projects/p/agent/intents/1", name: "go", phrases: [phrase]}
    for reply in intent, {"intents": [intent, {name: "empty"}]}:
        (row,) = read(write(tmp_path, {"a.json": reply}))
        assert (str(row.tree), row.lexicon.kinds) == ("[IN:go [SL:day Monday ] ]", {"day": "date"})
    assert "'empty', which has no examples" in caplog.text
    with pytest.raises(InputError, match="is a template"):
        read(write(tmp_path, {"a.json": intent | {phrases: [phrase | template]}}))


def test_an_agent_that_was_cut_short_is_called_damaged(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "agent.zip", "w") as archive:
        archive.writestr("intents/fly.json", "{}")
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(
        InputError, match=r"agent\.zip: not a readable archive .* download it again"
    ):
        read(path)


def test_an_older_luis_app_with_composites_and_a_culture(tmp_path):
    def span(name, first, last):
        return {"entity": name, "startPos": first, "endPos": last}

    rows = [
        {"text": "2 adults", "intent": "go", "entities": entities}
        for entities in ([span("party", 0, 7), span("count", 0, 0)], [span("party", 0, 7)])
    ]
    app = {"luis_schema_version": "4.0.0", "name": "app", "desc": "", "culture": "de-de"}
    app |= {"composites": [{"name": "party", "children": ["count"]}], "utterances": rows}
    found = read(write(tmp_path, {"app.json": app}))
    assert trees(found) == [
        "[IN:go [SL:party [IN:party [SL:count 2 ] adults ] ] ]",
        "[IN:go [SL:party 2 adults ] ]",
    ]
    assert found[0].lexicon.language == "de-de"


def test_converting_names_the_slots_that_cut_a_word(tmp_path, caplog):
    row = {"text": "to Zurich", "intent": "go", "entities": [[3, 8, "city"]]}
    convert([str(write(tmp_path, {"a.json": [row]}))])
    assert "city 'Zuric' (" in caplog.text


@pytest.mark.parametrize(
    "document",
    [
        {"intents": [{"tag": "go", "patterns": ["to [Rome](city)", ""], "responses": ["ok"]}]},
        {"intents": [{"intent": "go", "text": ["to [Rome](city)"], "responses": []}]},
        {"intents": {"go": {"examples": ["to [Rome](city)"], "responses": []}}},
        {"data": [{"name": "go", "training_phrases": ["to [Rome](city)"], "responses": []}]},
        {"go": {"patterns": ["to [Rome](city)"], "responses": []}},
        [{"Tag": "go", "Patterns": ["to [Rome](city)"], "responses": []}, {"tag": "none"}],
    ],
)
def test_intents_with_their_examples(tmp_path, caplog, document):
    assert trees(read(write(tmp_path, {"intents.json": document}))) == ["[IN:go [SL:city Rome ] ]"]
    assert "the key 'responses'" in caplog.text
    assert ("'none', which has no examples" in caplog.text) == isinstance(document, list)


@pytest.mark.parametrize(
    "other",
    [{"intents": 77}, {"skip": {"patterns": ["*.py"]}}, [{"name": "city", "examples": ["Rome"]}]],
)
def test_other_lists_of_texts_are_not_taken_for_intents(tmp_path, other):
    write(tmp_path, {"a.csv": "text,intent\nhi,go", "b.json": other})
    assert trees(read(tmp_path)) == ["[IN:go ]"]


def test_a_list_of_tokens_is_not_taken_for_utterances(tmp_path):
    with pytest.raises(InputError, match='"utterance" must be text'):
        read(write(tmp_path, {"a.json": [{"intent": "go", "text": ["to", "Rome"]}]}))


@pytest.mark.parametrize("version", ["1.3.0", "2.1.0", "6.0.0", "7.0.0", "8.0.0"])
def test_each_luis_schema_is_read_or_refused_by_its_version(tmp_path, version):
    whole = {"entity": "room", "startPos": 5, "endPos": 15}
    part = {"entity": "beds", "startPos": 5, "endPos": 7}
    spans = [whole | {"children": [part]}] if version == "7.0.0" else [whole, part]
    same = [part | {"entity": "room"}, part]
    app = {
        "luis_schema_version": version,
        "entities": [{"name": "room", "children": [{"name": "beds"}]}],
        "utterances": [
            {"text": "book two singles", "intent": "go", "entities": each} for each in (spans, same)
        ],
    }
    path = write(tmp_path, {"a.json": app})
    if version[0] in "18":
        with pytest.raises(InputError, match=f"a.json:1: has version '{version}' of the LUIS"):
            read(path)
    else:
        assert trees(read(path)) == [
            f"[IN:go [SL:room [IN:room [SL:beds two ] {rest}] ] ]" for rest in ("singles ", "")
        ]


def test_a_clu_project_and_its_utterance_file(tmp_path, caplog):
    spans = [{"category": "city", "offset": 6, "length": 3}]
    rows = [{"text": "🙂 to NYC", "intent": "go", "dataset": "Test", "entities": spans}]
    city = {
        "category": "city",
        "list": {"sublists": [{"listKey": "New York", "synonyms": [{"values": ["NYC"]}]}]},
        "regex": {"expressions": [{"regexPattern": "[A-Z]{3}"}]},
    }
    assets = {"intents": [{"category": "None"}], "entities": [city], "utterances": rows}
    project = {"projectFileVersion": "2022-05-01", "metadata": {"language": "en-us"}}
    for document in rows, project | {"assets": assets}:
        (row,) = read(write(tmp_path, {"a.json": document}))
        assert (str(row.tree), row.split) == ("[IN:go [SL:city NYC ] ]", "test")
    assert (row.lexicon.canonical("city", "nyc"), row.lexicon.language) == ("New York", "en-us")
    assert list(row.lexicon.patterns["city"]) == ["[A-Z]{3}"]
    assert "'None', which has no examples" in caplog.text


def test_watsons_dialog_and_action_skills(tmp_path):
    example = {"text": "to NYC", "mentions": [{"entity": "city", "location": [3, 6]}]}
    values = [{"value": "New York", "synonyms": ["NYC"]}, {"value": "code", "patterns": ["Z+"]}]
    skill = {
        "intents": [{"intent": "intent_1", "examples": [example]}],
        "entities": [{"entity": "city", "values": values}],
        "counterexamples": [{"text": "tell a joke"}],
    }
    rows = read(write(tmp_path, {"a.json": skill}))
    assert trees(rows) == ["[IN:intent_1 [SL:city NYC ] ]", "[IN:out_of_scope ]"]
    assert rows[0].lexicon.values == {"city": ["New York", "NYC"]}
    assert list(rows[0].lexicon.patterns["city"]) == ["Z+"]
    actions = [{"title": "Fly", "condition": {"intent": "intent_1"}}, {"title": "Fallback"}]
    rows = read(write(tmp_path, {"a.json": {"workspace": skill | {"actions": actions}}}))
    assert rows[0].tree.name == "Fly"
    with pytest.raises(InputError, match="@city stands for any value"):
        read(write(tmp_path, {"a.json": skill | {"counterexamples": [{"text": "to @city"}]}}))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", {"interactionModel": {"languageModel": {}}}, "is an Alexa interaction model"),
        ("a.lu", "# go\n- to {@city=Rome}\n", r"\.lu files are not read; export this LUIS app"),
        (
            "a.json",
            {"projectFileVersion": "1", "metadata": {"projectKind": "CustomEntityRecognition"}},
            "is a CustomEntityRecognition project",
        ),
    ],
)
def test_other_exports_are_refused_by_name(tmp_path, name, content, cause):
    for path in write(tmp_path, {name: content}), tmp_path:
        with pytest.raises(InputError, match=cause) as raised:
            read(path)
        assert "--column" not in str(raised.value)


@pytest.mark.parametrize("named", ["", "data", "data/nlu.yml"])
def test_check_names_the_entities_that_rasa_finds_without_examples(tmp_path, capsys, named):
    config = (
        "pipeline:\n- name: SpacyNLP\n- name: DucklingEntityExtractor\n"
        "  dimensions: [time, city]\n- name: SpacyEntityExtractor\n"
    )
    write(tmp_path, {"data/nlu.yml": RASA, "config.yml": config})
    assert checked(capsys, tmp_path / named)["unmarked_entities"] == [
        {"what": "time, from DucklingEntityExtractor", "origin": f"{tmp_path}/config.yml:3"},
        {"what": "any entity, from SpacyEntityExtractor", "origin": f"{tmp_path}/config.yml:5"},
    ]


@pytest.mark.parametrize("named", ["", "data/nlu.yml"])
@pytest.mark.parametrize(("locale", "language"), [("en_AU", "en_AU"), ("[", None)])
def test_ducklings_locale_is_the_language(tmp_path, named, locale, language, caplog):
    config = f"language: en\npipeline:\n- name: DucklingEntityExtractor\n  locale: {locale}\n"
    write(tmp_path, {"data/nlu.yml": RASA, "config.yml": config})
    assert merged(row.lexicon for row in read(tmp_path / named)).language == language
    assert ("any locale in the project's config" in caplog.text) == (language is None)


@pytest.mark.parametrize(
    ("extractor", "entity", "kinds"),
    [
        ("DucklingEntityExtractor", "time", {"time": "datetime"}),
        ("DucklingEntityExtractor\n  dimensions: [time]", "time", {"time": "datetime"}),
        ("DucklingEntityExtractor\n  dimensions: [number]", "time", {}),
        ("DucklingEntityExtractor", "day", {}),
        ("SpacyEntityExtractor", "time", {}),
    ],
)
def test_ducklings_time_is_a_day_or_an_hour(tmp_path, extractor, entity, kinds):
    nlu = f"nlu:\n- intent: go\n  examples: |\n    - go on [Friday]({entity})\n"
    write(tmp_path, {"data/nlu.yml": nlu, "config.yml": f"pipeline:\n- name: {extractor}\n"})
    assert read(tmp_path)[0].lexicon.kinds == kinds


@pytest.mark.parametrize(("zone", "kept"), [("Asia/Tokyo", "Asia/Tokyo"), ("Tokio", None)])
def test_ducklings_time_zone_is_kept_or_named(tmp_path, zone, kept, caplog):
    config = f"pipeline:\n- name: DucklingEntityExtractor\n  timezone: {zone}\n"
    write(tmp_path, {"data/nlu.yml": RASA, "config.yml": config})
    assert merged(row.lexicon for row in read(tmp_path)).timezone == kept
    assert ("the unknown time zone 'Tokio'" in caplog.text) == (kept is None)


DOMAIN = """intents:
- faq
- fly: {use_entities: []}
entities:
- band
- card
- city:
    roles: [from, to]
"""


def checked(capsys, *sources):
    check([str(source) for source in sources], as_json=True)
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize("named", ["", "data", "data/nlu.yml"])
@pytest.mark.parametrize(
    ("right", "wrong", "what", "line"),
    [
        ("- faq", "- faqs", "the intent 'faq/hours'", 4),
        ("- fly", "- Fly", "the intent 'fly'", 7),
        ("band", "bands", "the entity 'band'", 8),
        ("from", "origin", "the role 'from' of 'city'", 7),
    ],
)
def test_check_names_the_labels_that_the_domain_lacks(
    tmp_path, capsys, named, right, wrong, what, line
):
    nlu = write(tmp_path, {"data/nlu.yml": RASA, "domain.yml": DOMAIN.replace(right, wrong)})
    report = checked(capsys, tmp_path / named)
    assert report["not_in_domain"] == [{"what": what, "origin": f"{nlu}:{line}"}]
    assert "not_in_domain" in harmful(report)


@pytest.mark.parametrize(
    "files",
    [
        {"domain.yml": DOMAIN},
        {"domain.yml": DOMAIN.replace("- faq", "- faq/hours")},
        {"domain.yml": ""},
        {"domain.yml": DOMAIN.replace("[from, to]", "null") + "slots: {Name: {}, name: {}}"},
        {"domain.yml": "intents: [faq, fly]\nentities: ~"},
        {"domain.yml": "intents: [faq, fly]\nentities: []"},
        {"domain.yml": "entities: [band, card, city]"},
        {"domain/a.yml": DOMAIN.replace("- faq", "- other"), "domain/b/c.yaml": "intents: [faq]"},
    ],
)
def test_a_domain_passes_what_it_lists_or_leaves_open_and_rasas_own_intents(
    tmp_path, capsys, files
):
    own = "text,intent\nstart over,restart\nthe weather,out_of_scope\n"
    write(tmp_path / "bot", {"data/nlu.yml": RASA, **files})
    report = checked(capsys, tmp_path / "bot", write(tmp_path, {"test.csv": own}))
    assert report["not_in_domain"] == []


def test_a_domain_that_cannot_be_read_is_a_finding(tmp_path, capsys):
    domain = {"domain/a.yml": "intents: [faq]", "domain/b.yml": "intents:\n- fly\nentities: ["}
    write(tmp_path, {"data/nlu.yml": RASA, **domain})
    (finding,) = checked(capsys, tmp_path)["not_in_domain"]
    assert finding["origin"].startswith(f"{tmp_path}/domain/b.yml:3: not valid YAML")


def test_a_domain_does_not_judge_another_project(tmp_path, capsys):
    write(tmp_path / "a", {"data/nlu.yml": RASA, "domain.yml": DOMAIN})
    write(tmp_path / "b", {"data/nlu.yml": RASA.replace("fly", "sail"), "config.yml": ""})
    assert checked(capsys, tmp_path / "a", tmp_path / "b")["not_in_domain"] == []


@pytest.mark.parametrize("named", [".", "nlu.yml"])
def test_a_project_is_found_from_inside_its_data(tmp_path, capsys, monkeypatch, named):
    config = "pipeline:\n- name: DucklingEntityExtractor\n  locale: en_AU\n"
    write(tmp_path, {"data/nlu.yml": RASA, "domain.yml": "intents: [faq]", "config.yml": config})
    monkeypatch.chdir(tmp_path / "data")
    assert [item["what"] for item in checked(capsys, named)["not_in_domain"]] == [
        "the intent 'fly'"
    ]
    assert merged(row.lexicon for row in read(named)).language == "en_AU"
