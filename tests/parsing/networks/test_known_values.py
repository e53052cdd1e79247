import tensorflow as tf

from loras_keras.parsing.data.lexicon import Lexicon
from loras_keras.parsing.networks.known_values import KnownValues, pattern_fault
from loras_keras.parsing.tokenizers.tokenizer import Tokens


def bonuses(lexicon, text):
    starts = [-1, *(i for i, c in enumerate(text) if c != " " and text[i - 1 : i] in ("", " ")), -1]
    ends = [
        -1,
        *(start + len(word) for start, word in zip(starts[1:], text.split(), strict=False)),
        -1,
    ]
    tokens = Tokens(
        None, tf.constant([starts]), tf.constant([ends]), None, None, tf.constant([text])
    )
    known = KnownValues(lexicon, ["SL:city#role=to", "SL:code"])
    bonus = known.bonus(tokens.starts, **known.look_up(tokens))
    return bonus.numpy()[0, 1:-1]


def favoured(lexicon, text):
    return bonuses(lexicon, text).argmax(1).tolist()


def test_an_everyday_word_gets_only_a_nudge():
    lexicon = Lexicon(values={"city": ["Nice", "Nice Ville", "Kyiv"]}, everyday=["Nice"])
    assert bonuses(lexicon, "nice to Kyiv or nice ville").max(1).tolist() == [1.5, 0, 5, 0, 5, 5]


def test_tables_and_patterns_favour_their_slots_tags():
    lexicon = Lexicon(values={"city": ["new york", "York"]}, patterns={"code": {r"[A-Z]\d+": ""}})
    assert favoured(lexicon, "to NEW York on B52 é York") == [0, 1, 2, 0, 3, 0, 1]


def test_a_pattern_cannot_backtrack():
    assert favoured(Lexicon(patterns={"code": {"(a+)+b": ""}}), "a" * 250) == [0]
    assert pattern_fault(r"(a)\1")
    assert not pattern_fault(r"\d{4}")
