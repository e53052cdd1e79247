import pytest

import loras_keras as lk
from loras_keras.parsing.data.trees.logical_form import parse_form
from loras_keras.parsing.settings import make_settings
from loras_keras.parsing.training.auto_backbone import with_backbone
from loras_keras.parsing.training.defaults import with_network_defaults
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
        (flat(ENGLISH) + NESTED, {}, "bart-fast", "nested"),
        ([lk.data.Example("add", parse_form("( call add )"))], {}, "bart-fast", "one tag"),
        (flat(ENGLISH), {"network": "pointer_generator"}, "bart-fast", "needs a decoder"),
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


def test_another_network_cannot_be_an_ensemble():
    with pytest.raises(lk.InputError, match="only the network sentence_tagger"):
        with_network_defaults(make_settings({"backbone": "tiny", "ensemble": 3}), NESTED)
