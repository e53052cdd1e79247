"""Seeded strings that a service may be sent."""

import random

import loras_keras as lk

_PIECES = [
    *("東京で", "привет", "مرحبا", "नमस्ते", "สวัสดี", "한국어", "é", "e\u0301", "ß", "İ"),
    *("🙂", "👩\u200d👩\u200d👧", "🇫🇷", "\U0010ffff", "\ufffd", "\ufeff", "\u202e"),
    *("[", "]", "[IN:X", "\\", "\\0", '"', "'s", "</s>", "<pad>", "{}", "10:30", "a.m.?"),
    *("\x00", "\x01", "\x1c", "\x7f", "\x85", "\t", "\r\n", "\xa0", "\u2028", "\u3000", "  "),
]
_REFUSED = ["", " \t\n", "x" * 257, "word " * 257, "é " * 40_000, "bad \udcff"]


def awkward_strings(count, utterances=None):
    """Real utterances with pieces put in, so that the pieces end up inside slots."""
    generator, found = random.Random(0), list(_REFUSED)
    utterances = utterances or [row.utterance for row in lk.data.read("demo", "test")]
    while len(found) < count:
        text = generator.choice(utterances) if generator.random() < 0.9 else ""
        for piece in generator.choices(_PIECES, k=generator.randint(1, 6)):
            place = generator.randint(0, len(text))
            text = text[:place] + piece + text[place:]
        found.append(text)
    generator.shuffle(found)
    return found
