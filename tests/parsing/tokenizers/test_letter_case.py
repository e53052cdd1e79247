import tensorflow as tf

from loras_keras.parsing.tokenizers.letter_case import lowercased


def test_each_character_keeps_its_place():
    cases = {"İZMİR ẞ": "izmir ß", "ΣΟΦΟΣ, Σ": "σοφος, σ", "A\0Ж𐐀東": "a\0ж𐐨東", "": ""}
    found = lowercased(tf.constant(list(cases))).numpy()
    assert [text.decode() for text in found] == list(cases.values())
