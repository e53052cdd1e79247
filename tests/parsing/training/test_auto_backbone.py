import math

import pytest

import loras_keras as lk
from loras_keras.parsing.data.trees.logical_form import parse_form
from loras_keras.parsing.settings import make_settings
from loras_keras.parsing.training.auto_backbone import with_backbone
from loras_keras.parsing.training.defaults import complete, with_network_defaults
from tests.helpers import example

ENGLISH = ["when do you close", "my chain came off", "can you fix a flat tyre", "opening times"]
GERMAN = ["wann macht ihr zu", "meine kette ist gerissen", "könnt ihr den reifen flicken"]
NESTED = [example("go home", "[IN:GO [SL:TO [IN:HOME home ] ] ]")]


def flat(texts):
    return [example(text, "[IN:ASK ]") for text in texts]


@pytest.mark.parametrize(
    ("rows", "settings", "backbone", "reason"),
    [
        (flat(ENGLISH), {}, "compact", "in English"),
        (flat(map(str.upper, ENGLISH)), {}, "compact", "in English"),
        (flat([*ENGLISH, "hello", "hiya", "bye", "thanks", "hey", "ok"]), {}, "compact", "English"),
        (flat(GERMAN), {}, "multilingual", "(de)"),
        (flat(["明日の天気はどうですか"]), {}, "multilingual", "(ja)"),
        (flat(ENGLISH * 4 + GERMAN * 4), {}, "multilingual", "not in English"),
        (flat(ENGLISH) + NESTED, {}, "e5-small", "there are slots"),
        (flat(GERMAN) + NESTED, {}, "multilingual", "the network span_parser"),
        ([example("go home", "[IN:GO [SL:TO home ] ]")], {"ensemble": 5}, "compact", "ensemble"),
        ([example("go home", "[IN:GO [SL:TO [IN:HOME ] ] ]")], {}, "bart-fast", "has no words"),
        ([lk.data.Example("add", parse_form("( call add )"))], {}, "bart-fast", "logical forms"),
        (flat(ENGLISH), {"network": "pointer_generator"}, "bart-fast", "pointer_generator"),
    ],
)
def test_the_choice_and_its_reason(rows, settings, backbone, reason, caplog):
    caplog.set_level("INFO")
    assert with_backbone(make_settings(settings), rows).backbone == backbone
    assert reason in caplog.text


@pytest.mark.parametrize(
    ("backbone", "tree", "rows", "members"),
    [
        ("compact", "[IN:GO [SL:TO home ] ]", 300, 5),
        ("compact", "[IN:GO [SL:TO home ] ]", 3000, 1),
        ("compact", "[IN:GO ]", 3000, 5),
        ("bart-fast", "[IN:GO ]", 300, 1),
    ],
)
def test_only_many_rows_with_slots_fine_tune_a_sentence_encoder(backbone, tree, rows, members):
    settings = make_settings({"backbone": backbone})
    assert with_network_defaults(settings, [example("go home", tree)] * rows).ensemble == members


@pytest.mark.parametrize(
    ("rows", "validation", "rejoins"),
    [(300, 0, True), (300, 20, True), (300, 100, False), (3000, 0, False)],
)
def test_rows_rejoin_where_they_are_few_and_few_others_validate(rows, validation, rejoins):
    settings = with_network_defaults(
        make_settings({"backbone": "e5-small"}), NESTED * rows, validation
    )
    assert (settings.rejoin, settings.holdout) == (rejoins, 0.2 if rejoins else 0.1)


@pytest.mark.parametrize("rows", [10, 54, 300, 5000])
def test_bart_trains_for_400_steps_or_more(rows):
    settings = complete(make_settings({"backbone": "bart-fast"}), rows)
    assert 400 <= settings.epochs * math.ceil(rows / settings.batch_size) < 1700


def test_another_network_cannot_be_an_ensemble():
    with pytest.raises(lk.InputError, match="only the network sentence_tagger"):
        with_network_defaults(make_settings({"backbone": "tiny", "ensemble": 3}), NESTED)
