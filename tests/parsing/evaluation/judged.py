from loras_keras.parsing.evaluation.judging import Judged, Outcomes
from loras_keras.parsing.evaluation.scores import matches
from loras_keras.parsing.parser import Parse
from tests.helpers import example


def judged(utterance, expected, predicted, confidence=0.5, fallback=False):
    """A row with an answer that no parser had to give."""
    row, tree = example(utterance, expected), predicted and example(utterance, predicted).tree
    error = None if tree else "too long"
    parse = Parse(
        utterance, predicted or "", "", [], confidence, 0.0, error, fallback=fallback or not tree
    )
    return Judged(row, tree, parse, matches(row, tree), Outcomes([], []))
